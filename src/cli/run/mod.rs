//! `prodcon run`

mod context;
mod failure;
mod lifecycle;
mod printer;
mod signals;
mod stage;
mod store;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use futures::future::join_all;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::output::{self, Format};
use super::{logging, site};
use crate::api::items;
use crate::crd::{self, Phase, ProducerConsumer};
use crate::job::Role;
use crate::job::local::{self, Origin};
use crate::local::Runner;
use crate::recipes::Connection;
use crate::sidecar::Variable;
use context::{RunContext, list_jobs};
use lifecycle::Lifecycle;
use signals::Signals;
use stage::Stage;
use store::Store;

/// Kubernetes refuses a larger resource too.
const MAX_FILE_BYTES: u64 = 3 * 1024 * 1024;
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if every job succeeded, 1 if one failed or could not run, and 130 if the run was interrupted."
)]
pub struct Args {
    /// One or more ProducerConsumers, as YAML or JSON, or - for standard input
    file: PathBuf,
    /// With json, the last line of standard output is the final status of the file's last job
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Go on with a kept run of this file, named as NAME@ID. A failed one is reopened, and its dead items stay dead
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// Serve a live page of the run on loopback
    #[arg(long)]
    dashboard: bool,
    #[command(flatten)]
    home: site::RunsHome,
}

impl Args {
    pub async fn run(self, logs: &logging::Args) -> anyhow::Result<ExitCode> {
        let jobs = self.load().with_context(|| format!("cannot run {}", self.file.display()))?;
        if let Some(job) = jobs.iter().find(|job| job.spec.suspend) {
            anyhow::ensure!(jobs.len() > 1, "spec.suspend is true, so nothing would run");
            anyhow::bail!("spec.suspend is true in the job {:?}, so the run could not end", job.name_any());
        }
        let last_job = jobs.last().context("there is no job")?;
        let owner = last_job.spec.owner().filter(|_| jobs.iter().all(|job| job.spec.owner() == last_job.spec.owner()));
        logging::label(owner.as_deref(), None);

        let uid = match &self.resume {
            Some(run) => self.check_resumed(run, &jobs).map(|()| run.clone())?,
            None => local::new_uid(&last_job.name_any()),
        };
        let uids: Vec<String> = jobs.iter().map(|job| local::sibling(&uid, &job.name_any())).collect();
        let origin = Origin {
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            file: self.file.display().to_string(),
            had_input: crate::local::has_input(),
        };

        let mut signals = Signals::listen()?;
        let (mut connect, resumes) = (self.home.connect.clone(), self.resume.is_some());
        connect.session_timeout = last_job.spec.session_timeout();
        let store = match self.home.is_private() {
            true => Store::private(connect, &uid, &uids, resumes).await?,
            false => Store { connect, private: None },
        };
        let run = RunContext { uid, store, origin, resumes, stop: CancellationToken::new() };
        let stage = |(job, uid)| Ok(Stage::new(&run, runner(&run, job, uid, &jobs, logs)?, jobs.len() > 1));
        let stages: Vec<Stage> = jobs.iter().zip(uids).map(stage).collect::<anyhow::Result<_>>()?;
        let ended = Lifecycle { run: &run, stages: &stages, dashboard: self.dashboard }.run(&mut signals).await;
        if run.store.is_up() {
            join_all(stages.iter().map(|stage| stage.runner.connection.close())).await;
        }
        ended?;

        if self.output == Format::Json {
            crate::local::end_output_line().await?;
            output::print_json(&stages.last().map(Stage::status).unwrap_or_default())?;
        }
        Ok(if stages.iter().all(Stage::is_complete) {
            ExitCode::SUCCESS
        } else if stages.iter().any(|stage| stage.status().phase == Phase::Failed) {
            ExitCode::FAILURE
        } else {
            INTERRUPTED.into()
        })
    }

    fn load(&self) -> anyhow::Result<Vec<ProducerConsumer>> {
        let mut bytes = Vec::new();
        let file = super::input::open(Some(&self.file))?;
        crate::local::note_job_file(&file)?;
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of 3 MiB");
        items::refuse_utf16(&bytes, items::Delimiter::Line)?;
        Ok(crd::load_all(&String::from_utf8(bytes).context("it is not UTF-8 text")?)?)
    }

    fn check_resumed(&self, run: &str, jobs: &[ProducerConsumer]) -> anyhow::Result<()> {
        self.home.check_run(run)?;
        let names: Vec<String> = jobs.iter().map(ResourceExt::name_any).collect();
        anyhow::ensure!(
            names.iter().any(|name| name == local::name_of(run)),
            "cannot resume {run}: it is a run of the job {:?}, and {} holds {}",
            local::name_of(run),
            self.file.display(),
            list_jobs(&names)
        );
        Ok(())
    }
}

fn runner(
    run: &RunContext,
    job: &ProducerConsumer,
    uid: String,
    jobs: &[ProducerConsumer],
    logs: &logging::Args,
) -> anyhow::Result<Runner> {
    let session_timeout = job.spec.session_timeout();
    Ok(Runner {
        uid,
        spec: job.spec.clone(),
        connection: Connection::new(run.store.connect_with(session_timeout).config()?),
        sidecar_env: run.store.sidecar_env(session_timeout),
        common_env: log_env(logs, job),
        has_input_pipe: input_reader(jobs).is_some_and(|reader| reader.metadata.name == job.metadata.name),
        stop: run.stop.clone(),
    })
}

/// The first job whose producer has a command, and if possible one that waits for no other.
fn input_reader(jobs: &[ProducerConsumer]) -> Option<&ProducerConsumer> {
    let able = jobs.iter().filter(|job| job.spec.pods(Role::Producer).is_some_and(|pods| pods.command.is_some()));
    able.min_by_key(|job| !job.spec.barrier.after.is_empty())
}

/// Only the demo logs each commit. Beside a real command's output that would be noise.
fn log_env(logs: &logging::Args, resource: &ProducerConsumer) -> Vec<(Variable, OsString)> {
    let filter = match &logs.log {
        Some(filter) => filter.to_string(),
        None if resource.spec.consumers.demo.is_some() => logging::DEFAULT_FILTER.into(),
        None => format!("{},prodcon::job::member::activity_log=warn", logging::DEFAULT_FILTER),
    };
    let format = logs.log_format.to_possible_value().map(|format| format.get_name().to_owned()).unwrap_or_default();
    vec![(Variable::Log, filter.into()), (Variable::LogFormat, format.into())]
}

//! `prodcon run`

mod life;
mod signals;
mod store;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::output::{self, Format};
use super::{logging, site};
use crate::api::items;
use crate::crd::{self, Phase, ProducerConsumer, Status};
use crate::job::local::{self, Origin};
use crate::local::Runner;
use crate::recipes::Connection;
use life::Life;
use signals::Signals;
use store::Store;

/// Kubernetes refuses a larger resource too.
const MAX_FILE_BYTES: u64 = 3 * 1024 * 1024;
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(after_help = "Exits 0 if the job succeeded, 1 if it failed or could not run, and 130 if it was interrupted.")]
pub struct Args {
    /// A ProducerConsumer, as YAML or JSON, or - for standard input
    file: PathBuf,
    /// With json, the last line of standard output is the final status
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Go on with a kept run of this job, named as NAME@ID. A failed one gets another go, without its dead items
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// Serve a live page of the job on loopback
    #[arg(long)]
    dashboard: bool,
    #[command(flatten)]
    home: site::RunsHome,
}

impl Args {
    pub async fn run(self, logs: &logging::Args) -> anyhow::Result<ExitCode> {
        let resource = self.load().with_context(|| format!("cannot run {}", self.file.display()))?;
        anyhow::ensure!(!resource.spec.settings().suspended, "spec.suspend is true, so nothing would run");
        logging::label(resource.spec.owner().as_deref(), None);

        let uid = self.uid(&resource.name_any())?;
        let origin = Origin {
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            file: self.file.display().to_string(),
        };

        let mut signals = Signals::listen()?;
        let (mut connect, resumes) = (self.home.connect.clone(), self.resume.is_some());
        connect.session_timeout = resource.spec.session_timeout();
        let store = match self.home.is_private() {
            true => Store::private(connect, &uid, resumes).await?,
            false => Store { connect, private: None },
        };
        let runner = Runner {
            uid,
            connection: Connection::new(store.connect.config()?),
            sidecar_env: store.sidecar_env(),
            common_env: log_env(logs, &resource),
            spec: resource.spec,
            stop: CancellationToken::new(),
        };
        let life = Life { runner: &runner, store: &store, origin, resumes, dashboard: self.dashboard };
        let last = life.run(&mut signals).await;
        if store.is_up() {
            runner.connection.close().await;
        }

        let status = last?.as_ref().map(Status::from_snapshot).unwrap_or_default();
        if self.output == Format::Json {
            crate::local::end_output_line().await?;
            output::print_json(&status)?;
        }
        Ok(match status.phase {
            Phase::Succeeded => ExitCode::SUCCESS,
            Phase::Failed => ExitCode::FAILURE,
            _ => INTERRUPTED.into(),
        })
    }

    fn load(&self) -> anyhow::Result<ProducerConsumer> {
        let mut bytes = Vec::new();
        let file = super::open_input(Some(&self.file))?;
        crate::local::note_job_file(&file)?;
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of 3 MiB");
        items::refuse_utf16(&bytes, items::Delimiter::Line)?;
        Ok(crd::load(&String::from_utf8(bytes).context("it is not UTF-8 text")?)?)
    }

    fn uid(&self, name: &str) -> anyhow::Result<String> {
        let Some(run) = &self.resume else { return Ok(local::new_uid(name)) };
        site::check_run(run)?;
        anyhow::ensure!(
            local::name_of(run) == name,
            "cannot resume {run}: it is a run of the job {:?}, and {} holds the job {name:?}",
            local::name_of(run),
            self.file.display()
        );
        Ok(run.clone())
    }
}

/// The demo is there to be watched. Beside real commands' output, each step under the mutex would be noise.
fn log_env(logs: &logging::Args, resource: &ProducerConsumer) -> Vec<(&'static str, OsString)> {
    let filter = match &logs.log {
        Some(filter) => filter.to_string(),
        None if resource.spec.consumers.demo.is_some() => logging::DEFAULT_FILTER.into(),
        None => format!("{},prodcon::job::member::narrator=warn", logging::DEFAULT_FILTER),
    };
    let format = logs.log_format.to_possible_value().map(|format| format.get_name().to_owned()).unwrap_or_default();
    vec![("PRODCON_LOG", filter.into()), ("PRODCON_LOG_FORMAT", format.into())]
}

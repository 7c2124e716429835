//! `prodcon run`

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::ValueEnum;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::output::{self, Format};
use super::{connect, logging, replica};
use crate::api::items;
use crate::crd::{self, Phase, ProducerConsumer, Status};
use crate::job::{Snapshot, local, now_ms};
use crate::local::{PrivateZooKeeper, Runner};
use crate::recipes::Connection;
use crate::remote::{Direct, Site};
use crate::view::{JobView, Meter, text};

/// Kubernetes refuses a larger resource too.
const MAX_FILE_BYTES: u64 = 3 * 1024 * 1024;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const ONLOOKER_LIMIT: Duration = Duration::from_secs(4);
/// Time for an open page to fetch the end.
const LAST_PAGE: Duration = Duration::from_millis(1200);
const TIDY_LIMIT: Duration = Duration::from_secs(60);
const HURRIED_TIDY_LIMIT: Duration = Duration::from_secs(3);
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(after_help = "Exits 0 if the job succeeded, 1 if it failed or could not run, and 130 if it was interrupted.")]
pub struct Args {
    /// A ProducerConsumer, as YAML or JSON, or - for standard input
    file: PathBuf,
    /// With json, the last line of standard output is the final status
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Go on with a run that was stopped, or that has failed and was reopened by `prodcon dead RUN retry`
    #[arg(long, requires = "zookeeper", value_name = "RUN")]
    resume: Option<String>,
    /// Serve a live page of the job on loopback
    #[arg(long)]
    dashboard: bool,
    #[command(flatten)]
    connect: connect::Args,
}

impl Args {
    pub async fn run(mut self, logs: &logging::Args) -> anyhow::Result<ExitCode> {
        let resource = self.load().with_context(|| format!("cannot run {}", self.file.display()))?;
        anyhow::ensure!(!resource.spec.settings().suspended, "spec.suspend is true, so nothing would run");
        logging::label(resource.spec.owner().as_deref(), None);

        let private = match self.connect.zookeeper {
            Some(_) => None,
            None => Some(PrivateZooKeeper::start().await?),
        };
        self.connect.zookeeper = self.connect.zookeeper.or(private.as_ref().map(PrivateZooKeeper::hosts));
        self.connect.session_timeout = resource.spec.session_timeout();
        let runner = Runner {
            uid: self.resume.clone().unwrap_or_else(|| local::new_uid(&resource.name_any())),
            connection: Connection::new(self.connect.config()?),
            sidecar_env: self.connect_env(),
            common_env: log_env(logs, &resource),
            spec: resource.spec,
            stop: CancellationToken::new(),
        };
        let result = self.run_job(&runner, private.is_some()).await;
        runner.connection.close().await;
        if let Some(private) = private {
            private.stop().await;
        }

        let status = Status::from_snapshot(&result?);
        if self.output == Format::Json {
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
        super::open_input(Some(&self.file))?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of 3 MiB");
        items::refuse_utf16(&bytes, items::Delimiter::Line)?;
        Ok(crd::load(&String::from_utf8(bytes).context("it is not UTF-8 text")?)?)
    }

    async fn run_job(&self, runner: &Runner, private: bool) -> anyhow::Result<Snapshot> {
        let (name, hosts) = (local::name_of(&runner.uid), self.connect.zookeeper.as_deref().unwrap_or_default());
        let first_signal = replica::asked_to_stop()?;
        match &self.resume {
            Some(run) => drop(runner.job().await?.snapshot().await.with_context(|| format!("cannot resume {run}"))?),
            None => runner.create().await?,
        }
        info!("running {}; to watch it: prodcon status {name} --watch --zookeeper {hosts}", runner.uid);
        if runner.spec.settings().producers.is_none() {
            info!(
                "this is a standing queue: feed it with `prodcon put {name} FILE --zookeeper {hosts}`, and end it with `prodcon close`"
            );
        }

        let _dashboard = if self.dashboard { Some(self.serve_dashboard(&runner.uid).await?) } else { None };

        let (mut meter, mut told) = (Meter::default(), (Instant::now(), None));
        let mut seen = None;
        let tell_progress = |snapshot: &Snapshot| {
            seen = Some(snapshot.clone());
            let mut view = JobView::new(name, None, None, Some(snapshot.clone()), &[]);
            meter.measure(&mut view, now_ms());
            let news = Some((view.counts, view.message.clone()));
            if told.0.elapsed() >= PROGRESS_INTERVAL && told.1 != news {
                told = (Instant::now(), news);
                tell(&view);
            }
        };
        let signals = async {
            first_signal.await;
            let second_signal = replica::asked_to_stop()?;
            warn!("finishing the items in work; interrupt again to stop at once");
            runner.stop.cancel();
            second_signal.await;
            std::io::Result::Ok(())
        };
        let last = tokio::select! {
            last = runner.run(tell_progress) => Some(last?),
            result = signals => result.map(|()| None)?,
        };
        let tidy_limit = if last.is_some() { TIDY_LIMIT } else { HURRIED_TIDY_LIMIT };
        let last = last.or(seen).context("interrupted")?;

        let view = JobView::new(name, None, None, Some(last.clone()), &[]);
        tell(&view);
        if last.outcome.is_some() {
            let _ = tokio::time::timeout(ONLOOKER_LIMIT, self.let_onlookers_see(runner)).await;
        }
        let tidy = tokio::time::timeout(tidy_limit, tidy_up(runner, view.phase, private)).await;
        if let Err(error) = tidy.map_err(anyhow::Error::from).flatten() {
            warn!("cannot tidy up after {}: {error:#}", runner.uid);
        }
        Ok(last)
    }

    /// The job's data is about to go, and perhaps its ZooKeeper too.
    async fn let_onlookers_see(&self, runner: &Runner) -> anyhow::Result<()> {
        if self.dashboard {
            tokio::time::sleep(LAST_PAGE).await;
        }
        Ok(runner.job().await?.until_unwatched().await?)
    }

    async fn serve_dashboard(&self, uid: &str) -> anyhow::Result<AbortOnDropHandle<std::io::Result<()>>> {
        let listener = super::dashboard::listen(None).await?;
        info!("the dashboard is at http://{}/jobs/{uid}", listener.local_addr()?);
        let site = Site::Direct(Direct::new(self.connect.config()?));
        Ok(AbortOnDropHandle::new(tokio::spawn(crate::dashboard::serve(listener, site))))
    }

    fn connect_env(&self) -> Vec<(&'static str, OsString)> {
        let connect = self.connect.clone();
        let timeout = humantime::format_duration(connect.session_timeout).to_string();
        let words = [
            ("PRODCON_ZOOKEEPER", connect.zookeeper),
            ("PRODCON_AUTH", connect.auth),
            ("PRODCON_SASL", connect.sasl),
            ("PRODCON_SESSION_TIMEOUT", Some(timeout)),
        ];
        let files = [
            ("PRODCON_TLS_CA", connect.tls_ca),
            ("PRODCON_TLS_CERT", connect.tls_cert),
            ("PRODCON_TLS_KEY", connect.tls_key),
        ];
        let words = words.into_iter().filter_map(|(name, word)| Some((name, word?.into())));
        words.chain(files.into_iter().filter_map(|(name, file)| Some((name, file?.into())))).collect()
    }
}

fn tell(view: &JobView) {
    info!("{} {}: {}", view.phase, text::progress(view), text::inert(&view.message));
}

async fn tidy_up(runner: &Runner, phase: Phase, private: bool) -> anyhow::Result<()> {
    let job = runner.job().await?;
    if private {
        // They end with the private ZooKeeper, so the log is their only record.
        for ids in job.dead_ids().await?.chunks(16) {
            for item in job.dead_items(ids).await? {
                let data = String::from_utf8_lossy(&item.data);
                warn!("dead item {}: {data:?}: {}", item.id, text::inert(&item.failure.to_string()));
            }
        }
    } else if phase == Phase::Succeeded {
        job.remove().await?;
    } else {
        // Suspended, it no longer holds down the limit of a shared semaphore.
        job.configure(&crate::job::Settings { suspended: true, ..runner.spec.settings() }).await?;
        let reopen = if phase == Phase::Failed {
            "reopen it with `prodcon dead NAME retry --zookeeper HOSTS`, and "
        } else {
            ""
        };
        info!("its items stay in ZooKeeper; to go on, {reopen}run this again with --resume {}", runner.uid);
    }
    Ok(())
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

//! Runs a job without Kubernetes: the same sidecars and workers as local processes, with this as their operator.

mod claim;
mod folder;
mod installation;
mod purge;
mod replica;
mod zookeeper;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::crd::{Phase, Spec, Status};
use crate::job::{self, Job, JobRef, Settings, Snapshot, local};
use crate::recipes::Connection;
use crate::sidecar::Variable;
pub use claim::{claim, keep_claim, take_over};
pub use folder::{RunFolder, RunLock, Summary};
use replica::Replica;
pub use replica::{end_output_line, expect_input, has_input, note_job_file, write_output};
pub use zookeeper::PrivateZooKeeper;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NoZooKeeper(String),
    #[error("cannot start {what}: {cause}")]
    Start { what: &'static str, cause: std::io::Error },
    #[error("there is no folder to keep runs in: set XDG_STATE_HOME or HOME to an absolute path")]
    NoStateFolder,
    #[error("cannot keep the run's data in {}: {cause}. Runs are kept under XDG_STATE_HOME, or else ~/.local/state", path.display())]
    Disk { path: PathBuf, cause: std::io::Error },
    #[error("{uid} is being run by {runner}; stop that first")]
    Running { uid: String, runner: String },
    #[error("the job's data is gone from ZooKeeper, which must have been wiped")]
    Wiped,
    #[error(transparent)]
    Job(#[from] job::Error),
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Disk { path: path.to_owned(), cause }
    }
}

pub struct Runner {
    pub spec: Spec,
    pub uid: String,
    pub connection: Connection,
    /// What tells a sidecar, and a command that uses the recipes, how to reach ZooKeeper.
    pub sidecar_env: Vec<(Variable, OsString)>,
    pub common_env: Vec<(Variable, OsString)>,
    /// Whether a pipe on standard input is for this job. It can serve only one.
    pub has_input_pipe: bool,
    /// Asks the replicas to finish what they hold and leave.
    pub stop: CancellationToken,
}

/// The status of a job that is held back until the jobs `waits_for` have succeeded, if there are any.
pub fn status(snapshot: &Snapshot, waits_for: &[String]) -> Status {
    let mut status = Status::from_snapshot(snapshot);
    if status.phase == Phase::Suspended && !waits_for.is_empty() {
        status.phase = Phase::Pending;
        status.explain(false, "Pending", &format!("waiting for {} to succeed", waits_for.join(", ")));
    }
    status
}

/// The latest look at the job, and a way to ask for a new one at once.
struct Looks {
    latest: watch::Sender<Snapshot>,
    hurry: Notify,
}

impl Runner {
    pub async fn job(&self) -> job::Result<Job> {
        Ok(Job::new(self.connection.session().await?, local::ROOT, &self.uid))
    }

    pub fn settings(&self) -> Settings {
        let upstream = |name: &str| JobRef { name: name.into(), uid: local::sibling(&self.uid, name) };
        Settings { upstream: self.spec.upstream().map(upstream), ..self.spec.settings() }
    }

    /// The sidecars of an older prodcon that was killed keep its data from being migrated until their sessions end.
    async fn first_look(&self) -> job::Result<Snapshot> {
        let (give_up, mut has_told) = (Instant::now() + 2 * self.spec.session_timeout(), false);
        loop {
            match self.job().await?.configure(&self.settings()).await {
                Err(error @ job::Error::OlderMembers) if Instant::now() < give_up && !self.stop.is_cancelled() => {
                    if !std::mem::replace(&mut has_told, true) {
                        tracing::info!("waiting: {error}");
                    }
                    sleep(LOOK_INTERVAL).await;
                }
                result => return result,
            }
        }
    }

    /// Runs until the job is over or is stopped, and shows `observe` each look at it. Returns the last.
    pub async fn run(&self, mut observe: impl FnMut(&Snapshot)) -> Result<Snapshot, Error> {
        let settings = self.settings();
        let looks = Looks { latest: watch::Sender::new(self.first_look().await?), hurry: Notify::new() };
        let replicas = async {
            try_join_all(settings.replica_ids().map(|replica| Replica { runner: self, looks: &looks, replica }.run()))
                .await?;
            // With a role scaled to zero, nothing may be left to run while the job goes on.
            let mut latest = looks.latest.subscribe();
            self.stop.run_until_cancelled(latest.wait_for(|job| job.outcome.is_some())).await;
            Ok(())
        };
        let operate = async {
            loop {
                let _ = timeout(LOOK_INTERVAL, looks.hurry.notified()).await;
                match async { self.job().await?.configure(&settings).await }.await {
                    Ok(snapshot) => {
                        observe(&snapshot);
                        looks.latest.send_replace(snapshot);
                    }
                    Err(job::Error::Missing) => return Err(Error::Wiped),
                    // The sidecars tell of outages.
                    Err(error) => {
                        tracing::debug!("cannot look at the job: {error}");
                        sleep(LOOK_INTERVAL).await;
                    }
                }
            }
        };
        tokio::select! {
            result = replicas => result,
            result = operate => result,
        }?;
        // The last pods have given back what they held since the last look.
        let last = timeout(4 * LOOK_INTERVAL, async { self.job().await?.configure(&settings).await }).await;
        Ok(last.ok().and_then(Result::ok).unwrap_or_else(|| looks.latest.borrow().clone()))
    }
}

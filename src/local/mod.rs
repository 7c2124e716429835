//! Runs a job without Kubernetes: the same sidecars and workers as local processes, with this as their operator.

mod claim;
mod error;
mod folder;
mod installation;
mod purge;
mod replica;
mod runner;
mod server_log;
mod zookeeper;

use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::advice::Address;
use crate::crd::{Phase, Status};
use crate::job::{self, Snapshot};
pub use claim::{claim, keep_claim, take_over};
pub use error::Error;
pub use folder::{RunFolder, RunLock, Summary};
use replica::Replica;
pub use replica::{end_output_line, expect_input, has_input, note_job_file, write_output};
use runner::Looks;
pub use runner::Runner;
pub use zookeeper::{PrivateZooKeeper, remove_run};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// The status of a job that is held back until the jobs `waits_for` have succeeded, if there are any.
pub fn status(snapshot: &Snapshot, job: &Address, waits_for: &[String]) -> Status {
    let mut status = Status::from_snapshot(snapshot, job);
    if status.phase == Phase::Suspended && !waits_for.is_empty() {
        status.phase = Phase::Pending;
        status.explain(false, "Pending", &format!("waiting for {} to succeed", waits_for.join(", ")));
    }
    status
}

impl Runner {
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

    /// Runs until the job is over or is stopped, and passes each snapshot to `observe`. Returns the last.
    pub async fn run(&self, mut observe: impl FnMut(&Snapshot)) -> Result<Snapshot, Error> {
        let settings = self.settings();
        let looks = Looks { latest: watch::Sender::new(self.first_look().await?), hurry: Notify::new() };
        let replicas = async {
            try_join_all(settings.replica_ids().map(|replica| Replica { runner: self, looks: &looks, replica }.run()))
                .await?;
            // With both roles scaled to zero, nothing runs while the job goes on.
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
                        // Once a replica has seen the end and left, all must, even if the job is reopened meanwhile.
                        looks.latest.send_modify(|latest| {
                            if latest.outcome.is_none() {
                                *latest = snapshot;
                            }
                        });
                    }
                    Err(job::Error::Missing) => return Err(Error::Wiped),
                    // The sidecars log outages already.
                    Err(error) => {
                        tracing::debug!("cannot read the job: {error}");
                        sleep(LOOK_INTERVAL).await;
                    }
                }
            }
        };
        tokio::select! {
            result = replicas => result,
            result = operate => result,
        }?;
        // The last pods have given back what they held since the last snapshot.
        let last = timeout(4 * LOOK_INTERVAL, async { self.job().await?.configure(&settings).await }).await;
        Ok(last.ok().and_then(Result::ok).unwrap_or_else(|| looks.latest.borrow().clone()))
    }
}

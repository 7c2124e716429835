//! Stops a run in which a job has failed, once the stages after that job have finished what they have.
//!
//! On a cluster those stages wait for a retry. A local run must end instead, since a user waits for the command.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::stage::Stage;
use crate::job::{self, Snapshot};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// Never ends.
pub async fn stop_when_stuck(stages: &[Stage<'_>], stop: &CancellationToken) -> ! {
    while !stop.is_cancelled() {
        sleep(LOOK_INTERVAL).await;
        let failed: Vec<&Stage> = stages.iter().filter(|stage| stage.has_failed()).collect();
        if failed.is_empty() || stages.iter().all(Stage::has_ended) {
            continue;
        }
        match is_stuck(&failed, stages).await {
            Ok(true) => {
                let names: Vec<&str> = failed.iter().map(|stage| stage.name()).collect();
                info!("{} failed, so the other jobs stop after the items in work", names.join(", "));
                stop.cancel();
            }
            Ok(false) => {}
            Err(error) => debug!("cannot read the stages: {error}"),
        }
    }
    std::future::pending().await
}

async fn is_stuck(failed: &[&Stage<'_>], all: &[Stage<'_>]) -> job::Result<bool> {
    for failed in failed {
        // One after the other, in the direction in which items move, so that none is missed between two snapshots.
        let mut chain = vec![failed.runner.job().await?.snapshot().await?];
        for stage in failed.readers(all).take_while(|stage| stage.is_at_work()) {
            // A snapshot's own counts include answers whose results it does not show yet.
            let job = stage.runner.job().await?;
            chain.push(Snapshot { counts: job.counts().await?, ..job.snapshot().await? });
        }
        if has_work(&chain, failed.readers(all).all(Stage::is_at_work)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `chain` is the failed job and the stages that are at work after it. `has_outlet` says that it reaches the pipeline's
/// end, without which nobody makes room for the last one's results.
fn has_work(chain: &[Snapshot], has_outlet: bool) -> bool {
    let is_full = |job: &Snapshot| job.results.as_ref().is_some_and(|results| results.full);
    let has_results = |job: &Snapshot| job.results.as_ref().is_some_and(|results| results.count > 0);
    (has_outlet || !chain.last().is_some_and(is_full))
        && chain.array_windows().any(|[before, stage]| has_results(before) || stage.counts.depth() > 0)
}

//! Keeps a command from answering with a status that is older than the change before it.
//!
//! A change to the spec shows in the generation. A change in ZooKeeper shows in the ledger's revision, so the command
//! that made it waits until the status has that revision. If the operator is away, it leaves the revision in an
//! annotation for later commands.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{Cluster, Result};
use crate::api::{self, Client};
use crate::crd::{Phase, ProducerConsumer, Reason, Status};
use crate::job::FailureReason;
use crate::job::items::NONE;

pub const UNREPORTED: &str =
    "the operator has not reported the job's latest change yet; if this lasts, check that it runs";

/// `UID/REVISION`. With the UID, it means nothing on a copy of the job.
const AWAITED: &str = "prodcon.dev/awaited-revision";
const REPORT_LIMIT: Duration = Duration::from_secs(10);
const CATCH_UP_LIMIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Whether the job's status shows every change that is known of.
pub fn is_reported(job: &ProducerConsumer) -> bool {
    job.status.as_ref().is_some_and(|status| {
        status.observed_generation == job.metadata.generation && awaited(job).is_none_or(|it| shows(status, it))
    })
}

/// Whether the job, as it is now, cannot go on until it is changed.
pub fn needs_edit(job: &ProducerConsumer) -> bool {
    is_reported(job) && job.status.as_ref().is_some_and(Status::needs_edit)
}

fn awaited(job: &ProducerConsumer) -> Option<i32> {
    job.annotations().get(AWAITED)?.strip_prefix(job.metadata.uid.as_deref()?)?.strip_prefix('/')?.parse().ok()
}

fn shows(status: &Status, revision: i32) -> bool {
    // The operator no longer reads the ledger of such a job.
    let is_final = status.has_reason(Reason::StoreWiped) || status.is_final();
    is_final || status.revision.is_none_or(|shown| shown.wrapping_sub(revision) >= 0)
}

impl Cluster {
    pub(super) async fn catch_up(&self, name: &str) -> Result<bool> {
        Ok(is_reported(&self.poll(name, CATCH_UP_LIMIT, is_reported).await?))
    }

    /// The change itself has been made, so nothing here fails the command.
    pub(super) async fn report_change(&self, name: &str, client: &Client) {
        let snapshot = timeout(REPORT_LIMIT, api::retry(None, || client.snapshot(NONE))).await;
        let Ok(Ok(snapshot)) = snapshot else { return };
        let is_known = |job: &ProducerConsumer| {
            awaited(job) == Some(snapshot.revision)
                || job.status.as_ref().is_some_and(|it| shows(it, snapshot.revision))
        };
        if let Ok(job) = self.poll(name, REPORT_LIMIT, is_known).await
            && !is_known(&job)
        {
            warn!("{UNREPORTED}");
            let awaited = format!("{}/{}", job.uid().unwrap_or_default(), snapshot.revision);
            let patch = Patch::Merge(json!({"metadata": {"annotations": {AWAITED: awaited}}}));
            let _ = self.jobs.patch(name, &PatchParams::default(), &patch).await;
        } else if snapshot.outcome.is_none() && snapshot.results.is_some_and(|results| results.reader.is_some()) {
            let _ = timeout(REPORT_LIMIT, self.until_readers_are_reopened(name)).await;
        }
    }

    /// A job that is open has reopened the later jobs of its pipeline.
    async fn until_readers_are_reopened(&self, name: &str) -> Result<()> {
        let (jobs, mut name) = (self.jobs.list(&ListParams::default()).await?.items, name.to_owned());
        let is_open = |job: &ProducerConsumer| {
            let has_dead_items = |it: &Status| it.has_reason(Reason::Failure(FailureReason::DeadItems));
            job.status.as_ref().is_none_or(|status| status.phase != Phase::Succeeded && !has_dead_items(status))
        };
        for _ in &jobs {
            let Some(reader) = jobs.iter().find(|job| job.spec.upstream() == Some(&name)) else { break };
            name = reader.name_any();
            self.poll(&name, REPORT_LIMIT, is_open).await?;
        }
        Ok(())
    }

    /// The job once `holds`, or as it is after `limit`.
    async fn poll(
        &self,
        name: &str,
        limit: Duration,
        holds: impl Fn(&ProducerConsumer) -> bool,
    ) -> Result<ProducerConsumer> {
        let deadline = Instant::now() + limit;
        loop {
            let job = self.job(name).await?;
            if holds(&job) || Instant::now() >= deadline {
                return Ok(job);
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crd::Phase;

    #[test]
    fn a_status_is_old_until_it_has_the_generation_and_the_awaited_revision_of_this_very_job() {
        let reported = |generation: i64, revision: i32, awaited: &str| {
            let metadata = json!({"uid": "u", "generation": generation, "annotations": {AWAITED: awaited}});
            let status = Status {
                phase: Phase::Failed,
                observed_generation: Some(1),
                revision: Some(revision),
                ..Status::default()
            };
            let job = json!({"metadata": metadata, "spec": {"consumers": {}}, "status": status});
            is_reported(&serde_json::from_value(job).unwrap())
        };
        assert!(reported(1, 7, "u/7") && reported(1, 8, "u/7") && reported(1, 6, "other/7") && reported(1, 6, "u/x"));
        assert!(!reported(1, 6, "u/7") && !reported(2, 7, "u/7"));
        assert!(reported(1, i32::MIN, &format!("u/{}", i32::MAX)));
    }
}

//! The last stage: deletes a finished job whose time to live is over and that nothing needs.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use tracing::info;

use super::context::Pass;
use super::error::Error;
use super::pipeline;
use super::pod_summary::{PodPhase, PodSummary};
use crate::crd::{ProducerConsumer, Status};

/// The least time to live of a job with results, in which a command that follows them can learn how it has ended.
const FOLLOWER_GRACE: Duration = Duration::from_secs(10);
const AFTER_CONFLICT: Duration = Duration::from_secs(1);

/// Returns when to try again, if the job only has to get older.
pub async fn run(pass: Pass<'_>, status: &Status, pods: &[PodSummary]) -> Result<Option<Duration>, Error> {
    let job = pass.job;
    let (Some(ended_for), Some(ttl)) = (ended_for(status), job.spec.ttl_seconds_after_finished) else {
        return Ok(None);
    };
    let least = status.results.map_or(Duration::ZERO, |_| FOLLOWER_GRACE);
    if let Some(left) = Duration::from_secs(ttl.into()).max(least).checked_sub(ended_for) {
        return Ok(Some(left));
    }
    // A command that has just taken the last result still needs its gateway.
    let is_being_read =
        status.results.is_some() && pods.iter().any(|pod| pod.replica.is_none() && pod.phase != PodPhase::Ended);
    if is_being_read || pipeline::still_needed(job, status.results.unwrap_or(0), pass.neighbours).is_some() {
        return Ok(None);
    }
    // The version guards against a time to live that has just been raised.
    let preconditions = Preconditions { uid: job.uid(), resource_version: job.resource_version() };
    let params = DeleteParams::background().preconditions(preconditions);
    match pass.api::<ProducerConsumer>().delete(&job.name_any(), &params).await {
        Ok(_) => info!("deleted, as its time to live is over"),
        Err(kube::Error::Api(refusal)) if refusal.is_conflict() => return Ok(Some(AFTER_CONFLICT)),
        Err(error) => return Err(error.into()),
    }
    Ok(None)
}

pub fn ended_for(status: &Status) -> Option<Duration> {
    let end = status.completion_time.as_ref()?;
    Some(Timestamp::now().duration_since(end.0).try_into().unwrap_or_default())
}

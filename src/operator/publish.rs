//! The sixth stage: writes a job's status, and the Events that lead to it.

use std::time::{Duration, Instant};

use k8s_openapi::api::events::v1::Event;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tracing::{info, warn};

use super::context::Pass;
use super::error::Error;
use super::events;
use super::memory::Memory;
use crate::crd::{ProducerConsumer, Reason, Status};
use crate::job::{Counts, Notice};
use crate::kubernetes::describe;

/// Counts reach the status at most this often. A new phase or generation does at once.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

/// Writes only a status that has changed. If it is too soon for that, says how long to wait.
pub async fn run(
    pass: Pass<'_>,
    memory: &mut Memory,
    status: Status,
    notices: &[Notice],
) -> Result<Option<Duration>, Error> {
    let old = &memory.status;
    if status == *old {
        return Ok(None);
    }
    // A lost node's pod is replaced at once, so a later status would not tell of it.
    let has_lost_node = status.has_reason(Reason::NodeLost) && !old.has_reason(Reason::NodeLost);
    let urgent = has_lost_node || status.phase != old.phase || status.observed_generation != old.observed_generation;
    if !urgent && let Some(wait) = memory.written.and_then(|at| STATUS_INTERVAL.checked_sub(at.elapsed())) {
        return Ok(Some(wait));
    }
    if status.phase != old.phase {
        let Counts { produced, consumed, dead, .. } = status.counts;
        info!(phase = %status.phase, produced, consumed, dead, "phase changed");
    }
    let events = events::between(pass.job, old, &status, notices, &pass.scope.operator.pod);
    write_status(pass, &status).await?;
    (memory.status, memory.written) = (status, Some(Instant::now()));

    for event in events {
        if memory.event_budget.spend(event.reason.as_deref().unwrap_or_default(), Instant::now())
            && let Err(error) = pass.api::<Event>().create(&PostParams::default(), &event).await
        {
            warn!(error = describe(&error), "cannot record an Event");
        }
    }
    Ok(None)
}

async fn write_status(pass: Pass<'_>, status: &Status) -> Result<(), Error> {
    // The patch's `test` operation keeps this status off a new job of the same name. A UID in any other kind of patch
    // is ignored.
    let steps = json!([
        {"op": "test", "path": "/metadata/uid", "value": pass.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch = Patch::<()>::Json(serde_json::from_value(steps).map_err(kube::Error::SerdeError)?);
    let params = PatchParams { field_manager: Some("prodcon".into()), ..PatchParams::default() };
    pass.api::<ProducerConsumer>().patch_status(&pass.job.name_any(), &params, &patch).await?;
    pass.scope.operator.metrics.status_writes.inc();
    Ok(())
}

//! The calls behind `prodcon status`, `items`, `close`, `dead` and `chaos`.

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use futures::future::join_all;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Problem;
use super::extract::{Json, Query};
use super::state::State;
use crate::api::{DeadEntry, DeadSelection, Fault};
use crate::job::items::Listing;
use crate::job::ledger::DeadAction;
use crate::job::{MAX_REQUEST_BYTES, Snapshot};

/// Dead items read at once. At the largest size, they make one request's worth.
const DEAD_AT_ONCE: usize = 16;
const DEAD_PER_PAGE: usize = 1024;
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const REPLY_LEAVES_WITHIN: Duration = Duration::from_millis(20);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SnapshotQuery {
    /// Also list up to this many of the items that are in work or in backoff.
    items: Option<usize>,
    /// Cut each of them to this many bytes.
    bytes_each: Option<usize>,
}

/// Read the job's state
#[utoipa::path(get, path = "/v1/job", params(SnapshotQuery), responses(
    (status = 200, description = "Its `settings`, `counts` and `members`, and the rest that `prodcon status` shows.", body = Object),
))]
pub async fn snapshot(sidecar: State, Query(query): Query<SnapshotQuery>) -> Result<axum::Json<Snapshot>, Problem> {
    let listing = query
        .items
        .filter(|items| *items > 0)
        .map(|items| Listing { items, bytes_each: query.bytes_each.unwrap_or(usize::MAX) });
    Ok(axum::Json(sidecar.member.job().await?.snapshot_with(listing).await?))
}

/// Stop the attempt at an item
#[utoipa::path(post, path = "/v1/items/{id}/stop", params(("id" = u64, Path)), responses(
    (status = 204, description = "The attempt has ended."),
    (status = 404, description = "The item is not in work."),
))]
pub async fn stop_item(sidecar: State, Path(id): Path<u64>) -> Result<StatusCode, Problem> {
    let job = sidecar.member.job().await?;
    let attempt = job.attempt_at(id).await?;
    let (member, serial) =
        attempt.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("item {id} is not in work")))?;
    while job.attempt_at(id).await? == attempt {
        // Again each time, since a member has room for one such request.
        sidecar.member.stop_attempt(member, serial).await;
        tokio::time::sleep(STOP_CHECK_INTERVAL).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// End a standing queue
#[utoipa::path(post, path = "/v1/close", responses(
    (status = 204, description = "It is closed."),
    (status = 409, description = "The job is no standing queue."),
))]
pub async fn close(sidecar: State) -> Result<StatusCode, Problem> {
    sidecar.member.close().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The last id of the page before.
    #[serde(default)]
    after: u64,
}

/// Read a page of dead items
#[utoipa::path(get, path = "/v1/dead", params(Page), responses(
    (status = 200, description = "The next ones by id. An empty page is the last.", body = Vec<DeadEntry>),
))]
pub async fn list_dead(sidecar: State, Query(page): Query<Page>) -> Result<axum::Json<Vec<DeadEntry>>, Problem> {
    if page.after == 0 {
        sidecar.member.settle().await;
    }
    let job = sidecar.member.job().await?;
    let mut ids = job.dead_ids().await?;
    ids.retain(|id| *id > page.after);
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for ids in ids.chunks(DEAD_AT_ONCE) {
        if bytes >= MAX_REQUEST_BYTES || entries.len() >= DEAD_PER_PAGE {
            break;
        }
        for item in job.dead_items(ids).await? {
            bytes += item.data.len();
            let (id, attempts, crashes) = (item.id, item.attempts, item.crashes);
            entries.push(DeadEntry { id, payload: item.data[..].into(), attempts, crashes, failure: item.failure });
        }
    }
    Ok(axum::Json(entries))
}

/// Retry dead items, and reopen the job and those that read it
#[utoipa::path(post, path = "/v1/dead/retry", request_body = DeadSelection, responses(
    (status = 200, description = "How many.", body = usize, content_type = "application/json"),
    (status = 404, description = "An item is not dead."),
))]
pub async fn retry_dead(sidecar: State, Json(selection): Json<DeadSelection>) -> Result<axum::Json<usize>, Problem> {
    settle_dead(sidecar, DeadAction::Retry, selection).await
}

/// Delete dead items
#[utoipa::path(post, path = "/v1/dead/drop", request_body = DeadSelection, responses(
    (status = 200, description = "How many.", body = usize, content_type = "application/json"),
    (status = 404, description = "An item is not dead."),
))]
pub async fn drop_dead(sidecar: State, Json(selection): Json<DeadSelection>) -> Result<axum::Json<usize>, Problem> {
    settle_dead(sidecar, DeadAction::Drop, selection).await
}

async fn settle_dead(
    sidecar: State,
    action: DeadAction,
    selection: DeadSelection,
) -> Result<axum::Json<usize>, Problem> {
    sidecar.member.settle().await;
    let job = sidecar.member.job().await?;
    let dead = job.dead_ids().await?;
    if let Some(id) = selection.ids.iter().flatten().find(|id| dead.binary_search(id).is_err()) {
        return Err(Problem::new(StatusCode::NOT_FOUND, format!("item {id} is not dead")));
    }
    let mut settled = 0;
    for ids in selection.ids.unwrap_or(dead).chunks(DEAD_AT_ONCE) {
        let replies = join_all(ids.iter().map(|&id| sidecar.member.settle_dead(action, id))).await;
        settled += replies.iter().filter(|was_dead| **was_dead).count();
    }
    sidecar.member.reopen(action).await;
    job.reopen_readers().await?;
    Ok(axum::Json(settled))
}

/// Crash or freeze this sidecar, as `prodcon chaos` does
#[utoipa::path(post, path = "/v1/faults", request_body = Fault, responses((status = 204, description = "It is about to.")))]
pub async fn inject(Json(fault): Json<Fault>) -> StatusCode {
    match fault {
        Fault::Crash => tracing::warn!("injecting a fault: a crash"),
        Fault::Freeze(ms) => tracing::warn!("injecting a fault: a freeze of {ms}ms"),
    }
    tokio::spawn(async move {
        tokio::time::sleep(REPLY_LEAVES_WITHIN).await;
        match fault {
            Fault::Crash => std::process::exit(137),
            // The runtime has one thread, so this stops everything, ZooKeeper's pings too.
            Fault::Freeze(ms) => std::thread::sleep(Duration::from_millis(ms.into())),
        }
    });
    StatusCode::NO_CONTENT
}

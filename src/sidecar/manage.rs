//! The calls behind `prodcon status`, `items`, `close`, `dead` and `chaos`.

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use futures::future::join_all;
use serde::Deserialize;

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SnapshotQuery {
    items: Option<usize>,
    bytes_each: Option<usize>,
}

pub async fn snapshot(sidecar: State, Query(query): Query<SnapshotQuery>) -> Result<axum::Json<Snapshot>, Problem> {
    let listing = query
        .items
        .filter(|items| *items > 0)
        .map(|items| Listing { items, bytes_each: query.bytes_each.unwrap_or(usize::MAX) });
    Ok(axum::Json(sidecar.member.job().await?.snapshot_with(listing).await?))
}

/// Replies once the attempt has ended.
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

pub async fn close(sidecar: State) -> Result<StatusCode, Problem> {
    sidecar.member.close().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Page {
    #[serde(default)]
    after: u64,
}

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

/// Replies with the number of items that it retried or dropped.
pub async fn settle_dead(
    sidecar: State,
    Path(action): Path<DeadAction>,
    Json(selection): Json<DeadSelection>,
) -> Result<axum::Json<usize>, Problem> {
    sidecar.member.settle().await;
    let job = sidecar.member.job().await?;
    if action == DeadAction::Retry {
        job.check_reader_goes_on().await??;
    }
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
    Ok(axum::Json(settled))
}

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

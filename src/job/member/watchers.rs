//! What a member watches besides the ledger: the other members' sessions, and the barrier.

use backon::Retryable;
use futures::future::join_all;

use super::shared::Shared;
use crate::job::ledger::{Key, MemberId, Request};
use crate::job::store::{Store, optional};
use crate::job::{Result, layout};
use crate::recipes::Barrier;
use crate::retry;

/// More than one, since some may be frozen.
const WATCHERS_OF_ALL: usize = 3;

pub async fn run(shared: &Shared, store: &Store) -> ! {
    let barrier = (|| await_barrier(shared, store)).retry(retry::FOREVER);
    let members = async {
        loop {
            if let Err(error) = reap_until_change(shared, store).await {
                tracing::debug!("watching the members again: {error}");
            }
            // Also spaces out the listings while many pods join.
            retry::pause().await;
        }
    };
    tokio::join!(biased; barrier, members).1
}

/// The ledger tells of the opening too, but this watch has no pauses, so all pods start together.
async fn await_barrier(shared: &Shared, store: &Store) -> Result<()> {
    // A job that is not there has no barrier node either.
    store.read(&store.query([])).await?;
    Barrier::new(&store.session, store.layout.path(&Key::Barrier))?.wait().await?;
    if store.read(&store.query([])).await?.0.ledger.barrier.is_none() {
        shared.state.send_if_modified(|state| !std::mem::replace(&mut state.barrier_open, true));
    }
    Ok(())
}

/// The oldest members watch all sessions. Each other one watches the next older, to learn when its own turn has come.
async fn reap_until_change(shared: &Shared, store: &Store) -> Result<()> {
    let mut older: Vec<MemberId> = store.list(layout::ALIVE).await?;
    older.retain(|id| *id < shared.identity.id);
    if let (Some(next), WATCHERS_OF_ALL..) = (older.iter().max(), older.len()) {
        let path = store.layout.path(&Key::Alive(*next));
        if let Some((.., watcher)) = optional(store.backend().get_and_watch_data(&path).await)? {
            watcher.await;
        }
        return Ok(());
    }
    let (alive, watcher) = store.backend().list_and_watch_children(&store.layout.child(layout::ALIVE)).await?;
    let alive: Vec<MemberId> = alive.iter().filter_map(|name| name.parse().ok()).chain([shared.identity.id]).collect();
    let lost = store.lost_members(&alive).await?;
    join_all(lost.into_iter().map(|member| shared.send(Request::Reap(member), None))).await;
    watcher.await;
    Ok(())
}

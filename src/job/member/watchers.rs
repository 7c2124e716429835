//! What a member watches besides the ledger: the other members' sessions, and the barrier.

use backon::Retryable;
use futures::future::{join_all, select_all};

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

/// The oldest members watch all sessions. Each other one watches as many of the next older, to learn when its own turn
/// has come.
async fn reap_until_change(shared: &Shared, store: &Store) -> Result<()> {
    let mut older: Vec<MemberId> = store.list(layout::ALIVE).await?;
    older.retain(|id| *id < shared.identity.id);
    older.sort();
    if let Some(next_older) = older.last_chunk::<WATCHERS_OF_ALL>() {
        let until_gone = async |id| {
            let path = store.layout.path(&Key::Alive(id));
            if let Some((.., watcher)) = optional(store.backend().get_and_watch_data(&path).await)? {
                watcher.await;
            }
            Ok(())
        };
        return select_all(next_older.map(|id| Box::pin(until_gone(id)))).await.0;
    }
    let (alive, watcher) = store.backend().list_and_watch_children(&store.layout.child(layout::ALIVE)).await?;
    let alive: Vec<MemberId> = alive.iter().filter_map(|name| name.parse().ok()).chain([shared.identity.id]).collect();
    let lost = store.lost_members(&alive).await?;
    join_all(lost.into_iter().map(|member| shared.send(Request::Reap(member), None))).await;
    watcher.await;
    Ok(())
}

//! What a member watches besides the ledger: the other members' sessions, and the barrier.

use backon::Retryable;
use futures::future::join_all;

use super::shared::Shared;
use crate::job::ledger::{Key, MemberId, Request};
use crate::job::store::Store;
use crate::job::{Result, layout};
use crate::recipes::Barrier;
use crate::retry;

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
    tokio::join!(barrier, members).1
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

async fn reap_until_change(shared: &Shared, store: &Store) -> Result<()> {
    let (alive, watcher) = store.client().list_and_watch_children(&store.layout.child(layout::ALIVE)).await?;
    let alive: Vec<MemberId> = alive.iter().filter_map(|name| name.parse().ok()).chain([shared.identity.id]).collect();
    let lost = store.lost_members(&alive).await?;
    join_all(lost.into_iter().map(|member| shared.send(Request::Reap(member), None))).await;
    watcher.changed().await;
    Ok(())
}

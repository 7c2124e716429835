//! One index, one pod: a pod starts commands only while it has its replica's ephemeral node.
//!
//! The node goes when its pod leaves or loses its session, and the successor then takes it. Meanwhile the successor is
//! a member like any other, so it serves puts and sees the job end.

use zookeeper_client::CreateMode;

use super::shared::Shared;
use crate::job::store::{Store, optional};
use crate::job::{ReplicaId, Result};
use crate::recipes::Transaction;
use crate::retry;

pub async fn run(shared: &Shared, store: &Store) -> ! {
    let Some(replica) = shared.identity.replica else { std::future::pending().await };
    loop {
        if let Err(error) = take_or_await_change(shared, store, replica).await {
            tracing::debug!("trying for the replica's lock again: {error}");
            retry::pause().await;
        }
    }
}

async fn take_or_await_change(shared: &Shared, store: &Store, replica: ReplicaId) -> Result<()> {
    let (path, pod) = (store.layout.replica_lock(replica), shared.identity.pod.as_bytes());
    // Without the check, the node could come back for ever while the job's data is being removed.
    let mut take = Transaction::new().check(store.layout.ledger(), -1);
    if let Some((holder, stat, watcher)) = optional(store.backend().get_and_watch_data(&path).await)? {
        let is_ours = stat.ephemeral_owner == store.backend().session_id().0;
        if is_ours || holder != pod {
            if !is_ours {
                let holder = String::from_utf8_lossy(&holder);
                tracing::info!("no command starts here until {holder} has left, or has lost its session");
            }
            shared.state.send_if_modified(|state| std::mem::replace(&mut state.holds_replica, is_ours) != is_ours);
            watcher.await;
            return Ok(());
        }
        // The node belongs to this pod's previous sidecar, which has crashed.
        take = take.delete(&path);
    }
    take.create(path, pod, CreateMode::Ephemeral).send(&store.session).await?;
    Ok(())
}

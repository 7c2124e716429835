use zookeeper_client::{self as zk, EventType};

use super::node::OwnedNode;
use super::transaction::Results;
use super::{Error, Heartbeat, Result, Transaction};

/// What every guard has: a node, and heartbeats that tell how long the node is sure to exist.
#[derive(Debug)]
pub(super) struct Hold {
    pub node: OwnedNode,
    _heartbeat: Heartbeat,
}

impl Hold {
    pub fn new(node: OwnedNode) -> Self {
        Self { _heartbeat: node.session.keep_heartbeat(), node }
    }

    /// Commits a caller's writes behind operations that fail once the hold is gone. The first is the witness.
    pub async fn commit_behind(&self, fence: Transaction, writes: Transaction) -> Result<Results> {
        writes.validate_paths()?;
        let fence_length = fence.len();
        let committed = fence.then(writes).commit_once(&self.node.session).await;
        let Err(Error::Rejected { index, cause }) = committed else { return committed };
        Err(match index.checked_sub(fence_length) {
            Some(index) => Error::Rejected { index, cause },
            None if cause == zk::Error::NoNode => self.node.not_held(),
            None => cause.into(),
        })
    }

    /// Deletes the node, makes the recipe's own changes and commits a caller's writes, all at once.
    pub async fn commit_and_end(&mut self, own: Transaction, writes: Transaction) -> Result<Results> {
        let results = self.commit_behind(Transaction::new().delete(&self.node.path).then(own), writes).await?;
        self.node.mark_gone();
        Ok(results)
    }

    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let (session, path) = (self.node.session.clone(), self.node.path.clone());
        async move {
            let deleted = async {
                while let Ok((Some(_), watcher)) = session.retry(|| session.backend().check_and_watch_stat(&path)).await
                    && watcher.await != EventType::NodeDeleted
                {}
            };
            tokio::select! {
                () = session.doubted() => {}
                () = deleted => {}
            }
        }
    }
}

use zookeeper_client::EventType;

use super::Vigil;
use super::node::OwnedNode;

/// What every guard has: a node, a fencing token, and heartbeats that tell how long the node is sure to exist.
#[derive(Debug)]
pub(super) struct Hold {
    pub node: OwnedNode,
    pub token: i64,
    _vigil: Vigil,
}

impl Hold {
    pub fn new(node: OwnedNode, token: i64) -> Self {
        Self { _vigil: node.session.vigil(), node, token }
    }

    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let (session, path) = (self.node.session.clone(), self.node.path.clone());
        async move {
            let deleted = async {
                while let Ok((Some(_), watcher)) = session.retry(|| session.client().check_and_watch_stat(&path)).await
                    && watcher.changed().await.event_type == EventType::NodeDataChanged
                {}
            };
            tokio::select! {
                () = session.doubted() => {}
                () = deleted => {}
            }
        }
    }
}

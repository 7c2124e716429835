//! Keeps a node that may be a container, once it stands for a value.
//!
//! A path that was first some recipe's ancestor is a container, which the server removes with its data once its last
//! child has gone. Clients are not told which nodes are containers, but those are created with no data, and values
//! never are. So a value's node that is found empty gets a persistent child.

use zookeeper_client::{self as zk, CreateMode};

use super::{Error, Result, Session};

/// It sorts after every number, so that Curator's locks on the same path do not wait for it.
const NAME: &str = "prodcon-anchor";

pub(super) fn path(node: &str) -> String {
    format!("{node}/{NAME}")
}

/// Says whether the node was still there.
async fn add(session: &Session, node: &str) -> Result<bool> {
    let anchor = path(node);
    match session.retry(|| session.backend().create(&anchor, &[], CreateMode::Persistent, session.acls())).await {
        Ok(_) | Err(Error::ZooKeeper(zk::Error::NodeExists)) => Ok(true),
        Err(Error::ZooKeeper(zk::Error::NoNode)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Makes sure that `node` exists, lasts and has data, which is `first_value` unless it had some.
pub(super) async fn create_lasting(session: &Session, node: &str, first_value: &[u8]) -> Result<()> {
    // A write comes first, since a read might be stale.
    while !session.create_if_missing(node, first_value, CreateMode::Persistent).await? {
        match session.retry(|| session.backend().check_stat(node)).await? {
            Some(stat) if stat.data_length > 0 => return Ok(()),
            Some(stat) if add(session, node).await? => {
                match session.retry(|| session.backend().set_data(node, first_value, Some(stat.version))).await {
                    Ok(_) => return Ok(()),
                    Err(Error::ZooKeeper(zk::Error::BadVersion | zk::Error::NoNode)) => {}
                    Err(error) => return Err(error),
                }
            }
            _ => {}
        }
    }
    Ok(())
}

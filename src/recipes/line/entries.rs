//! Reading who is in a line, without joining it.

use futures::future::try_join_all;
use zookeeper_client::Stat;

use super::{is_waiter, sort};
use crate::recipes::error::found;
use crate::recipes::{Result, Session};

pub(crate) struct Entry {
    pub name: String,
    pub owner: String,
    pub stat: Stat,
}

/// The owners of the first `most` waiters, less those that leave during the call.
pub(crate) async fn owners(session: &Session, dir: &str, most: usize) -> Result<Vec<String>> {
    let mut names = found(session.retry(|| session.backend().list_children(dir)).await)?.unwrap_or_default();
    names.retain(|name| is_waiter(name));
    sort(&mut names);
    names.truncate(most);
    Ok(entries(session, dir, names).await?.into_iter().map(|entry| entry.owner).collect())
}

/// Those of the named children that are still there, oldest first.
pub(crate) async fn entries(session: &Session, dir: &str, names: Vec<String>) -> Result<Vec<Entry>> {
    let entries = names.into_iter().map(|name| async move {
        let path = format!("{dir}/{name}");
        let node = found(session.retry(|| session.backend().get_data(&path)).await);
        node.map(|node| node.map(|(data, stat)| Entry { name, owner: String::from_utf8_lossy(&data).into(), stat }))
    });
    let mut entries: Vec<_> = try_join_all(entries).await?.into_iter().flatten().collect();
    entries.sort_by_key(|entry| entry.stat.czxid);
    Ok(entries)
}

//! The building blocks of a line of waiters, in the layout of Curator's `InterProcessMutex`.
//!
//! Each waiter creates an ephemeral sequential child of one directory, and the lowest number is first. Use these to
//! fold a lock's release, or the next acquire, into a transaction of your own. Otherwise use [`Mutex`](super::Mutex).

mod entries;
mod place;
mod stalled;
mod ticket;

use uuid::Uuid;
use zookeeper_client::{self as zk, CreateMode, Stat};

pub(crate) use self::entries::{Entry, entries, owners};
pub(crate) use self::place::Place;
pub(crate) use self::ticket::{Ticket, View};
use super::error::found;
use super::{Change, Error, Result, Session, backend};

const MARKER: &str = "lock-";

/// A directory numbers its children with a signed 32-bit count, which sticks at the top and then orders nothing.
/// This leaves room for everybody who joins before the line has drained.
const WORN_OUT_AT: u32 = (1 << 31) - (1 << 24);

/// The name of a waiter's node, before the server appends its number. The id finds the node after a lost reply.
pub fn prefix(id: Uuid) -> String {
    format!("_c_{id}-{MARKER}")
}

/// Puts a directory's children in Curator's order, first in line first.
pub fn sort(names: &mut [String]) {
    names.sort_by(|a, b| rank(a).cmp(rank(b)));
}

fn rank(name: &str) -> &str {
    name.rsplit_once(MARKER).map_or(name, |(_, number)| number)
}

/// Other children, such as another recipe's node, hold nobody up.
fn is_waiter(name: &str) -> bool {
    name.rsplit_once(MARKER).is_some_and(|(_, number)| number.len() >= 10 && number.parse::<i32>().is_ok())
}

pub(super) fn id(name: &str) -> Option<Uuid> {
    name.strip_prefix("_c_")?.get(..36)?.parse().ok()
}

/// Whether this node's number is so high that its owner must delete it and call [`renew`].
pub fn worn_out(name: &str) -> bool {
    rank(name).parse::<i32>().is_ok_and(|number| number.cast_unsigned() >= WORN_OUT_AT)
}

/// Whether the next child of the directory would be worn out.
pub(super) fn dir_worn_out(dir: &Stat) -> bool {
    // The server counts creates, and reports creates plus deletes.
    dir.cversion.wrapping_add(dir.num_children).cast_unsigned() / 2 >= WORN_OUT_AT
}

/// Waits for a worn-out directory to drain, then recreates it, so that its numbers start again.
///
/// The caller must have no node in it. Any number of clients may call this at once.
pub async fn renew(session: &Session, dir: &str) -> Result<()> {
    while let Some((names, stat, watcher)) =
        found(session.retry(|| session.client().get_and_watch_children(dir)).await)?
        && dir_worn_out(&stat)
    {
        if !names.is_empty() {
            Change::new(session, backend::watcher(watcher)).await;
            continue;
        }
        match recreate(session, dir).await {
            Ok(()) | Err(Error::Interrupted(_) | Error::ZooKeeper(zk::Error::NotEmpty | zk::Error::NoNode)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn recreate(session: &Session, dir: &str) -> Result<()> {
    let client = session.client();
    let ((data, stat), (acl, _)) = tokio::try_join!(client.get_data(dir), client.get_acl(dir))?;
    let mut multi = client.new_multi_writer();
    multi.add_delete(dir, Some(stat.version))?;
    multi.add_create(dir, &data, &CreateMode::Persistent.with_acls(zk::Acls::new(&acl)))?;
    multi.commit().await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_by_number_and_strangers_by_whole_name() {
        let mut names = ["_c_a-lock-0000000010", "stranger", "_c_z-lock-0000000002", "0"].map(String::from);
        sort(&mut names);
        assert_eq!(names, ["0", "_c_z-lock-0000000002", "_c_a-lock-0000000010", "stranger"]);
    }

    #[test]
    fn high_and_wrapped_numbers_are_worn_out() {
        let name = |number: i32| format!("{}{number:010}", prefix(Uuid::nil()));
        assert!(!worn_out(&name(0)) && !worn_out(&name(2_000_000_000)) && !worn_out("stranger"));
        assert!(worn_out(&name(i32::MAX)) && worn_out(&name(i32::MIN)));
        assert_eq!(id(&name(7)), Some(Uuid::nil()));
    }
}

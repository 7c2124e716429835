//! A semaphore's limit: the lowest that any running job asks for.
//!
//! Each job's wish is a node named `UID_PERMITS`, so one listing tells them all.

use zookeeper_client::CreateMode;

use super::Result;
use super::layout::SemaphorePath;
use super::store::{Store, optional};
use super::turn::STALLED;
use crate::recipes::{Limit, Semaphore, Session, SharedCount};

/// The limit of a named semaphore whose jobs give none.
pub const UNLIMITED: u32 = i32::MAX as u32;

pub fn semaphore(session: &Session, path: &SemaphorePath) -> Result<Semaphore> {
    Ok(Semaphore::new(session, &path.0, Limit::Shared(path.limit()))?.pass_over_stalled(STALLED))
}

/// Records the job's wish, or withdraws it, and sets the limit. Writes nothing if both are as they should be.
pub async fn wish(store: &Store, path: &SemaphorePath, wish: Option<u32>) -> Result<()> {
    let (client, folder) = (store.client(), path.wishes());
    let options = CreateMode::Persistent.with_acls(store.session.acls());
    let ours = wish.map(|permits| format!("{}_{}", store.layout.uid, permits.min(UNLIMITED)));
    let list = || async { optional(client.list_children(&folder).await).map(Option::unwrap_or_default) };

    let listed = list().await?;
    if let Some(name) = ours.as_ref().filter(|name| !listed.contains(name)) {
        client.mkdir(&format!("{folder}/{name}"), &options).await?;
    }
    let outdated =
        |name: &&String| parse(name).is_some_and(|(uid, _)| uid == store.layout.uid) && Some(*name) != ours.as_ref();
    for name in listed.iter().filter(outdated) {
        optional(client.delete(&format!("{folder}/{name}"), None).await)?;
    }

    let count = SharedCount::new(&store.session, path.limit())?;
    // Reading again after each write settles a race between two jobs.
    loop {
        let Some(lowest) = list().await?.iter().filter_map(|name| parse(name)).map(|(_, permits)| permits).min() else {
            return Ok(());
        };
        if client.check_stat(&path.limit()).await?.is_none() {
            count.create_if_missing(lowest).await?;
        } else if count.get().await?.value == lowest {
            return Ok(());
        } else {
            count.set(lowest).await?;
        }
    }
}

fn parse(name: &str) -> Option<(&str, i32)> {
    let (uid, permits) = name.rsplit_once('_')?;
    Some((uid, permits.parse().ok()?))
}

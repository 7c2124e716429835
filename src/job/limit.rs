//! A semaphore's limit: the lowest that any running job asks for.
//!
//! Each job's request is a node named `UID_PERMITS`, so one listing shows them all. A local run has no operator to
//! withdraw its request if it is killed, so that request counts only while one of its sessions lasts.

pub use super::layout::SemaphorePath;
use super::store::{Store, optional};
use super::timing::STALLED;
use super::{Result, local};
use crate::recipes::error::found;
use crate::recipes::{self, Limit, Semaphore, Session, SharedCount};

/// The limit of a named semaphore whose jobs give none.
pub(super) const UNLIMITED: u32 = i32::MAX as u32;

pub fn semaphore(session: &Session, path: &SemaphorePath) -> recipes::Result<Semaphore> {
    Ok(Semaphore::new(session, &path.0, Limit::Shared(path.limit()))?.pass_over_stalled(STALLED))
}

/// Records the job's request, or withdraws it, and sets the limit. Writes nothing if both are as they should be.
pub(super) async fn wish(store: &Store, path: &SemaphorePath, wish: Option<u32>) -> Result<()> {
    let folder = path.wishes();
    let ours = wish.map(|permits| format!("{}_{}", store.layout.uid, permits.min(UNLIMITED)));
    let listed = wishes(&store.session, path).await?;
    if let Some(name) = ours.as_ref().filter(|name| !listed.contains(name)) {
        store.mkdir(&format!("{folder}/{name}")).await?;
    }
    let outdated =
        |name: &&String| parse(name).is_some_and(|(uid, _)| uid == store.layout.uid) && Some(*name) != ours.as_ref();
    for name in listed.iter().filter(outdated) {
        optional(store.backend().delete(&format!("{folder}/{name}")).await)?;
    }

    follow_wishes(&store.session, path).await.map(drop)
}

/// Sets the limit for a caller that is no job, unless a running job has a request. Says whether there is a limit now.
pub async fn propose(session: &Session, path: &SemaphorePath, permits: Option<i32>) -> Result<bool> {
    let count = SharedCount::new(session, path.limit())?;
    if follow_wishes(session, path).await? {
        return Ok(true);
    }
    let stored = stored(&count).await?;
    if let Some(permits) = permits.filter(|permits| stored != Some(*permits)) {
        count.set(permits).await?;
        // A job may have asked for a limit meanwhile.
        follow_wishes(session, path).await?;
    }
    Ok(stored.or(permits).is_some())
}

/// Makes the lowest request the limit, and says whether there is one.
async fn follow_wishes(session: &Session, path: &SemaphorePath) -> Result<bool> {
    let count = SharedCount::new(session, path.limit())?;
    // Reading again after each write settles a race between two jobs.
    loop {
        match lowest_wish(session, path).await? {
            None => return Ok(false),
            Some(lowest) if stored(&count).await? == Some(lowest) => return Ok(true),
            Some(lowest) => count.set(lowest).await?,
        }
    }
}

async fn lowest_wish(session: &Session, path: &SemaphorePath) -> Result<Option<i32>> {
    let names = wishes(session, path).await?;
    let mut listed: Vec<(&str, i32)> = names.iter().filter_map(|name| parse(name)).collect();
    listed.sort_by_key(|(_, permits)| *permits);
    let is_local = path.0.strip_prefix(local::ROOT).is_some_and(|rest| rest.starts_with('/'));
    for (uid, permits) in listed {
        // In doubt the lower limit stays.
        if !is_local || !local::Run::new(session.clone(), uid).is_abandoned().await.unwrap_or(false) {
            return Ok(Some(permits));
        }
    }
    Ok(None)
}

async fn wishes(session: &Session, path: &SemaphorePath) -> Result<Vec<String>> {
    Ok(optional(session.backend().list_children(&path.wishes()).await)?.unwrap_or_default())
}

async fn stored(count: &SharedCount) -> Result<Option<i32>> {
    Ok(found(count.get().await)?.map(|stored| stored.value))
}

fn parse(name: &str) -> Option<(&str, i32)> {
    let (uid, permits) = name.rsplit_once('_')?;
    Some((uid, permits.parse().ok()?))
}

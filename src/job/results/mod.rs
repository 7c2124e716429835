//! Reading a job's results, which needs no mutex.

mod order;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::ledger::{Entry, Failure, Fate, Key, Ledger, Node, ResultLog, Segment};
use super::store::Store;
use super::{Error, Outcome, Result};
pub use order::InOrder;

/// A page takes no more segments once it has so many bytes.
const PAGE_BYTES: u64 = 1024 * 1024;
const MOST_READS_AT_ONCE: u64 = 64;

/// An item with its result, or with the reason why it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub id: u64,
    /// Empty for an item that was dropped.
    pub item: Bytes,
    pub result: Result<Bytes, Failure>,
}

/// Some segments of the log, and the job as it was just before they were read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// The number of the first segment. It is above the one asked for if that has been freed.
    pub first: u64,
    pub segments: Vec<Vec<Finished>>,
    pub log: ResultLog,
    /// `None` if the job keeps no results.
    pub max_bytes: Option<u64>,
    pub outcome: Option<Outcome>,
}

impl Page {
    /// The segment to ask for next.
    pub fn end(&self) -> u64 {
        self.first + self.segments.len() as u64
    }
}

/// Waits up to `wait` for the segment `from`, or for the job's end.
pub(super) async fn read(store: &Store, mut ledger: Ledger, from: u64, wait: Duration) -> Result<Page> {
    let deadline = Instant::now() + wait;
    let has_news = |ledger: &Ledger| ledger.results.tail > from || ledger.outcome.is_some();
    while !has_news(&ledger) && Instant::now() < deadline {
        let (view, watcher) = store.read_and_watch().await?;
        ledger = view.ledger;
        if !has_news(&ledger) {
            let _ = timeout_at(deadline, watcher).await;
        }
    }
    let (log, mut bytes) = (ledger.results, 0);
    let (first, usual_segment) = (from.max(log.head), log.bytes / (log.tail - log.head).max(1));
    let count = (PAGE_BYTES / usual_segment.max(1)).max(1);
    let reads =
        stream::iter(first..log.tail.min(first.saturating_add(count))).map(|number| read_segment(store, number));
    let (mut reads, mut segments) = (reads.buffered(count.min(MOST_READS_AT_ONCE) as usize), Vec::new());
    while bytes < PAGE_BYTES
        && let Some(Some(entries)) = reads.try_next().await?
    {
        bytes +=
            entries.iter().map(|it| it.item.len() + it.result.as_ref().map_or(0, Bytes::len)).sum::<usize>() as u64;
        segments.push(entries);
    }
    // A missing segment is an error unless it has just been freed, or a reader would ask for it for ever.
    if segments.is_empty() && first < log.tail && store.read(&store.query([])).await?.0.ledger.results.head <= first {
        return Err(Error::Absent(store.layout.path(&Key::Segment(first))));
    }
    Ok(Page { first, segments, log, max_bytes: ledger.settings.results, outcome: ledger.outcome })
}

/// `None` if it has been freed.
async fn read_segment(store: &Store, number: u64) -> Result<Option<Vec<Finished>>> {
    let Some(segment) = load(store, Key::Segment(number)).await? else { return Ok(None) };
    let parts = try_join_all(segment.parts.iter().map(|part| load(store, Key::Part(part.member, part.first)))).await?;
    let mut entries = Vec::new();
    for (part, node) in segment.parts.iter().zip(parts) {
        let Some(node) = node else { return Ok(None) };
        entries.extend(node.entries.into_iter().skip(part.skip as usize));
    }
    entries.extend(segment.entries);
    let mut finished = Vec::with_capacity(entries.len());
    for Entry { id, fate, item, result } in entries {
        match fate {
            Fate::Consumed => finished.push(Finished { id, item, result: Ok(result) }),
            Fate::Dropped => {
                finished.push(Finished { id, item, result: Err(Failure::new("it was dead, and was dropped")) })
            }
            // One that is no longer dead gets a later entry.
            Fate::Dead => finished.extend(read_dead(store, id).await?),
        }
    }
    Ok(Some(finished))
}

async fn load(store: &Store, key: Key) -> Result<Option<Segment>> {
    Ok(if let Some(Node::Segment(segment)) = store.load_one(&key).await? {
        Some(Arc::unwrap_or_clone(segment))
    } else {
        None
    })
}

async fn read_dead(store: &Store, id: u64) -> Result<Option<Finished>> {
    let Some(Node::Dead(item)) = store.load_one(&Key::Dead(id)).await? else { return Ok(None) };
    let failure = item.history.and_then(|history| history.last_failure).unwrap_or_default();
    Ok(Some(Finished { id, item: item.data, result: Err(failure) }))
}

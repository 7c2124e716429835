//! The items that a consumer was granted and has not started.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::start_times::StartTimes;
use crate::job::ledger::{Chunk, ChunkId, Claim, Claimed, Item, MemberRecord};
use crate::job::{MAX_ITEM_BYTES, MAX_REQUEST_BYTES};

/// How many bytes of items are read before any worker waits for them.
const READ_AHEAD_BYTES: usize = 2 * MAX_ITEM_BYTES;
/// The last chunk is kept for the next grant if it is no larger.
const KEPT_CHUNK_BYTES: usize = 32 * 1024;
const MOST_READS_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Prefetch {
    items: BTreeMap<u64, Granted>,
    pub start_times: StartTimes,
    unread: usize,
    last_chunk: Option<(ChunkId, Arc<Chunk>)>,
    /// The size of the last chunk, as a guess at that of the next.
    chunk_bytes: Option<usize>,
}

struct Granted {
    claim: Claim,
    since: Instant,
    /// `None` until its chunk has been read.
    item: Option<Item>,
}

/// Which items may start now.
pub struct Terms {
    pub epoch: u32,
    /// The items of one claim are one attempt.
    pub is_batch: bool,
    pub keeps_results: bool,
}

impl Terms {
    /// Whether an item may follow `last` in a claim that has so many items and bytes with it.
    fn admits(&self, last: &Item, item: &Item, count: usize, bytes: usize) -> bool {
        if !self.is_batch {
            return true;
        }
        // A batch's output is one result. It must be in the order of the items, and fit one report with all of them.
        let makes_one_result = item.id == last.id + 1 && bytes <= MAX_ITEM_BYTES;
        item.batch_limit() == last.batch_limit()
            && item.batch_limit().is_none_or(|limit| count <= limit as usize)
            && (makes_one_result || !self.keeps_results)
    }
}

impl Prefetch {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Takes in the record's claims after the serial `started`, and drops any that it lacks.
    pub fn follow(&mut self, record: &MemberRecord, started: u64, now: Instant) {
        // Items that have not started leave a record only all together.
        if self
            .items
            .last_key_value()
            .is_some_and(|(serial, _)| *serial > record.started && !record.claims.contains_key(serial))
        {
            self.start_times.clear();
        }
        self.items.retain(|serial, _| record.claims.contains_key(serial));
        let last = self.items.last_key_value().map_or(started, |(serial, _)| started.max(*serial));
        let new = record.claims.range(last + 1..);
        new.clone().filter_map(|(_, claim)| claim.start_at).for_each(|time| self.start_times.add(time));
        self.items.extend(new.map(|(serial, claim)| (*serial, Granted { claim: *claim, since: now, item: None })));
        self.unread = self.items.values().filter(|granted| granted.item.is_none()).count();
        if let Some((id, chunk)) = self.last_chunk.take() {
            self.fill(id, chunk);
        }
    }

    pub fn epoch(&self) -> Option<u32> {
        self.items.values().next().map(|granted| granted.claim.epoch)
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.start_times.clear();
        self.unread = 0;
    }

    /// Drops the items up to this serial, and counts the redeliveries among them.
    pub fn remove_started(&mut self, started: u64) -> u64 {
        let started = self.items.extract_if(..=started, |_, _| true);
        started.filter(|(_, granted)| granted.claim.place.is_redelivery()).count() as u64
    }

    pub fn fill(&mut self, id: ChunkId, chunk: Arc<Chunk>) {
        for granted in self.items.values_mut().filter(|it| it.claim.place.chunk == id && it.item.is_none()) {
            granted.item = chunk.items.get(usize::from(granted.claim.place.offset)).cloned();
            self.unread -= usize::from(granted.item.is_some());
        }
        let bytes = *self.chunk_bytes.insert(chunk.items.iter().map(|item| item.data.len()).sum());
        self.last_chunk = (bytes <= KEPT_CHUNK_BYTES).then_some((id, chunk));
    }

    /// The chunks to read next, when workers wait for the first `waiting` items.
    pub fn unread_chunks(&self, waiting: usize) -> Vec<ChunkId> {
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        for (index, granted) in self.items.values().enumerate().take_while(|_| self.unread > 0) {
            let most_bytes = if index < waiting { MAX_REQUEST_BYTES } else { READ_AHEAD_BYTES };
            match &granted.item {
                _ if bytes >= most_bytes || chunks.len() == MOST_READS_AT_ONCE => break,
                Some(item) => bytes += item.data.len(),
                None if chunks.contains(&granted.claim.place.chunk) => {}
                None => {
                    chunks.push(granted.claim.place.chunk);
                    bytes += self.chunk_bytes.unwrap_or(MAX_ITEM_BYTES);
                }
            }
        }
        chunks
    }

    /// Up to `most` items after the serial `after`, as one reply carries them. None while a read is about to add to a
    /// small reply, or to a batch.
    pub fn pick(&self, after: u64, most: usize, terms: &Terms) -> Vec<Claimed> {
        let (mut picked, mut bytes, mut last) = (Vec::new(), 0, None);
        for (&serial, Granted { claim, item, .. }) in self.items.range(after + 1..).take(most) {
            let item = match item {
                _ if claim.epoch != terms.epoch || bytes >= MAX_REQUEST_BYTES => break,
                None if bytes < MAX_ITEM_BYTES || terms.is_batch => return Vec::new(),
                None => break,
                Some(item) => item,
            };
            bytes += item.data.len();
            if last.replace(item).is_some_and(|last| !terms.admits(last, item, picked.len() + 1, bytes)) {
                break;
            }
            let (attempt, data) = (item.failures() + 1, item.data.clone());
            picked.push(Claimed { serial, id: item.id, attempt, data, is_line: item.is_line });
        }
        picked
    }

    /// Whether its items came under a rate limit.
    pub fn needs_start_times(&self) -> bool {
        self.items.values().next().is_some_and(|granted| granted.claim.start_at.is_some())
    }

    /// When the item was granted that follows the first `skipped`.
    pub fn granted_at(&self, skipped: usize) -> Option<Instant> {
        self.items.values().nth(skipped).map(|granted| granted.since)
    }
}

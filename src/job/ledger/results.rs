//! The log of results, in the order settled.
//!
//! A result is durable with its acknowledgement, in the consumer's report. A commit copies it from there into the log.
//! Results that would make a report large go into a node of their own, a part, which the log only names.

use bytes::Bytes;
use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::item::byte_string;
use super::member_id::MemberId;
use crate::job::JobRef;

/// What a node costs a server beyond its data.
pub const NODE_BYTES: u64 = 400;

/// How an item ended.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Entry {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub fate: Fate,
    /// Both are empty unless it was consumed.
    #[cbor(n(2), with = "byte_string")]
    pub item: Bytes,
    #[cbor(n(3), with = "byte_string")]
    pub result: Bytes,
}

impl Entry {
    pub fn bytes(&self) -> u64 {
        (16 + self.item.len() + self.result.len()) as u64
    }
}

/// A reader in item order waits for an entry of every item. An item that was dead gets another when it leaves that
/// state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Fate {
    #[n(0)]
    Consumed,
    #[n(1)]
    Dead,
    #[n(2)]
    Dropped,
}

/// One node of the log, or a part. It never changes.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Segment {
    /// The parts' entries come before the segment's own.
    #[n(0)]
    pub parts: Vec<Part>,
    #[n(1)]
    pub entries: Vec<Entry>,
}

impl Segment {
    /// With its parts.
    pub fn bytes(&self) -> u64 {
        let of_parts: u64 = self.parts.iter().map(|part| NODE_BYTES + part.bytes).sum();
        NODE_BYTES + of_parts + self.entries.iter().map(Entry::bytes).sum::<u64>()
    }

    pub fn results(&self) -> u64 {
        let of_parts: u64 = self.parts.iter().map(|part| part.count - part.skip).sum();
        of_parts + self.entries.iter().filter(|entry| entry.fate == Fate::Consumed).count() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub member: MemberId,
    /// How many results its member had before it.
    #[n(1)]
    pub first: u64,
    #[n(2)]
    pub count: u64,
    /// How many of the part's first results are in the log already, and must be skipped.
    #[n(3)]
    pub skip: u64,
    #[n(4)]
    pub bytes: u64,
}

/// A report's results that may not be in the log yet.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Unlogged {
    #[n(0)]
    pub parts: Vec<Part>,
    /// The newest.
    #[n(1)]
    pub entries: Vec<Entry>,
    /// How many results the member has ever had, and their bytes.
    #[n(2)]
    pub count: u64,
    #[n(3)]
    pub bytes: u64,
}

impl Unlogged {
    /// A report is rewritten with each item, so it carries no more than this itself.
    const MAX_INLINE_BYTES: u64 = 4 * 1024;

    /// Adds results. If they do not fit, returns a part to be written together with the report.
    pub fn extend(&mut self, member: MemberId, new: Vec<Entry>) -> Option<(Part, Segment)> {
        self.count += new.len() as u64;
        self.bytes += new.iter().map(Entry::bytes).sum::<u64>();
        self.entries.extend(new);
        let (count, bytes) = (self.entries.len() as u64, self.entries.iter().map(Entry::bytes).sum());
        let part = (bytes > Self::MAX_INLINE_BYTES).then_some(Part {
            member,
            first: self.count - count,
            count,
            skip: 0,
            bytes,
        })?;
        self.parts.push(part);
        Some((part, Segment { parts: Vec::new(), entries: std::mem::take(&mut self.entries) }))
    }

    /// Drops the member's first results, up to so many.
    pub fn drop_logged(&mut self, logged: u64) {
        self.parts.retain(|part| part.first + part.count > logged);
        self.parts.iter_mut().for_each(|part| part.skip = logged.saturating_sub(part.first));
        let unlogged = self.count.saturating_sub(logged).min(self.entries.len() as u64);
        self.entries.drain(..self.entries.len() - unlogged as usize);
    }
}

/// What the ledger knows of the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub struct ResultLog {
    /// The first segment that is not freed, and the number that the next new one gets.
    #[n(0)]
    pub head: u64,
    #[n(1)]
    pub tail: u64,
    #[n(2)]
    pub count: u64,
    #[n(3)]
    pub bytes: u64,
    /// The mean size of the latest results.
    #[n(4)]
    pub usual_bytes: u64,
    #[n(5)]
    pub reader: Option<Reader>,
    #[n(6)]
    pub taken: Taken,
}

/// Who frees the results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub enum Reader {
    /// The next job of a pipeline, which reads in the order settled.
    #[n(0)]
    Job(#[n(0)] JobRef),
    /// One run of `prodcon results --take`, which reads in item order.
    #[n(1)]
    Command(#[n(0)] u64),
}

/// How far a reader has come: it has every entry with an id up to `id` from the segments before `segment`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Taken {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub segment: u64,
    /// How many items the next job has made of those.
    #[n(2)]
    pub items: u64,
}

/// A reader's progress, and the first segment that it still needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advance {
    pub taken: Taken,
    pub free_before: u64,
}

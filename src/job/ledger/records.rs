//! What a job stores. Each record is one znode.
//!
//! A field's number is its name in the store. Never change or reuse one. A new field is optional or has a default, and
//! gets a line in `writers.rs` if an older prodcon must not drop it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::item::{Chunk, ChunkId, Item, Place};
use super::keys::{ItemKey, KeyTable};
use super::lane::Lane;
use super::member::{MemberRecord, Report};
use super::member_id::MemberId;
use super::results::{ResultLog, Segment};
use super::writers::FIRST_WRITER;
use crate::job::{Counts, MAX_BACKOFF, Notice, Outcome, ReplicaId, Settings};

/// How many chunks one page of the index covers.
pub const PAGE_CHUNKS: u64 = 256;

/// The record that every commit rewrites. Its size depends on the items in work, and not on the buffer.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Ledger {
    /// The oldest [`WRITER`](super::WRITER) that may change the job.
    #[n(0)]
    pub oldest_writer: u32,
    #[n(1)]
    pub settings: Settings,
    /// As of the last commit. The members' reports may be further.
    #[n(2)]
    pub counts: Counts,
    #[n(3)]
    pub bytes: u64,
    /// Rises when a change of settings affects which items may start. Grants of an earlier epoch are revoked.
    #[n(4)]
    pub epoch: u32,
    #[n(5)]
    pub lanes: BTreeMap<Lane, Queue>,
    /// The last page of the index, until it is full and becomes a node.
    #[n(6)]
    pub open_page: Vec<u16>,
    /// For each chunk, how many of its items have left their lane and have no answer yet. It stays until they have.
    #[n(7)]
    pub pins: BTreeMap<ChunkId, u32>,
    /// How many items are granted and have not started. They count as buffered.
    #[n(8)]
    pub granted: u64,
    /// Items that were granted and never started. They go out again before any fresh one.
    #[n(9)]
    pub revoked: BTreeSet<Place>,
    /// `None` once the barrier has opened.
    #[n(10)]
    pub barrier: Option<ClosedBarrier>,
    #[n(11)]
    pub finished: BTreeSet<u32>,
    /// Failed runs of the commands that start once per pod.
    #[n(12)]
    pub failures: BTreeMap<ReplicaId, u32>,
    #[n(13)]
    pub closed: bool,
    #[n(14)]
    pub outcome: Option<Outcome>,
    /// The last consumer to commit. It asks for the next round early, so that the others seldom have to.
    #[n(15)]
    pub refiller: Option<MemberId>,
    /// Counts failed attempts, so that items which fail together get different backoffs.
    #[n(16)]
    pub jitter: u8,
    #[n(17)]
    pub results: ResultLog,
    /// The latest start time that the rate limit has given out, in microseconds.
    #[n(18)]
    pub last_start: Option<u64>,
    #[cbor(n(19), default)]
    pub keys: KeyTable,
    /// The replica whose command has failed the job, while that is so.
    #[n(20)]
    pub failed_replica: Option<ReplicaId>,
    /// The job's time at the last commit. Without it, that is the time at which the leader wrote this node.
    #[n(21)]
    pub time: Option<u64>,
}

impl Ledger {
    pub fn new(settings: Settings, now: u64) -> Self {
        Self {
            oldest_writer: FIRST_WRITER,
            settings,
            counts: Counts::default(),
            bytes: 0,
            epoch: 0,
            lanes: BTreeMap::new(),
            open_page: Vec::new(),
            pins: BTreeMap::new(),
            granted: 0,
            revoked: BTreeSet::new(),
            barrier: Some(ClosedBarrier { since: now, ..ClosedBarrier::default() }),
            finished: BTreeSet::new(),
            failures: BTreeMap::new(),
            closed: false,
            outcome: None,
            refiller: None,
            jitter: 0,
            results: ResultLog::default(),
            last_start: None,
            keys: KeyTable::default(),
            failed_replica: None,
            time: None,
        }
    }

    pub fn lane(&self, lane: Lane) -> Queue {
        self.lanes.get(&lane).copied().unwrap_or_default()
    }

    pub fn lets_items_start(&self) -> bool {
        self.outcome.is_none() && self.barrier.is_none() && !self.settings.suspended
    }

    /// `None` if the job keeps no results.
    pub fn room_for_results(&self) -> Option<u64> {
        self.settings.results.map(|max_bytes| max_bytes.saturating_sub(self.results.bytes))
    }

    /// Whether a put may soon have to wait for answers to be settled.
    pub fn is_half_full(&self) -> bool {
        2 * self.counts.depth() >= self.settings.capacity || 2 * self.bytes >= self.settings.max_bytes
    }
}

/// A time far beyond the longest backoff was stored by release 0.2.0, from a pod's wrong clock.
pub fn is_due(due: u64, now: u64) -> bool {
    due <= now || due > now + 2 * MAX_BACKOFF.as_millis() as u64
}

/// The chunks of one lane that still have items to grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Queue {
    /// The chunk of the next item.
    #[n(0)]
    pub head: u64,
    #[n(1)]
    pub offset: u16,
    /// The number that the next new chunk gets.
    #[n(2)]
    pub tail: u64,
    #[n(3)]
    pub items: u64,
    /// The next item is not due before this. Fresh items wait until then only for a batch to fill.
    #[n(4)]
    pub due: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ClosedBarrier {
    /// When the barrier's timeout began to run.
    #[n(0)]
    pub since: u64,
    #[n(1)]
    pub arrived: BTreeMap<ReplicaId, MemberId>,
    /// Who has answered the present roll call, and when the last one did.
    #[n(2)]
    pub answered: BTreeSet<ReplicaId>,
    #[n(3)]
    pub answered_at: u64,
}

/// Whose items a cursor counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    Producer(u32),
    /// One `prodcon put`, by its name's hash.
    Put(u128),
}

/// How far a source has come, with enough digests to tell whether a second run repeats the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode, ToSchema)]
pub struct Cursor {
    /// Only the writer with this epoch may put.
    #[n(0)]
    pub epoch: u64,
    /// After items 1, 2, 4, 8, … and the last.
    #[n(1)]
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode, ToSchema)]
pub struct Mark {
    #[n(0)]
    pub count: u64,
    /// Of all items so far, in their order.
    #[n(1)]
    pub digest: u64,
}

impl Mark {
    pub fn then(self, item: &[u8]) -> Self {
        Self { count: self.count + 1, digest: xxhash_rust::xxh3::xxh3_64_with_seed(item, self.digest) }
    }
}

impl Cursor {
    pub fn last(&self) -> Mark {
        self.marks.last().copied().unwrap_or_default()
    }

    /// For a source that numbers its items itself, and so needs no digests.
    pub fn skipped_to(self, count: u64) -> Self {
        Self { marks: vec![Mark { count, digest: 0 }], ..self }
    }

    pub fn advance(&mut self, item: &[u8]) {
        let next = self.last().then(item);
        self.marks.pop_if(|mark| !mark.count.is_power_of_two());
        self.marks.push(next);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Journal {
    #[n(0)]
    pub notices: Vec<Notice>,
    /// The members on record as lost, oldest first.
    #[n(1)]
    pub lost: VecDeque<MemberId>,
    /// The hashes of the puts that have begun and not finished, oldest first.
    #[n(2)]
    pub puts: VecDeque<(u64, u64)>,
}

/// Names a record other than the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Chunk(ChunkId),
    /// A page of the index: how many items each fresh chunk has. With it, a grant reads no item.
    Page(u64),
    /// A bucket of the keys by which puts find duplicates.
    Bucket(u64),
    Dead(u64),
    Segment(u64),
    /// A member's results from the one with this number.
    Part(MemberId, u64),
    Member(MemberId),
    /// Ephemeral: it goes with the member's session. Its version is the member's fence.
    Alive(MemberId),
    Report(MemberId),
    Lost(MemberId),
    Cursor(Source),
    Journal,
    /// Present while the barrier is shut.
    Barrier,
    /// The ledger of the job with this UID, whose results this one reads. It is never written from here.
    Upstream(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Chunk(Arc<Chunk>),
    Page(Vec<u16>),
    Bucket(Vec<ItemKey>),
    Dead(Item),
    Segment(Arc<Segment>),
    Member(MemberRecord),
    Report(Report),
    Cursor(Cursor),
    Journal(Journal),
    Upstream(Box<Ledger>),
    Marker,
}

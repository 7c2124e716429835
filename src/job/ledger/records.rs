//! What a job stores. Each record is one znode: a format byte, then the record in postcard's encoding.
//!
//! postcard stores no field names, so any change to these types is a new format and needs a migration.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::job::{Counts, Notice, Outcome, Seat, Settings};

const FORMAT: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format {0}, and this prodcon reads format {FORMAT}")]
    Unknown(u8),
    #[error("it is damaged")]
    Damaged,
}

pub fn encode(record: &impl Serialize) -> Result<Vec<u8>, FormatError> {
    postcard::to_io(record, vec![FORMAT]).map_err(|_| FormatError::Damaged)
}

pub fn decode<T: DeserializeOwned>(data: &[u8]) -> Result<T, FormatError> {
    match data.split_first() {
        Some((&FORMAT, body)) => postcard::from_bytes(body).map_err(|_| FormatError::Damaged),
        Some((&other, _)) => Err(FormatError::Unknown(other)),
        None => Err(FormatError::Damaged),
    }
}

/// The record that every commit rewrites. Its size follows the work in flight, never the buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub settings: Settings,
    pub counts: Counts,
    pub bytes: u64,
    /// The oldest item that was never handed out.
    pub head: Position,
    /// How many items were never handed out.
    pub fresh: u64,
    pub next_chunk: u64,
    /// For each chunk with items in flight, how many. The chunk stays until they are answered.
    pub pins: BTreeMap<u64, u32>,
    pub lanes: BTreeMap<Lane, Span>,
    /// `None` once the barrier has opened.
    pub gate: Option<Gate>,
    pub finished: BTreeSet<u32>,
    /// Failed runs of the commands that start once per pod.
    pub failures: BTreeMap<Seat, u32>,
    pub closed: bool,
    pub outcome: Option<Outcome>,
}

impl Ledger {
    pub fn new(settings: Settings, now: u64) -> Self {
        Self {
            settings,
            counts: Counts::default(),
            bytes: 0,
            head: Position::default(),
            fresh: 0,
            next_chunk: 0,
            pins: BTreeMap::new(),
            lanes: BTreeMap::new(),
            gate: Some(Gate { since: now, ..Gate::default() }),
            finished: BTreeSet::new(),
            failures: BTreeMap::new(),
            closed: false,
            outcome: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub chunk: u64,
    pub offset: u32,
}

/// A queue of items that came back. All items of a lane wait equally long, so its head is always the first due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane(pub u8);

impl Lane {
    /// Items that were cut off. Lane n holds those with n failures.
    pub const RETURNED: Self = Self(0);
    /// Items that may be what crashes their pods. Each runs alone.
    pub const SUSPECT: Self = Self(u8::MAX);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub head: u64,
    pub tail: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// When the barrier's timeout began to run.
    pub since: u64,
    pub arrived: BTreeMap<Seat, MemberId>,
    /// Who has answered the present roll call, and when the last one did.
    pub answered: BTreeSet<Seat>,
    pub answered_at: u64,
}

/// Items that were put together, stored as one znode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub first_id: u64,
    pub items: Vec<Bytes>,
}

/// An item with a history, in a znode of its own: one that waits in a lane, or a dead one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    pub id: u64,
    pub data: Bytes,
    pub failures: u32,
    pub crashes: Vec<Charge>,
    pub due: u64,
    pub last_failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Charge {
    /// The worker vanished, and its sidecar saw it.
    Worker,
    /// The sidecar's session ended. This counts only while that life of the member is on record as lost.
    Session { member: MemberId, life: u32 },
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Failure {
    pub reason: String,
    pub exit_code: Option<i32>,
    /// The tail of the command's standard error.
    pub stderr: String,
}

impl Failure {
    const MAX_REASON: usize = 512;
    pub const MAX_STDERR: usize = 1024;

    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub fn timed_out(limit: std::time::Duration) -> Self {
        Self::new(format!("timed out after {}", humantime::format_duration(limit)))
    }

    /// The same, cut to the size that is stored.
    pub fn shortened(&self) -> Self {
        let stderr = self.stderr.trim_end();
        let from = stderr.ceil_char_boundary(stderr.len().saturating_sub(Self::MAX_STDERR));
        Self {
            reason: self.reason[..self.reason.floor_char_boundary(Self::MAX_REASON)].to_owned(),
            exit_code: self.exit_code,
            stderr: stderr[from..].to_owned(),
        }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        if self.stderr.is_empty() { Ok(()) } else { write!(f, ": {}", self.stderr) }
    }
}

/// One run of one sidecar. Later runs have higher ids, as far as clocks agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u64);

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl std::str::FromStr for MemberId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: MemberId,
    pub pod: String,
    /// `None` for a gateway, which only serves commands from outside.
    pub seat: Option<Seat>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    pub identity: Identity,
    /// Counts its sessions.
    pub life: u32,
    /// Counts its commits, so that it can learn whether one with no reply landed.
    pub commit: u64,
    pub next_serial: u64,
    pub claims: BTreeMap<u64, Claim>,
    /// It was lost with several items, so none of them can be blamed. Returning them may take several commits.
    pub crowded: bool,
    /// The item that died of this member's loss, and lives again if the member turns out to have survived.
    pub blamed: Option<u64>,
    pub produced: u64,
    pub consumed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub place: Place,
    pub bytes: u32,
}

/// Where a claimed item's data stays until it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Chunk(Position),
    Lane(Lane, u64),
}

impl Place {
    pub fn key(self) -> Key {
        match self {
            Self::Chunk(position) => Key::Chunk(position.chunk),
            Self::Lane(lane, position) => Key::Retry(lane, position),
        }
    }
}

/// Whose items a cursor counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    Producer(u32),
    /// One `prodcon put`, by its name's hash.
    Put(u128),
}

/// How far a source has come, with enough digests to tell whether a second run repeats the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Only the writer with this epoch may put.
    pub epoch: u64,
    /// After items 1, 2, 4, 8, … and the last.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub count: u64,
    /// Of all items so far, in their order.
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

    pub fn advance(&mut self, item: &[u8]) {
        let next = self.last().then(item);
        self.marks.pop_if(|mark| !mark.count.is_power_of_two());
        self.marks.push(next);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub notices: Vec<Notice>,
    /// The members on record as lost, oldest first.
    pub lost: VecDeque<MemberId>,
}

/// Names a record other than the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Chunk(u64),
    Retry(Lane, u64),
    Dead(u64),
    Member(MemberId),
    /// Ephemeral: it goes with the member's session.
    Alive(MemberId),
    Lost(MemberId),
    Cursor(Source),
    Journal,
    /// Present while the barrier is shut.
    Barrier,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Chunk(Arc<Chunk>),
    Parked(Parked),
    Member(MemberRecord),
    Cursor(Cursor),
    Journal(Journal),
    Marker,
}

impl Node {
    pub fn encode(&self) -> Result<Vec<u8>, FormatError> {
        match self {
            Self::Chunk(chunk) => encode(chunk),
            Self::Parked(item) => encode(item),
            Self::Member(member) => encode(member),
            Self::Cursor(cursor) => encode(cursor),
            Self::Journal(journal) => encode(journal),
            Self::Marker => Ok(Vec::new()),
        }
    }

    pub fn decode(key: &Key, data: &[u8]) -> Result<Self, FormatError> {
        Ok(match key {
            Key::Chunk(_) => Self::Chunk(decode(data)?),
            Key::Retry(..) | Key::Dead(_) => Self::Parked(decode(data)?),
            Key::Member(_) | Key::Lost(_) => Self::Member(decode(data)?),
            Key::Cursor(_) => Self::Cursor(decode(data)?),
            Key::Journal => Self::Journal(decode(data)?),
            Key::Alive(_) | Key::Barrier => Self::Marker,
        })
    }
}

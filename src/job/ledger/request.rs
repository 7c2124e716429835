//! What can be asked of the ledger, and what it replies.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::item::Failure;
use super::member::{Identity, MemberRecord};
use super::member_id::MemberId;
use super::records::{Cursor, Key, Ledger, Source};
use super::results::{Advance, Reader};
use super::view::Write;
use crate::job::{Notice, Settings};

/// Who commits, and when.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    /// `None` for the operator and the local runner, which hold nothing and so keep no record.
    pub actor: Option<Actor<'a>>,
    /// The job's time, in milliseconds.
    pub now: u64,
    /// That of ZooKeeper's leader, which is only for people to read.
    pub wall_clock: u64,
    /// The consumers that have long left the same granted item unstarted.
    pub stalled: Vec<MemberId>,
}

impl Context<'_> {
    pub fn at(now: u64) -> Self {
        Self { actor: None, now, wall_clock: now, stalled: Vec::new() }
    }

    pub fn moved_to(&self, now: u64) -> Self {
        Self { now, wall_clock: self.wall_clock + now.saturating_sub(self.now), ..self.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Actor<'a> {
    pub identity: &'a Identity,
    pub participation: Participation,
    /// Whether its worker is up and would start at the barrier.
    pub present: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Participation {
    /// It has never joined.
    New,
    /// It joined on a session that is gone.
    Returning,
    Joined,
}

#[derive(Debug)]
pub struct Plan {
    pub ledger: Ledger,
    pub writes: Vec<Write>,
    /// A request with no reply has to be made again.
    pub replies: BTreeMap<RequestId, Reply>,
    pub notices: Vec<Notice>,
    /// Whether there is anything to store.
    pub changed: bool,
    /// The actor's record once this plan is stored. `None` if it has none, or leaves.
    pub record: Option<MemberRecord>,
    /// It begins to revoke grants, or leaves reports unsettled, so another commit should follow.
    pub unfinished: bool,
    /// The view's records disagree, as they may if they were read without the mutex.
    pub is_miscounted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug)]
pub enum Request {
    Configure(Settings),
    /// Only have the answers settled that are durable by now.
    Settle,
    /// Take back the items of a member, if its session is gone.
    Reap(MemberId),
    /// Have a member end its work on the claim with this serial, as a failed attempt.
    Stop(MemberId, u64),
    Put(Put),
    PutDead(DeadPut),
    /// Go on reading the upstream job, if that has been reopened.
    FollowUpstream,
    Cursor {
        writer: Writer,
        action: CursorAction,
    },
    /// A command that starts once per pod has failed. If `fatal`, running it again cannot help.
    CommandFailed {
        failure: Failure,
        fatal: bool,
    },
    /// A `Lines` command has long left an item unanswered. The text names the item.
    NoAnswer(String),
    Close,
    Dead {
        action: DeadAction,
        id: u64,
    },
    /// Follows the dead items' requests, and lets a failed job go on.
    Reopen(DeadAction),
    /// `gone` is the UID of an earlier reader that no longer exists.
    BecomeReader {
        reader: Reader,
        gone: Option<String>,
    },
    FreeResults {
        reader: Reader,
        advance: Advance,
    },
    Leave,
}

/// The order in which one commit serves requests: what frees room comes before what takes it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Free,
    Add,
    Leave,
}

impl Request {
    /// Records that it is sure to need. Those of all requests are read together.
    pub(super) fn keys(&self) -> Vec<Key> {
        match self {
            Self::Reap(id) => vec![Key::Member(*id), Key::Alive(*id)],
            Self::Dead { id, .. } => vec![Key::Dead(*id)],
            Self::Put(Put { writer: Some(writer), .. }) | Self::Cursor { writer, .. } => {
                vec![Key::Cursor(writer.source.clone())]
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn stage(&self) -> Stage {
        match self {
            Self::Configure(_) | Self::Settle | Self::Reap(_) | Self::Stop(..) | Self::Dead { .. } => Stage::Free,
            Self::BecomeReader { .. } | Self::FreeResults { .. } | Self::NoAnswer(_) => Stage::Free,
            Self::Put(_) | Self::PutDead(_) | Self::Cursor { .. } | Self::FollowUpstream => Stage::Add,
            Self::CommandFailed { .. } | Self::Close | Self::Reopen(_) => Stage::Add,
            Self::Leave => Stage::Leave,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Put {
    pub items: VecDeque<Bytes>,
    /// The items came as lines.
    pub lines: bool,
    /// `None` for a put that no cursor counts.
    pub writer: Option<Writer>,
    /// The writer's own number for the first of `items`.
    pub sequence: Option<u64>,
}

impl Put {
    /// Drops the first `count` items, which are stored.
    pub fn advance(&mut self, count: usize) {
        self.items.drain(..count);
        self.sequence = self.sequence.map(|sequence| sequence + count as u64);
    }
}

/// Input that cannot be cut into items. It is kept whole, as one dead item.
#[derive(Clone, Debug)]
pub struct DeadPut {
    pub data: Bytes,
    pub failure: Failure,
    pub writer: Writer,
    /// The writer's own number for the item that follows.
    pub next: u64,
}

/// One process that puts a source's items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    pub source: Source,
    pub epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum CursorAction {
    Read,
    /// Become the source's only writer.
    Take,
    /// Forget all after this many items, since the source no longer repeats them.
    Rewind(u64),
    /// Record that so many items of a run that failed are stored late, since no later run has repeated them.
    Recovered(u64),
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadAction {
    Retry,
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    Refused(Refusal),
    Stored(Stored),
    Cursor(Cursor),
    /// Run the command again after this long.
    Backoff(Duration),
}

/// How far a put has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    /// So many of its first items need not be put again.
    pub count: usize,
    /// So many of those were skipped by `buffer.deduplicate`.
    pub duplicates: usize,
}

impl std::ops::AddAssign for Stored {
    fn add_assign(&mut self, more: Self) {
        self.count += more.count;
        self.duplicates += more.duplicates;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the job is over")]
    Over,
    #[error("the claim was lost, and its item goes to another worker")]
    ClaimLost,
    #[error("a newer writer has taken over this input")]
    Superseded,
    #[error("this producer has already finished")]
    Finished,
    #[error("the queue is closed")]
    Closed,
    #[error("the job has producers of its own, and only a standing queue can be fed or closed from outside")]
    NotStanding,
    #[error("the sequence number skips ahead: the next one is {next}")]
    SequenceGap { next: u64 },
    #[error("there is no such dead item")]
    NotDead,
    #[error("the job keeps no results, since it was created without spec.results")]
    NoResults,
    #[error("the job {0} takes these results, and a job has at most one reader")]
    HasReader(String),
    #[error("some results have already been taken by another reader; apply both jobs anew")]
    ResultsTaken,
    #[error("another reader has begun to take these results")]
    OtherReader,
    #[error("the job that this one reads was reopened, so its input has not ended")]
    UpstreamReopened,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimed {
    /// Names this claim among all that the member ever made.
    pub serial: u64,
    /// From 1, in the order accepted.
    pub id: u64,
    /// One more than the item's failures.
    pub attempt: u32,
    pub data: Bytes,
    /// It came as a line, and `data` lacks the line end.
    pub is_line: bool,
}

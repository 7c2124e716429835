//! What can be asked of the ledger, and what it replies.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Cursor, Failure, MemberId, Source};
use crate::job::Settings;

#[derive(Clone, Debug)]
pub enum Request {
    Configure(Settings),
    Answer {
        serial: u64,
        verdict: Verdict,
    },
    /// Take back the items of a member, if its session is gone.
    Reap(MemberId),
    Claim {
        max: usize,
    },
    Put(Put),
    Cursor {
        writer: Writer,
        action: CursorAction,
    },
    /// A command that starts once per pod has failed. If `fatal`, running it again cannot help.
    CommandFailed {
        failure: Failure,
        fatal: bool,
    },
    Close,
    Dead {
        action: DeadAction,
        id: u64,
    },
    /// Follows the dead items' requests, and lets a failed job go on.
    Reopen(DeadAction),
    Leave,
}

/// The order in which one commit serves requests: what frees room and items comes before what takes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Free,
    Add,
    Take,
    Leave,
}

impl Request {
    pub(super) fn stage(&self) -> Stage {
        match self {
            Self::Configure(_) | Self::Answer { .. } | Self::Reap(_) | Self::Dead { .. } => Stage::Free,
            Self::Put(_) | Self::Cursor { .. } | Self::CommandFailed { .. } | Self::Close | Self::Reopen(_) => {
                Stage::Add
            }
            Self::Claim { .. } => Stage::Take,
            Self::Leave => Stage::Leave,
        }
    }
}

/// How the work on a claimed item ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Ack,
    Nack(Failure),
    /// No attempt can succeed, so the item is dead at once.
    Reject(Failure),
    /// The work was cut off or never begun. It uses up no retry.
    Release,
    /// The worker vanished. `alone` if it held no other item, and `exit` if its command was seen to end.
    Crash {
        alone: bool,
        exit: Option<Failure>,
    },
}

#[derive(Clone, Debug)]
pub struct Put {
    pub items: VecDeque<Bytes>,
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

/// One process that puts a source's items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    pub source: Source,
    pub epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CursorAction {
    Read,
    /// Become the source's only writer.
    Take,
    /// Forget all after this many items, since the source no longer repeats them.
    Rewind(u64),
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeadAction {
    Retry,
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Not served in this commit. Ask again.
    Wait,
    Done,
    Refused(Refusal),
    /// So many of a put's first items are stored, repeats included.
    Stored(usize),
    Claims(Vec<Claimed>),
    Cursor(Cursor),
    /// Run the command again after this long.
    Backoff(Duration),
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
}

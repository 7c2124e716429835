//! A member's two records. Holders of the mutex write its [`MemberRecord`], and only the member writes its [`Report`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::item::{Failure, Place};
use super::member_id::MemberId;
use super::results::Unlogged;
use crate::job::{ReplicaId, Role};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Identity {
    #[n(0)]
    pub id: MemberId,
    #[n(1)]
    pub pod: String,
    /// `None` for a gateway, which only serves commands from outside.
    #[n(2)]
    pub replica: Option<ReplicaId>,
}

impl Identity {
    pub fn is_consumer(&self) -> bool {
        self.replica.is_some_and(|replica| replica.role == Role::Consumer)
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct MemberRecord {
    #[n(0)]
    pub identity: Identity,
    /// Counts its sessions.
    #[n(1)]
    pub life: u32,
    /// Counts its own commits, so that it can learn whether one with no reply landed.
    #[n(2)]
    pub commit: u64,
    /// Counts the changes to this record, by anybody.
    #[n(3)]
    pub revision: u64,
    /// The items granted to it, by serial number. It starts them in that order.
    #[n(4)]
    pub claims: BTreeMap<u64, Claim>,
    #[n(5)]
    pub last_serial: u64,
    /// The claims up to this serial have started.
    #[n(6)]
    pub started: u64,
    /// The number of the last report that was settled.
    #[n(7)]
    pub settled: u64,
    /// The version of its `alive` node, which each of its reports checks.
    #[n(8)]
    pub fence: i32,
    /// The fence has moved, so no more of its claims can start. The next commit takes back those that have not.
    #[n(9)]
    pub revoking: bool,
    /// It left its grant unused after the report with this number, and gets no other until it writes a new report.
    #[n(10)]
    pub silent_after: Option<u64>,
    #[n(11)]
    pub granted_at: u64,
    /// `None` unless its last attempt failed.
    #[n(12)]
    pub streak: Option<Streak>,
    /// It held several items when its session ended, so the crash cannot be blamed on one. Returning them may take
    /// several commits.
    #[n(13)]
    pub crowded: bool,
    /// The item that died of this member's loss, and lives again if the member turns out to have survived.
    #[n(14)]
    pub blamed: Option<u64>,
    #[n(15)]
    pub produced: u64,
    #[n(16)]
    pub consumed: u64,
    #[n(17)]
    pub consumed_bytes: u64,
    /// How many of its results are in the log, and their bytes.
    #[n(18)]
    pub results_logged: u64,
    #[n(19)]
    pub result_bytes: u64,
    /// It starts no item once all its results so far have so many bytes. `None` if the job keeps no results.
    #[n(20)]
    pub result_limit: Option<u64>,
    /// Its `Lines` command has read an item and has long printed nothing, and it has consumed none since.
    #[cbor(n(21), default)]
    pub unanswered: bool,
    /// The serial of a claim whose attempt somebody wants stopped.
    #[n(22)]
    pub stop: Option<u64>,
}

impl MemberRecord {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            life: 0,
            commit: 0,
            revision: 0,
            claims: BTreeMap::new(),
            last_serial: 0,
            started: 0,
            settled: 0,
            fence: 0,
            revoking: false,
            silent_after: None,
            granted_at: 0,
            streak: None,
            crowded: false,
            blamed: None,
            produced: 0,
            consumed: 0,
            consumed_bytes: 0,
            results_logged: 0,
            result_bytes: 0,
            result_limit: None,
            unanswered: false,
            stop: None,
        }
    }

    pub fn unstarted(&self) -> impl Iterator<Item = (&u64, &Claim)> {
        self.claims.range(self.started + 1..)
    }

    /// The claims that `report` has started, and this record does not show as started.
    pub fn started_by<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = &'a Claim> {
        self.unstarted().take_while(|(serial, _)| **serial <= report.started).map(|(_, claim)| claim)
    }

    /// The first claim that has not started, even by `report`.
    pub fn next_to_start(&self, report: &Report) -> Option<u64> {
        self.unstarted().map(|(serial, _)| *serial).find(|serial| *serial > report.started)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Claim {
    #[n(0)]
    pub place: Place,
    /// The ledger's epoch when the item was granted.
    #[n(1)]
    pub epoch: u32,
    /// Under a rate limit, a start time that comes with it, in microseconds of the job's time. One time serves one attempt.
    #[n(2)]
    pub start_at: Option<u64>,
}

/// A member's failed attempts since its last success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Streak {
    #[n(0)]
    pub failures: u32,
    #[n(1)]
    pub since: u64,
    /// Set while other members do better. It gets its next item no sooner.
    #[n(2)]
    pub slowed_until: Option<u64>,
}

/// What a consumer has done that may not be settled yet, and what it wants. Settling one twice changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Report {
    /// Counts its reports, so that it can learn whether one with no reply landed.
    #[n(0)]
    pub number: u64,
    /// Its claims up to this serial have started.
    #[n(1)]
    pub started: u64,
    #[cbor(n(2), with = "ranges")]
    pub acked: BTreeSet<u64>,
    /// The bytes of all items that it has ever acknowledged.
    #[n(3)]
    pub consumed_bytes: u64,
    /// The answers other than acknowledgements, by serial.
    #[n(4)]
    pub setbacks: BTreeMap<u64, Verdict>,
    /// With the report of this number it gave back all that it had not started. It starts nothing until that is
    /// settled.
    #[n(5)]
    pub gave_back: u64,
    #[n(6)]
    pub demand: Demand,
    #[n(7)]
    pub results: Unlogged,
    /// For observers: when the claims in work started, by the job's clock. Each time holds from its
    /// serial up to the next.
    #[cbor(n(8), default)]
    pub start_times: BTreeMap<u64, u64>,
    /// How many attempts it has in work, if they are batches.
    #[n(9)]
    pub batches: Option<u32>,
    /// Only under a rate limit.
    #[n(10)]
    pub pacing: Option<Pacing>,
    /// The released claims whose start was written too late for the rate limit, so that no command got them.
    #[cbor(n(11), default)]
    pub missed: BTreeSet<u64>,
}

/// What commits must know of a consumer to give it start times that it can meet. Both are in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Pacing {
    /// The latest start time that it has used.
    #[n(0)]
    pub last_start: u64,
    /// How long a grant takes to reach its commands.
    #[n(1)]
    pub lead: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Demand {
    /// A worker waits for an item, with a permit or without.
    #[n(0)]
    pub waiting: bool,
    /// Items that could start at once.
    #[n(1)]
    pub free: u32,
    /// Items that it expects to start soon after those.
    #[n(2)]
    pub ahead: u32,
    /// It holds the only permit, so its items must not overtake any that another member has yet to give back.
    #[n(3)]
    pub in_order: bool,
}

/// How the work on a claimed item ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Encode, Decode)]
pub enum Verdict {
    #[n(0)]
    Ack,
    #[n(1)]
    Nack(#[n(0)] Failure),
    /// No attempt can succeed, so the item is dead at once.
    #[n(2)]
    Reject(#[n(0)] Failure),
    /// The work was cut off or never begun. It uses up no retry.
    #[n(3)]
    Release,
    /// The worker died. `alone` if it held no other item, and `exit` if its command was seen to end.
    #[n(4)]
    Crash {
        #[n(0)]
        alone: bool,
        #[n(1)]
        exit: Option<Failure>,
    },
    /// Not now. It uses up no retry, and waits for `delay` or else for a backoff.
    #[n(5)]
    Later {
        #[n(0)]
        delay: Option<Duration>,
    },
    /// It failed together with others of its batch, so many in all. The first of them carries the failure.
    #[n(6)]
    Split {
        #[n(0)]
        among: u32,
        #[n(1)]
        failure: Option<Failure>,
    },
}

impl Verdict {
    /// The same, cut to the size that is stored.
    pub fn shortened(self) -> Self {
        match self {
            Self::Nack(failure) => Self::Nack(failure.shortened()),
            Self::Reject(failure) => Self::Reject(failure.shortened()),
            Self::Crash { alone, exit } => Self::Crash { alone, exit: exit.as_ref().map(Failure::shortened) },
            Self::Split { among, failure } => Self::Split { among, failure: failure.as_ref().map(Failure::shortened) },
            Self::Ack | Self::Release | Self::Later { .. } => self,
        }
    }

    /// Its size in a report, at most.
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Nack(failure) | Self::Reject(failure) => 24 + failure.len(),
            Self::Crash { exit: Some(failure), .. } | Self::Split { failure: Some(failure), .. } => 24 + failure.len(),
            _ => 24,
        }
    }
}

/// Stores a set as the first number and the length of each run, so that a report stays small between two commits.
mod ranges {
    use std::collections::BTreeSet;

    use minicbor::{Decoder, Encoder};

    pub fn encode<C, W: minicbor::encode::Write>(
        set: &BTreeSet<u64>,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        let mut runs: Vec<(u64, u16)> = Vec::new();
        for &number in set {
            match runs.last_mut() {
                Some((first, length)) if *first + u64::from(*length) == number && *length < u16::MAX => *length += 1,
                _ => runs.push((number, 1)),
            }
        }
        encoder.encode(runs)?.ok()
    }

    pub fn decode<C>(decoder: &mut Decoder<'_>, _: &mut C) -> Result<BTreeSet<u64>, minicbor::decode::Error> {
        let runs: Vec<(u64, u16)> = decoder.decode()?;
        Ok(runs.into_iter().flat_map(|(first, length)| first..first.saturating_add(length.into())).collect())
    }
}

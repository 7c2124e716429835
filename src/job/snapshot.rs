//! A job as an observer sees it. The resource's status, `prodcon status` and the dashboard all draw from this.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::items::{DeadSample, OpenItem};
use super::{ReplicaId, Role, Settings};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub settings: Settings,
    pub counts: Counts,
    /// Bytes of the items that are buffered, in flight or dead.
    pub bytes: u64,
    /// The keys that `buffer.deduplicate` keeps.
    #[serde(default)]
    pub keys: u64,
    pub barrier_open: bool,
    /// The replicas whose workers wait at the barrier. Empty once it is open.
    pub arrived: BTreeSet<ReplicaId>,
    /// The producer indexes that have finished.
    pub finished: BTreeSet<u32>,
    /// No more items will come: every producer has finished, or the standing queue was closed.
    pub closed: bool,
    pub outcome: Option<Outcome>,
    /// By replica, and then oldest first.
    pub members: Vec<MemberView>,
    /// The pods in line for the job's mutex. The first holds it.
    pub mutex: Vec<String>,
    /// `None` if the job has no semaphore.
    pub permits: Option<PermitsView>,
    /// The latest few notices of each kind, oldest first.
    pub notices: Vec<Notice>,
    /// `None` if the job keeps no results.
    #[serde(default)]
    pub results: Option<ResultsView>,
    #[serde(default)]
    pub upstream: Option<UpstreamView>,
    /// Pods of a release before this [`WRITER`](super::ledger::WRITER) cannot work on the job.
    #[serde(default)]
    pub oldest_writer: u32,
    /// Rises by one with each commit, and wraps around.
    #[serde(default)]
    pub revision: i32,
    /// Of the buffered items that no pod has been granted: those that could start but for the permits and the rate
    /// limit, those that wait for a batch to fill, and those that wait for another attempt.
    #[serde(default)]
    pub ready: u64,
    #[serde(default)]
    pub gathering: u64,
    #[serde(default)]
    pub in_backoff: u64,
    /// The replica whose command has failed the job.
    #[serde(default)]
    pub failed_replica: Option<ReplicaId>,
    /// As many as were asked for.
    #[serde(default)]
    pub open_items: Vec<OpenItem>,
    /// The first few, if items were asked for or if no pod may be there to ask later.
    #[serde(default)]
    pub dead_items: Vec<DeadSample>,
}

/// The results that are stored and not yet freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultsView {
    pub count: u64,
    pub bytes: u64,
    pub max_bytes: u64,
    /// No new item starts.
    pub full: bool,
    /// The job that reads them, once it has begun.
    pub reader: Option<String>,
    /// The item that `prodcon results --take` waits for, while some item is in backoff.
    pub awaited: Option<u64>,
}

/// The job whose results this one reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamView {
    pub name: String,
    pub state: UpstreamState,
    /// This job's producer commits to that job too.
    #[serde(default)]
    pub oldest_writer: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpstreamState {
    Running,
    Succeeded,
    Failed,
    Gone,
}

impl Snapshot {
    /// Whether this replica needs no pod any more.
    pub fn is_done(&self, replica: ReplicaId) -> bool {
        self.outcome.is_some() || (replica.role == Role::Producer && self.finished.contains(&replica.index))
    }

    /// The producers and the consumers that are at the barrier, each up to as many as it waits for.
    pub fn at_barrier(&self) -> (u32, u32) {
        let arrived = |role| self.arrived.iter().filter(|replica| replica.role == role).count() as u32;
        let gang = self.settings.gang;
        (arrived(Role::Producer).min(gang.producers), arrived(Role::Consumer).min(gang.consumers))
    }

    /// Whether the buffer lacks a slot, or the bytes, for one more item like those that it has.
    pub fn is_full(&self) -> bool {
        let usual_item = self.bytes.checked_div(self.counts.depth() + self.counts.dead).unwrap_or(0);
        self.counts.depth() >= self.settings.capacity || self.bytes + usual_item > self.settings.max_bytes
    }

    /// Whether `buffer.maxKeys` keeps puts waiting.
    pub fn lacks_room_for_keys(&self) -> bool {
        self.settings.deduplicate.is_some_and(|mode| mode.is_full(self.keys))
    }

    /// A job that runs, with nothing done yet.
    #[cfg(test)]
    pub fn running(settings: Settings) -> Self {
        Self {
            settings,
            counts: Counts::default(),
            bytes: 0,
            keys: 0,
            barrier_open: true,
            arrived: BTreeSet::new(),
            finished: BTreeSet::new(),
            closed: false,
            outcome: None,
            members: Vec::new(),
            mutex: Vec::new(),
            permits: None,
            notices: Vec::new(),
            results: None,
            upstream: None,
            oldest_writer: super::ledger::FIRST_WRITER,
            revision: 0,
            ready: 0,
            gathering: 0,
            in_backoff: 0,
            failed_replica: None,
            open_items: Vec::new(),
            dead_items: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Items accepted.
    #[n(0)]
    pub produced: u64,
    /// Items acknowledged.
    #[n(1)]
    pub consumed: u64,
    /// Items that wait for a consumer or for their next attempt.
    #[n(2)]
    pub buffered: u64,
    /// Items in work.
    #[n(3)]
    pub in_flight: u64,
    /// Items that have used up their retries. `prodcon dead NAME list` shows them.
    #[n(4)]
    pub dead: u64,
    /// Dead items that were given up with `prodcon dead NAME drop`.
    #[n(5)]
    pub dropped: u64,
    /// Times that an item was handed out again.
    #[n(6)]
    pub redelivered: u64,
    /// Items that `buffer.deduplicate` has skipped. They do not count as produced.
    #[cbor(n(7), default)]
    #[serde(default)]
    pub duplicates: u64,
}

impl Counts {
    /// Items that hold a slot of the buffer.
    pub fn depth(self) -> u64 {
        self.buffered + self.in_flight
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub enum Outcome {
    #[n(0)]
    Succeeded,
    #[n(1)]
    Failed {
        #[n(0)]
        reason: FailureReason,
        #[n(1)]
        message: String,
    },
}

/// The variants' names are the reasons of the `Failed` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[cbor(index_only)]
pub enum FailureReason {
    #[n(0)]
    DeadItems,
    #[n(1)]
    TooManyDead,
    #[n(2)]
    ProducerFailed,
    #[n(3)]
    ConsumerFailed,
    #[n(4)]
    BarrierTimeout,
}

/// A sidecar that has joined the job and has neither left nor been given up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberView {
    pub pod: String,
    #[serde(rename = "seat")]
    pub replica: ReplicaId,
    /// Whether its ZooKeeper session lives.
    pub alive: bool,
    pub in_flight: u64,
    pub produced: u64,
    pub consumed: u64,
    /// It keeps failing while other pods do not, and gets few items.
    #[serde(default)]
    pub slowed: bool,
    /// Its `Lines` command has read an item, and has long printed nothing.
    #[serde(default)]
    pub unanswered: bool,
    /// A worker of its waits for an item.
    #[serde(default)]
    pub is_asking: bool,
    /// Items that it was granted and has not started.
    #[serde(default)]
    pub granted: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermitsView {
    /// The limit in force, which another job may have lowered.
    pub limit: u32,
    /// The pod behind each permit that is taken.
    pub holders: Vec<String>,
    /// The pods in line for a permit, in order.
    pub waiters: Vec<String>,
}

/// Something that happened to the job and that its owner would want to know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    /// Rises by one with each of the job's notices, from 1.
    #[n(0)]
    pub number: u64,
    /// Milliseconds since the Unix epoch.
    #[n(1)]
    pub at: u64,
    /// The reason of its Event.
    #[n(2)]
    #[schemars(with = "String")]
    pub kind: NoticeKind,
    /// The pod that it concerns.
    #[n(3)]
    pub pod: String,
    /// May quote a command's output, so it can hold any character.
    #[n(4)]
    pub message: String,
}

/// The variants' names are the reasons of Events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[cbor(index_only)]
pub enum NoticeKind {
    #[n(0)]
    BarrierOpened,
    #[n(1)]
    SessionLost,
    #[n(2)]
    WorkerCrashed,
    #[n(3)]
    AttemptFailed,
    #[n(4)]
    ItemDead,
    #[n(5)]
    CommandFailed,
    #[n(6)]
    ProducerOutputChanged,
    #[n(7)]
    ProducerRemoved,
    #[n(8)]
    Reopened,
    #[n(9)]
    PodFailing,
    #[n(10)]
    BatchSplit,
    #[n(11)]
    ItemPostponed,
    #[n(12)]
    NoAnswer,
    #[n(13)]
    ItemReturned,
}

impl NoticeKind {
    pub fn is_good_news(self) -> bool {
        matches!(self, Self::BarrierOpened | Self::Reopened)
    }
}

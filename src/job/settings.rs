//! What the ledger needs to know of a job's resource. Most of it can change while the job runs.

use std::fmt;
use std::time::Duration;

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

/// The largest item, and the largest result, in bytes.
pub const MAX_ITEM_BYTES: usize = 256 * 1024;
/// The largest body of a request to the sidecar, in bytes.
pub const MAX_REQUEST_BYTES: usize = 4 * 1024 * 1024;
/// A commit takes no more items once it has so many bytes, which is with its third item of the largest size.
pub const COMMIT_ITEM_BYTES: usize = 544 * 1024;
/// The longest wait before a retry, jitter aside.
pub const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// The highest `retry.maxDead`. The names of that many dead items fit one ZooKeeper reply.
pub const MAX_DEAD: u32 = 20_000;
/// The most replicas of one role.
pub const MAX_REPLICAS: u32 = 1000;
/// The most items that one pod may hold at once, and so the highest `consumers.workers`.
pub const MAX_CLAIMS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Producer replicas, or `None` for a standing queue.
    #[n(0)]
    pub producers: Option<u32>,
    #[n(1)]
    pub consumers: u32,
    #[n(2)]
    pub capacity: u64,
    #[n(3)]
    pub max_bytes: u64,
    #[n(4)]
    pub permits: Option<u32>,
    /// The name under which jobs of one namespace share their permits.
    #[n(5)]
    pub semaphore: Option<String>,
    #[n(6)]
    pub gang: Gang,
    #[n(7)]
    pub retry: Retry,
    #[n(8)]
    pub suspended: bool,
    /// The room for results in bytes, or `None` if the job keeps none. Only the number can change.
    #[n(9)]
    #[serde(default)]
    pub results: Option<u64>,
    /// The job whose results are this job's items. Fixed at creation.
    #[n(10)]
    #[serde(default)]
    pub upstream: Option<JobRef>,
    #[n(11)]
    #[serde(default)]
    pub rate_limit: Option<RateLimit>,
    #[n(12)]
    #[serde(default)]
    pub batch: Option<Batch>,
    #[cbor(n(13), default)]
    #[serde(default)]
    pub exit_codes: ExitCodes,
    /// Only the number of keys can change.
    #[n(14)]
    #[serde(default)]
    pub deduplicate: Option<Deduplicate>,
}

/// So many attempts may start in so much time, evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct RateLimit {
    #[n(0)]
    pub items: u32,
    #[n(1)]
    pub per: Duration,
}

impl fmt::Display for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} per {}", self.items, humantime::format_duration(self.per))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Batch {
    #[n(0)]
    pub size: u32,
    /// How long fewer items wait for more.
    #[n(1)]
    pub wait: Duration,
}

/// The exit codes that mean more than a failed attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct ExitCodes {
    #[n(0)]
    pub fatal: Vec<i32>,
    #[n(1)]
    pub later: Vec<i32>,
}

/// Which items a put skips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all_fields = "camelCase")]
pub enum Deduplicate {
    /// Those that are waiting for their first attempt.
    #[n(0)]
    WhilePending,
    /// Those that the job has ever accepted.
    #[n(1)]
    Always {
        #[n(0)]
        max_keys: u64,
    },
}

impl Deduplicate {
    /// Whether puts must wait, with so many keys.
    pub fn is_full(self, keys: u64) -> bool {
        matches!(self, Self::Always { max_keys } if keys >= max_keys)
    }
}

/// Another job of the same namespace. A later job of the same name is not the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct JobRef {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub uid: String,
}

/// Who must be up before the barrier opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Gang {
    #[n(0)]
    pub producers: u32,
    #[n(1)]
    pub consumers: u32,
    #[n(2)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    #[n(0)]
    pub max_attempts: u32,
    #[n(1)]
    pub max_crashes: u32,
    #[n(2)]
    pub backoff: Duration,
    #[n(3)]
    pub max_dead: u32,
    /// The job succeeds with up to so many dead items.
    #[cbor(n(4), default)]
    #[serde(default)]
    pub tolerate_dead: u32,
}

impl Retry {
    /// The wait after so many failures.
    pub fn delay(&self, failures: u32) -> Duration {
        self.backoff.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(MAX_BACKOFF)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum, Encode, Decode,
)]
#[serde(rename_all = "camelCase")]
#[cbor(index_only)]
pub enum Role {
    #[n(0)]
    Producer,
    #[n(1)]
    Consumer,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Producer => "producer",
            Self::Consumer => "consumer",
        })
    }
}

/// Names one replica of the job. Its pods come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Encode, Decode)]
pub struct ReplicaId {
    #[n(0)]
    pub role: Role,
    #[n(1)]
    pub index: u32,
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.role, self.index)
    }
}

impl Settings {
    /// The most items that one attempt takes.
    pub fn batch_size(&self) -> u64 {
        self.batch.map_or(1, |batch| batch.size.max(1).into())
    }

    /// The field of the spec that these settings change, although it is fixed once a job has `stored` ones.
    pub fn changes_fixed_field(&self, stored: &Self) -> Option<&'static str> {
        let mode = |settings: &Self| settings.deduplicate.as_ref().map(std::mem::discriminant);
        match () {
            _ if self.results.is_some() != stored.results.is_some() => {
                Some("results cannot be added to or removed from")
            }
            _ if mode(self) != mode(stored) => Some("buffer.deduplicate cannot be changed in"),
            _ => None,
        }
    }

    /// Every replica that the job asks for, producers first.
    pub fn replica_ids(&self) -> impl Iterator<Item = ReplicaId> + use<> {
        let of = |role, replicas| (0..replicas).map(move |index| ReplicaId { role, index });
        of(Role::Producer, self.producers.unwrap_or(0)).chain(of(Role::Consumer, self.consumers))
    }
}

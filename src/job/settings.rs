//! What the ledger needs to know of a job's resource. All of it can change while the job runs.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The largest item, in bytes.
pub const MAX_ITEM_BYTES: usize = 256 * 1024;
/// The largest body of a request to the sidecar, in bytes.
pub const MAX_REQUEST_BYTES: usize = 4 * 1024 * 1024;
/// The longest wait before a retry.
pub const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// The highest `retry.maxDead`. The names of that many dead items fit one ZooKeeper reply.
pub const MAX_DEAD: u32 = 20_000;
/// The most replicas of one role.
pub const MAX_REPLICAS: u32 = 1000;
/// The most items that one pod may hold at once, and so the highest `consumers.workers`.
pub const MAX_CLAIMS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Producer replicas, or `None` for a standing queue.
    pub producers: Option<u32>,
    pub consumers: u32,
    pub capacity: u64,
    pub max_bytes: u64,
    pub permits: Option<u32>,
    /// The name under which jobs of one namespace share their permits.
    pub semaphore: Option<String>,
    pub gang: Gang,
    pub retry: Retry,
    pub suspended: bool,
}

/// Who must be up before the barrier opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gang {
    pub producers: u32,
    pub consumers: u32,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub max_attempts: u32,
    pub max_crashes: u32,
    pub backoff: Duration,
    pub max_dead: u32,
}

impl Retry {
    /// The wait after so many failures.
    pub fn delay(&self, failures: u32) -> Duration {
        self.backoff.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(MAX_BACKOFF)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Producer,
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

/// One replica's place in the job. Pods come and go, and seats stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat {
    pub role: Role,
    pub index: u32,
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.role, self.index)
    }
}

impl Settings {
    /// Every replica that the job asks for, producers first.
    pub fn seats(&self) -> impl Iterator<Item = Seat> + use<> {
        let of = |role, replicas| (0..replicas).map(move |index| Seat { role, index });
        of(Role::Producer, self.producers.unwrap_or(0)).chain(of(Role::Consumer, self.consumers))
    }
}

//! What the handle and the loops behind it all use.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::sync::{Notify, oneshot, watch};

use super::consumer::Consumer;
use super::held::Held;
use super::requests::{Outcome, Pending};
use crate::job::Counts;
use crate::job::clock::Clock;
use crate::job::ledger::{Identity, Request};
use crate::recipes::{Connection, Session};

pub struct Shared {
    pub identity: Identity,
    pub connection: Connection,
    pub clock: Arc<Clock>,
    /// Bounded by the sidecar's limits on open calls.
    pub inbox: Mutex<Vec<Pending>>,
    pub wake_committer: Notify,
    pub consumer: Mutex<Consumer>,
    pub wake_reporter: Notify,
    pub held: Mutex<Held>,
    pub present: AtomicBool,
    pub state: watch::Sender<MemberState>,
    pub progress: Mutex<Progress>,
}

/// What a worker acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemberState {
    pub barrier_open: bool,
    pub over: bool,
    /// This pod holds the node of its role and index, so it may start commands.
    pub holds_replica: bool,
}

/// Figures for metrics.
#[derive(Clone)]
pub struct Progress {
    /// The whole job's counts, as last seen.
    pub counts: Counts,
    pub result_bytes: u64,
    pub result_room: u64,
    /// This member's own, since it started.
    pub produced: u64,
    pub consumed: u64,
    pub redelivered: u64,
    pub permits: usize,
    /// Seconds from asking for the mutex to holding it.
    pub lock_wait: Histogram,
    pub(super) session: Option<Session>,
}

impl Shared {
    pub fn new(identity: Identity, connection: Connection) -> Self {
        let progress = Progress {
            counts: Counts::default(),
            result_bytes: 0,
            result_room: 0,
            produced: 0,
            consumed: 0,
            redelivered: 0,
            permits: 0,
            lock_wait: Histogram::new(exponential_buckets(0.000_25, 4.0, 9)),
            session: None,
        };
        Self {
            identity,
            connection,
            clock: Arc::default(),
            inbox: Mutex::default(),
            wake_committer: Notify::new(),
            consumer: Mutex::new(Consumer::new(fastrand::f64())),
            wake_reporter: Notify::new(),
            held: Mutex::default(),
            present: AtomicBool::new(false),
            state: watch::Sender::default(),
            progress: Mutex::new(progress),
        }
    }

    /// Queues a request at once, and not at the first poll, so that requests made together share a commit.
    pub fn send(&self, request: Request, wait_for: Option<Duration>) -> oneshot::Receiver<Outcome> {
        let (pending, outcome) = Pending::new(request, wait_for);
        self.inbox.lock().push(pending);
        self.wake_committer.notify_one();
        outcome
    }

    pub fn update_consumer<T>(&self, change: impl FnOnce(&mut Consumer) -> T) -> T {
        self.wake_reporter.notify_one();
        change(&mut self.consumer.lock())
    }
}

//! A pod's part in a job.
//!
//! [`Member`] is the handle that the sidecar calls. Behind it one task, the engine, gathers whatever is waiting into
//! commits, and carries it across lost connections and lost sessions.

mod engine;
mod held;
mod idle;
mod narrator;
mod pending;
mod permits;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;

use super::layout::Layout;
use super::ledger::{Claimed, Failure, Identity, MemberId, Put, Refusal, Reply, Request, Verdict, Writer};
use super::{Counts, Job, Result, Seat, now_ms};
use crate::recipes::{Connection, Session};
use held::Held;
use pending::{Outcome, Pending};

/// How long past its wait a claim is kept when the engine cannot get to it.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Member {
    shared: Arc<Shared>,
    root: String,
    uid: String,
}

/// What the handle and the engine both use.
struct Shared {
    identity: Identity,
    connection: Connection,
    /// Bounded by the sidecar's limits on open calls, and for answers by the claims that are out.
    inbox: Mutex<Vec<Pending>>,
    /// Wakes the engine.
    bell: Notify,
    held: Mutex<Held>,
    present: AtomicBool,
    state: watch::Sender<MemberState>,
    progress: Mutex<Progress>,
}

/// What a worker acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemberState {
    pub barrier_open: bool,
    pub over: bool,
}

/// Figures for metrics.
#[derive(Clone)]
pub struct Progress {
    /// The whole job's counts, as last seen.
    pub counts: Counts,
    /// This member's own, since it started.
    pub produced: u64,
    pub consumed: u64,
    pub redelivered: u64,
    pub permits: usize,
    /// Seconds from asking for the mutex to holding it.
    pub lock_wait: Histogram,
    session: Option<Session>,
}

impl Default for Progress {
    fn default() -> Self {
        let lock_wait = Histogram::new(exponential_buckets(0.000_25, 4.0, 9));
        Self {
            counts: Counts::default(),
            produced: 0,
            consumed: 0,
            redelivered: 0,
            permits: 0,
            lock_wait,
            session: None,
        }
    }
}

pub struct PutOutcome {
    pub stored: usize,
    /// If not all were stored and this is `None`, the wait ran out.
    pub refusal: Option<Refusal>,
}

impl Member {
    /// Returns the handle, and the engine to run. That ends once the member has left, or cannot go on.
    pub fn new(
        connection: Connection,
        root: &str,
        uid: &str,
        pod: &str,
        seat: Option<Seat>,
    ) -> (Self, impl Future<Output = Result<()>> + use<>) {
        let id = MemberId(now_ms() << 20 | u64::from(rand::random::<u32>() >> 12));
        let shared = Arc::new(Shared {
            identity: Identity { id, pod: pod.to_owned(), seat },
            connection,
            inbox: Mutex::default(),
            bell: Notify::new(),
            held: Mutex::default(),
            present: AtomicBool::new(false),
            state: watch::Sender::default(),
            progress: Mutex::default(),
        });
        let engine = engine::run(Arc::clone(&shared), Layout::new(root, uid));
        (Self { shared, root: root.to_owned(), uid: uid.to_owned() }, engine)
    }

    pub fn identity(&self) -> &Identity {
        &self.shared.identity
    }

    pub fn state(&self) -> watch::Receiver<MemberState> {
        self.shared.state.subscribe()
    }

    pub fn progress(&self) -> Progress {
        self.shared.progress.lock().clone()
    }

    pub fn is_connected(&self) -> bool {
        self.shared.progress.lock().session.as_ref().is_some_and(Session::is_connected)
    }

    /// The job, for reading.
    pub async fn job(&self) -> Result<Job> {
        Ok(Job::new(self.shared.connection.session().await?, &self.root, &self.uid))
    }

    /// Says whether this pod's worker is up, and so counts at the barrier.
    pub fn set_present(&self, present: bool) {
        self.shared.present.store(present, Ordering::Relaxed);
        self.shared.bell.notify_one();
    }

    /// Work on this pod's items must have stopped by the returned instant, unless a later call moves it.
    pub fn safe_until(&self) -> Instant {
        self.shared.held.lock().safe_until()
    }

    /// How often the worker must hear [`Self::safe_until`].
    pub fn beat_interval(&self) -> Duration {
        (self.shared.held.lock().lead / 5).min(Duration::from_millis(250))
    }

    /// Whether an item was handed out more than `limit` ago and has no answer.
    pub fn is_overdue(&self, limit: Duration) -> bool {
        self.shared.held.lock().ages().any(|(_, age)| age >= limit)
    }

    /// Queues a request at the call, so that requests made together share a commit.
    pub fn ask(&self, request: Request) -> impl Future<Output = Reply> + use<> {
        let outcome = self.shared.send(request, None);
        async move { wait(outcome).await.reply }
    }

    pub async fn put(
        &self,
        items: Vec<Bytes>,
        writer: Option<Writer>,
        sequence: Option<u64>,
        wait_for: Option<Duration>,
    ) -> PutOutcome {
        let put = Request::Put(Put { items: items.into(), writer, sequence });
        let Outcome { reply, stored } = wait(self.shared.send(put, wait_for)).await;
        PutOutcome { stored, refusal: if let Reply::Refused(refusal) = reply { Some(refusal) } else { None } }
    }

    /// Asks at the call for up to `max` items.
    pub fn claim(&self, max: usize, wait_for: Duration) -> Claims {
        let outcome = self.shared.send(Request::Claim { max }, Some(wait_for));
        Claims { shared: Arc::clone(&self.shared), outcome, give_up: Instant::now() + wait_for + OUTAGE_PATIENCE }
    }

    /// Queues an answer at the call. The result is false if the claim was lost.
    pub fn answer(&self, serial: u64, verdict: Verdict) -> impl Future<Output = bool> + use<> {
        let held = self.shared.held.lock().remove(serial);
        let reply = held.then(|| self.ask(Request::Answer { serial, verdict }));
        async move {
            match reply {
                Some(reply) => reply.await == Reply::Done,
                None => false,
            }
        }
    }

    /// Answers for all items that are out, now that nothing works on them. `exit` is how their command ended.
    pub fn take_back(&self, crashed: bool, exit: Option<&Failure>, limit: Option<Duration>) {
        let ages: Vec<(u64, Duration)> = self.shared.held.lock().ages().collect();
        for &(serial, age) in &ages {
            let verdict = match limit {
                Some(limit) if age >= limit => Verdict::Nack(Failure::timed_out(limit)),
                _ if crashed => Verdict::Crash { alone: ages.len() == 1, exit: exit.cloned() },
                _ => Verdict::Release,
            };
            drop(self.answer(serial, verdict));
        }
    }
}

impl Shared {
    fn send(&self, request: Request, wait_for: Option<Duration>) -> oneshot::Receiver<Outcome> {
        let (pending, outcome) = Pending::new(request, wait_for);
        self.inbox.lock().push(pending);
        self.bell.notify_one();
        outcome
    }

    fn release(&self, claims: &[Claimed]) {
        for claim in claims {
            self.held.lock().remove(claim.serial);
            self.send(Request::Answer { serial: claim.serial, verdict: Verdict::Release }, None);
        }
    }
}

async fn wait(outcome: impl Future<Output = Result<Outcome, oneshot::error::RecvError>>) -> Outcome {
    match outcome.await {
        Ok(outcome) => outcome,
        // The engine has ended, and the process is about to.
        Err(_) => std::future::pending().await,
    }
}

/// A claim that waits for items. Dropping it gives back any that it was about to receive.
pub struct Claims {
    shared: Arc<Shared>,
    outcome: oneshot::Receiver<Outcome>,
    give_up: Instant,
}

impl Claims {
    /// No items if the wait ran out, and `None` if the job is over.
    pub async fn receive(mut self) -> Option<Vec<Claimed>> {
        let outcome = tokio::time::timeout_at(self.give_up, wait(&mut self.outcome)).await;
        match outcome.map_or(Reply::Wait, |outcome| outcome.reply) {
            Reply::Claims(claims) => Some(claims),
            Reply::Wait => Some(Vec::new()),
            _ => None,
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.outcome.close();
        match self.outcome.try_recv() {
            Ok(Outcome { reply: Reply::Claims(claims), .. }) => self.shared.release(&claims),
            // The engine may be waiting for permits on this claim's behalf.
            _ => self.shared.bell.notify_one(),
        }
    }
}

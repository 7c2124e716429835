//! A pod's part in a job.
//!
//! [`Member`] is the handle that the sidecar calls. Behind it, one task carries these loops across lost connections and
//! lost sessions:
//!
//! ```text
//!  puts, cursors, ... ──▶ committer ── takes the mutex, and commits for all pods
//!                          ▲     │
//!                     need │     │ summary
//!                          │     ▼
//!  claims, answers ─────▶ consumer ◀──▶ reporter ── writes reports and reads items, with no mutex
//! ```
//!
//! `consumer` and the committer's `schedule` make the decisions, and do no I/O.

mod activity_log;
mod committer;
mod consumer;
mod held;
mod permits;
mod replica_lock;
mod reporter;
mod requests;
mod schedule;
mod shared;
mod stalls;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::layout::Layout;
use super::ledger::{
    Claimed, Cursor, CursorAction, DeadAction, DeadPut, Failure, Identity, MemberId, Put, Refusal, Reply, Request,
    Stored, Verdict, Writer,
};
use super::store::Store;
use super::timing::OUTAGE_GRACE;
use super::{Job, ReplicaId, Result};
use crate::recipes::{Connection, Session};
use committer::Committer;
use consumer::ClaimReply;
use requests::Outcome;
use shared::{MemberState, Progress, Shared};

#[derive(Clone)]
pub struct Member {
    shared: Arc<Shared>,
    root: String,
    uid: String,
}

pub struct PutOutcome {
    pub stored: Stored,
    /// If not all were stored and this is `None`, the wait ran out.
    pub refusal: Option<Refusal>,
}

/// Ends when the member has left, or on an error that trying again cannot mend.
async fn run(shared: Arc<Shared>, layout: Layout) -> Result<()> {
    let mut committer = Committer::new(Arc::clone(&shared));
    loop {
        let session = match shared.connection.session().await {
            Ok(session) => session,
            Err(error) => {
                committer.pause_after(&error.into()).await;
                continue;
            }
        };
        shared.held.lock().begin_session(&session);
        shared.progress.lock().session = Some(session.clone());
        let store = Store { session, layout: layout.clone(), clock: Arc::clone(&shared.clock) };
        tokio::select! {
            biased;
            () = store.session.lost() => shared.consumer.lock().lose_session(),
            never = reporter::run(&shared, &store) => never,
            result = committer.serve(&store) => return result,
            never = watchers::run(&shared, &store) => never,
            never = replica_lock::run(&shared, &store) => never,
        }
    }
}

impl Member {
    /// Returns the handle, and the loops to run. Those end once the member has left, or cannot go on.
    pub fn new(
        connection: Connection,
        root: &str,
        uid: &str,
        pod: &str,
        replica: Option<ReplicaId>,
    ) -> (Self, impl Future<Output = Result<()>> + use<>) {
        let id = MemberId(connection.config().wall_clock() << 20 | fastrand::u64(..1 << 20));
        let shared = Arc::new(Shared::new(Identity { id, pod: pod.to_owned(), replica }, connection));
        let loops = run(Arc::clone(&shared), Layout::new(root, uid));
        (Self { shared, root: root.to_owned(), uid: uid.to_owned() }, loops)
    }

    pub fn identity(&self) -> &Identity {
        &self.shared.identity
    }

    pub fn uid(&self) -> &str {
        &self.uid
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
        let (session, clock) = (self.shared.connection.session().await?, Arc::clone(&self.shared.clock));
        Ok(Job { store: Store { session, layout: Layout::new(&self.root, &self.uid), clock } })
    }

    /// Records whether this pod's worker is up. Only then does the pod count at the barrier.
    pub fn set_present(&self, present: bool) {
        self.shared.present.store(present, Ordering::Relaxed);
        self.shared.wake_committer.notify_one();
    }

    /// Says whether the items of one claim are one attempt, and then how many they may be.
    pub fn set_batch_size(&self, size: Option<usize>) {
        self.shared.update_consumer(|consumer| consumer.set_batch_size(size));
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

    /// Queues a request at once, and not at the first poll, so that requests made together share a commit.
    fn ask(&self, request: Request) -> impl Future<Output = Result<Option<Reply>, Refusal>> + use<> {
        wait(self.shared.send(request, None)).map(|outcome| match outcome.reply {
            Some(Reply::Refused(refusal)) => Err(refusal),
            reply => Ok(reply),
        })
    }

    pub async fn put(&self, put: Put, wait_for: Option<Duration>) -> PutOutcome {
        let Outcome { reply, stored } = wait(self.shared.send(Request::Put(put), wait_for)).await;
        PutOutcome { stored, refusal: if let Some(Reply::Refused(refusal)) = reply { Some(refusal) } else { None } }
    }

    pub async fn put_dead(&self, put: DeadPut) -> Result<(), Refusal> {
        self.ask(Request::PutDead(put)).await.map(drop)
    }

    /// A finished source has an empty cursor.
    pub async fn move_cursor(&self, writer: Writer, action: CursorAction) -> Result<Cursor, Refusal> {
        let reply = self.ask(Request::Cursor { writer, action }).await?;
        Ok(if let Some(Reply::Cursor(cursor)) = reply { cursor } else { Cursor::default() })
    }

    /// Returns how long to wait before running the command again. It is refused once the job is over.
    pub async fn command_failed(&self, failure: Failure, fatal: bool) -> Result<Duration, Refusal> {
        let reply = self.ask(Request::CommandFailed { failure, fatal }).await?;
        if let Some(Reply::Backoff(delay)) = reply { Ok(delay) } else { Err(Refusal::Over) }
    }

    /// Asks any member to end an attempt as a failure.
    pub async fn stop_attempt(&self, member: MemberId, serial: u64) {
        let _ = self.ask(Request::Stop(member, serial)).await;
    }

    /// The id of an item that is out with the worker, and that somebody wants stopped.
    pub fn item_to_stop(&self) -> Option<u64> {
        let (serial, id) = self.shared.consumer.lock().claim_to_stop()?;
        self.shared.held.lock().ages().any(|(out, _)| out == serial).then_some(id)
    }

    pub async fn note_no_answer(&self, message: String) {
        let _ = self.ask(Request::NoAnswer(message)).await;
    }

    pub async fn close(&self) -> Result<(), Refusal> {
        self.ask(Request::Close).await.map(drop)
    }

    /// Has every answer settled that is durable by now.
    pub async fn settle(&self) {
        let _ = self.ask(Request::Settle).await;
    }

    /// Says whether the item was dead.
    pub fn settle_dead(&self, action: DeadAction, id: u64) -> impl Future<Output = bool> + use<> {
        self.ask(Request::Dead { action, id }).map(|reply| reply.is_ok())
    }

    pub async fn reopen(&self, action: DeadAction) {
        let _ = self.ask(Request::Reopen(action)).await;
    }

    /// Waits until the items that it has started are settled. No claim may be made after this.
    pub async fn leave(&self) {
        let _ = self.ask(Request::Leave).await;
    }

    /// Asks for up to `max` items. The request is queued at once, and not when the future is first polled.
    pub fn claim(&self, max: usize, wait_for: Duration) -> Claims {
        let deadline = Instant::now() + wait_for;
        let reply = self.shared.update_consumer(|consumer| consumer.claim(max, deadline));
        Claims { member: self.shared.clone(), reply, give_up: deadline + OUTAGE_GRACE }
    }

    /// Queues an answer at once. The future resolves to false if the claim was lost.
    pub fn answer(&self, serial: u64, verdict: Verdict, result: Bytes) -> impl Future<Output = bool> + use<> {
        let reply = answer(&self.shared, serial, verdict, result);
        async move {
            match reply {
                Some(reply) => wait(reply).await,
                None => false,
            }
        }
    }

    /// Answers for all items that are out, now that nothing works on them. `exit` is how their command ended.
    pub fn take_back(&self, crashed: bool, exit: Option<&Failure>, limit: Option<Duration>) {
        let ages: Vec<(u64, Duration)> = self.shared.held.lock().ages().collect();
        let stopped = self.shared.consumer.lock().claim_to_stop().map(|(serial, _)| serial);
        for &(serial, age) in &ages {
            let verdict = match limit {
                Some(limit) if age >= limit => Verdict::Nack(Failure::timed_out(limit)),
                _ if stopped == Some(serial) => Verdict::Nack(Failure::stopped()),
                _ if crashed => Verdict::Crash { alone: ages.len() == 1, exit: exit.cloned() },
                _ => Verdict::Release,
            };
            answer(&self.shared, serial, verdict, Bytes::new());
        }
    }
}

/// `None` if the item is not out with the worker.
fn answer(shared: &Shared, serial: u64, verdict: Verdict, result: Bytes) -> Option<oneshot::Receiver<bool>> {
    let held = shared.held.lock().remove(serial);
    held.then(|| shared.update_consumer(|consumer| consumer.answer(serial, verdict, result, Instant::now())))
}

async fn wait<T>(reply: impl Future<Output = Result<T, oneshot::error::RecvError>>) -> T {
    match reply.await {
        Ok(reply) => reply,
        // The loops have ended, and the process is about to.
        Err(_) => std::future::pending().await,
    }
}

/// A claim that waits for items. Dropping it gives back any that it was about to receive.
pub struct Claims {
    member: Arc<Shared>,
    reply: oneshot::Receiver<ClaimReply>,
    give_up: Instant,
}

impl Claims {
    /// No items if the wait ran out, and `None` if the job is over.
    pub async fn receive(mut self) -> Option<Vec<Claimed>> {
        tokio::time::timeout_at(self.give_up, wait(&mut self.reply)).await.unwrap_or(Some(Vec::new()))
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        if self.reply.is_terminated() {
            return;
        }
        self.member.update_consumer(|_| self.reply.close());
        for item in self.reply.try_recv().into_iter().flatten().flatten() {
            answer(&self.member, item.serial, Verdict::Release, Bytes::new());
        }
    }
}

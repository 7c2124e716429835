//! The commit loop. [`Schedule`] says what to do next, and this does it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::activity_log::{ActivityLog, Obstacle};
use super::consumer::{LedgerSummary, Need, Settling};
use super::requests::Requests;
use super::schedule::{Prospect, Schedule, Situation, Step};
use super::shared::Shared;
use super::stalls::Stalls;
use crate::job::ledger::{
    Actor, Context, Key, Ledger, MemberId, Node, Participation, Plan, Reply, Request, Stored, View,
};
use crate::job::lock::{Commit, CommitLock, Patience};
use crate::job::store::{Query, Store};
use crate::job::{Error, Result, layout, migrate};
use crate::recipes::backend::Watcher;
use crate::recipes::line::Place;
use crate::retry;

/// How long a member with many requests keeps its place in the mutex's line, in case another request comes.
const LINGER: Duration = Duration::from_millis(3);

/// The state that is kept across ZooKeeper sessions.
pub struct Committer {
    shared: Arc<Shared>,
    requests: Requests,
    activity_log: ActivityLog,
    stalls: Stalls,
    patience: Patience,
    participation: Participation,
    /// The job's consumers, as of the last time that all their records were read.
    consumers: Vec<MemberId>,
    /// A commit that was sent and not confirmed.
    doubt: Option<Plan>,
    left: bool,
}

/// The state that is dropped and read anew after any error.
struct Run<'a> {
    store: &'a Store,
    view: View,
    schedule: Schedule,
    /// Fires at the ledger's next change. Without it the view may be old.
    watcher: Option<Watcher>,
    /// A place in line that the last commit took, and when.
    place: Option<(Place, Instant)>,
    committed: Option<Instant>,
    /// The last commit did not land, or left something for another.
    unfinished: bool,
}

impl Committer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            activity_log: ActivityLog::new(&shared.identity),
            shared,
            requests: Requests::default(),
            stalls: Stalls::default(),
            patience: Patience::default(),
            participation: Participation::New,
            consumers: Vec::new(),
            doubt: None,
            left: false,
        }
    }

    /// Ends when the member has left, or on an error that trying again cannot mend.
    pub async fn serve(&mut self, store: &Store) -> Result<()> {
        if self.participation == Participation::Joined {
            self.participation = Participation::Returning;
        }
        let is_gateway = self.shared.identity.replica.is_none();
        loop {
            match self.run(store).await {
                result @ (Ok(()) | Err(Error::Forgotten | Error::Format { .. })) => return result,
                // A pod can wait for the operator to mend this. A gateway cannot, since a command is waiting for its
                // answer.
                result @ Err(Error::Missing | Error::OlderMembers) if is_gateway => return result,
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    pub async fn pause_after(&mut self, error: &Error) {
        self.activity_log.trouble(error);
        self.collect();
        self.requests.expire(Instant::now());
        retry::pause().await;
    }

    async fn run(&mut self, store: &Store) -> Result<()> {
        let view = View::of(migrate::read_current(store).await?);
        let schedule = Schedule::new(Instant::now());
        let mut run = Run { store, view, schedule, watcher: None, place: None, committed: None, unfinished: true };
        while !self.left {
            self.collect();
            let prospect = if run.unfinished { Prospect::Progress } else { self.prospect(&mut run).await? };
            self.publish(&run);
            let (need, ledger) = (self.shared.consumer.lock().need(), &run.view.ledger);
            let situation = Situation {
                prospect,
                deadline: self.requests.first_deadline(),
                need,
                ledger,
                is_current: run.watcher.is_some(),
                is_refiller: ledger.refiller == Some(self.shared.identity.id),
                now: Instant::now(),
                now_ms: store.now(),
                chance: fastrand::f64(),
            };
            match run.schedule.next(&situation) {
                Step::Commit => self.commit(&mut run, prospect).await?,
                Step::Look => self.look(&mut run).await?,
                Step::CheckLine => {
                    let (length, ()) = tokio::try_join!(biased; store.count(layout::MUTEX), self.look(&mut run))?;
                    run.schedule.line_checked(length, need.write_time, Instant::now());
                }
                Step::Inspect => self.inspect(&mut run).await?,
                Step::Wait(until) => {
                    if situation.is_current {
                        // The requests behind one that expired have deadlines of their own, and may now go ahead.
                        if run.schedule.may_expire(&situation) && self.requests.expire(situation.now) {
                            continue;
                        }
                        self.activity_log.waits(self.obstacle(ledger, need), ledger);
                    }
                    self.wait(&mut run, until).await;
                }
            }
        }
        Ok(())
    }

    fn collect(&mut self) {
        self.requests.collect(std::mem::take(&mut self.shared.inbox.lock()));
    }

    fn context(&self, times: Context<'static>, stalled: Vec<MemberId>) -> Context<'_> {
        let present = self.shared.present.load(Ordering::Relaxed);
        let actor = Actor { identity: &self.shared.identity, participation: self.participation, present };
        Context { actor: Some(actor), stalled, ..times }
    }

    async fn dry_run(&self, run: &mut Run<'_>, stalled: Vec<MemberId>) -> Result<Option<Plan>> {
        let context = self.context(Context::at(run.store.now()), stalled);
        run.store.dry_run(&mut run.view, &context, &self.requests.list()).await
    }

    /// The records that may stay cached between dry runs. Other pods rarely change them, and a commit reads them again
    /// anyway.
    fn worth_keeping(&self) -> impl Fn(&Key) -> bool + use<> {
        let own = Key::Member(self.shared.identity.id);
        move |key| *key == own || matches!(key, Key::Cursor(_))
    }

    async fn prospect(&self, run: &mut Run<'_>) -> Result<Prospect> {
        let idle = if self.requests.is_empty() { Prospect::NoRequests } else { Prospect::Blocked };
        if idle == Prospect::NoRequests && run.view.ledger.barrier.is_none() {
            return Ok(idle);
        }
        // Whether a member may leave depends on its report. A dry run does not read that, so only a commit can tell.
        if self.requests.iter().any(|request| matches!(request, Request::Leave)) {
            return Ok(Prospect::Progress);
        }
        Ok(match self.dry_run(run, Vec::new()).await? {
            Some(plan) if self.is_trickle(&run.view.ledger, &plan, run.store.now()) => Prospect::Trickle,
            Some(plan) if !plan.changed && plan.replies.is_empty() => idle,
            _ => Prospect::Progress,
        })
    }

    /// Topping the buffer up after every commit would take half of the job's commits.
    fn is_trickle(&self, ledger: &Ledger, plan: &Plan, now: u64) -> bool {
        let capacity = ledger.settings.capacity;
        let only_part_of_a_batch = match plan.replies.first_key_value() {
            Some((id, Reply::Stored(Stored { count, .. }))) if plan.replies.len() == 1 => {
                self.requests.unhurried_items(*id).is_some_and(|items| *count < items) && (*count as u64) < capacity / 4
            }
            _ => false,
        };
        only_part_of_a_batch && plan.ledger.counts.depth() >= capacity && ledger.ready(now) >= capacity / 4
    }

    async fn look(&self, run: &mut Run<'_>) -> Result<()> {
        if run.watcher.as_mut().is_none_or(|watcher| watcher.now_or_never().is_some()) {
            run.watcher = None;
            let (view, watcher) = run.store.read_and_watch().await?;
            run.view.advance(view, self.worth_keeping());
            run.watcher = Some(watcher);
            run.schedule.looked(Instant::now());
        }
        Ok(())
    }

    async fn inspect(&mut self, run: &mut Run<'_>) -> Result<()> {
        let (view, _) = run.store.read(&self.query(run.store)).await?;
        let stalled = self.take_in(run, view);
        let plan = self.dry_run(run, stalled).await?;
        run.unfinished = plan.is_none_or(|plan| plan.changed);
        run.view.advance(View::of(run.view.ledger.clone()), self.worth_keeping());
        run.schedule.inspected(Instant::now());
        Ok(())
    }

    async fn wait(&self, run: &mut Run<'_>, until: Option<Instant>) {
        let lingered = run.place.as_ref().map(|(_, since)| sleep_until(*since + LINGER));
        tokio::select! {
            biased;
            () = self.shared.wake_committer.notified() => {}
            Some(()) = OptionFuture::from(lingered) => run.place = None,
            Some(_) = OptionFuture::from(run.watcher.as_mut()) => {
                run.watcher = None;
                run.schedule.ledger_changed(Instant::now());
            }
            Some(()) = OptionFuture::from(until.map(sleep_until)) => {}
        }
    }

    /// All consumers' records, and the others that the next plan is sure to need.
    fn query(&self, store: &Store) -> Query {
        let id = self.shared.identity.id;
        let writer = self.requests.iter().find_map(|request| match request {
            Request::Put(put) => put.writer.as_ref(),
            _ => None,
        });
        let own = (!self.consumers.contains(&id)).then_some(Key::Member(id));
        let lost = self.doubt.is_some().then_some(Key::Lost(id));
        let cursor = writer.map(|writer| Key::Cursor(writer.source.clone()));
        store.query_all(&self.consumers, [own, lost, cursor].into_iter().flatten())
    }

    /// Moves to a view with all consumers, and names those that have stalled.
    fn take_in(&mut self, run: &mut Run<'_>, view: View) -> Vec<MemberId> {
        self.consumers.clone_from(&view.consumers);
        run.view.advance(view, |_| false);
        self.stalls.observe(&run.view, Instant::now())
    }

    async fn commit(&mut self, run: &mut Run<'_>, prospect: Prospect) -> Result<()> {
        let (asked, place) = (Instant::now(), run.place.take().map(|(place, _)| place));
        let is_busy = !self.requests.is_empty() && run.committed.is_some_and(|at| asked - at < LINGER);
        let granted = self.shared.consumer.lock().need().last_serial;
        let (query, is_for_items) = (self.query(run.store), prospect != Prospect::Progress && self.requests.is_empty());
        let (lock, view) = tokio::select! {
            biased;
            held = CommitLock::acquire(run.store, place, &query, &mut self.patience) => held?,
            // Each turn in a long line would read all consumers, only to find its work done.
            () = until_served(&self.shared, granted), if is_for_items && query.is_large() => {
                run.schedule.committed(Instant::now());
                return Ok(());
            }
        };
        self.shared.progress.lock().lock_wait.observe(asked.elapsed().as_secs_f64());
        let stalled = self.take_in(run, view);
        self.resolve_doubt(&run.view);
        // Only a commit that is thrown out carries it on.
        let patience = std::mem::take(&mut self.patience);
        if self.left {
            return Ok(());
        }
        self.collect();

        // A commit ahead of us has granted what we came for. Another would wake every pod for a few items.
        let own = run.view.member(self.shared.identity.id).cloned();
        if is_for_items && self.requests.is_empty() && own.as_ref().is_some_and(|own| own.last_serial > granted) {
            run.view.advance(View::of(run.view.ledger.clone()), self.worth_keeping());
            self.shared.update_consumer(|consumer| own.map(|own| consumer.take_record(own, Instant::now())));
            run.schedule.committed(Instant::now());
            return Ok(());
        }

        let mut plan =
            run.store.plan(&mut run.view, &self.context(lock.context(), stalled), &self.requests.list()).await?;
        if plan.changed {
            self.requests.freeze();
            let sent = self.doubt.insert(plan);
            let commit = lock.commit(sent, is_busy || sent.unfinished).await?;
            let (Some(sent), Commit::Landed(place)) = (self.doubt.take(), commit) else {
                self.requests.deliver(Default::default());
                (run.unfinished, self.patience) = (true, patience);
                return Ok(());
            };
            plan = sent;
            run.place = place.map(|place| (place, Instant::now()));
            self.activity_log.committed(&run.view.ledger, &plan);
            self.shared.progress.lock().produced += plan.ledger.counts.produced - run.view.ledger.counts.produced;
        }
        let before = std::mem::replace(&mut self.participation, Participation::Joined);
        let has_joined = before != Participation::Joined;
        if has_joined {
            self.activity_log.joined(before == Participation::Returning);
        }
        self.left = plan.record.is_none();
        if let Some(record) = plan.record.filter(|record| record.identity.is_consumer()) {
            self.shared.update_consumer(|consumer| match has_joined {
                true => consumer.joined(record, Instant::now()),
                false => consumer.take_record(record, Instant::now()),
            });
        }
        self.requests.deliver(plan.replies);
        run.view.apply(plan.ledger, plan.writes, self.worth_keeping());
        run.watcher.take_if(|watcher| watcher.now_or_never().is_some());
        (run.unfinished, run.committed) = (plan.changed && plan.unfinished, Some(Instant::now()));
        run.schedule.committed(Instant::now());
        Ok(())
    }

    /// With the mutex held again, the commit in doubt has landed or never can, and our commit number tells which.
    fn resolve_doubt(&mut self, view: &View) {
        let Some(plan) = self.doubt.take() else { return };
        let id = self.shared.identity.id;
        let stored = [Key::Member(id), Key::Lost(id)].iter().find_map(|key| match view.nodes.get(key) {
            Some(Some(Node::Member(record))) => Some(record.commit),
            _ => None,
        });
        let landed = stored == plan.record.as_ref().map(|record| record.commit);
        // The commit may have been this member's join, made in an earlier session.
        if landed && self.participation == Participation::New {
            self.participation = Participation::Returning;
        }
        self.left = landed && plan.record.is_none();
        self.requests.deliver(if landed { plan.replies } else { Default::default() });
    }

    /// Tells the worker, the metrics and the consumer's side what the ledger shows.
    fn publish(&self, run: &Run<'_>) {
        let ledger = &run.view.ledger;
        self.shared.state.send_if_modified(|state| {
            let before = *state;
            state.barrier_open |= ledger.barrier.is_none();
            state.over = ledger.outcome.is_some();
            *state != before
        });
        {
            let mut progress = self.shared.progress.lock();
            (progress.counts, progress.result_bytes) = (ledger.counts, ledger.results.bytes);
            progress.result_room = ledger.room_for_results().unwrap_or(0);
        }
        if self.shared.identity.is_consumer() {
            let summary = LedgerSummary {
                epoch: ledger.lets_items_start().then_some(ledger.epoch),
                over: ledger.outcome.is_some(),
                semaphore: run.store.layout.semaphore(&ledger.settings),
                available: ledger.available(run.store.now()) as usize,
                refused: run.schedule.was_refused(),
                has_grants: ledger.granted > 0,
                is_current: run.watcher.is_some(),
                rate_limit: ledger.settings.rate_limit,
                exit_codes: ledger.settings.exit_codes.clone(),
            };
            if self.shared.consumer.lock().take_summary(summary, Instant::now()) {
                self.shared.wake_reporter.notify_one();
            }
        }
    }

    fn obstacle(&self, ledger: &Ledger, need: Need) -> Option<Obstacle> {
        if ledger.barrier.is_some() {
            Some(Obstacle::Barrier)
        } else if self.requests.iter().any(|request| matches!(request, Request::Put(_) | Request::PutDead(_))) {
            Some(Obstacle::Full)
        } else if need.is_asking && ledger.room_for_results() == Some(0) {
            Some(Obstacle::Results)
        } else if need.is_asking && ledger.counts.buffered == 0 {
            Some(Obstacle::Empty)
        } else {
            need.lacks_permit.then_some(Obstacle::Permits)
        }
    }
}

/// Resolves when somebody else's commit has granted items after the serial `granted`, or has left nothing to ask for.
async fn until_served(shared: &Shared, granted: u64) {
    loop {
        shared.wake_committer.notified().await;
        let need = shared.consumer.lock().need();
        if need.last_serial > granted || !need.is_asking && need.settling == Settling::Nothing {
            return;
        }
    }
}

//! The commit loop: take the mutex, plan what is waiting, commit, reply.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::idle::{Idle, LINGER};
use super::narrator::Narrator;
use super::pending::Pending;
use super::permits::Permits;
use super::{Shared, watchers};
use crate::job::layout::Layout;
use crate::job::ledger::{Actor, Context, Key, Ledger, Node, Plan, Reply, Request, Standing, View};
use crate::job::store::{Store, Versioned};
use crate::job::turn::{Commit, Turn};
use crate::job::{Error, Result, now_ms};
use crate::recipes::Vigil;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What outlives a session.
pub struct Engine {
    pub shared: Arc<Shared>,
    pub waiting: Vec<Pending>,
    pub turn: Turn,
    pub narrator: Narrator,
    pub standing: Standing,
    /// A commit that was sent and not confirmed. Its replies are for the first of `waiting`.
    doubt: Option<Plan>,
    left: bool,
}

/// What ends with a session.
pub struct Tenure {
    pub store: Store,
    pub permits: Permits,
    vigil: Option<Vigil>,
}

pub async fn run(shared: Arc<Shared>, layout: Layout) -> Result<()> {
    let mut engine = Engine {
        turn: Turn::new(&shared.identity.pod),
        shared: Arc::clone(&shared),
        waiting: Vec::new(),
        narrator: Narrator::new(shared.identity.seat.is_some()),
        standing: Standing::New,
        doubt: None,
        left: false,
    };
    loop {
        let session = match shared.connection.session().await {
            Ok(session) => session,
            Err(error) => {
                engine.pause_after(&error.into()).await;
                continue;
            }
        };
        shared.held.lock().begin_session(&session);
        shared.progress.lock().session = Some(session.clone());
        let store = Store { session, layout: layout.clone() };
        let mut tenure = Tenure { permits: Permits::new(store.clone()), store: store.clone(), vigil: None };
        tokio::select! {
            result = engine.serve(&mut tenure) => return result,
            never = watchers::run(&shared, &store) => match never {},
            () = store.session.lost() => {}
        }
        if engine.standing == Standing::Joined {
            engine.standing = Standing::Returning;
        }
    }
}

impl Engine {
    /// Ends when the member has left, or on an error that trying again cannot mend.
    async fn serve(&mut self, tenure: &mut Tenure) -> Result<()> {
        loop {
            match self.commit_until_left(tenure).await {
                result @ (Ok(()) | Err(Error::Forgotten | Error::Format { .. })) => return result,
                // A pod waits for the operator to remove it. Somebody is waiting for a gateway.
                Err(Error::Missing) if self.shared.identity.seat.is_none() => return Err(Error::Missing),
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    async fn pause_after(&mut self, error: &Error) {
        self.narrator.trouble(error);
        self.collect();
        self.expire(Instant::now());
        sleep(RETRY_PAUSE).await;
    }

    async fn commit_until_left(&mut self, tenure: &mut Tenure) -> Result<()> {
        let id = self.shared.identity.id;
        self.turn.reset(&tenure.store).await?;
        let mut state = Versioned::from(self.turn.take(&tenure.store, &[Key::Member(id), Key::Lost(id)]).await?);
        self.resolve_doubt(tenure, &state.view);

        let (mut idle, mut eager) = (Idle::default(), false);
        while !self.left {
            self.commit(tenure, &mut state, eager).await?;
            if self.left {
                break;
            }
            let rested = Instant::now();
            idle.until_worth_a_turn(self, tenure, &mut state).await?;
            eager = rested.elapsed() < LINGER;

            let asked = Instant::now();
            let reading = self.turn.take(&tenure.store, &self.usual_keys()).await?;
            state.advance(reading, |_| false);
            self.shared.progress.lock().lock_wait.observe(asked.elapsed().as_secs_f64());
        }
        self.turn.leave(&tenure.store).await
    }

    /// The records that the next plan is sure to need, to be read along with the ledger.
    fn usual_keys(&self) -> Vec<Key> {
        let writer = self.waiting.iter().find_map(|pending| match &pending.request {
            Request::Put(put) => put.writer.as_ref(),
            _ => None,
        });
        let cursor = writer.map(|writer| Key::Cursor(writer.source.clone()));
        std::iter::once(Key::Member(self.shared.identity.id)).chain(cursor).collect()
    }

    /// With the mutex held again, the commit in doubt has landed or never can, and our commit number tells which.
    fn resolve_doubt(&mut self, tenure: &mut Tenure, view: &View) {
        let Some(plan) = self.doubt.take() else { return };
        let id = self.shared.identity.id;
        let stored = [Key::Member(id), Key::Lost(id)].iter().find_map(|key| match view.nodes.get(key) {
            Some(Some(Node::Member(record))) => Some(record.commit),
            _ => None,
        });
        if stored.unwrap_or(0) == plan.commit {
            // It may have been the join, and of an earlier session.
            if self.standing == Standing::New {
                self.standing = Standing::Returning;
            }
            self.deliver(tenure, plan.replies);
        }
    }

    /// Commits what is waiting. The mutex is held, and `state` was read under it.
    async fn commit(&mut self, tenure: &mut Tenure, state: &mut Versioned, eager: bool) -> Result<()> {
        self.collect();
        tenure.permits.collect();
        let (context, requests) = self.proposal(tenure, &state.view.ledger);
        let mut plan = tenure.store.plan(&mut state.view, &context, &requests).await?;
        if plan.changed {
            let sent = self.doubt.insert(plan);
            let commit = self.turn.commit(&tenure.store, sent, state.version, eager).await?;
            let (Some(sent), Commit::Landed { version }) = (self.doubt.take(), commit) else { return Ok(()) };
            plan = sent;
            self.standing = Standing::Joined;
            self.narrator.committed(&state.view.ledger, &plan);
            self.count(&state.view.ledger, &plan.ledger);
            state.version = version;
            state.view.apply(plan.ledger, plan.writes);
        } else {
            self.turn.leave(&tenure.store).await?;
        }
        self.deliver(tenure, plan.replies);
        self.settle(tenure, &state.view.ledger, plan.claims, plan.starved);
        Ok(())
    }

    /// What a commit would be planned from now.
    pub fn proposal(&self, tenure: &mut Tenure, ledger: &Ledger) -> (Context<'_>, Vec<&Request>) {
        let actor = Actor {
            identity: &self.shared.identity,
            standing: self.standing,
            present: self.shared.present.load(Ordering::Relaxed),
            permits: tenure.permits.allowance(&ledger.settings),
        };
        (Context { actor: Some(actor), now: now_ms() }, self.waiting.iter().map(|pending| &pending.request).collect())
    }

    fn deliver(&mut self, tenure: &Tenure, replies: Vec<Reply>) {
        let mut replies = replies.into_iter();
        for mut pending in std::mem::take(&mut self.waiting) {
            let reply = replies.next().unwrap_or(Reply::Wait);
            let finished = match &reply {
                Reply::Wait => false,
                Reply::Stored(count) => pending.advance(*count),
                Reply::Claims(claims) => {
                    // Claims of an earlier session have lost their permits.
                    let serials = claims.iter().map(|claim| claim.serial);
                    let safe = self.standing == Standing::Joined
                        && self.shared.held.lock().hand_out(serials, &tenure.store.session);
                    if !safe {
                        self.shared.release(claims);
                    }
                    safe
                }
                _ => true,
            };
            if !finished {
                self.waiting.push(pending);
                continue;
            }
            self.left |= matches!(pending.request, Request::Leave);
            if let Some(Reply::Claims(unwanted)) = pending.finish(reply) {
                self.shared.release(&unwanted);
            }
        }
    }

    /// Brings the permits, the heartbeat and the published state in line with the ledger.
    pub fn settle(&self, tenure: &mut Tenure, ledger: &Ledger, claims: usize, starved: usize) {
        tenure.permits.rebalance(claims, starved);
        if claims == 0 {
            tenure.vigil = None;
        } else if tenure.vigil.is_none() {
            tenure.vigil = Some(tenure.store.session.vigil());
        }
        self.shared.state.send_if_modified(|state| {
            let before = *state;
            state.barrier_open |= ledger.gate.is_none();
            state.over = ledger.outcome.is_some();
            *state != before
        });
        let mut progress = self.shared.progress.lock();
        progress.counts = ledger.counts;
        progress.permits = tenure.permits.held();
    }

    fn count(&self, before: &Ledger, after: &Ledger) {
        let mut progress = self.shared.progress.lock();
        progress.produced += after.counts.produced - before.counts.produced;
        progress.consumed += after.counts.consumed - before.counts.consumed;
        progress.redelivered += after.counts.redelivered - before.counts.redelivered;
    }

    /// The requests of a commit in doubt must stay as they are.
    fn in_doubt(&self) -> usize {
        self.doubt.as_ref().map_or(0, |plan| plan.replies.len())
    }

    /// Takes in new requests, and drops those whose callers have gone.
    pub fn collect(&mut self) {
        self.waiting.append(&mut self.shared.inbox.lock());
        self.waiting.extract_if(self.in_doubt().., |pending| pending.is_abandoned()).for_each(drop);
    }

    pub fn expire(&mut self, up_to: Instant) {
        let due = |pending: &mut Pending| pending.deadline.is_some_and(|deadline| deadline <= up_to);
        for pending in self.waiting.extract_if(self.in_doubt().., due) {
            pending.finish(Reply::Wait);
        }
    }
}

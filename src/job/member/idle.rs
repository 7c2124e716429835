//! Waiting outside the mutex's line until a turn would achieve something.
//!
//! The test for that is a dry run of the commit against the ledger as last seen. A watch keeps that view fresh.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::time::{Instant, sleep_until};

use super::engine::{Engine, Tenure};
use super::narrator::Obstacle;
use super::pending::Pending;
use crate::job::ledger::{Key, Ledger, Plan, Reply, Request};
use crate::job::store::Versioned;
use crate::job::{Result, now_ms};

/// How long a member that expects more work keeps its place in line.
pub const LINGER: Duration = Duration::from_millis(3);
/// A busy ledger changes a thousand times a second. Each look that finds nothing doubles the pause before the next.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
/// The pause of a member with no requests, which only looks for the roll call and the end.
const ONLOOKER_PAUSE: Duration = Duration::from_millis(128);
/// How long a batch waits for a useful amount of room before it takes what there is.
const PUT_PATIENCE: Duration = Duration::from_millis(500);
/// Added to a claim's wait while an item is there and only the permit is missing, so that `wait=0s` can succeed.
const PERMIT_GRACE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Idle {
    /// Fires at the ledger's next change. Without it the view may be old.
    watcher: Option<BoxFuture<'static, ()>>,
}

impl Idle {
    pub async fn until_worth_a_turn(
        &mut self,
        engine: &mut Engine,
        tenure: &mut Tenure,
        state: &mut Versioned,
    ) -> Result<()> {
        let began = Instant::now();
        let (mut looked, mut pause) = (began, SHORTEST_PAUSE);
        // Our own commit has fired it, or is about to.
        self.watcher.take_if(|watcher| watcher.now_or_never().is_some());
        loop {
            engine.collect();
            let is = |kind: fn(&Request) -> bool| engine.waiting.iter().any(|pending| kind(&pending.request));
            // A new permit must not lie idle over an old view.
            let permitted = tenure.permits.collect() && is(|request| matches!(request, Request::Claim { .. }));
            if permitted || is(|request| matches!(request, Request::Answer { .. })) {
                return Ok(());
            }
            let (context, requests) = engine.proposal(tenure, &state.view.ledger);
            let Some(plan) = tenure.store.rehearse(&mut state.view, &context, &requests).await? else { return Ok(()) };
            let ledger = &state.view.ledger;
            let patient = began.elapsed() < PUT_PATIENCE && is_trickle(ledger, &plan, &engine.waiting);
            if !patient && (plan.changed || plan.replies.iter().any(|reply| *reply != Reply::Wait)) {
                return Ok(());
            }
            engine.settle(tenure, ledger, plan.claims, plan.starved);

            let (now, fresh) = (Instant::now(), self.watcher.is_some());
            let grace = if plan.starved > 0 { PERMIT_GRACE } else { Duration::ZERO };
            if fresh {
                engine.narrator.waits(obstacle(ledger, &plan, &engine.waiting), ledger);
                engine.expire(now - grace);
            }
            let deadline = engine.waiting.iter().filter_map(|pending| pending.deadline).min().filter(|_| fresh);
            let retry = plan.next_due.map(|due| now + Duration::from_millis(due.saturating_sub(now_ms()) + 1));
            let alarms =
                [deadline.map(|at| at + grace), retry, patient.then_some(began + PUT_PATIENCE), tenure.permits.alarm()];
            let next_look = looked + if engine.waiting.is_empty() { ONLOOKER_PAUSE } else { pause };

            tokio::select! {
                biased;
                () = engine.shared.bell.notified() => {}
                () = tenure.permits.receive() => {}
                () = sleep_until(began + LINGER), if engine.turn.in_line() => engine.turn.leave(&tenure.store).await?,
                Some(()) = OptionFuture::from(self.watcher.as_mut()) => {
                    self.watcher = None;
                    pause = if looked.elapsed() > LONGEST_PAUSE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
                }
                () = reach(next_look), if !fresh => {
                    let (reading, watcher) = tenure.store.read_and_watch().await?;
                    // Others rarely write these, and a turn reads them again.
                    let ours = Key::Member(engine.shared.identity.id);
                    state.advance(reading, |key| *key == ours || matches!(key, Key::Cursor(_)));
                    self.watcher = Some(watcher.changed().map(drop).boxed());
                    looked = Instant::now();
                }
                Some(()) = OptionFuture::from(alarms.into_iter().flatten().min().map(sleep_until)) => {}
            }
        }
    }
}

/// Like `sleep_until`, without its rounding up when the instant has passed.
async fn reach(instant: Instant) {
    if instant > Instant::now() {
        sleep_until(instant).await;
    }
}

/// Whether the plan only tops up a well-stocked buffer with a few items of a batch. Doing that after every claim
/// would take half of the job's commits.
fn is_trickle(ledger: &Ledger, plan: &Plan, waiting: &[Pending]) -> bool {
    let capacity = ledger.settings.capacity;
    let mut served = plan.replies.iter().zip(waiting).filter(|(reply, _)| **reply != Reply::Wait);
    let only_part_of_a_batch = match (served.next(), served.next()) {
        (Some((Reply::Stored(count), Pending { request: Request::Put(put), deadline: None, .. })), None) => {
            *count < put.items.len() && (*count as u64) < capacity / 4
        }
        _ => false,
    };
    only_part_of_a_batch && plan.ledger.counts.depth() >= capacity && ledger.counts.buffered >= capacity / 2
}

fn obstacle(ledger: &Ledger, plan: &Plan, waiting: &[Pending]) -> Option<Obstacle> {
    if ledger.gate.is_some() {
        return Some(Obstacle::Barrier);
    }
    waiting.iter().find_map(|pending| match pending.request {
        Request::Put(_) => Some(Obstacle::Full),
        Request::Claim { .. } if plan.starved > 0 => Some(Obstacle::Permits),
        Request::Claim { .. } => Some(Obstacle::Empty),
        _ => None,
    })
}

//! The job's mutex, in the layout of Curator's InterProcessMutex, and the commit that releases it.
//!
//! A commit deletes its own lock node in the same `multi`, so it lands only if the lock was still held. That makes it
//! safe to throw out a holder that has stalled, and a dead pod costs the others a second, not a session timeout. But where
//! all holders are slow, they must not throw each other out for ever. So patience grows while no commit lands.

use std::time::Duration;

use tokio::time::Instant;
use zookeeper_client::{self as zk, MultiReadResult};

use super::layout::MUTEX;
use super::ledger::{Context, Key, Plan, View, Write};
use super::store::{Query, Store};
use super::timing::STALLED;
use super::{Error, Result};
use crate::recipes::line::{Place, Ticket};
use crate::recipes::{self, Transaction};

/// For how long somebody has waited for the mutex with no commit landing. It is kept from one try to the next.
#[derive(Default)]
pub struct Patience(Option<(i32, Instant)>);

impl Patience {
    /// A holder gets as long as the wait before its turn had lasted.
    fn at(&mut self, ledger: Option<&MultiReadResult>) -> Duration {
        let version = if let Some(MultiReadResult::Data { stat, .. }) = ledger { stat.version } else { -1 };
        self.0.take_if(|(seen, _)| *seen != version);
        STALLED.max(self.0.get_or_insert((version, Instant::now())).1.elapsed() / 2)
    }
}

/// The held mutex. Dropping it releases it in the background.
pub struct CommitLock<'a> {
    store: &'a Store,
    ticket: Ticket,
    ledger_version: i32,
}

pub enum Commit {
    /// With the next place in line, if one was asked for.
    Landed(Option<Place>),
    /// We were thrown out, or a member's session ended meanwhile. Nothing was written.
    Missed,
}

impl<'a> CommitLock<'a> {
    /// Waits for the mutex, from `place` if there is one, and returns what `query` read while it was held.
    pub async fn acquire(
        store: &'a Store,
        mut place: Option<Place>,
        query: &Query,
        patience: &mut Patience,
    ) -> Result<(Self, View)> {
        let (folder, reads) = (store.layout.child(MUTEX), query.reads());
        // With many pods in line, only the first reads all of their records.
        let while_waiting = if query.is_large() { &[query.ledger_read()][..] } else { &reads };
        loop {
            let attempt = async {
                let (ticket, view) = Ticket::resume(&store.session, &folder, place.take(), while_waiting).await?;
                let look = |results: Vec<MultiReadResult>| {
                    let patience = patience.at(results.first());
                    Ok((results, Some(patience)))
                };
                let results = ticket.wait_passing_over_stalled(view, while_waiting, STALLED / 2, look).await?;
                let results = if query.is_large() { ticket.look(&reads).await?.reads } else { results };
                Ok((ticket, results))
            };
            match attempt.await {
                Ok((ticket, results)) => {
                    let (view, ledger_version) = store.parse(query, results)?;
                    let lock = Self { store, ticket, ledger_version };
                    store.clock.start(lock.leader_time());
                    return Ok((lock, view));
                }
                Err(recipes::Error::NotHeld { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn leader_time(&self) -> u64 {
        let (time, at) = self.ticket.created;
        time.cast_unsigned() + at.elapsed().as_millis() as u64
    }

    /// For a plan that is made under this lock.
    pub fn context(&self) -> Context<'static> {
        Context { wall_clock: self.leader_time(), ..Context::at(self.store.now()) }
    }

    /// Stores a plan and releases the mutex in one `multi`. With `rejoin`, that also joins the back of the line.
    pub async fn commit(mut self, plan: &Plan, rejoin: bool) -> Result<Commit> {
        let Store { session, layout, .. } = self.store;
        let release = Transaction::new().delete(&self.ticket.node.path);
        let multi = release.then(self.store.transaction(&plan.ledger, self.ledger_version, &plan.writes));
        // A request that is too large would look like a lost connection, for ever.
        multi.check_size(session)?;
        let mut place = rejoin.then(|| Place::new(session, &layout.child(MUTEX)));
        match place.iter().map(Place::creation).fold(multi, Transaction::then).send(session).await {
            Ok(results) => {
                // It fails any test. A job goes on, with its counts stopped at zero.
                debug_assert!(!plan.is_miscounted, "a count went below zero: {:?}", plan.ledger.counts);
                self.ticket.node.mark_gone();
                if let Some(place) = &mut place {
                    place.record(Some(results));
                }
                Ok(Commit::Landed(place))
            }
            Err(recipes::Error::Rejected { index, cause }) => {
                // The release and the ledger come before the plan's writes.
                let write = index.checked_sub(2).and_then(|index| plan.writes.get(index));
                let is_ephemeral =
                    index == 0 || matches!(write, Some(Write::Set(Key::Alive(_), _) | Write::Delete(Key::Alive(_))));
                if is_ephemeral && cause == zk::Error::NoNode {
                    Ok(Commit::Missed)
                } else {
                    Err(Error::Refused { index, cause })
                }
            }
            Err(error) => Err(error.into()),
        }
    }
}

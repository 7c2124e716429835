//! The job's mutex, in the layout of Curator's InterProcessMutex, and the commit that releases it.
//!
//! A commit deletes its own lock node in the same `multi`, so it lands only if the lock was still held. That makes it
//! safe to throw out a holder that has stalled, and a dead pod costs the others a second, not a session timeout.

use std::time::Duration;

use zookeeper_client as zk;

use super::layout::MUTEX;
use super::ledger::{Key, Plan, View, Write};
use super::store::{Query, Store};
use super::{Error, Result};
use crate::recipes::line::{Place, Ticket};
use crate::recipes::{self, Transaction};

/// A holder that has not moved for this long is thrown out.
pub const STALLED: Duration = Duration::from_millis(750);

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
    pub async fn acquire(store: &'a Store, mut place: Option<Place>, query: &Query) -> Result<(Self, View)> {
        let (folder, reads) = (store.layout.child(MUTEX), query.reads());
        loop {
            let attempt = async {
                let (ticket, view) = Ticket::resume(&store.session, &folder, place.take(), &reads).await?;
                let results =
                    ticket.wait_passing_over_stalled(view, &reads, STALLED, |reads| Ok((reads, true))).await?;
                Ok((ticket, results))
            };
            match attempt.await {
                Ok((ticket, results)) => {
                    let (view, ledger_version) = store.parse(query, results)?;
                    return Ok((Self { store, ticket, ledger_version }, view));
                }
                Err(recipes::Error::NotHeld { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Stores a plan and releases the mutex in one `multi`. With `rejoin`, that also joins the back of the line.
    pub async fn commit(mut self, plan: &Plan, rejoin: bool) -> Result<Commit> {
        let Store { session, layout } = self.store;
        let mut place = rejoin.then(|| Place::new(session, &layout.child(MUTEX)));
        let release = Transaction::new().delete(&self.ticket.node.path);
        let multi = release.then(self.store.transaction(&plan.ledger, self.ledger_version, &plan.writes));
        match place.iter().map(Place::creation).fold(multi, Transaction::then).send(session).await {
            Ok(results) => {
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

//! Which waiting items may start. This is the one place that says so: a new rule goes into [`Ledger::supply`].
//!
//! Backoffs, batches that are not full yet, the room for results and the rate limit all hold items back before they are
//! granted. So a pod starts what it is given, and no pod sits on an item that another could use.

use super::{Lane, Ledger, Queue, Reader, is_due};
use crate::job::timing::RATE_HORIZON;

/// How many items of each kind may start now, the rate limit aside.
#[derive(Clone, Copy, Default)]
pub(super) struct Supply {
    /// Those that have started before, and are due.
    pub retries: u64,
    /// Those that were granted, and have never started.
    pub given_back: u64,
    /// If set, the only one of those that may start.
    pub awaited: Option<u64>,
    pub fresh: u64,
    /// No pod may have more than its free workers take.
    pub is_scarce: bool,
}

impl Supply {
    pub fn total(self) -> u64 {
        self.retries + self.given_back + self.fresh
    }
}

impl Ledger {
    pub(super) fn supply(&self, now: u64) -> Supply {
        let revoked_retries = self.revoked.iter().filter(|place| place.is_redelivery()).count() as u64;
        let retries = revoked_retries + self.due_lanes(now).map(|(_, queue)| queue.items).sum::<u64>();
        let given_back = self.revoked.len() as u64 - revoked_retries;
        if !self.lets_items_start() {
            Supply::default()
        } else if self.room_for_results() != Some(0) {
            Supply { retries, given_back, fresh: self.fresh_in_batches(now), ..Supply::default() }
        } else if self.reader_waits_for_an_item() {
            // It frees nothing until it has that item. Retries had started before the room ran out. Of the others only
            // the oldest may start, once it is sure to be the one.
            let others = self.counts.in_flight + self.granted + revoked_retries;
            let awaited = (self.in_backoff() > 0).then(|| self.results.taken.id.saturating_add(1));
            Supply { retries, given_back: given_back.min((others == 0).into()), awaited, fresh: 0, is_scarce: true }
        } else {
            Supply::default()
        }
    }

    /// Whether a reader in item order has seen all results.
    fn reader_waits_for_an_item(&self) -> bool {
        matches!(self.results.reader, Some(Reader::Command(_))) && self.results.taken.segment >= self.results.tail
    }

    /// Those that fill no batch wait for more, as long as more can come.
    fn fresh_in_batches(&self, now: u64) -> u64 {
        let fresh = self.lane(Lane::Fresh);
        let waiting = if self.closed || is_due(fresh.due, now) { 0 } else { fresh.items % self.settings.batch_size() };
        fresh.items - waiting
    }

    /// A put finds no room. If no item is in work, none will come before a batch has started.
    pub(super) fn stop_gathering(&mut self, now: u64) {
        let is_stuck = self.gathering(now) > 0 && self.counts.in_flight + self.granted + self.ready(now) == 0;
        self.lanes.entry(Lane::Fresh).and_modify(|fresh| fresh.due = if is_stuck { now } else { fresh.due });
    }

    fn retry_lanes(&self) -> impl Iterator<Item = (Lane, &Queue)> {
        self.lanes
            .iter()
            .filter(|(lane, queue)| lane.has_started_items() && queue.items > 0)
            .map(|(lane, it)| (*lane, it))
    }

    pub(super) fn due_lanes(&self, now: u64) -> impl Iterator<Item = (Lane, &Queue)> {
        self.retry_lanes().filter(move |(_, queue)| is_due(queue.due, now))
    }

    /// How many items could start now if there were no rate limit.
    pub fn ready(&self, now: u64) -> u64 {
        self.supply(now).total()
    }

    /// How many fresh items wait for a batch to fill.
    pub fn gathering(&self, now: u64) -> u64 {
        self.lane(Lane::Fresh).items - self.fresh_in_batches(now)
    }

    /// How many items wait for another attempt.
    pub fn in_backoff(&self) -> u64 {
        self.retry_lanes().map(|(_, queue)| queue.items).sum()
    }

    /// How many items are worth a commit. This looks less far ahead than a commit, or each start time would get a commit
    /// of its own.
    pub fn available(&self, now: u64) -> u64 {
        self.ready(now).min(self.start_times_within(now, RATE_HORIZON / 2).saturating_mul(self.settings.batch_size()))
    }

    /// When more items become available with no commit.
    pub fn next_due(&self, now: u64) -> Option<u64> {
        let lanes = self.lanes.values().filter(|queue| queue.items > 0).map(|queue| queue.due);
        lanes.chain(self.start_time_is_within(now, RATE_HORIZON / 2)).filter(|due| *due > now).min()
    }
}

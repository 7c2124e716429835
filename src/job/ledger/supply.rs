//! How many items can be granted, and when that changes by the clock alone.
//!
//! Backoffs, batches that are not full yet and the rate limit all hold items back here, before they are granted. So a
//! pod starts what it is given, and no pod sits on an item that another could use.

use super::{Lane, Ledger, Reader, is_due};

/// The rate limit gives out start times up to this many milliseconds ahead, which bridges a commit on a slow disk.
const HORIZON: u64 = 250;

impl Ledger {
    /// How many items could start now if there were no rate limit.
    pub fn ready(&self, now: u64) -> u64 {
        if !self.lets_items_start() {
            return 0;
        }
        let retries = self.lanes.iter().filter(|(lane, queue)| **lane != Lane::FRESH && is_due(queue.due, now));
        let older = retries.map(|(_, queue)| queue.items).sum::<u64>() + self.revoked.len() as u64;
        if self.room_for_results() != Some(0) {
            return older + self.fresh_in_batches(now);
        }
        // A reader in item order frees nothing until it has the older items, so those still start, one at a time.
        let is_awaited = matches!(self.results.reader, Some(Reader::Command(_)));
        u64::from(is_awaited && older > 0 && self.counts.in_flight + self.granted == 0)
    }

    /// Those that fill no batch wait for more, as long as more can come.
    fn fresh_in_batches(&self, now: u64) -> u64 {
        let fresh = self.lane(Lane::FRESH);
        let waiting = if self.closed || is_due(fresh.due, now) { 0 } else { fresh.items % self.settings.batch_size() };
        fresh.items - waiting
    }

    /// How many fresh items wait for a batch to fill.
    pub fn gathering(&self, now: u64) -> u64 {
        self.lane(Lane::FRESH).items - self.fresh_in_batches(now)
    }

    /// How many items wait for another attempt.
    pub fn in_backoff(&self) -> u64 {
        self.lanes.iter().filter(|(lane, _)| **lane != Lane::FRESH).map(|(_, queue)| queue.items).sum()
    }

    /// How many items a commit may grant now.
    pub(super) fn grantable(&self, now: u64) -> u64 {
        self.ready(now).min(self.allowed_by_rate(now, HORIZON))
    }

    /// How many items are worth a commit. This looks less far ahead, or each start time would get a commit of its own.
    pub fn available(&self, now: u64) -> u64 {
        self.ready(now).min(self.allowed_by_rate(now, HORIZON / 2))
    }

    /// When more items become available with no commit.
    pub fn next_due(&self, now: u64) -> Option<u64> {
        let lanes = self.lanes.values().filter(|queue| queue.items > 0 && !is_due(queue.due, now));
        let start = self.next_start_time(now).map(|start| start.div_ceil(1000).saturating_sub(HORIZON / 2));
        lanes.map(|queue| queue.due).chain(start.filter(|at| *at > now)).min()
    }

    fn allowed_by_rate(&self, now: u64, horizon: u64) -> u64 {
        let Some((next, limit)) = self.next_start_time(now).zip(self.settings.rate_limit) else { return u64::MAX };
        let starts = ((now + horizon) * 1000).checked_sub(next).map_or(0, |span| span / limit.interval() + 1);
        starts * self.settings.batch_size()
    }

    /// In microseconds. Time that went unused is never made up for, so there are no bursts.
    fn next_start_time(&self, now: u64) -> Option<u64> {
        let interval = self.settings.rate_limit?.interval();
        let is_plausible = |last: &u64| last / 1000 <= now || !is_due(last / 1000, now);
        Some(self.last_start.filter(is_plausible).map_or(0, |last| last + interval).max(now * 1000))
    }

    /// `None` if there is no rate limit.
    pub(super) fn take_start_time(&mut self, now: u64) -> Option<u64> {
        self.last_start = self.next_start_time(now);
        self.last_start
    }
}

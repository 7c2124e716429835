//! The rate limit. Commits give out evenly spaced start times, and a pod starts one attempt at each of its own.
//!
//! The times of one commit go to the pods in turn, so that each can have items ready and no worker waits for a commit.
//! Time that goes unused is never made up for, so there are no bursts. All times here are in microseconds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::{Claim, Demand, Ledger, MemberRecord, Report, is_due};
use crate::job::RateLimit;
use crate::job::timing::{PREFETCH_HORIZON, RATE_RESERVE};

impl RateLimit {
    /// From one start to the next.
    pub fn interval(self) -> u64 {
        let reserve = RATE_RESERVE.mul_f64(self.per.as_secs_f64().min(1.0));
        ((self.per + reserve).as_micros() as u64).div_ceil(self.items.max(1).into()).max(1)
    }
}

/// A consumer whose latest claims have no start times yet.
pub(super) struct Unscheduled<'a> {
    pub member: &'a mut MemberRecord,
    pub new_claims: usize,
    pub demand: Demand,
    pub lead: u64,
}

impl Unscheduled<'_> {
    /// How long from now until a worker is expected to be free for its next claim.
    fn wait(&self) -> u64 {
        let scheduled = self.member.unstarted().count() - self.new_claims;
        let ahead = (scheduled as u64 + 1).saturating_sub(self.demand.free.into());
        self.lead.max(ahead * PREFETCH_HORIZON.as_micros() as u64 / u64::from(self.demand.ahead.max(1)))
    }

    fn schedule(&mut self, batch_size: usize, start: u64) {
        let (first, count) = (self.member.last_serial + 1 - self.new_claims as u64, batch_size.min(self.new_claims));
        self.member.claims.range_mut(first..).take(count).for_each(|(_, claim)| claim.start_at = Some(start));
        self.new_claims -= count;
    }
}

impl Ledger {
    /// `None` if there is no rate limit.
    fn next_start_time(&self, now: u64) -> Option<u64> {
        let interval = self.settings.rate_limit?.interval();
        let is_plausible = |last: &u64| last / 1000 <= now || !is_due(last / 1000, now);
        Some(self.last_start.filter(is_plausible).map_or(0, |last| last + interval).max(now * 1000))
    }

    pub(super) fn start_times_within(&self, now: u64, horizon: Duration) -> u64 {
        let Some((next, limit)) = self.next_start_time(now).zip(self.settings.rate_limit) else { return u64::MAX };
        (now * 1000 + horizon.as_micros() as u64).checked_sub(next).map_or(0, |span| span / limit.interval() + 1)
    }

    /// From which millisecond on the next start time is within the horizon.
    pub(super) fn start_time_is_within(&self, now: u64, horizon: Duration) -> Option<u64> {
        Some(self.next_start_time(now)?.saturating_sub(horizon.as_micros() as u64).div_ceil(1000))
    }

    /// Gives each next start time to the consumer that is ready for it first.
    pub(super) fn give_out_start_times(&mut self, now: u64, consumers: &mut [Unscheduled]) {
        let turn = |index: usize, consumer: &Unscheduled, since: u64| {
            (consumer.new_claims > 0).then(|| Reverse((consumer.wait(), since, index)))
        };
        let mut line: BinaryHeap<_> =
            consumers.iter().enumerate().filter_map(|(index, it)| turn(index, it, 0)).collect();
        while let Some(next) = self.next_start_time(now)
            && let Some(Reverse((wait, _, index))) = line.pop()
        {
            let start = *self.last_start.insert(next.max(now * 1000 + wait));
            consumers[index].schedule(self.settings.batch_size() as usize, start);
            line.extend(turn(index, &consumers[index], start));
        }
    }

    /// Takes back the latest start times, if these claims had them and their member has not used them.
    pub(super) fn return_start_times<'c>(
        &mut self,
        claims: impl DoubleEndedIterator<Item = &'c Claim>,
        report: &Report,
    ) {
        let (Some(limit), Some(pacing)) = (self.settings.rate_limit, report.pacing) else { return };
        // Under other settings the time before it may have been closer.
        for claim in claims.rev().filter(|claim| claim.epoch == self.epoch) {
            if claim.start_at == self.last_start && claim.start_at > Some(pacing.last_start) {
                self.last_start = self.last_start.map(|last| last.saturating_sub(limit.interval()));
            }
        }
    }
}

//! What a consumer waits for, and until when.

use std::time::Duration;

use tokio::time::Instant;

use super::need::{Need, PrefetchLevel, Settling};
use super::{Consumer, WaitingClaim};
use crate::job::timing::{GRANT_GRACE, LONGEST_KEPT};

/// How long reported work may stay unsettled when nobody waits for that.
const SETTLE_WITHIN: Duration = Duration::from_millis(400);
/// In place of [`GRANT_GRACE`], for a claim that lacks a permit.
const PERMIT_GRACE: Duration = Duration::from_millis(250);

impl Consumer {
    /// Ends the claims that have nothing more to wait for.
    pub(super) fn expire_claims(&mut self, now: Instant) {
        for claim in std::mem::take(&mut self.claims) {
            if self.summary.over {
                let _ = claim.caller.send(None);
            } else if claim.deadline <= now && self.expiry(&claim) <= now {
                let _ = claim.caller.send(Some(Vec::new()));
            } else if !claim.caller.is_closed() {
                self.claims.push_back(claim);
            }
        }
    }

    fn expiry(&self, claim: &WaitingClaim) -> Instant {
        let has_looked = self.summary.is_current || self.current_at >= Some(claim.deadline);
        let own_may_return = !self.report.setbacks.is_empty() || !self.answers.is_empty() || self.is_giving_back();
        let is_there = self.prefetch.len() > 0 || self.summary.available > 0 && !self.summary.refused;
        claim.deadline
            + match () {
                _ if !has_looked || self.sent.is_some() || own_may_return => GRANT_GRACE,
                _ if !is_there => Duration::ZERO,
                _ if self.may_start(self.attempts_running(&[])) == 0 => PERMIT_GRACE,
                _ => GRANT_GRACE,
            }
    }

    /// Works out the [`Need`] anew, and says whether it has changed.
    pub fn update_need(&mut self, now: Instant, now_ms: u64) -> bool {
        let prefetch = self.unstarted();
        let is_asking = self.waiting() > prefetch || prefetch > 0 && self.prefetch.epoch() != self.summary.epoch;
        let mut need = Need {
            is_asking,
            lacks_permit: is_asking && self.permits.is_some_and(|permits| permits.held == 0),
            prefetch: if self.paused_until(now_ms).is_some() {
                PrefetchLevel::Enough
            } else {
                self.prefetch_level(prefetch)
            },
            settling: self.settling(prefetch, now),
            last_serial: self.record.as_ref().map_or(0, |record| record.last_serial),
            write_time: Duration::from_micros((self.write_time().as_micros() as u64 * 3 / 4).next_power_of_two()),
        };
        // Every commit changes the record, and a consumer with prefetched items has no use for the news.
        let is_refused = self.record.as_ref().is_some_and(|record| self.refused_at == Some(record.fence));
        // Items that were granted long ago may have been revoked, and only the member's record shows that.
        let is_fresh = self.prefetch.granted_at(0).is_none_or(|at| now < at + LONGEST_KEPT);
        let is_content = prefetch > 0
            && is_fresh
            && need.prefetch == PrefetchLevel::Enough
            && need.settling != Settling::Now
            && !is_refused;
        self.wants_record = self.record.is_some() && self.is_record_old && !is_content;
        if self.is_record_old {
            (need.prefetch, need.settling) = (PrefetchLevel::Enough, Settling::Nothing);
        }
        std::mem::replace(&mut self.need, need) != need
    }

    /// Whether to read the member record again, as of the last [`Self::update_need`].
    pub fn wants_record(&self) -> bool {
        self.wants_record
    }

    fn prefetch_level(&self, prefetch: usize) -> PrefetchLevel {
        // A commit sees only the demand that has been reported.
        let demand = self.sent.as_ref().map_or(&self.report, |sent| &sent.outgoing.report).demand;
        let share = prefetch as f64 / self.topped_up_to.max(1) as f64;
        match () {
            _ if prefetch < (demand.free as usize).min(self.waiting()) => PrefetchLevel::Low,
            _ if prefetch >= demand.ahead as usize || share > 0.5 => PrefetchLevel::Enough,
            _ if share > self.low_share => PrefetchLevel::Half,
            _ => PrefetchLevel::Low,
        }
    }

    fn settling(&mut self, prefetch: usize, now: Instant) -> Settling {
        let Some(record) = &self.record else { return Settling::Nothing };
        let has_answers = !self.report.acked.is_empty() || !self.report.setbacks.is_empty();
        let is_unsettled = has_answers || self.report.started > record.started;
        self.unsettled_since = is_unsettled.then(|| self.unsettled_since.unwrap_or(now));
        match self.unsettled_since {
            _ if self.is_giving_back() || self.is_report_full() => Settling::Now,
            None => Settling::Nothing,
            Some(since) if now >= since + SETTLE_WITHIN => Settling::Now,
            Some(_) if prefetch > 0 || !has_answers || self.starting() > 0 => Settling::Later,
            Some(_) if self.report.setbacks.is_empty() => Settling::Idle,
            Some(_) => Settling::Now,
        }
    }

    /// When something falls due even if nothing else happens.
    pub fn alarm(&self, now: Instant, now_ms: u64) -> Option<Instant> {
        let claims =
            self.claims.iter().map(|claim| if claim.deadline > now { claim.deadline } else { self.expiry(claim) });
        let settle = self.unsettled_since.map(|since| since + SETTLE_WITHIN);
        let resume = self.paused_until(now_ms).map(|until| now + Duration::from_millis(until - now_ms + 1));
        let start = self.prefetch.start_times.next().map(|at| at.div_ceil(1000).saturating_sub(now_ms));
        let start = start.map(|wait| now + Duration::from_millis(wait));
        claims.chain(settle).chain(resume).chain(start).chain(self.report_alarms()).filter(|at| *at > now).min()
    }
}

//! What a consumer waits for, and until when.

use std::time::Duration;

use tokio::time::Instant;

use super::reports::LONGEST_KEPT;
use super::{Consumer, WaitingClaim};

/// How long reported work may stay unsettled when nobody waits for that.
const SETTLE_WITHIN: Duration = Duration::from_millis(400);
/// Added to a claim's wait while an item is there, so that `wait=0s` can succeed. The shorter is for want of a permit.
const PERMIT_GRACE: Duration = Duration::from_millis(250);
const GRANT_GRACE: Duration = Duration::from_millis(1500);

/// What a consumer would like a commit to do for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// Workers wait and its stock does not cover them, or its stock is of an epoch that it has not seen.
    pub is_asking: bool,
    pub lacks_permit: bool,
    pub stock: StockLevel,
    pub settling: Settling,
    /// Rises with each grant.
    pub last_serial: u64,
    /// What a write takes, rounded to a power of two so that it seldom changes.
    pub write_time: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StockLevel {
    Low,
    Half,
    #[default]
    Enough,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Settling {
    #[default]
    Nothing,
    Later,
    /// It has answers to settle and nothing else to do, so they may be the job's last or hold up a put.
    Idle,
    Now,
}

impl Consumer {
    /// Ends the claims that have nothing more to wait for.
    pub(super) fn expire_claims(&mut self, now: Instant) {
        for claim in std::mem::take(&mut self.claims) {
            if self.outlook.over {
                let _ = claim.caller.send(None);
            } else if claim.deadline <= now && self.expiry(&claim) <= now {
                let _ = claim.caller.send(Some(Vec::new()));
            } else if !claim.caller.is_closed() {
                self.claims.push_back(claim);
            }
        }
    }

    fn expiry(&self, claim: &WaitingClaim) -> Instant {
        let has_looked = self.outlook.is_current || self.current_at >= Some(claim.deadline);
        let own_may_return = !self.report.setbacks.is_empty() || !self.answers.is_empty() || self.is_giving_back();
        let is_there = self.stock.len() > 0 || self.outlook.available > 0 && !self.outlook.refused;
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
        let stock = self.stock.len().saturating_sub(self.starting());
        let is_asking = self.waiting() > stock || stock > 0 && self.stock.epoch() != self.outlook.epoch;
        let mut need = Need {
            is_asking,
            lacks_permit: is_asking && self.permits.is_some_and(|permits| permits.held == 0),
            stock: if self.paused_until(now_ms).is_some() { StockLevel::Enough } else { self.stock_level(stock) },
            settling: self.settling(stock, now),
            last_serial: self.record.as_ref().map_or(0, |record| record.last_serial),
            write_time: Duration::from_micros((self.write_time().as_micros() as u64 * 3 / 4).next_power_of_two()),
        };
        // Every commit changes the record, and a consumer with stock has no use for the news.
        let is_refused = self.record.as_ref().is_some_and(|record| self.refused_at == Some(record.fence));
        // Old stock may have been revoked, which only the record tells.
        let is_fresh = self.stock.granted_at(0).is_none_or(|at| now < at + LONGEST_KEPT);
        let is_content =
            stock > 0 && is_fresh && need.stock == StockLevel::Enough && need.settling != Settling::Now && !is_refused;
        self.wants_record = self.record.is_some() && self.is_record_old && !is_content;
        if self.is_record_old {
            (need.stock, need.settling) = (StockLevel::Enough, Settling::Nothing);
        }
        std::mem::replace(&mut self.need, need) != need
    }

    /// Whether to read the member record again, as of the last [`Self::update_need`].
    pub fn wants_record(&self) -> bool {
        self.wants_record
    }

    fn stock_level(&self, stock: usize) -> StockLevel {
        // A commit goes by what it has reported.
        let demand = self.sent.as_ref().map_or(&self.report, |sent| &sent.outgoing.report).demand;
        let share = stock as f64 / self.topped_up_to.max(1) as f64;
        match () {
            _ if stock < (demand.free as usize).min(self.waiting()) => StockLevel::Low,
            _ if stock >= demand.ahead as usize || share > 0.5 => StockLevel::Enough,
            _ if share > self.low_share => StockLevel::Half,
            _ => StockLevel::Low,
        }
    }

    fn settling(&mut self, stock: usize, now: Instant) -> Settling {
        let Some(record) = &self.record else { return Settling::Nothing };
        let has_answers = !self.report.acked.is_empty() || !self.report.setbacks.is_empty();
        let is_unsettled = has_answers || self.report.started > record.started;
        self.unsettled_since = is_unsettled.then(|| self.unsettled_since.unwrap_or(now));
        match self.unsettled_since {
            _ if self.is_giving_back() || self.is_report_full() => Settling::Now,
            None => Settling::Nothing,
            Some(since) if now >= since + SETTLE_WITHIN => Settling::Now,
            Some(_) if stock > 0 || !has_answers || self.starting() > 0 => Settling::Later,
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
        let start = self.stock.start_time(self.starting()).map(|at| at.div_ceil(1000).saturating_sub(now_ms));
        let start = start.map(|wait| now + Duration::from_millis(wait));
        claims.chain(settle).chain(resume).chain(start).chain(self.report_alarms()).filter(|at| *at > now).min()
    }
}

//! Taking back items that were granted and have not started.
//!
//! A member may start one at any moment, so this takes two commits. The first moves the member's fence, which fails any
//! report that it has sent or sends before it has read its record again. The second reads its last report, and knows.

use super::txn::Txn;
use super::*;

impl Txn<'_> {
    pub fn revoke(&mut self) -> Result<(), Gap> {
        let terms = |ledger: &Ledger| {
            let settings = &ledger.settings;
            (ledger.lets_items_start(), settings.permits, settings.semaphore.clone(), settings.rate_limit)
        };
        if terms(&self.ledger) != terms(&self.view.ledger) {
            self.ledger.epoch = self.ledger.epoch.wrapping_add(1);
        }
        for &id in &self.view.consumers {
            let Some(member) = self.member(id)?.filter(|member| !member.revoking) else { continue };
            let Some((_, oldest)) = member.unstarted().next() else { continue };
            let stalled = self.stalled.contains(&id);
            if !stalled && oldest.epoch == self.ledger.epoch || !self.is_alive(id)? {
                continue;
            }
            let mut member = member.clone();
            self.unfinished = true;
            if !self.has_room_for(&member) {
                break;
            }
            member.silent_after = stalled.then_some(self.report(id)?.number);
            member.revoking = true;
            member.fence += 1;
            self.fenced.push(id);
            self.write_member(member);
        }
        Ok(())
    }

    /// Only its member can end an attempt that has started, so this just asks.
    pub fn stop_attempt(&mut self, id: MemberId, serial: u64) -> Result<Option<Reply>, Gap> {
        let is_open = |member: &MemberRecord, serial| member.claims.contains_key(&serial);
        let may_ask =
            |member: &&MemberRecord| is_open(member, serial) && !member.stop.is_some_and(|it| is_open(member, it));
        if let Some(member) = self.member(id)?.filter(may_ask).cloned() {
            if !self.has_room_for(&member) {
                return Ok(None);
            }
            self.write_member(MemberRecord { stop: Some(serial), ..member });
        }
        Ok(Some(Reply::Done))
    }

    /// Only for a member that can start none of them any more.
    pub fn take_back_unstarted(&mut self, member: &mut MemberRecord, report: &Report) {
        let unstarted = member.claims.split_off(&(member.started + 1));
        self.underflow.subtract(&mut self.ledger.granted, unstarted.len() as u64);
        self.ledger.return_start_times(unstarted.values(), report);
        self.ledger.revoked.extend(unstarted.into_values().map(|claim| claim.place));
        member.revoking = false;
    }

    /// They count as if they had never started.
    pub fn take_back_missed(&mut self, member: &mut MemberRecord, report: &Report) {
        let released = report.missed.iter().filter(|serial| report.setbacks.contains_key(serial));
        let missed: Vec<Claim> = released.filter_map(|serial| member.claims.remove(serial)).collect();
        let counts = &mut self.ledger.counts;
        let redeliveries = missed.iter().filter(|claim| claim.place.is_redelivery()).count();
        self.underflow.subtract(&mut counts.redelivered, redeliveries as u64);
        self.underflow.subtract(&mut counts.in_flight, missed.len() as u64);
        counts.buffered += missed.len() as u64;
        self.ledger.return_start_times(missed.iter(), report);
        self.ledger.revoked.extend(missed.iter().map(|claim| claim.place));
    }
}

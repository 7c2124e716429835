//! Folds the consumers' reports into the ledger.

use super::txn::{Txn, Underflow};
use super::*;
use crate::job::Counts;

impl Txn<'_> {
    pub fn settle_all(&mut self) -> Result<(), Gap> {
        let view = self.view;
        // A report is final only if it was read after its member's session was seen to be gone.
        self.require(view.consumers.iter().map(|id| Key::Alive(*id)))?;
        self.require(view.consumers.iter().flat_map(|id| [Key::Member(*id), Key::Report(*id)]))?;
        // The committing member's own report goes first. If others' commits have no room for it, it can still settle it
        // itself.
        let own = self.actor.map(|actor| actor.identity.id).filter(|id| view.consumers.contains(id));
        for id in own.into_iter().chain(view.consumers.iter().copied().filter(|id| Some(*id) != own)) {
            let whole = if self.is_alive(id)? { self.settle(id)? } else { self.reap(id)?.is_some() };
            self.settled.extend(whole.then_some(id));
            self.unfinished |= !whole;
        }
        Ok(())
    }

    /// Says whether the whole report fitted into this commit.
    pub fn settle(&mut self, id: MemberId) -> Result<bool, Gap> {
        let report = self.report(id)?;
        let Some(before) = self.member(id)? else { return Ok(true) };
        let is_open = |serial: &u64| before.claims.contains_key(serial);
        let has_news = report.started > before.started
            || report.gave_back > before.settled
            || report.acked.iter().chain(report.setbacks.keys()).any(is_open);
        if !has_news && !before.revoking {
            return Ok(true);
        }
        if !self.has_room_to_settle() {
            return Ok(false);
        }
        let mut member = before.clone();
        self.settle_starts(&mut member, report);
        self.log_results(&mut member, report);
        let whole = self.settle_answers(&mut member, report)?;
        self.write_member(member);
        Ok(whole)
    }

    /// Counts the claims that have started, and takes back the others if they no longer can.
    pub fn settle_starts(&mut self, member: &mut MemberRecord, report: &Report) {
        let started = count_starts(&mut self.ledger.counts, member, report, &mut self.underflow);
        self.underflow.subtract(&mut self.ledger.granted, started);
        member.started = member.started.max(report.started);
        if member.revoking || report.gave_back > member.settled {
            self.take_back_unstarted(member, report);
        }
        member.settled = member.settled.max(report.number);
    }

    fn settle_answers(&mut self, member: &mut MemberRecord, report: &Report) -> Result<bool, Gap> {
        self.underflow.subtract(&mut self.ledger.bytes, report.consumed_bytes.saturating_sub(member.consumed_bytes));
        member.consumed_bytes = member.consumed_bytes.max(report.consumed_bytes);
        self.take_back_missed(member, report);
        // In the order in which they started, so that a streak counts failures that really came in a row.
        let answered: Vec<(u64, Place, &Verdict)> = (member.claims.range(..=member.started))
            .filter_map(|(serial, claim)| {
                let verdict =
                    if report.acked.contains(serial) { &Verdict::Ack } else { report.setbacks.get(serial)? };
                Some((*serial, claim.place, verdict))
            })
            .collect();
        for (serial, place, verdict) in answered {
            if !self.has_room_to_settle() {
                return Ok(false);
            }
            if *verdict == Verdict::Ack {
                self.consume(member, place);
            } else {
                self.require_chunk(place.chunk, self.chunks_of_setbacks())?;
                self.set_back(member, place, verdict)?;
            }
            member.claims.remove(&serial);
        }
        Ok(true)
    }

    fn consume(&mut self, member: &mut MemberRecord, place: Place) {
        self.end_work(place);
        self.ledger.counts.consumed += 1;
        member.consumed += 1;
        (member.streak, member.unanswered) = (None, false);
        // A command that does work is not a broken one.
        member.identity.replica.map(|replica| self.ledger.failures.remove(&replica));
    }

    fn chunks_of_setbacks(&self) -> impl Iterator<Item = ChunkId> {
        let members = self.view.consumers.iter().filter_map(|id| self.view.member(*id).zip(self.view.report(*id)));
        members.flat_map(|(member, report)| {
            report.setbacks.keys().filter_map(|serial| Some(member.claims.get(serial)?.place.chunk))
        })
    }
}

fn count_starts(counts: &mut Counts, member: &MemberRecord, report: &Report, underflow: &mut Underflow) -> u64 {
    let started = member.started_by(report).count() as u64;
    underflow.subtract(&mut counts.buffered, started);
    counts.in_flight += started;
    counts.redelivered += member.started_by(report).filter(|claim| claim.place.is_redelivery()).count() as u64;
    started
}

/// Adds to `counts` what a member has reported since the last commit, for observers. An item that has failed shows as
/// buffered until a commit decides its fate. Returns the member's own items in flight and consumed.
pub fn count_unsettled(counts: &mut Counts, member: &MemberRecord, report: &Report) -> (u64, u64) {
    let is_open = |serial: &&u64| member.claims.contains_key(serial);
    let acked = report.acked.iter().filter(is_open).count() as u64;
    let set_back = report.setbacks.keys().filter(is_open).count() as u64;
    let mut underflow = Underflow::default();
    count_starts(counts, member, report, &mut underflow);
    underflow.subtract(&mut counts.in_flight, acked + set_back);
    counts.consumed += acked;
    counts.buffered += set_back;
    let started = member.claims.range(..=member.started.max(report.started)).count() as u64;
    (started.saturating_sub(acked + set_back), member.consumed + acked)
}

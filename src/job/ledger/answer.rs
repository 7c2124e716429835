//! What becomes of a claimed item: consumed, back in a lane, or dead.

use super::txn::{OPERATION_BYTES, Txn};
use super::*;
use crate::job::NoticeKind;

/// With so many failures, a backoff of a millisecond has reached the longest, and later ones can share the lane.
const LAST_BACKOFF_LANE: u32 = 20;

impl Txn<'_> {
    /// Asks in one go for the items that answers will move.
    pub fn require_answered_items(&self, requests: &[&Request]) -> Result<(), Gap> {
        let Some(me) = &self.me else { return Ok(()) };
        self.require_items(requests.iter().filter_map(|request| match request {
            Request::Answer { serial, verdict } if *verdict != Verdict::Ack => me.claims.get(serial),
            _ => None,
        }))
    }

    /// Asks for as many of these items as one commit can move.
    pub fn require_items<'c>(&self, claims: impl Iterator<Item = &'c Claim>) -> Result<(), Gap> {
        let mut room = self.room();
        let fitting = claims.take_while(|claim| {
            let fits = room > 0;
            room = room.saturating_sub(claim.bytes as usize + OPERATION_BYTES);
            fits
        });
        self.require(fitting.map(|claim| claim.place.key()))
    }

    pub fn answer(&mut self, serial: u64, verdict: &Verdict) -> Result<Reply, Gap> {
        if self.room() == 0 {
            return Ok(Reply::Wait);
        }
        let Some(claim) = self.me.as_mut().and_then(|me| me.claims.remove(&serial)) else {
            return Ok(Reply::Refused(Refusal::ClaimLost));
        };
        match verdict {
            Verdict::Ack => self.consume(claim),
            Verdict::Nack(failure) => self.fail_attempt(claim, failure, false)?,
            Verdict::Reject(failure) => self.fail_attempt(claim, failure, true)?,
            Verdict::Release => {
                let item = self.lift(claim)?;
                let suspect = matches!(claim.place, Place::Lane(Lane::SUSPECT, _));
                self.park(if suspect { Lane::SUSPECT } else { Lane::RETURNED }, Parked { due: 0, ..item });
            }
            Verdict::Crash { alone, exit } => {
                let exit = exit.as_ref().map(Failure::shortened);
                let how = exit.as_ref().map(|exit| format!(": {exit}")).unwrap_or_default();
                let (id, _) = self.charge_crash(claim, Charge::Worker, *alone, exit)?;
                self.notice(NoticeKind::WorkerCrashed, format!("the worker vanished while it held item {id}{how}"))?;
            }
        }
        Ok(Reply::Done)
    }

    fn consume(&mut self, claim: Claim) {
        self.vacate(claim);
        self.ledger.counts.consumed += 1;
        self.ledger.bytes -= u64::from(claim.bytes);
        if let Some(me) = &mut self.me {
            me.consumed += 1;
            // A command that does work is not a broken one.
            me.identity.seat.map(|seat| self.ledger.failures.remove(&seat));
        }
    }

    fn fail_attempt(&mut self, claim: Claim, failure: &Failure, hopeless: bool) -> Result<(), Gap> {
        let retry = self.ledger.settings.retry;
        let mut item = self.lift(claim)?;
        let failure = failure.shortened();
        item.failures += 1;
        if hopeless || item.failures >= retry.max_attempts {
            return self.bury(item, failure);
        }
        let message = format!("item {} failed attempt {} of {}: {failure}", item.id, item.failures, retry.max_attempts);
        self.notice(NoticeKind::AttemptFailed, message)?;
        item.due = self.now + retry.delay(item.failures).as_millis() as u64;
        self.park(Lane(item.failures.min(LAST_BACKOFF_LANE) as u8), item);
        Ok(())
    }

    /// Returns the item's id, and whether it died. Only an item that had its pod to itself can.
    pub fn charge_crash(
        &mut self,
        claim: Claim,
        charge: Charge,
        alone: bool,
        exit: Option<Failure>,
    ) -> Result<(u64, bool), Gap> {
        let mut item = self.lift(claim)?;
        let mut crashes = Vec::new();
        for earlier in item.crashes {
            if self.still_counts(earlier)? {
                crashes.push(earlier);
            }
        }
        crashes.push(charge);
        let (count, limit) = (crashes.len() as u32, self.ledger.settings.retry.max_crashes);
        item = Parked { crashes, due: 0, ..item };
        let (id, dies) = (item.id, alone && count >= limit);
        if dies {
            let last = exit.as_ref().map(|exit| format!(", the last time with {}", exit.reason)).unwrap_or_default();
            let reason = format!("its worker vanished {count} times{last}");
            self.bury(item, Failure { reason, ..exit.unwrap_or_default() })?;
        } else {
            // Isolation slows a pod, so it begins late, but early enough to leave bystanders a crash to spare.
            self.park(if count + 2 >= limit { Lane::SUSPECT } else { Lane::RETURNED }, item);
        }
        Ok((id, dies))
    }

    fn still_counts(&self, charge: Charge) -> Result<bool, Gap> {
        Ok(match charge {
            Charge::Worker => true,
            Charge::Session { member, life } => self.member(Key::Lost(member))?.is_some_and(|lost| lost.life == life),
        })
    }

    /// Takes a claimed item out of its place.
    fn lift(&mut self, claim: Claim) -> Result<Parked, Gap> {
        let item = self.item_at(claim.place)?;
        self.vacate(claim);
        Ok(item)
    }

    fn vacate(&mut self, claim: Claim) {
        self.ledger.counts.in_flight -= 1;
        if let Place::Chunk(Position { chunk, .. }) = claim.place {
            let pins = self.ledger.pins.entry(chunk).or_insert(1);
            *pins -= 1;
            if *pins > 0 {
                return;
            }
            self.ledger.pins.remove(&chunk);
            if chunk == self.ledger.head.chunk {
                return;
            }
        }
        self.delete(claim.place.key());
    }

    fn park(&mut self, lane: Lane, item: Parked) {
        let span = self.ledger.lanes.entry(lane).or_default();
        let key = Key::Retry(lane, span.tail);
        span.tail += 1;
        self.ledger.counts.buffered += 1;
        self.write(key, Node::Parked(item));
    }

    fn bury(&mut self, item: Parked, failure: Failure) -> Result<(), Gap> {
        self.notice(NoticeKind::ItemDead, format!("item {} is dead: {failure}", item.id))?;
        self.ledger.counts.dead += 1;
        self.write(Key::Dead(item.id), Node::Parked(Parked { last_failure: Some(failure), ..item }));
        Ok(())
    }

    pub fn settle_dead(&mut self, action: DeadAction, id: u64) -> Result<Reply, Gap> {
        if self.room() == 0 {
            return Ok(Reply::Wait);
        }
        let Some(data) = self.parked(Key::Dead(id))?.map(|item| item.data.clone()) else {
            return Ok(Reply::Refused(Refusal::NotDead));
        };
        self.delete(Key::Dead(id));
        self.ledger.counts.dead -= 1;
        match action {
            DeadAction::Retry => self.park(Lane::RETURNED, Parked { id, data, ..Parked::default() }),
            DeadAction::Drop => {
                self.ledger.counts.dropped += 1;
                self.ledger.bytes -= data.len() as u64;
            }
        }
        Ok(Reply::Done)
    }
}

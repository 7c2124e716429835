//! What becomes of an item whose attempt did not succeed: it goes back into a lane, or is dead.

use std::time::Duration;

use super::txn::Txn;
use super::*;
use crate::job::{MAX_BACKOFF, NoticeKind};
use crate::words;

/// A shorter backoff gets no jitter, which would be less than a commit takes.
const SHORTEST_JITTERED: Duration = Duration::from_millis(50);

impl Txn<'_> {
    pub fn set_back(&mut self, member: &mut MemberRecord, place: Place, verdict: &Verdict) -> Result<(), Gap> {
        let (item, pod) = (self.take_started(place)?, &member.identity.pod);
        match verdict {
            Verdict::Nack(failure) => {
                self.fail_attempt(&member.identity, item, failure, false)?;
                member.streak.get_or_insert(Streak { since: self.now, ..Streak::default() }).failures += 1;
            }
            Verdict::Reject(failure) => self.fail_attempt(&member.identity, item, failure, true)?,
            Verdict::Crash { alone, exit } => {
                let how = exit.as_ref().map(|exit| format!(": {exit}")).unwrap_or_default();
                let message = format!("the worker died while it held item {}{how}", item.id);
                self.charge_crash(pod, item, Charge::Worker, *alone, exit.clone())?;
                self.notice_of(pod, NoticeKind::WorkerCrashed, message)?;
            }
            Verdict::Later { delay } => self.postpone(pod, item, *delay)?,
            Verdict::Split { among, failure } => self.split(pod, item, *among, failure.as_ref())?,
            Verdict::Release | Verdict::Ack => {
                let message = format!("item {} was cut off or given back, and is redelivered", item.id);
                self.notice_of(pod, NoticeKind::ItemReturned, message)?;
                self.enqueue(if place.chunk.lane == Lane::Suspect { Lane::Suspect } else { Lane::Returned }, item);
            }
        }
        Ok(())
    }

    /// Takes a started item out of its place.
    pub fn take_started(&mut self, place: Place) -> Result<Item, Gap> {
        let mut item = self.item_at(place)?.clone();
        item.history().due = 0;
        self.end_work(place);
        Ok(item)
    }

    /// Frees the place of an item that was in work.
    pub fn end_work(&mut self, place: Place) {
        self.vacate(place);
        self.underflow.subtract(&mut self.ledger.counts.in_flight, 1);
    }

    fn fail_attempt(&mut self, on: &Identity, mut item: Item, failure: &Failure, hopeless: bool) -> Result<(), Gap> {
        let (retry, failures) = (self.ledger.settings.retry, item.failures() + 1);
        item.history().failures = failures;
        if hopeless || failures >= retry.max_attempts {
            return self.mark_dead(&on.pod, item, failure.clone());
        }
        let message = format!("item {} failed attempt {failures} of {}: {failure}", item.id, retry.max_attempts);
        self.notice_of(&on.pod, NoticeKind::AttemptFailed, message)?;
        let (step, wait) = self.jitter(retry.delay(failures));
        item.history().batch_limit = self.ledger.settings.batch.map(|_| 1);
        item.history().due = self.now + wait.as_millis() as u64;
        item.history().failed_on = on.replica.map(|replica| replica.index);
        self.enqueue(Lane::backoff(failures, step), item);
        Ok(())
    }

    fn postpone(&mut self, pod: &str, mut item: Item, delay: Option<Duration>) -> Result<(), Gap> {
        let times = item.history().postponements.saturating_add(1);
        item.history().postponements = times;
        // One item of a batch may be the reason, and must not hold the others up for ever.
        if let (Some(batch), None, 2..) = (self.ledger.settings.batch, delay, times) {
            item.history().batch_limit = Some(item.batch_limit().unwrap_or(batch.size).div_ceil(2));
        }
        let backoff = self.ledger.settings.retry.delay(times);
        let wait = delay.map_or_else(|| self.jitter(backoff).1, |delay| delay.min(MAX_BACKOFF)).as_millis() as u64;
        let shown = humantime::format_duration(Duration::from_millis(wait));
        self.notice_of(pod, NoticeKind::ItemPostponed, format!("item {} is delayed for {shown}", item.id))?;
        item.history().due = self.now + wait;
        self.enqueue(Lane::delay(wait), item);
        Ok(())
    }

    /// The halves wait for the first backoff, since the cause may be the service and none of the items.
    fn split(&mut self, pod: &str, mut item: Item, among: u32, failure: Option<&Failure>) -> Result<(), Gap> {
        if let Some(failure) = failure {
            let message = format!("a batch of {among} from item {} failed, and is split: {failure}", item.id);
            self.notice_of(pod, NoticeKind::BatchSplit, message)?;
        }
        let wait = self.ledger.settings.retry.delay(1).as_millis() as u64;
        item.history().batch_limit = Some(among.div_ceil(2));
        item.history().due = self.now + wait;
        self.enqueue(Lane::delay(wait), item);
        Ok(())
    }

    /// Makes a backoff longer by one of the steps, which it goes through with neighbours far apart.
    fn jitter(&mut self, backoff: Duration) -> (u8, Duration) {
        let step = match self.ledger.settings.batch {
            _ if backoff < SHORTEST_JITTERED => 0,
            // The items of a batch stay together.
            Some(_) => self.now as u8 % Lane::JITTER_STEPS,
            None => {
                let next = self.ledger.jitter.wrapping_add(3) % Lane::JITTER_STEPS;
                std::mem::replace(&mut self.ledger.jitter, next) % Lane::JITTER_STEPS
            }
        };
        (step, backoff + backoff * u32::from(step) / u32::from(2 * Lane::JITTER_STEPS))
    }

    /// Says whether the item died. Only one that had its pod to itself can.
    pub fn charge_crash(
        &mut self,
        pod: &str,
        mut item: Item,
        charge: Charge,
        alone: bool,
        exit: Option<Failure>,
    ) -> Result<bool, Gap> {
        let mut crashes = Vec::new();
        for earlier in std::mem::take(&mut item.history().crashes) {
            if self.still_counts(earlier)? {
                crashes.push(earlier);
            }
        }
        crashes.push(charge);
        let (count, limit) = (crashes.len() as u32, self.ledger.settings.retry.max_crashes);
        item.history().crashes = crashes;
        let dies = alone && count >= limit;
        if dies {
            let last = exit.as_ref().map(|exit| format!(", the last time with {}", exit.reason)).unwrap_or_default();
            let reason = format!("its worker died {}{last}", words::count(count as u64, "time"));
            self.mark_dead(pod, item, Failure { reason, ..exit.unwrap_or_default() })?;
        } else {
            // Running an item alone slows its pod, so that begins late. It still leaves the items that shared its
            // crashes one more try.
            self.enqueue(if count + 2 >= limit { Lane::Suspect } else { Lane::Returned }, item);
        }
        Ok(dies)
    }

    fn still_counts(&self, charge: Charge) -> Result<bool, Gap> {
        Ok(match charge {
            Charge::Worker => true,
            Charge::Session { member, life } => self.lost_member(member)?.is_some_and(|lost| lost.life == life),
        })
    }

    pub fn mark_dead(&mut self, pod: &str, mut item: Item, failure: Failure) -> Result<(), Gap> {
        self.notice_of(pod, NoticeKind::ItemDead, format!("item {} is dead: {failure}", item.id))?;
        self.ledger.counts.dead += 1;
        self.log_no_result(item.id, Fate::Dead);
        item.history().last_failure = Some(failure);
        self.write(Key::Dead(item.id), Node::Dead(item));
        Ok(())
    }

    pub fn settle_dead(&mut self, action: DeadAction, id: u64) -> Result<Option<Reply>, Gap> {
        if !self.has_room_for_items() {
            return Ok(None);
        }
        let Some(Node::Dead(item)) = self.get(Key::Dead(id))?.cloned() else {
            return Ok(Some(Reply::Refused(Refusal::NotDead)));
        };
        self.delete(Key::Dead(id));
        self.underflow.subtract(&mut self.ledger.counts.dead, 1);
        match action {
            DeadAction::Retry => self.enqueue(Lane::Returned, Item { history: None, ..item }),
            DeadAction::Drop => {
                self.ledger.counts.dropped += 1;
                self.log_no_result(id, Fate::Dropped);
                self.underflow.subtract(&mut self.ledger.bytes, item.data.len() as u64);
            }
        }
        Ok(Some(Reply::Done))
    }
}

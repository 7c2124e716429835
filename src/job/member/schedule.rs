//! Decides what the committer does next. Nothing here does I/O or reads a clock.
//!
//! Any commit serves every consumer, so the aim is few commits, made in time. A consumer that runs low first gives the
//! others a moment, and takes the mutex only if nobody else is about to.

use std::time::Duration;

use tokio::time::Instant;

use super::consumer::{Need, PrefetchLevel, Settling};
use crate::job::ledger::Ledger;
use crate::job::timing::{LONGEST_BARRIER_PAUSE, STALL_CHECK};

/// A busy ledger changes hundreds of times a second. Each look that finds nothing doubles the pause before the next.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
/// The pause of a member that waits for nothing, and only looks for the roll call, new settings and the end.
const OBSERVER_PAUSE: Duration = Duration::from_millis(128);
/// How long a batch waits for a useful amount of room before it takes what there is.
const PUT_PATIENCE: Duration = Duration::from_millis(500);
/// A line that has not served us for this long may have a dead pod at its head, which only a waiter can throw out.
const LINE_PATIENCE: Duration = Duration::from_millis(100);
/// The holder, and those who found the line free at the same moment.
const USUAL_LINE: u32 = 3;
const LONGEST_LINE_PAUSE: Duration = Duration::from_secs(1);
/// The longest wait before asking again for items that are there and were not granted.
const LONGEST_REFUSAL: Duration = Duration::from_millis(256);
/// In a job of more consumers than this, each looks less often.
const CROWD: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Commit,
    /// Read the ledger, and watch it.
    Look,
    /// See whether anybody is in line for the mutex.
    CheckLine,
    /// Read every consumer's records, and commit if a dry run on those achieves something.
    Inspect,
    /// Until this instant at the latest, or until the ledger, the requests or the need change.
    Wait(Option<Instant>),
}

/// What a dry run of this member's own requests has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    NoRequests,
    Blocked,
    /// A commit would only top up a well-filled buffer with a few items of a batch.
    Trickle,
    Progress,
}

pub struct Situation<'a> {
    pub prospect: Prospect,
    /// The first deadline among the requests.
    pub deadline: Option<Instant>,
    pub need: Need,
    /// As last seen.
    pub ledger: &'a Ledger,
    /// The ledger is watched, and has not changed since.
    pub is_current: bool,
    pub is_refiller: bool,
    pub now: Instant,
    pub now_ms: u64,
    /// From 0 to 1.
    pub chance: f64,
}

pub struct Schedule {
    committed: Instant,
    looked: Instant,
    inspected: Option<Instant>,
    pause: Duration,
    /// Since when the consumer has wanted a commit, and when it next acts on that.
    wanted: Option<(Instant, Instant)>,
    line_is_free: bool,
    /// By how much the line was too long when it was last seen, from 1. Each waiter costs a read of the whole line.
    congestion: u32,
    /// Commits and inspections in a row that brought no items, and the grant that they found.
    refusals: u32,
    last_serial: u64,
    stall_check: Option<Instant>,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self {
            committed: now,
            looked: now,
            inspected: None,
            pause: SHORTEST_PAUSE,
            wanted: None,
            line_is_free: false,
            congestion: 1,
            refusals: 0,
            last_serial: 0,
            stall_check: None,
        }
    }

    pub fn next(&mut self, situation: &Situation) -> Step {
        let Situation { need, ledger, now, .. } = *situation;
        let available = ledger.available(situation.now_ms) > 0;
        if need.last_serial != self.last_serial {
            (self.last_serial, self.wanted, self.stall_check, self.refusals) = (need.last_serial, None, None, 0);
        }
        if !available || need.prefetch == PrefetchLevel::Enough {
            self.refusals = 0;
        }
        let candidates = [
            self.for_requests(situation),
            self.for_consumer(situation, available),
            self.for_stalled(situation),
            (!situation.is_current).then(|| (self.looked + self.look_pause(situation), Step::Look)),
        ];
        let candidates = candidates.into_iter().flatten();
        let retry =
            ledger.next_due(situation.now_ms).map(|due| now + Duration::from_millis(due - situation.now_ms + 1));
        match candidates.clone().find(|(at, _)| *at <= now) {
            Some((_, step)) => step,
            None => Step::Wait(
                candidates.map(|(at, _)| at).chain(retry).chain(situation.deadline.filter(|at| *at > now)).min(),
            ),
        }
    }

    /// A consumer is served by whoever commits, so the more of them there are, the less often each has to look.
    fn look_pause(&self, situation: &Situation) -> Duration {
        let (crowding, gang) = (crowding(situation.ledger), situation.ledger.settings.gang);
        match () {
            _ if situation.prospect != Prospect::NoRequests || situation.is_refiller && is_short(situation) => {
                self.pause
            }
            // With few pods, confirming that all are alive then takes milliseconds.
            _ if situation.ledger.barrier.is_some() && gang.producers + gang.consumers <= CROWD => self.pause,
            _ if situation.ledger.barrier.is_some() => (OBSERVER_PAUSE * crowding / 2).min(LONGEST_BARRIER_PAUSE),
            _ if situation.need.is_asking => self.pause.max(LONGEST_PAUSE / 4 * (crowding - 1)).min(OBSERVER_PAUSE),
            _ if is_short(situation) || !situation.ledger.lets_items_start() => OBSERVER_PAUSE,
            _ => OBSERVER_PAUSE * crowding.min(CROWD),
        }
    }

    fn for_requests(&self, situation: &Situation) -> Option<(Instant, Step)> {
        match situation.prospect {
            Prospect::Progress => Some((situation.now, Step::Commit)),
            Prospect::Trickle => Some((self.committed + PUT_PATIENCE, Step::Commit)),
            _ => situation.deadline.filter(|_| !self.may_expire(situation)).map(|deadline| (deadline, Step::Inspect)),
        }
    }

    /// Whether a put's wait may end. Answers that are not settled yet may have made room for it.
    pub fn may_expire(&self, situation: &Situation) -> bool {
        situation.ledger.counts.in_flight + situation.ledger.granted == 0 || self.inspected >= situation.deadline
    }

    fn for_consumer(&mut self, situation: &Situation, available: bool) -> Option<(Instant, Step)> {
        let Situation { need, ledger, now, .. } = *situation;
        let line_is_free = std::mem::take(&mut self.line_is_free);
        let wants_settling = match need.settling {
            Settling::Now => true,
            Settling::Idle => ledger.closed || ledger.is_half_full(),
            Settling::Later => is_short(situation) && !available && ledger.is_half_full() && !ledger.closed,
            Settling::Nothing => false,
        };
        let wants_items = is_short(situation) && available;
        if !wants_settling && !wants_items {
            self.wanted = None;
            return None;
        }
        if !wants_settling && self.refusals > 0 {
            self.wanted = None;
            let pause = (need.write_time * 2u32.pow(self.refusals.min(12))).min(LONGEST_REFUSAL * crowding(ledger));
            return Some((self.committed.max(self.inspected.unwrap_or(self.committed)) + pause, Step::Inspect));
        }
        let others = if situation.is_refiller { 0 } else { ledger.settings.consumers.saturating_sub(1) };
        let delay = need.write_time.mul_f64(f64::from(others.min(2 * CROWD)) / 2.0 * situation.chance);
        let (since, due) = *self.wanted.get_or_insert((now, now + delay));
        let is_unrivalled = ledger.settings.consumers <= 1 || situation.is_refiller && situation.is_current;
        let is_overdue = now >= since + (delay.max(LINE_PATIENCE) + 8 * need.write_time) * self.congestion;
        if line_is_free || is_unrivalled || is_overdue {
            return Some((now, Step::Commit));
        }
        Some((due, Step::CheckLine))
    }

    fn for_stalled(&mut self, situation: &Situation) -> Option<(Instant, Step)> {
        if !situation.need.is_asking || situation.ledger.granted == 0 {
            self.stall_check = None;
            return None;
        }
        let spread = if situation.is_refiller {
            0.0
        } else {
            f64::from(crowding(situation.ledger) - 1) * 2.0 * situation.chance
        };
        Some((*self.stall_check.get_or_insert(situation.now + STALL_CHECK.mul_f64(1.0 + spread)), Step::Inspect))
    }

    /// Whether items are there that this consumer was not given.
    pub fn was_refused(&self) -> bool {
        self.refusals > 1
    }

    /// The mutex was held, whether or not that changed anything.
    pub fn committed(&mut self, now: Instant) {
        (self.committed, self.wanted, self.pause) = (now, None, SHORTEST_PAUSE);
        self.inspected(now);
    }

    pub fn inspected(&mut self, now: Instant) {
        (self.inspected, self.stall_check) = (Some(now), None);
        self.refusals = self.refusals.saturating_add(1);
    }

    pub fn looked(&mut self, now: Instant) {
        self.looked = now;
    }

    pub fn ledger_changed(&mut self, now: Instant) {
        self.pause = if now - self.looked > LONGEST_PAUSE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(self.pause * 2) };
    }

    /// A commit takes two writes, so a busy line is looked at again after that long.
    pub fn line_checked(&mut self, length: u32, write_time: Duration, now: Instant) {
        (self.line_is_free, self.congestion) = (length == 0, length.saturating_sub(USUAL_LINE) + 1);
        if let Some((_, due)) = &mut self.wanted {
            *due = now + (2 * write_time * self.congestion).min(LONGEST_LINE_PAUSE);
        }
    }
}

fn is_short(situation: &Situation) -> bool {
    situation.need.prefetch <= if situation.is_refiller { PrefetchLevel::Half } else { PrefetchLevel::Low }
}

/// An inspection reads all consumers, so each of many must make fewer.
fn crowding(ledger: &Ledger) -> u32 {
    ledger.settings.consumers.div_ceil(CROWD).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Settings;
    use crate::job::ledger::tests::world::settings;
    use crate::job::ledger::{Lane, Queue};

    const WRITE: Duration = Duration::from_millis(4);

    fn ledger(consumers: u32, available: u64) -> Ledger {
        let lanes = [(Lane::Fresh, Queue { items: available, ..Queue::default() })].into();
        Ledger { barrier: None, lanes, ..Ledger::new(Settings { consumers, ..settings() }, 0) }
    }

    fn situation(ledger: &Ledger, prefetch: PrefetchLevel, now: Instant) -> Situation<'_> {
        let (prospect, need) = (Prospect::NoRequests, Need { prefetch, write_time: WRITE, ..Need::default() });
        Situation {
            prospect,
            deadline: None,
            need,
            ledger,
            is_current: true,
            is_refiller: false,
            now,
            now_ms: 0,
            chance: 0.5,
        }
    }

    #[test]
    fn the_refiller_commits_at_half_prefetch_and_the_others_wait() {
        let (ledger, now) = (ledger(8, 100), Instant::now());
        let half = situation(&ledger, PrefetchLevel::Half, now);
        assert_eq!(Schedule::new(now).next(&half), Step::Wait(None));
        assert_eq!(Schedule::new(now).next(&Situation { is_refiller: true, ..half }), Step::Commit);
    }

    #[test]
    fn a_consumer_that_is_low_commits_only_if_nobody_else_is_about_to() {
        let (ledger, began) = (ledger(8, 100), Instant::now());
        let (mut schedule, low) = (Schedule::new(began), |now| situation(&ledger, PrefetchLevel::Low, now));
        let Step::Wait(Some(now)) = schedule.next(&low(began)) else { panic!() };
        assert_eq!(schedule.next(&low(now)), Step::CheckLine);
        schedule.line_checked(1, WRITE, now);
        assert_eq!(schedule.next(&low(now)), Step::Wait(Some(now + 2 * WRITE)));
        schedule.line_checked(0, WRITE, now);
        assert_eq!(schedule.next(&low(now)), Step::Commit);
    }

    #[test]
    fn a_line_that_never_moves_is_joined_in_the_end() {
        let (ledger, began) = (ledger(8, 100), Instant::now());
        let mut schedule = Schedule::new(began);
        schedule.next(&situation(&ledger, PrefetchLevel::Low, began));
        assert_eq!(
            schedule.next(&situation(&ledger, PrefetchLevel::Low, began + Duration::from_millis(200))),
            Step::Commit
        );
    }

    #[test]
    fn with_nothing_to_grant_it_only_watches_and_after_a_refusal_it_only_inspects() {
        let (empty, full, now) = (ledger(1, 0), ledger(1, 100), Instant::now());
        let mut schedule = Schedule::new(now);
        assert_eq!(schedule.next(&situation(&empty, PrefetchLevel::Low, now)), Step::Wait(None));
        assert_eq!(schedule.next(&situation(&full, PrefetchLevel::Low, now)), Step::Commit);
        schedule.committed(now);
        let Step::Wait(Some(later)) = schedule.next(&situation(&full, PrefetchLevel::Low, now)) else { panic!() };
        assert_eq!(schedule.next(&situation(&full, PrefetchLevel::Low, later)), Step::Inspect);
    }

    #[test]
    fn a_put_does_not_give_up_before_unsettled_answers_were_counted() {
        let (mut ledger, now) = (ledger(1, 0), Instant::now());
        ledger.counts.in_flight = 1;
        let due = Situation {
            prospect: Prospect::Blocked,
            deadline: Some(now),
            ..situation(&ledger, PrefetchLevel::Enough, now)
        };
        let mut schedule = Schedule::new(now);
        assert_eq!((schedule.may_expire(&due), schedule.next(&due)), (false, Step::Inspect));
        schedule.inspected(now);
        assert!(schedule.may_expire(&due));
    }

    #[test]
    fn an_idle_consumer_looks_for_stalled_grants_only_while_there_are_grants() {
        let (mut ledger, now) = (ledger(2, 0), Instant::now());
        for (granted, step) in [(0, Step::Wait(None)), (1, Step::Wait(Some(now + STALL_CHECK)))] {
            ledger.granted = granted;
            let mut idle = situation(&ledger, PrefetchLevel::Low, now);
            idle.need.is_asking = true;
            assert_eq!(Schedule::new(now).next(&idle), step);
        }
    }
}

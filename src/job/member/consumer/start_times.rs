//! The start times that a consumer was given under a rate limit, in microseconds of the job's time.
//!
//! They come with the items, but any item may use any of them. So a time that is missed costs that one start.

use std::collections::VecDeque;
use std::time::Duration;

use crate::job::ledger::Pacing;
use crate::job::timing::{LATEST_START, RATE_HORIZON};

/// From the plan of a commit to a start: the commit with its reads, its event, and the reads of the record and the items.
const WRITES_PER_GRANT: u32 = 6;
/// A pod that has missed so many more grants than it has met may be later with each one more, or it would never start anything.
const MISSES_FORGIVEN: u32 = 8;

#[derive(Default)]
pub struct StartTimes {
    unused: VecDeque<u64>,
    last_added: u64,
    last_used: u64,
    /// The last of those that a report is using, until that has landed.
    last_taken: u64,
    missed_grants: u32,
    /// Grows with each grant that comes too late, and shrinks with each start.
    extra_lead: Duration,
}

impl StartTimes {
    pub fn add(&mut self, time: u64) {
        // The items of a batch share theirs.
        if time != std::mem::replace(&mut self.last_added, time) && time > self.last_taken {
            self.unused.push_back(time);
        }
    }

    /// The grant has ended.
    pub fn clear(&mut self) {
        self.unused.clear();
        self.last_added = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.unused.is_empty()
    }

    pub fn next(&self) -> Option<u64> {
        self.unused.front().copied()
    }

    fn allowance(&self) -> u64 {
        (LATEST_START.as_micros() as u64) << self.missed_grants.saturating_sub(MISSES_FORGIVEN).min(6)
    }

    /// Drops those that are missed, and says how many have come.
    pub fn count_due(&mut self, now_ms: u64) -> usize {
        // A part of the allowance is left for the write, which may be slower than usual.
        let (oldest, had_any) = ((now_ms * 1000).saturating_sub(self.allowance() * 2 / 3), !self.is_empty());
        while self.unused.pop_front_if(|time| *time < oldest).is_some() {}
        if had_any && self.is_empty() {
            self.note_start(false);
        }
        self.unused.partition_point(|time| *time <= now_ms * 1000)
    }

    /// Uses the next so many, and returns the millisecond by which commands must have those items.
    pub fn take(&mut self, count: usize, write: Duration) -> Option<u64> {
        let first = self.next().filter(|_| count > 0)?;
        self.last_taken = self.unused.drain(..count).next_back()?;
        Some((first + self.allowance() + write.as_micros() as u64) / 1000)
    }

    /// Whether the commands got the items in time.
    pub fn note_start(&mut self, was_in_time: bool) {
        if was_in_time {
            self.last_used = self.last_taken;
        } else {
            // The ledger takes the missed times back, or a slow rate would stand still for a whole interval.
            self.last_taken = self.last_used;
            self.unused.clear();
        }
        self.missed_grants = if was_in_time { self.missed_grants.saturating_sub(1) } else { self.missed_grants + 1 };
        self.extra_lead =
            if was_in_time { self.extra_lead * 7 / 8 } else { (self.extra_lead + LATEST_START).min(RATE_HORIZON) };
    }

    /// The lead is bounded, since all other pods wait for a time that is given out far ahead.
    pub fn pacing(&self, write: Duration) -> Pacing {
        Pacing {
            last_start: self.last_taken,
            lead: (write * WRITES_PER_GRANT + self.extra_lead).min(RATE_HORIZON).as_micros() as u64,
        }
    }
}

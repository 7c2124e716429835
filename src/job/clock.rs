//! The job's time, in milliseconds. No pod's wall clock decides it, and it never goes back.
//!
//! Each commit stamps the ledger with it, and each process carries the latest stamp forward on its monotonic clock. A
//! process that has just started cannot know how old that stamp is. So once, it asks the wall clock of ZooKeeper's
//! leader, which has dated both the ledger and this process's place in the mutex's line. Any later jump of that clock
//! goes unnoticed.

use parking_lot::Mutex;
use tokio::time::Instant;

/// A stamp that is older than its write by less than this shows no jump of the leader's clock.
const SLOWEST_COMMIT_MS: u64 = 500;

/// When the ledger was written, by both clocks.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub job_time: u64,
    pub leader_time: u64,
}

impl Stamp {
    fn at(self, leader_time: u64) -> u64 {
        // Otherwise each process that starts would lag by one more write than the last.
        let is_in_step = self.leader_time.abs_diff(self.job_time) < SLOWEST_COMMIT_MS;
        let written = if is_in_step { self.job_time.max(self.leader_time) } else { self.job_time };
        written + leader_time.saturating_sub(self.leader_time)
    }
}

#[derive(Default)]
pub struct Clock(Mutex<State>);

#[derive(Default)]
struct State {
    stamp: Stamp,
    /// The job's time was at least this at that instant.
    anchor: Option<(u64, Instant)>,
}

impl State {
    fn now(&self) -> Option<u64> {
        self.anchor.map(|(time, at)| time + at.elapsed().as_millis() as u64)
    }
}

impl Clock {
    /// `None` until it is started.
    pub fn now(&self) -> Option<u64> {
        self.0.lock().now()
    }

    /// For observers and dry runs, which may be wrong: the time, if this wall clock agrees with the leader's.
    pub fn guess(&self, wall_clock: u64) -> u64 {
        self.0.lock().stamp.at(wall_clock)
    }

    pub fn observe(&self, stamp: Stamp) {
        let mut state = self.0.lock();
        state.stamp = stamp;
        if state.now().is_some_and(|now| now < stamp.job_time) {
            state.anchor = Some((stamp.job_time, Instant::now()));
        }
    }

    /// Starts it from the latest stamp, unless it runs.
    pub fn start(&self, leader_time: u64) {
        let mut state = self.0.lock();
        let time = state.stamp.at(leader_time);
        state.anchor.get_or_insert((time, Instant::now()));
    }
}

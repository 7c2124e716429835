//! How fast a consumer works, and so how many items it should have ready.

use std::time::Duration;

use crate::job::MAX_CLAIMS;
use crate::job::timing::{LATEST_START, PREFETCH_HORIZON, SLOWEST_PREFETCHED};

/// The averages follow about so many samples, and the pace counts as known after half as many.
const SAMPLES: u32 = 8;
const FIRST_SAMPLES: u32 = 4;
/// One long item or one outage must not spoil an average for long.
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pace {
    work: Average,
    write: Average,
    /// The latest writes' times, of which an outage spoils only one.
    writes: [Option<Duration>; 4],
}

#[derive(Default)]
struct Average {
    value: Duration,
    samples: u32,
}

impl Average {
    fn add(&mut self, sample: Duration) {
        self.samples = SAMPLES.min(self.samples + 1);
        self.value = (self.value * (self.samples - 1) + sample.min(LONGEST_SAMPLE)) / self.samples;
    }
}

impl Pace {
    pub fn worked(&mut self, time: Duration) {
        self.work.add(time);
    }

    pub fn wrote(&mut self, time: Duration) {
        self.write.add(time);
        self.writes.rotate_right(1);
        self.writes[0] = Some(time);
    }

    /// The items asked for were not needed in time.
    pub fn forget(&mut self) {
        self.work = Average::default();
    }

    pub fn write_time(&self) -> Duration {
        self.write.value.max(Duration::from_micros(100))
    }

    pub fn quickest_write(&self) -> Duration {
        self.writes.into_iter().flatten().min().unwrap_or_default()
    }

    /// Whether start times that follow this pace can be met: the items are too quick to make a worker late, or so many
    /// workers are ready for an attempt at each `interval`.
    pub fn is_predictable(&self, workers: usize, interval: Duration) -> bool {
        self.work.value <= LATEST_START
            || self.work.value + self.write_time() <= interval.saturating_mul(workers as u32) / 2
    }

    /// How many items so many workers will want within the horizon.
    pub fn ahead(&self, workers: usize) -> u32 {
        if self.work.samples < FIRST_SAMPLES || self.work.value > SLOWEST_PREFETCHED {
            return 0;
        }
        let items = workers as f64 * PREFETCH_HORIZON.div_duration_f64(self.work.value + self.write_time());
        if workers == 0 { 0 } else { (items as u32).clamp(1, MAX_CLAIMS as u32) }
    }
}

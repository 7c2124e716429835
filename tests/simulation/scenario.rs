//! One simulated job: its spec, what its commands do, and what befalls it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use prodcon::job::{ExitCodes, Gang, Retry, Settings};

use crate::servers::Network;

pub const FATAL: i32 = 65;
pub const LATER: i32 = 75;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// One item in one attempt.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// From 1, and the start of its text.
    pub item: u64,
    /// One more than its failures.
    pub attempt: u32,
    /// How often commands have had it before.
    pub earlier_runs: u32,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub time: Duration,
    pub exit_code: i32,
    pub result_bytes: usize,
}

impl Work {
    pub fn of(time: Duration) -> Self {
        Self { time, exit_code: 0, result_bytes: 0 }
    }
}

/// A pod is named by its place among the producers and then the consumers.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The connection breaks, and is back at once.
    LoseReplies(usize),
    CutOff(usize, Duration),
    /// For so long, a round trip takes so long.
    Delay(usize, Duration, Duration),
    Freeze(usize, Duration),
    /// They come back after so long.
    Crash(Range<usize>, Duration),
    CrashWorker(usize),
    Delete(usize),
    Outage(Duration),
    /// The reader of results cannot write them for so long.
    StallReader(Duration),
    JumpClock(usize, i64),
    JumpLeaderClock(i64),
    Edit(Box<Settings>),
}

#[derive(Clone)]
pub struct Scenario {
    pub seed: u64,
    pub settings: Settings,
    pub workers: usize,
    pub items: u64,
    pub item_bytes: usize,
    /// How many items one put has.
    pub items_per_put: u64,
    pub work: Arc<dyn Fn(Attempt) -> Work + Send + Sync>,
    /// The results are taken in order from this time on. `None` is never.
    pub reader_from: Option<Duration>,
    /// Without one, the pods must get on by themselves.
    pub has_operator: bool,
    pub session_timeout: Duration,
    pub network: Network,
    /// How many milliseconds the wall clocks of the pods are ahead, in turn.
    pub clock_offsets: Vec<i64>,
    /// In the order of their times.
    pub faults: Vec<(Duration, Fault)>,
    /// How long it runs at most.
    pub time_limit: Duration,
}

impl Scenario {
    /// One producer, and consumers of one worker that all wait at the barrier.
    pub fn new(consumers: u32, items: u64, item_time: Duration) -> Self {
        let settings = Settings {
            producers: Some(1),
            consumers,
            capacity: 1000.max(4 * u64::from(consumers)),
            max_bytes: 16 << 20,
            permits: None,
            semaphore: None,
            gang: Gang { producers: 1, consumers, timeout: None },
            retry: Retry { max_attempts: 3, max_crashes: 1000, backoff: secs(1), max_dead: 1000, tolerate_dead: 1000 },
            suspended: false,
            results: None,
            upstream: None,
            rate_limit: None,
            batch: None,
            exit_codes: ExitCodes { fatal: vec![FATAL], later: vec![LATER] },
            deduplicate: None,
        };
        Self {
            seed: 0,
            settings,
            workers: 1,
            items,
            item_bytes: 20,
            items_per_put: 1000,
            work: Arc::new(move |_| Work::of(item_time)),
            reader_from: None,
            has_operator: true,
            session_timeout: secs(10),
            network: Network { round_trip: ms(5), flush: ms(1) },
            clock_offsets: vec![0],
            faults: Vec::new(),
            time_limit: secs(600),
        }
    }

    pub fn doing(self, work: impl Fn(Attempt) -> Work + Send + Sync + 'static) -> Self {
        Self { work: Arc::new(work), ..self }
    }

    /// Whether the item's last attempt fails.
    pub fn is_doomed(&self, item: u64) -> bool {
        (self.work)(Attempt { item, attempt: self.settings.retry.max_attempts, earlier_runs: u32::MAX }).exit_code != 0
    }
}

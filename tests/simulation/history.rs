//! What the commands did and what the ledger showed, and the promises that are checked as that happens.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prodcon::job::ledger::{Claimed, Ledger};
use prodcon::job::{Outcome, Settings};
use tokio::time::Instant;

use crate::scenario::{Attempt, Scenario, Work, ms, secs};

/// By how much two pods' ideas of the job's time may differ, beyond the round trips that carry it.
const CLOCK_ERROR: Duration = ms(10);

pub type SharedHistory = Arc<Mutex<History>>;

pub struct Start {
    pub at: Duration,
    pub items: Vec<u64>,
}

#[derive(Default)]
struct ItemHistory {
    runs: u32,
    is_acknowledged: bool,
    has_succeeded: bool,
    /// Its last attempt, and when that failed alone.
    failure: Option<(u32, Duration)>,
}

pub struct History {
    scenario: Scenario,
    began: Instant,
    /// Whether it prints each commit and each start.
    tells: bool,
    pub violations: Vec<String>,
    pub starts: Vec<Start>,
    /// The attempts in work by their place in `starts`, each with its host.
    open: BTreeMap<usize, usize>,
    /// When each host's supervisors kill its commands, unless they hear of a later time.
    pub safe_until: HashMap<usize, Instant>,
    pub waiting_workers: usize,
    items: BTreeMap<u64, ItemHistory>,
    /// The settings that pods may go by, each with the time at which the ledger left it behind.
    settings: Vec<(Settings, Option<Duration>)>,
    pub ledger: Option<Ledger>,
    pub barrier_opened: Option<Duration>,
    pub most_result_bytes: u64,
    pub results_taken: Vec<u64>,
    pub reader_stalls_until: Instant,
    /// How often the leader's clock has jumped.
    pub leader_jumps: u32,
}

pub fn item_of(data: &[u8]) -> u64 {
    str::from_utf8(&data[..data.len().min(20)]).unwrap().trim_end().parse().unwrap()
}

impl History {
    pub fn new(scenario: &Scenario) -> SharedHistory {
        Arc::new(Mutex::new(Self {
            scenario: scenario.clone(),
            began: Instant::now(),
            tells: std::env::var_os("PRODCON_TRACE").is_some(),
            violations: Vec::new(),
            starts: Vec::new(),
            open: BTreeMap::new(),
            safe_until: HashMap::new(),
            waiting_workers: 0,
            items: BTreeMap::new(),
            settings: vec![(scenario.settings.clone(), None)],
            ledger: None,
            barrier_opened: None,
            most_result_bytes: 0,
            results_taken: Vec::new(),
            reader_stalls_until: Instant::now(),
            leader_jumps: 0,
        }))
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn check(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violations.push(format!("at {:?}: {}", self.now(), violation()));
        }
    }

    pub fn edit(&mut self, settings: Settings) {
        self.settings.push((settings, None));
    }

    /// A pod that is cut off or frozen learns of a change late.
    fn recent_settings(&self) -> impl Iterator<Item = &Settings> {
        let since = self.now().saturating_sub(self.scenario.session_timeout + secs(4));
        self.settings
            .iter()
            .filter(move |(_, left)| left.is_none_or(|left| left >= since))
            .map(|(settings, _)| settings)
    }

    pub fn ledger_written(&mut self, ledger: Ledger) {
        let (counts, now) = (ledger.counts, self.now());
        let accounted = counts.consumed + counts.depth() + counts.dead + counts.dropped;
        self.check(counts.produced == accounted, || format!("the counts do not add up: {counts:?}"));
        let queued: u64 = ledger.lanes.values().map(|queue| queue.items).sum();
        let waiting = queued + ledger.granted + ledger.revoked.len() as u64;
        self.check(counts.buffered == waiting, || format!("{waiting} items wait, and the counts are {counts:?}"));
        self.check(counts.depth() <= ledger.settings.capacity, || format!("the buffer is overfull: {counts:?}"));
        let before = self.ledger.as_ref().and_then(|it| it.time);
        self.check(ledger.time >= before, || format!("the job's time went back from {before:?} to {:?}", ledger.time));

        if self.tells {
            let Ledger { granted, revoked, refiller, last_start, .. } = &ledger;
            println!(
                "at {now:?}: {counts:?}, {granted} granted, {} revoked, by {refiller:?}, {last_start:?}",
                revoked.len()
            );
        }

        let in_force = self.settings.iter().position(|(it, left)| left.is_none() && *it == ledger.settings);
        self.settings[..in_force.unwrap_or(0)].iter_mut().for_each(|(_, left)| _ = left.get_or_insert(now));
        self.barrier_opened = self.barrier_opened.or(ledger.barrier.is_none().then_some(now));
        self.most_result_bytes = self.most_result_bytes.max(ledger.results.bytes);
        self.ledger = Some(ledger);
    }

    pub fn in_work(&self) -> impl Iterator<Item = &Start> {
        let is_alive = |host| self.safe_until.get(host) > Some(&Instant::now());
        self.open.iter().filter(move |(_, host)| is_alive(host)).map(|(number, _)| &self.starts[*number])
    }

    /// Returns the attempt's number, and what the command does with each item.
    pub fn start(&mut self, host: usize, claims: &[Claimed]) -> (usize, Vec<Work>) {
        let items: Vec<u64> = claims.iter().map(|claim| item_of(&claim.data)).collect();
        self.check(self.barrier_opened.is_some(), || "a command started before the barrier opened".into());
        let shared = self.in_work().flat_map(|other| &other.items).find(|item| items.contains(item)).copied();
        self.check(shared.is_none(), || format!("item {shared:?} is in work twice"));
        let permits = self.recent_settings().map(|it| it.permits.unwrap_or(u32::MAX)).max().unwrap();
        let in_work = if permits == u32::MAX { 0 } else { self.in_work().count() };
        self.check(in_work < permits as usize, || {
            format!("{} attempts are in work with {permits} permits", in_work + 1)
        });
        self.check_rate();
        if self.tells {
            println!("at {:?}: host {host} starts {items:?}", self.now());
        }

        let work = items.iter().zip(claims).map(|(item, claim)| self.start_item(*item, claim.attempt)).collect();
        self.open.insert(self.starts.len(), host);
        self.starts.push(Start { at: self.now(), items });
        (self.starts.len() - 1, work)
    }

    fn start_item(&mut self, item: u64, attempt: u32) -> Work {
        let (now, retry, network) = (self.now(), self.scenario.settings.retry, self.scenario.network);
        let history = self.items.entry(item).or_default();
        let (earlier_runs, is_acknowledged, failure) = (history.runs, history.is_acknowledged, history.failure.take());
        history.runs += 1;
        self.check(!is_acknowledged, || format!("item {item} runs again after its acknowledgement"));
        self.check(attempt <= retry.max_attempts, || format!("item {item} has attempt {attempt}"));
        if let Some((failed, at)) = failure.filter(|(failed, _)| *failed < attempt && self.scenario.faults.is_empty()) {
            let waited = now - at + CLOCK_ERROR + 2 * (network.round_trip + network.flush);
            self.check(waited >= retry.delay(failed), || {
                format!("item {item} waited only {:?} to be retried", now - at)
            });
        }
        (self.scenario.work)(Attempt { item, attempt, earlier_runs })
    }

    /// No stretch of `per` has more starts than the limit. A jump of the leader's clock that only a new process sees may
    /// let one through.
    fn check_rate(&mut self) {
        let limits: Option<Vec<_>> = self.recent_settings().map(|it| it.rate_limit).collect();
        let Some(limit) = limits.into_iter().flatten().min_by_key(|limit| limit.interval()) else { return };
        let earlier = self.starts.len().checked_sub((limit.items + self.leader_jumps) as usize);
        let Some(since) = earlier.map(|index| self.now() - self.starts[index].at) else { return };
        // The limit's reserve covers pods' clocks that differ by a few quick round trips, and no more.
        let clock_error = (3 * (self.scenario.network.round_trip + self.scenario.network.flush)).saturating_sub(ms(25));
        self.check(since + clock_error >= limit.per, || {
            format!("{} attempts started in {since:?}, at {limit}", limit.items + 1)
        });
    }

    pub fn end(&mut self, number: usize) {
        self.open.remove(&number);
    }

    /// The command has exited, and the answer is on its way.
    pub fn exited(&mut self, claims: &[Claimed], exit_code: i32) {
        let failure = (exit_code == 1 && claims.len() == 1).then(|| (claims[0].attempt, self.now()));
        for claim in claims {
            let history = self.items.entry(item_of(&claim.data)).or_default();
            (history.has_succeeded, history.failure) = (history.has_succeeded || exit_code == 0, failure);
        }
    }

    pub fn acknowledged(&mut self, claim: &Claimed) {
        self.items.entry(item_of(&claim.data)).or_default().is_acknowledged = true;
    }

    pub fn check_end(&mut self) {
        let (scenario, ledger) = (self.scenario.clone(), self.ledger.clone().unwrap());
        let (doomed, mut good): (Vec<u64>, Vec<u64>) = (1..=scenario.items).partition(|item| scenario.is_doomed(*item));
        let counts = ledger.counts;
        let expected = (scenario.items, good.len() as u64, doomed.len() as u64);
        self.check((counts.produced, counts.consumed, counts.dead) == expected, || format!("it ended with {counts:?}"));
        let succeeds = counts.dead <= ledger.settings.retry.tolerate_dead.into();
        self.check((ledger.outcome == Some(Outcome::Succeeded)) == succeeds, || {
            format!("it ended as {:?}", ledger.outcome)
        });
        let undone = good.iter().find(|item| !self.items.get(item).is_some_and(|it| it.has_succeeded)).copied();
        self.check(undone.is_none(), || format!("no command has done item {undone:?}"));
        let is_tidy = ledger.pins.is_empty() && ledger.bytes == counts.dead * scenario.item_bytes as u64;
        self.check(is_tidy, || format!("it left {} bytes and {:?}", ledger.bytes, ledger.pins));

        // Two producers take turns as they can.
        let is_one_sequence = scenario.settings.producers != Some(2);
        let mut taken = self.results_taken.clone();
        if !is_one_sequence {
            taken.sort_unstable();
        }
        good.retain(|_| scenario.reader_from.is_some());
        self.check(taken == good, || format!("the results are those of {taken:?}"));

        let is_one_at_a_time =
            scenario.settings.permits == Some(1) || scenario.workers * scenario.settings.consumers as usize == 1;
        if is_one_sequence && is_one_at_a_time && scenario.faults.is_empty() {
            let (mut items, mut newest) = (self.starts.iter().flat_map(|start| &start.items).copied(), 0);
            let skipped = items.find(|item| {
                let skips = *item > newest + 1;
                newest = newest.max(*item);
                skips
            });
            self.check(skipped.is_none(), || format!("item {skipped:?} started before an earlier one"));
        }
    }
}

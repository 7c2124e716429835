//! Checks the guarantees against a series of snapshots of a job. Nothing here talks to a cluster.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::job::{Counts, NoticeKind, RateLimit, Snapshot};
use crate::words;

/// How late an attempt may start, and how far the nodes' clocks may differ.
const RATE_TOLERANCE: Duration = Duration::from_millis(500);

/// What is known beforehand of the workload.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    /// The items that its producers make in all, if they are the demo and end.
    pub total_items: Option<u64>,
    /// Its consumers are the demo, and fail nothing of their own accord.
    pub never_fails: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Held(String),
    Broken(String),
    Unjudged(&'static str),
}

pub const PROMISES: [&str; 9] = [
    "nothing starts before the barrier",
    "the counts add up, within the capacity",
    "the permits and the rate limit hold",
    "no item is lost, and each counts once",
    "a restarted producer repeats nothing",
    "a pod that leaves uses up no retry",
    "a lost session is survived unaided",
    "pods work without the operator",
    "namespaces are kept apart",
];

#[derive(Default)]
pub struct Evidence {
    workload: Workload,
    first: Option<Counts>,
    last: Option<Snapshot>,
    looks: u64,
    /// The snapshot from which starts are counted against the rate limit: its time, and the starts until then.
    rate_baseline: Option<(Duration, u64)>,
    /// The first breach of each promise, by its number.
    breaches: [Option<String>; 10],
    asked_to_leave: BTreeSet<String>,
    /// Pods whose sessions were ended on purpose.
    harmed: BTreeSet<String>,
    recoveries: u32,
}

impl Evidence {
    pub fn new(workload: Workload) -> Self {
        Self { workload, ..Self::default() }
    }

    pub fn asked_to_leave(&mut self, pod: &str) {
        self.asked_to_leave.insert(pod.into());
    }

    pub fn harmed(&mut self, pod: &str) {
        self.harmed.insert(pod.into());
    }

    pub fn recovered(&mut self) {
        self.recoveries += 1;
    }

    pub fn did_not_recover(&mut self, fault: &str) {
        self.breach(7, format!("the job did not recover after: {fault}"));
    }

    fn breach(&mut self, promise: usize, how: String) {
        self.breaches[promise].get_or_insert(how);
    }

    /// `during` is when the snapshot's read began and ended, on any one clock.
    pub fn look(&mut self, job: &Snapshot, during: Range<Duration>) {
        let (counts, settings) = (job.counts, &job.settings);
        let first = *self.first.get_or_insert(counts);
        let last = self.last.take().unwrap_or_else(|| job.clone());
        self.looks += 1;

        if !job.barrier_open && (last.barrier_open || counts.in_flight + counts.consumed > 0) {
            self.breach(1, "work was seen while the barrier was shut".into());
        }
        if counts.produced != counts.consumed + counts.buffered + counts.in_flight + counts.dead + counts.dropped {
            self.breach(2, format!("they did not add up: {}", in_words(counts)));
        }
        // A lowered limit is met only as items end, so an excess counts when it has grown.
        let capacity = settings.capacity.max(last.settings.capacity);
        if counts.depth() > capacity && counts.depth() > last.counts.depth() && counts.dead >= last.counts.dead {
            self.breach(2, format!("{} items were in a buffer of {capacity}", counts.depth()));
        }
        if let Some(permits) = settings.permits.zip(last.settings.permits).map(|(now, before)| now.max(before))
            && counts.in_flight > (u64::from(permits) * settings.batch_size()).max(last.counts.in_flight)
        {
            self.breach(3, format!("{} items were in work on {permits} permits", counts.in_flight));
        }
        self.rate_baseline
            .take_if(|_| (settings.rate_limit, settings.batch) != (last.settings.rate_limit, last.settings.batch));
        if let Some(limit) = settings.rate_limit {
            self.check_rate(job, limit, during);
        }
        if self.workload.never_fails && counts.dead > first.dead {
            self.breach(4, "a healthy item ended dead".into());
        }
        if let Some(total) = self
            .workload
            .total_items
            .filter(|total| counts.produced > *total || (job.closed && counts.produced < *total))
        {
            self.breach(5, format!("{} items were produced, of {total}", counts.produced));
        }
        for notice in job.notices.iter().filter(|notice| !last.notices.contains(notice)) {
            let left_politely = self.asked_to_leave.contains(&notice.pod) && !self.harmed.contains(&notice.pod);
            let costs_a_retry = match notice.kind {
                NoticeKind::SessionLost | NoticeKind::WorkerCrashed => true,
                NoticeKind::AttemptFailed => self.workload.never_fails,
                _ => false,
            };
            if left_politely && costs_a_retry {
                self.breach(6, format!("{}: {}", notice.pod, notice.message));
            }
        }
        self.last = Some(job.clone());
    }

    /// Each item that is in work or has ended was started once. The counts do not show the starts of retries.
    fn check_rate(&mut self, job: &Snapshot, limit: RateLimit, during: Range<Duration>) {
        let Counts { consumed, in_flight, dead, dropped, .. } = job.counts;
        let items = consumed + in_flight + dead + dropped;
        let (since, before) = *self.rate_baseline.get_or_insert((during.start, items));
        let (starts, time) = (items.saturating_sub(before).div_ceil(job.settings.batch_size()), during.end - since);
        let allowed = |time: Duration| time.as_micros() as u64 / limit.interval() + 1;
        if starts > allowed(time + RATE_TOLERANCE) {
            self.breach(3, format!("{starts} attempts started in {:.1}s, with a limit of {limit}", time.as_secs_f64()));
        }
        // A slow stretch must not hide a burst after it.
        if starts + 1 < allowed(during.start - since) {
            self.rate_baseline = Some((during.start, items));
        }
    }

    /// One per promise. `end` is the counts of a job that has ended.
    pub fn verdicts(&self, end: Option<Counts>) -> [Verdict; 9] {
        use Verdict::{Broken, Held, Unjudged};
        let (first, last) =
            (self.first.unwrap_or_default(), end.or(self.last.as_ref().map(|job| job.counts)).unwrap_or_default());
        let in_every_look = || Held(format!("in all {} samples of the job's counts", self.looks));
        let closed = end.is_some() || self.last.as_ref().is_some_and(|job| job.closed);
        let unbreached = [
            in_every_look(),
            in_every_look(),
            match self.last.as_ref().map(|job| (job.settings.permits, job.settings.rate_limit)) {
                None | Some((None, None)) => Unjudged("the job has no limit on permits, and none on its rate"),
                Some(_) => in_every_look(),
            },
            match end {
                _ if last.produced < first.produced || last.consumed < first.consumed => {
                    Broken("the counts went back".into())
                }
                _ if !self.workload.never_fails => {
                    Unjudged("only the workload's own output can show what it did with each item")
                }
                Some(end) if end.consumed + end.dead + end.dropped != end.produced => {
                    Broken(format!("the job ended with {}", in_words(end)))
                }
                _ => Held(format!(
                    "{} consumed, {} handed out again, none dead",
                    last.consumed - first.consumed,
                    last.redelivered - first.redelivered
                )),
            },
            match self.workload.total_items {
                Some(total) if closed && last.produced == total => Held(format!("exactly {total} items were produced")),
                Some(total) if closed => Broken(format!("{} items were produced, of {total}", last.produced)),
                Some(_) => Unjudged("the producers have not finished; --wait waits for them"),
                None => Unjudged("how many items the producers should make is not known"),
            },
            match self.asked_to_leave.len() {
                0 => Unjudged("no pod was asked to leave"),
                pods => Held(format!("for the {} asked to leave", words::count(pods as u64, "pod"))),
            },
            match self.recoveries {
                0 => Unjudged("no session was ended"),
                times => Held(format!("{}; ZooKeeper itself was not touched", words::count(times, "time"))),
            },
            Unjudged("only the job's own pods are touched"),
            Unjudged("only the job's own pods are touched"),
        ];
        let mut breaches = self.breaches.iter().skip(1);
        unbreached.map(|verdict| match breaches.next() {
            _ if self.looks == 0 => Unjudged("the job was never seen running"),
            Some(Some(how)) => Broken(how.clone()),
            _ => verdict,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(how) => write!(f, "held, {how}"),
            Self::Broken(how) => write!(f, "BROKEN: {}", crate::view::text::inert(how)),
            Self::Unjudged(why) => write!(f, "not judged: {why}"),
        }
    }
}

fn in_words(counts: Counts) -> String {
    let Counts { produced, consumed, buffered, in_flight, dead, dropped, .. } = counts;
    format!(
        "{produced} produced, {consumed} consumed, {buffered} buffered, {in_flight} in flight, {dead} dead, {dropped} dropped"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Notice;

    fn job(change: impl FnOnce(&mut Snapshot)) -> Snapshot {
        let text = "{apiVersion: prodcon.dev/v1alpha1, kind: ProducerConsumer, metadata: {name: a},
                     spec: {consumers: {demo: {}}, buffer: {capacity: 5}, semaphore: {permits: 2}}}";
        let mut job = Snapshot {
            counts: Counts { produced: 6, consumed: 2, buffered: 2, in_flight: 2, ..Counts::default() },
            ..Snapshot::running(crate::crd::load(text).unwrap().spec.settings())
        };
        change(&mut job);
        job
    }

    fn broken_by(change: impl FnOnce(&mut Snapshot)) -> Vec<usize> {
        let mut evidence = Evidence::new(Workload { total_items: Some(9), never_fails: true });
        evidence.asked_to_leave("leaver");
        evidence.look(&job(|_| {}), Duration::ZERO..Duration::ZERO);
        evidence.look(&job(change), Duration::ZERO..Duration::ZERO);
        (1..)
            .zip(evidence.verdicts(None))
            .filter(|(_, verdict)| matches!(verdict, Verdict::Broken(_)))
            .map(|(promise, _)| promise)
            .collect()
    }

    #[test]
    fn each_breach_breaks_its_own_promise() {
        let lost =
            Notice { number: 1, at: 0, kind: NoticeKind::SessionLost, pod: "leaver".into(), message: String::new() };
        assert_eq!(broken_by(|_| {}), [0; 0]);
        assert_eq!(broken_by(|job| job.barrier_open = false), [1]);
        assert_eq!(broken_by(|job| job.counts.consumed = 3), [2]);
        assert_eq!(broken_by(|job| (job.counts.produced, job.counts.buffered) = (8, 4)), [2]);
        assert_eq!(broken_by(|job| (job.counts.buffered, job.counts.in_flight) = (1, 3)), [3]);
        assert_eq!(broken_by(|job| (job.counts.buffered, job.counts.dead) = (1, 1)), [4]);
        assert_eq!(broken_by(|job| (job.counts.produced, job.counts.consumed) = (10, 6)), [5]);
        assert_eq!(broken_by(|job| job.closed = true), [5]);
        assert_eq!(broken_by(|job| job.notices.push(lost)), [6]);
    }

    #[test]
    fn a_batch_is_one_attempt_and_a_pause_excuses_no_burst() {
        let verdict = |size, looks: &[(u64, u64)]| {
            let mut evidence = Evidence::default();
            for &(second, consumed) in looks {
                let job = job(|job| {
                    job.settings.rate_limit = Some(RateLimit { items: 10, per: Duration::from_secs(1) });
                    job.settings.batch = Some(crate::job::Batch { size, wait: Duration::ZERO });
                    let in_flight = 2 * u64::from(size);
                    job.counts = Counts { produced: consumed + in_flight, consumed, in_flight, ..Counts::default() };
                });
                evidence.look(&job, Duration::from_secs(second)..Duration::from_secs(second));
            }
            matches!(evidence.verdicts(None)[2], Verdict::Held(_))
        };
        assert!(verdict(1, &[(0, 0), (1, 10), (2, 21)]) && verdict(2, &[(0, 0), (1, 20), (2, 42)]));
        assert!(!verdict(1, &[(0, 0), (1, 14), (2, 28)]) && !verdict(1, &[(0, 0), (60, 0), (61, 30)]));
    }

    #[test]
    fn a_lowered_limit_is_no_breach() {
        assert_eq!(broken_by(|job| (job.settings.capacity, job.settings.permits) = (1, Some(0))), [0; 0]);
    }
}

//! Decides how many consumers a job with `consumers.autoscale` gets. Nothing here does I/O or reads a clock.
//!
//! The number rises at once, and falls only to the highest that was needed within `idleAfter`, so it does not flap.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::crd::{Autoscale, AutoscaleStatus};
use crate::job::{Role, Snapshot};

/// A new pod takes about this long to start, so work that is done sooner needs none.
const HORIZON_SECONDS: f64 = 5.0;
/// The time per item is that of about so many seconds of work.
const MEMORY_SECONDS: f64 = 30.0;

/// What earlier snapshots have shown. An operator that has just started keeps the pods for one `idleAfter`.
#[derive(Clone, Default)]
pub struct History {
    pace: Pace,
    /// Each number of pods with when it was last needed, highest and oldest first.
    needs: VecDeque<(u32, Instant)>,
}

pub fn decide(
    policy: &Autoscale,
    workers: u32,
    job: &Snapshot,
    history: &History,
    now: Instant,
) -> (AutoscaleStatus, History) {
    let pace = history.pace.after(job, now);
    let (needed, why) = need(job, workers, pace.seconds_per_attempt());

    let mut needs = history.needs.clone();
    if needs.is_empty() {
        needs.push_back((job.settings.consumers, now));
    }
    needs.retain(|(pods, at)| *pods > needed && now - *at < Duration::from(policy.idle_after));
    needs.push_back((needed, now));
    let lately = needs.front().map_or(needed, |(pods, _)| *pods);

    let (replicas, message) = match () {
        _ if needed > policy.max => (policy.max, format!("{why}, and autoscale.max allows no more")),
        _ if lately < policy.min => (policy.min, format!("{why}, and autoscale.min allows no fewer")),
        _ if lately.min(policy.max) > needed.max(policy.min) => {
            (lately.min(policy.max), format!("{why}, and spare pods stay for autoscale.idleAfter"))
        }
        _ => (lately.min(policy.max), why.into()),
    };
    (AutoscaleStatus { replicas, message }, History { pace, needs })
}

/// The pods that the job could use now, and why.
fn need(job: &Snapshot, workers: u32, seconds_per_attempt: f64) -> (u32, &'static str) {
    let settings = &job.settings;
    if job.outcome.is_some() || settings.suspended {
        return (0, "the job is not at work");
    }
    if !job.barrier_open && settings.gang.consumers > 0 {
        return (settings.gang.consumers, "the barrier waits for that many");
    }
    if job.counts.depth() == 0 {
        return (0, "there are no items");
    }
    let consumers = || job.members.iter().filter(|member| member.alive && member.replica.role == Role::Consumer);
    let busy = consumers().filter(|member| member.in_flight > 0).count() as u32;
    let pods_for = |attempts: f64| (attempts / f64::from(workers.max(1))).ceil() as u32;
    let attempts = |items: u64| items.div_ceil(settings.batch_size()) as f64;

    let for_waiting = attempts(job.counts.buffered) * (seconds_per_attempt / HORIZON_SECONDS).min(1.0);
    // A full buffer hides how much more there is.
    let for_waiting = if job.is_full() { for_waiting.ceil() } else { for_waiting.round() };
    let wanted = pods_for(attempts(job.counts.in_flight) + for_waiting).max(busy).max(1);

    let permits = job.permits.as_ref().map(|permits| pods_for(permits.limit.into()).max(busy));
    let rate =
        settings.rate_limit.map(|rate| pods_for(seconds_per_attempt * 1e6 / rate.interval() as f64).max(busy).max(1));
    // As when the items are in backoff, or the results are full.
    let has_idle = consumers().any(|member| member.in_flight == 0 && !member.slowed);
    let limits = [
        (Some(wanted), "the backlog needs that many"),
        (permits, "the semaphore's permits keep no more busy"),
        (rate, "the rate limit keeps no more busy"),
        (has_idle.then_some(busy + 1), "items wait although a pod is free, so more would not help"),
    ];
    let lowest = limits.into_iter().filter_map(|(pods, why)| Some((pods?, why))).min_by_key(|(pods, _)| *pods);
    lowest.unwrap_or_default()
}

/// Measures the time per attempt as the time that items spent in work, over the items that left it (Little's law).
#[derive(Clone, Copy, Default)]
struct Pace {
    /// When the job was last seen, its items in work, and how many attempts had ended.
    last: Option<(Instant, u64, u64)>,
    item_seconds: f64,
    ended: f64,
}

impl Pace {
    fn after(self, job: &Snapshot, now: Instant) -> Self {
        let counts = job.counts;
        let ended = counts.consumed + counts.dead + counts.dropped + counts.redelivered;
        let last = Some((now, counts.in_flight, ended));
        let Some((then, in_flight, ended_before)) = self.last else { return Self { last, ..self } };
        let (seconds, newly_ended) = ((now - then).as_secs_f64(), ended.saturating_sub(ended_before));
        // Idle time adds no samples, so it must not age the old ones.
        let kept = if in_flight + newly_ended == 0 { 1.0 } else { (-seconds / MEMORY_SECONDS).exp() };
        Self {
            last,
            item_seconds: self.item_seconds * kept + in_flight as f64 * seconds,
            ended: self.ended * kept + newly_ended as f64,
        }
    }

    /// Until the first attempt has ended, this is how long the attempts have taken so far.
    fn seconds_per_attempt(self) -> f64 {
        let in_flight = self.last.map_or(0, |(_, in_flight, _)| in_flight);
        self.item_seconds / if self.ended < 1.0 { in_flight.max(1) as f64 } else { self.ended }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Counts, MemberView, PermitsView, ReplicaId};
    use crate::operator::fixtures::{CONSUMER, job, member, snapshot};

    const POLICY: &str = "autoscale: {max: 8, idleAfter: 10s}";

    /// A job that is seen once a second, and whose pods are there as soon as they are asked for.
    struct Simulation {
        spec: crate::crd::Spec,
        job: Snapshot,
        history: History,
        now: Instant,
    }

    impl Simulation {
        fn new(consumers: &str, rest: &str) -> Self {
            let resource = job(&format!("{{consumers: {{demo: {{}}, {consumers}}}, {rest}}}"));
            let mut job = snapshot(&resource);
            job.settings.consumers = 0;
            Self { spec: resource.spec, job, history: History::default(), now: Instant::now() }
        }

        /// `busy` pods have one item each, and the others none.
        fn second(&mut self, buffered: u64, busy: u32, ended: u64) -> AutoscaleStatus {
            let pod =
                |index| MemberView { in_flight: (index < busy).into(), ..member("c", ReplicaId { index, ..CONSUMER }) };
            self.job.members = (0..self.job.settings.consumers).map(pod).collect();
            let consumed = self.job.counts.consumed + ended;
            self.job.counts = Counts { buffered, in_flight: busy.into(), consumed, ..Counts::default() };
            self.now += Duration::from_secs(1);
            let consumers = &self.spec.consumers;
            let policy = consumers.autoscale.as_ref().unwrap();
            let (decision, history) = decide(policy, consumers.workers, &self.job, &self.history, self.now);
            (self.job.settings.consumers, self.history) = (decision.replicas, history);
            decision
        }

        /// All pods are busy for so many seconds, and each ends so many items a second.
        fn busy(&mut self, seconds: usize, buffered: u64, rate: u64) -> AutoscaleStatus {
            let mut second = |_| {
                let pods = self.job.settings.consumers;
                self.second(buffered, pods, u64::from(pods) * rate)
            };
            (0..seconds).map(&mut second).collect::<Vec<_>>().pop().unwrap()
        }
    }

    #[test]
    fn slow_items_get_more_pods_before_the_first_has_ended_and_quick_ones_do_not() {
        let mut slow = Simulation::new(POLICY, "");
        assert_eq!([slow.second(0, 0, 0).replicas, slow.second(100, 0, 0).replicas], [0, 1]);
        let burst = slow.busy(2, 99, 0);
        assert!(burst.replicas == 8 && burst.message.contains("autoscale.max"), "{burst:?}");
        assert_eq!(Simulation::new(POLICY, "").busy(20, 100, 500).replicas, 1);
        assert_eq!(Simulation::new(POLICY, "").busy(20, 1, 0).replicas, 8);
    }

    #[test]
    fn pods_stay_through_gaps_shorter_than_idle_after_and_then_all_go_but_the_busy() {
        let mut job = Simulation::new(POLICY, "");
        job.busy(5, 100, 1);
        for _ in 0..3 {
            assert!((0..9).all(|_| job.second(0, 0, 0).replicas == 8));
            assert_eq!(job.busy(1, 100, 1).replicas, 8);
        }
        let replicas: Vec<u32> = (0..10).map(|_| job.second(0, 2, 0).replicas).collect();
        assert_eq!(replicas[8..], [8, 2]);
        assert_eq!((0..10).map(|_| job.second(0, 0, 0).replicas).min(), Some(0));
    }

    #[test]
    fn no_pod_is_added_that_permits_the_rate_or_a_backoff_would_leave_idle() {
        let mut limited = Simulation::new(POLICY, "");
        limited.job.permits = Some(PermitsView { limit: 3, holders: Vec::new(), waiters: Vec::new() });
        let decision = limited.busy(10, 100, 1);
        assert!(decision.replicas == 3 && decision.message.contains("permits"), "{decision:?}");

        let decision = Simulation::new(POLICY, "rateLimit: {items: 2, per: 1s}").busy(10, 100, 1);
        assert!(decision.replicas == 2 && decision.message.contains("rate limit"), "{decision:?}");

        let mut waiting = Simulation::new(POLICY, "");
        waiting.busy(5, 100, 1);
        assert_eq!((0..11).map(|_| waiting.second(100, 0, 0).replicas).min(), Some(1));
    }

    #[test]
    fn the_bounds_hold_at_once_and_a_new_operator_keeps_the_pods_that_it_finds() {
        assert_eq!(Simulation::new("autoscale: {min: 2, max: 8}", "").second(0, 0, 0).replicas, 2);
        for (found, kept) in [(5, 5), (20, 8)] {
            let mut job = Simulation::new(POLICY, "");
            job.job.settings.consumers = found;
            assert_eq!(job.second(0, 0, 0).replicas, kept);
        }
    }
}

//! One job, ready to be drawn. The terminal, `--output json` and the dashboard all show a [`JobView`].

pub mod items;
pub mod pipeline;
mod pods;
mod rate;
pub mod text;

use serde::Serialize;

use crate::advice::Address;
use crate::crd::{Phase, Status};
use crate::job::items::DeadSample;
use crate::job::{Counts, Notice, ResultsView, Snapshot, local};
pub use pods::{KnownPod, PodRow, PodState};
pub use rate::Meter;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    pub name: String,
    #[serde(skip)]
    pub address: Address,
    /// Tells it from an earlier job of the same name.
    pub uid: String,
    /// `None` for a local run.
    pub namespace: Option<String>,
    /// In milliseconds since the Unix epoch, if that is known.
    pub created_at: Option<u64>,
    pub owner: Option<String>,
    pub phase: Phase,
    /// What is wrong with a job that is not ready, in one word, unless its phase says all.
    pub reason: Option<String>,
    /// What the job waits for, or why it failed.
    pub message: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// Results that are stored and not yet taken, if the job has any to give. `live` has their room.
    pub results: Option<u64>,
    /// The job whose results this one reads.
    pub from_job: Option<String>,
    /// The job that reads this one's results.
    pub reader: Option<String>,
    /// Items consumed per second, lately.
    pub rate: Option<f64>,
    /// For the items produced so far.
    pub seconds_left: Option<u64>,
    pub pods: Vec<PodRow>,
    /// Oldest first.
    pub timeline: Vec<Notice>,
    /// The first few.
    pub dead_items: Vec<DeadSample>,
    /// `None` when no pod can tell: none runs, or ZooKeeper is away.
    pub live: Option<Snapshot>,
    /// Set if the job may have changed since what this shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<Stale>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stale {
    /// When this was last known to be so, in milliseconds since the Unix epoch.
    pub since: Option<u64>,
    /// Why nothing newer is known.
    pub cause: String,
}

impl JobView {
    /// The counts and phase of `live` win over those of `status`, which lags.
    pub fn new(
        address: Address,
        owner: Option<String>,
        status: Option<Status>,
        live: Option<Snapshot>,
        pods: &[KnownPod],
    ) -> Self {
        let fresh = live.as_ref().map(|live| Status::from_snapshot(live, &address));
        // In the same phase the resource says more, since the operator also sees the pods.
        let told = status.as_ref().filter(|status| fresh.as_ref().is_none_or(|fresh| fresh.phase == status.phase));
        let summary = told.or(fresh.as_ref()).and_then(Status::summary).cloned();
        let status = fresh.or(status).unwrap_or_default();
        let trouble = summary.as_ref().filter(|it| it.status == "False" && it.reason != status.phase.to_string());
        Self {
            name: local::name_of(&address.name).to_owned(),
            uid: String::new(),
            namespace: None,
            created_at: None,
            owner,
            phase: status.phase,
            reason: trouble.map(|it| it.reason.clone()),
            message: summary.map_or_default(|it| address.place.complete(&it.message)),
            counts: status.counts,
            results: status.results,
            from_job: live.as_ref().and_then(|job| Some(job.upstream.as_ref()?.name.clone())),
            reader: live.as_ref().and_then(|job| job.results.as_ref()?.reader.clone()),
            rate: None,
            seconds_left: None,
            pods: pods::rows(&status, live.as_ref(), pods),
            timeline: status.timeline,
            dead_items: status.dead_items,
            live,
            stale: None,
            address,
        }
    }

    /// This view, last seen `at`, as it is shown when no newer one can be had.
    pub fn outdated(self, at: u64, cause: String) -> Self {
        let since = self.stale.as_ref().map_or(Some(at), |stale| stale.since);
        Self { rate: None, seconds_left: None, stale: Some(Stale { since, cause }), ..self }
    }

    pub fn missing_at_barrier(&self, job: &Snapshot) -> impl Iterator<Item = &String> {
        self.pods.iter().filter(|pod| !job.arrived.contains(&pod.replica)).map(|pod| &pod.name)
    }

    pub fn live_results(&self) -> Option<&ResultsView> {
        self.live.as_ref()?.results.as_ref()
    }

    /// Items that need no more work.
    pub fn done(&self) -> u64 {
        self.counts.consumed + self.counts.dead + self.counts.dropped
    }
}

/// How many of the pods that the barrier waits for are there, and how many those are.
pub fn gang_progress(job: &Snapshot) -> (u32, u32) {
    let (gang, (producers, consumers)) = (job.settings.gang, job.at_barrier());
    (producers + consumers, gang.producers + gang.consumers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::ReplicaId;

    fn job(spec: &str) -> Snapshot {
        Snapshot::running(serde_saphyr::from_str::<crate::crd::Spec>(spec).unwrap().settings())
    }

    #[test]
    fn a_report_shows_the_results_and_their_room() {
        let results =
            ResultsView { count: 7, bytes: 90, max_bytes: 80, full: true, reader: Some("next".into()), awaited: None };
        let job = Snapshot { results: Some(results), ..job("{consumers: {demo: {}}}") };
        let without_pods =
            JobView::new(Address::of_tests(), None, Some(Status::from_snapshot(&job, &Address::of_tests())), None, &[]);
        assert!(text::Report(&without_pods, 0).to_string().contains("Results   7 stored\n"));
        let report = text::Report(&JobView::new(Address::of_tests(), None, None, Some(job), &[]), 0).to_string();
        assert!(report.contains("#] 7 stored, 90 bytes of 80 bytes, full; next reads them\n"), "{report}");
    }

    #[test]
    fn an_old_view_says_how_old_and_has_no_rate() {
        let view = JobView {
            rate: Some(2.5),
            ..JobView::new(Address::of_tests(), None, None, Some(job("{consumers: {demo: {}}}")), &[])
        };
        let old = view.outdated(1000, "no answer".into()).outdated(50_000, "still none".into());
        let report = text::Report(&old, 101_000).to_string();
        assert!(report.contains("as it was 1m 40s ago: still none") && !report.contains("/s"), "{report}");
    }

    #[test]
    fn pods_beyond_the_gang_do_not_count_and_a_queue_that_waits_for_nobody_is_not_pending() {
        let arrived = (0..3).map(|index| ReplicaId { role: crate::job::Role::Consumer, index }).collect();
        let spec = "{producers: {demo: {}}, consumers: {demo: {}, replicas: 3}, barrier: {consumers: 1}}";
        assert_eq!(gang_progress(&Snapshot { arrived, ..job(spec) }), (1, 2));
        assert_eq!(
            Phase::of(&Snapshot { barrier_open: false, ..job("{consumers: {demo: {}, replicas: 0}}") }),
            Phase::Running
        );
    }
}

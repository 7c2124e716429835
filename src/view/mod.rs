//! One job, ready to be drawn. The terminal, `--output json` and the dashboard all show a [`JobView`].

pub mod pipeline;
mod rate;
pub mod text;

use serde::Serialize;

use crate::crd::{Phase, Status};
use crate::job::{Counts, ReplicaId, ResultsView, Role, Snapshot};
pub use rate::Meter;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    pub name: String,
    pub owner: Option<String>,
    pub phase: Phase,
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
    /// `None` when no pod can tell: none runs, or ZooKeeper is away.
    pub live: Option<Snapshot>,
    /// Why the pods that run have not told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRow {
    pub name: String,
    #[serde(rename = "seat")]
    pub replica: ReplicaId,
    pub state: PodState,
    /// Kubernetes' reason why it is not running.
    pub reason: Option<String>,
    pub permits: usize,
    pub in_flight: u64,
    /// Items that its present sidecar has produced or consumed. `None` if it has no sidecar that could tell.
    pub items: Option<u64>,
}

/// In JSON it is the words that the terminal shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Missing,
    /// It runs, and nothing more can be learned of it just now.
    Up,
    AtBarrier,
    Working,
    /// It keeps failing where other pods succeed, and gets few items.
    Slowed,
    WaitingForPermit,
    WaitingForItems,
    WaitingForRate,
    WaitingForRoom,
    Leaving,
    Lost,
    Finished,
}

impl Serialize for PodState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What Kubernetes knows of a pod.
#[derive(Clone, Debug)]
pub struct KnownPod {
    pub name: String,
    pub replica: ReplicaId,
    pub terminating: bool,
    pub completed: bool,
    pub reason: Option<String>,
}

impl JobView {
    /// The counts and phase of `live` win over those of `status`, which lags.
    pub fn new(
        name: &str,
        owner: Option<String>,
        status: Option<Status>,
        live: Option<Snapshot>,
        pods: &[KnownPod],
    ) -> Self {
        let fresh = live.as_ref().map(Status::from_snapshot);
        // In the same phase the resource says more, since the operator also sees the pods.
        let told = status.as_ref().filter(|status| fresh.as_ref().is_none_or(|fresh| fresh.phase == status.phase));
        let message = told.or(fresh.as_ref()).and_then(Status::summary).map(|summary| summary.message.clone());
        let Status { phase, counts, results, .. } = fresh.or(status).unwrap_or_default();
        Self {
            name: name.to_owned(),
            owner,
            phase,
            message: message.unwrap_or_default(),
            counts,
            results,
            from_job: live.as_ref().and_then(|job| Some(job.upstream.as_ref()?.name.clone())),
            reader: live.as_ref().and_then(|job| job.results.as_ref()?.reader.clone()),
            rate: None,
            seconds_left: None,
            pods: pod_rows(live.as_ref(), pods),
            live,
            live_error: None,
        }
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

/// A row for each member, each pod that is no member, and each replica that has neither.
fn pod_rows(live: Option<&Snapshot>, pods: &[KnownPod]) -> Vec<PodRow> {
    let row = |name: &str, replica, state| PodRow {
        name: name.to_owned(),
        replica,
        state,
        reason: None,
        permits: 0,
        in_flight: 0,
        items: None,
    };
    let is_done = |replica| live.is_some_and(|job| job.is_done(replica));
    let mut rows: Vec<PodRow> = Vec::new();
    for (job, member) in live.into_iter().flat_map(|job| job.members.iter().map(move |member| (job, member))) {
        let count = |names: &[String]| names.iter().filter(|name| **name == member.pod).count();
        let (held, awaited) =
            job.permits.as_ref().map_or((0, 0), |permits| (count(&permits.holders), count(&permits.waiters)));
        let state = match member.replica.role {
            _ if !member.alive => PodState::Lost,
            _ if pods.iter().any(|pod| pod.name == member.pod && pod.terminating) => PodState::Leaving,
            _ if is_done(member.replica) => PodState::Finished,
            _ if !job.barrier_open && job.arrived.contains(&member.replica) => PodState::AtBarrier,
            _ if !job.barrier_open => PodState::Missing,
            Role::Producer if job.is_full() => PodState::WaitingForRoom,
            Role::Consumer if member.slowed => PodState::Slowed,
            Role::Consumer if member.in_flight == 0 && job.results.as_ref().is_some_and(|results| results.full) => {
                PodState::WaitingForRoom
            }
            Role::Consumer if member.in_flight == 0 && awaited > 0 => PodState::WaitingForPermit,
            Role::Consumer if member.in_flight == 0 && job.settings.rate_limit.is_some() && job.counts.buffered > 0 => {
                PodState::WaitingForRate
            }
            Role::Consumer if member.in_flight == 0 => PodState::WaitingForItems,
            _ => PodState::Working,
        };
        let items = Some(if member.replica.role == Role::Producer { member.produced } else { member.consumed });
        rows.push(PodRow {
            permits: held,
            in_flight: member.in_flight,
            items,
            ..row(&member.pod, member.replica, state)
        });
    }
    for pod in pods {
        if !rows.iter().any(|row| row.name == pod.name) {
            let state = match pod {
                KnownPod { terminating: true, .. } => PodState::Leaving,
                KnownPod { completed: true, .. } => PodState::Finished,
                KnownPod { reason: None, .. } if live.is_none() => PodState::Up,
                _ => PodState::Missing,
            };
            rows.push(row(&pod.name, pod.replica, state));
        }
        rows.iter_mut().filter(|row| row.name == pod.name).for_each(|row| row.reason.clone_from(&pod.reason));
    }
    for replica in live.into_iter().flat_map(|job| job.settings.replica_ids()) {
        if !rows.iter().any(|row| row.replica == replica) {
            rows.push(row(
                &replica.to_string(),
                replica,
                if is_done(replica) { PodState::Finished } else { PodState::Missing },
            ));
        }
    }
    rows.sort_by_key(|row| row.replica);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::MemberView;

    #[test]
    fn a_report_shows_the_results_their_room_and_what_each_consumer_waits_for() {
        let spec: crate::crd::Spec = serde_saphyr::from_str("{consumers: {demo: {}, replicas: 2}}").unwrap();
        let member = |index, slowed| {
            let (pod, replica) = (format!("pod-{index}"), ReplicaId { role: Role::Consumer, index });
            MemberView { pod, replica, alive: true, in_flight: 0, produced: 0, consumed: 0, slowed, unanswered: false }
        };
        let job = Snapshot {
            members: vec![member(0, true), member(1, false)],
            results: Some(ResultsView {
                count: 7,
                bytes: 90,
                max_bytes: 80,
                full: true,
                reader: Some("next".into()),
                awaited: None,
            }),
            ..Snapshot::running(spec.settings())
        };
        let without_pods = JobView::new("job", None, Some(Status::from_snapshot(&job)), None, &[]);
        assert!(text::Report(&without_pods).to_string().contains("Results   7 stored\n"));

        let view = JobView::new("job", None, None, Some(job), &[]);
        assert_eq!([view.pods[0].state, view.pods[1].state], [PodState::Slowed, PodState::WaitingForRoom]);
        let report = text::Report(&view).to_string();
        assert!(report.contains("#] 7 stored, 90 of 80 bytes, full; next reads them\n"), "{report}");
    }
}

//! What each pod is doing. Every state follows from a fact in the snapshot, the status or the pod itself.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::crd::{Phase, Reason, Status};
use crate::job::{FailureReason, MemberView, NoticeKind, ReplicaId, Role, Snapshot};
use crate::words::count;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRow {
    pub name: String,
    #[serde(rename = "seat")]
    pub replica: ReplicaId,
    pub state: PodState,
    /// Why it is not running, or what it has left behind.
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
    /// Its command has not asked for an item.
    NotAsking,
    BetweenItems,
    WaitingForPermit,
    WaitingForItems,
    WaitingForRate,
    WaitingForBatch,
    WaitingForBackoff,
    WaitingForRoom,
    Suspended,
    Leaving,
    Lost,
    Finished,
    /// Its command is what failed the job.
    Failed,
    /// The job has failed, through no fault of this pod.
    Stopped,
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

/// A row for each pod that is a member or that Kubernetes knows, and for each replica that has neither.
pub fn rows(status: &Status, live: Option<&Snapshot>, pods: &[KnownPod]) -> Vec<PodRow> {
    let row = |name: &str, replica, state| PodRow {
        name: name.into(),
        replica,
        state,
        reason: None,
        permits: 0,
        in_flight: 0,
        items: None,
    };
    let pods: Vec<KnownPod> = pods.iter().map(|pod| brought_up_to_date(pod, live)).collect();
    let mut rows: Vec<PodRow> = Vec::new();
    for (job, member) in live.into_iter().flat_map(|job| job.members.iter().rev().map(move |member| (job, member))) {
        // A sidecar that has crashed stays a member until its session ends, beside the one that has replaced it.
        if let Some(newer) = rows.iter_mut().find(|row| row.name == member.pod) {
            let held = count(member.in_flight, "item");
            newer.reason = Some(format!("restarted; its last session holds {held} until it ends"));
            continue;
        }
        let known = pods.iter().find(|pod| pod.name == member.pod);
        let state = match known {
            _ if !member.alive => PodState::Lost,
            Some(KnownPod { terminating: true, .. }) => PodState::Leaving,
            _ if job.is_done(member.replica) => ended(status, live, &member.pod, member.replica),
            Some(KnownPod { reason: Some(_), .. }) => PodState::Missing,
            None if !pods.is_empty() => PodState::Missing,
            _ => at_work(job, member),
        };
        let permits = job.permits.iter().flat_map(|permits| &permits.holders).filter(|pod| **pod == member.pod).count();
        let items = Some(if member.replica.role == Role::Producer { member.produced } else { member.consumed });
        let reason = (known.is_none() && !pods.is_empty()).then(|| "deleted; its session has not ended yet".into());
        rows.push(PodRow {
            permits,
            in_flight: member.in_flight,
            items,
            reason,
            ..row(&member.pod, member.replica, state)
        });
    }
    for pod in &pods {
        let state = match pod {
            KnownPod { terminating: true, .. } => PodState::Leaving,
            KnownPod { completed: true, .. } => ended(status, live, &pod.name, pod.replica),
            KnownPod { reason: None, .. } if live.is_none() => PodState::Up,
            _ => PodState::Missing,
        };
        match rows.iter_mut().find(|row| row.name == pod.name) {
            Some(row) => row.reason = pod.reason.clone().or(row.reason.take()),
            None => rows.push(PodRow { reason: pod.reason.clone(), ..row(&pod.name, pod.replica, state) }),
        }
    }
    let is_staying = |row: &&PodRow| row.replica.role == Role::Consumer && row.state != PodState::Leaving;
    let mut consumers = rows.iter().filter(is_staying).count();
    let with_row: BTreeSet<ReplicaId> = rows.iter().map(|row| row.replica).collect();
    for (job, replica) in live.into_iter().flat_map(|job| job.settings.replica_ids().map(move |replica| (job, replica)))
    {
        // The pods that an autoscaler has kept may have any indexes.
        let is_consumer = replica.role == Role::Consumer;
        let is_covered = is_consumer && consumers >= job.settings.consumers as usize;
        if !is_covered && !with_row.contains(&replica) {
            let state = if job.is_done(replica) { ended(status, live, "", replica) } else { PodState::Missing };
            rows.push(row(&replica.to_string(), replica, state));
            consumers += usize::from(is_consumer);
        }
    }
    rows.sort_by_key(|row| row.replica);
    rows
}

/// The kubelet reports a container's start a second or so late. A worker that asks for items has started.
fn brought_up_to_date(pod: &KnownPod, live: Option<&Snapshot>) -> KnownPod {
    let works = |it: &MemberView| it.pod == pod.name && it.alive && (it.is_asking || it.in_flight > 0);
    let has_started = live.is_some_and(|job| job.members.iter().any(works));
    KnownPod { reason: pod.reason.clone().filter(|reason| !has_started || reason != "PodInitializing"), ..pod.clone() }
}

fn ended(status: &Status, live: Option<&Snapshot>, pod: &str, replica: ReplicaId) -> PodState {
    let is_of_a_command =
        status.has_any_reason(&[FailureReason::ProducerFailed, FailureReason::ConsumerFailed].map(Reason::Failure));
    let culprit = status.timeline.iter().rfind(|notice| notice.kind == NoticeKind::CommandFailed && is_of_a_command);
    let has_finished = replica.role == Role::Producer && live.is_some_and(|job| job.finished.contains(&replica.index));
    match culprit {
        _ if status.phase != Phase::Failed || has_finished => PodState::Finished,
        Some(notice) if notice.pod == pod || live.is_some_and(|job| job.failed_replica == Some(replica)) => {
            PodState::Failed
        }
        _ => PodState::Stopped,
    }
}

fn at_work(job: &Snapshot, member: &MemberView) -> PodState {
    let lacks_permit = job.permits.as_ref().is_some_and(|permits| {
        let is_taken = permits.holders.len() >= permits.limit as usize && !permits.holders.contains(&member.pod);
        permits.waiters.contains(&member.pod) || is_taken && member.is_asking && job.ready > 0
    });
    let has_items = member.granted > 0 || job.ready > 0;
    match member.replica.role {
        _ if !job.barrier_open && job.arrived.contains(&member.replica) => PodState::AtBarrier,
        _ if !job.barrier_open => PodState::Missing,
        Role::Producer if job.is_full() || job.lacks_room_for_keys() => PodState::WaitingForRoom,
        Role::Producer => PodState::Working,
        _ if member.slowed => PodState::Slowed,
        _ if member.in_flight > 0 => PodState::Working,
        _ if job.settings.suspended => PodState::Suspended,
        _ if job.results.as_ref().is_some_and(|results| results.full) => PodState::WaitingForRoom,
        _ if lacks_permit => PodState::WaitingForPermit,
        _ if !member.is_asking && member.granted == 0 => PodState::NotAsking,
        _ if has_items && job.settings.rate_limit.is_some() => PodState::WaitingForRate,
        _ if has_items => PodState::BetweenItems,
        _ if job.gathering > 0 => PodState::WaitingForBatch,
        _ if job.in_backoff > 0 => PodState::WaitingForBackoff,
        _ if job.counts.buffered > 0 => PodState::BetweenItems,
        _ => PodState::WaitingForItems,
    }
}

impl Serialize for PodState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for PodState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Missing => "not up",
            Self::Up => "up",
            Self::AtBarrier => "at the barrier",
            Self::Working => "working",
            Self::Slowed => "slowed",
            Self::NotAsking => "asks for no item",
            Self::BetweenItems => "between items",
            Self::WaitingForPermit => "waits for a permit",
            Self::WaitingForItems => "waits for items",
            Self::WaitingForRate => "waits for the rate limit",
            Self::WaitingForBatch => "waits for a full batch",
            Self::WaitingForBackoff => "waits for a retry",
            Self::WaitingForRoom => "waits for room",
            Self::Suspended => "suspended",
            Self::Leaving => "leaving",
            Self::Lost => "session lost",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::PodState::*;
    use super::*;
    use crate::job::{Notice, Outcome, PermitsView, ResultsView};

    fn member(pod: &str, role: Role) -> MemberView {
        let (pod, replica) = (pod.into(), ReplicaId { role, index: 0 });
        MemberView {
            pod,
            replica,
            alive: true,
            in_flight: 0,
            produced: 0,
            consumed: 0,
            slowed: false,
            unanswered: false,
            is_asking: true,
            granted: 0,
        }
    }

    fn known(name: &str, role: Role) -> KnownPod {
        KnownPod {
            name: name.into(),
            replica: member(name, role).replica,
            terminating: false,
            completed: false,
            reason: None,
        }
    }

    fn job(change: impl FnOnce(&mut Snapshot)) -> Snapshot {
        let spec: crate::crd::Spec = serde_saphyr::from_str("{consumers: {demo: {}}}").unwrap();
        let mut job = Snapshot { members: vec![member("a", Role::Consumer)], ..Snapshot::running(spec.settings()) };
        change(&mut job);
        job
    }

    fn states(job: &Snapshot, pods: &[KnownPod]) -> Vec<PodState> {
        rows(&Status::from_snapshot(job, &crate::advice::Address::of_tests()), Some(job), pods)
            .iter()
            .map(|row| row.state)
            .collect()
    }

    #[test]
    fn a_consumer_waits_for_items_only_when_there_are_none() {
        let state = |change: fn(&mut Snapshot)| states(&job(change), &[])[0];
        assert_eq!(state(|_| {}), WaitingForItems);
        assert_eq!(state(|job| (job.counts.buffered, job.ready) = (9, 9)), BetweenItems);
        assert_eq!(state(|job| (job.counts.buffered, job.in_backoff) = (9, 9)), WaitingForBackoff);
        assert_eq!(state(|job| (job.counts.buffered, job.gathering) = (9, 9)), WaitingForBatch);
        assert_eq!(state(|job| (job.ready, job.members[0].is_asking) = (9, false)), NotAsking);
        assert_eq!(state(|job| job.members[0].slowed = true), Slowed);
        assert_eq!(state(|job| job.results = Some(ResultsView { full: true, ..Default::default() })), WaitingForRoom);
        let taken = |job: &mut Snapshot| {
            (job.ready, job.permits) =
                (9, Some(PermitsView { limit: 1, holders: vec!["b".into()], waiters: Vec::new() }));
        };
        assert_eq!(state(taken), WaitingForPermit);
    }

    #[test]
    fn a_pod_that_has_crashed_has_no_image_or_is_gone_is_listed_once_and_not_as_working() {
        let busy = job(|job| job.members[0].in_flight = 2);
        let no_image = KnownPod { reason: Some("ImagePullBackOff".into()), ..known("a", Role::Consumer) };
        assert_eq!(states(&busy, &[no_image]), [Missing]);
        assert_eq!(states(&busy, &[known("b", Role::Consumer)]), [Missing, Missing]);
        let restarted = Snapshot { members: vec![busy.members[0].clone(), member("a", Role::Consumer)], ..busy };
        let [row] = &rows(&Status::default(), Some(&restarted), &[known("a", Role::Consumer)])[..] else { panic!() };
        assert_eq!((row.state, row.in_flight), (WaitingForItems, 0));
        assert!(row.reason.as_ref().unwrap().contains("holds 2 items"));
    }

    #[test]
    fn a_pod_that_works_is_up_though_kubernetes_still_sees_it_starting() {
        let starting = [KnownPod { reason: Some("PodInitializing".into()), ..known("a", Role::Consumer) }];
        assert_eq!(states(&job(|_| {}), &starting), [WaitingForItems]);
        assert_eq!(states(&job(|job| job.members[0].is_asking = false), &starting), [Missing]);
    }

    #[test]
    fn a_pod_that_the_autoscaler_has_kept_stands_for_any_index() {
        assert_eq!(states(&job(|job| job.members[0].replica.index = 2), &[]), [WaitingForItems]);
    }

    #[test]
    fn the_producer_that_failed_the_job_has_not_finished_with_or_without_a_sidecar_to_ask() {
        let failed = job(|job| {
            job.members.push(member("p", Role::Producer));
            job.outcome = Some(Outcome::Failed { reason: FailureReason::ProducerFailed, message: String::new() });
            job.notices = vec![Notice {
                number: 1,
                at: 0,
                kind: NoticeKind::CommandFailed,
                pod: "p".into(),
                message: String::new(),
            }];
        });
        assert_eq!(states(&failed, &[]), [Failed, Stopped]);
        let pods =
            [known("p", Role::Producer), known("a", Role::Consumer)].map(|pod| KnownPod { completed: true, ..pod });
        let without = rows(&Status::from_snapshot(&failed, &crate::advice::Address::of_tests()), None, &pods);
        assert_eq!([without[0].state, without[1].state], [Failed, Stopped]);
    }
}

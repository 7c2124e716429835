//! The fifth stage: works out a job's status from what is known of its ledger and its pods.

use std::time::Duration;

use super::error::Trouble;
use super::ledger_state::LedgerState;
use super::pipeline;
use super::pod_summary::{PodPhase, PodSummary};
use crate::crd::{AutoscaleStatus, NO_CONSUMERS, Phase, ProducerConsumer, ROLE_LABEL, Reason, Runtime, Status, now};
use crate::job::{NoticeKind, Role, Snapshot};
use crate::view::text::inert_lines;
use crate::words::steers_terminal;

const MAX_MESSAGE_BYTES: usize = 4096;
/// A pod of this age that runs should have joined its job.
const JOIN_LIMIT: Duration = Duration::from_secs(30);

pub struct Facts<'a> {
    pub job: &'a ProducerConsumer,
    pub neighbours: &'a [&'a ProducerConsumer],
    pub previous: &'a Status,
    pub ledger: &'a LedgerState,
    pub pods: &'a [PodSummary],
    /// What the operator could not do for the job just now.
    pub trouble: Option<&'a Trouble>,
    pub scaled: Option<&'a AutoscaleStatus>,
    pub reserved: u64,
    pub runtime: &'a Runtime,
}

pub fn report(facts: &Facts) -> Status {
    let Facts { job, previous, .. } = facts;
    let mut status = match facts.ledger {
        LedgerState::Present(snapshot) if may_yet_fail(facts, snapshot) => {
            from_ledger(facts, &Snapshot { outcome: None, ..Snapshot::clone(snapshot) })
        }
        LedgerState::Present(snapshot) => from_ledger(facts, snapshot),
        LedgerState::Wiped if previous.phase.is_finished() && previous.results > Some(0) => explained(
            previous,
            previous.phase,
            Reason::StoreWiped,
            "the job's results are gone from ZooKeeper, which has lost its volumes or been replaced",
        ),
        _ if previous.phase.is_finished() => (*previous).clone(),
        LedgerState::Waiting(trouble) | LedgerState::Blocked(trouble) => {
            explained(previous, previous.phase, trouble.reason, &trouble.message)
        }
        LedgerState::Upgrading => explained(
            previous,
            previous.phase,
            Reason::Upgrading,
            "the pods of an older prodcon are finishing their items; the job then goes on with new pods",
        ),
        LedgerState::Succeeded | LedgerState::Wiped => explained(
            previous,
            Phase::Failed,
            Reason::StoreWiped,
            "the job's data is gone from ZooKeeper, which has lost its volumes or been replaced; the counts are the \
             last that were seen. Delete the job and apply it again to start over",
        ),
    };
    if matches!(facts.ledger, LedgerState::Wiped) {
        status.results = status.results.and(Some(0));
    }
    if status.phase.is_finished() {
        explain_stay(facts, &mut status);
    }
    status.observed_generation = job.metadata.generation;
    let is_consumer =
        |pod: &&PodSummary| pod.phase != PodPhase::Ended && pod.replica.is_some_and(|it| it.role == Role::Consumer);
    status.replicas = Some(facts.pods.iter().filter(is_consumer).count() as u32);
    status.selector = Some(format!("{},{ROLE_LABEL}={}", job.pod_selector(), Role::Consumer));
    status.completion_time = status.phase.is_finished().then(|| previous.completion_time.clone().unwrap_or_else(now));
    status.autoscale = facts.scaled.filter(|_| !status.phase.is_finished()).cloned();
    status.reserved_bytes = Some(facts.reserved);
    status.gateway = status.start_time.is_some().then(|| facts.runtime.clone());
    for condition in &mut status.conditions {
        condition.message = printable(&condition.message, MAX_MESSAGE_BYTES);
        condition.observed_generation = job.metadata.generation;
        if let Some(old) =
            previous.conditions.iter().find(|it| it.type_ == condition.type_ && it.status == condition.status)
        {
            condition.last_transition_time = old.last_transition_time.clone();
        }
    }
    status
}

/// A `Lines` command that prints a line too many as it ends fails the job after its last answer.
fn may_yet_fail(facts: &Facts, snapshot: &Snapshot) -> bool {
    let is_ending = |pod: &PodSummary| {
        pod.replica.is_some_and(|it| it.role == Role::Consumer)
            && pod.phase != PodPhase::Ended
            && pod.has_session(snapshot)
    };
    facts.job.spec.consumers.pods.io == crate::crd::Io::Lines
        && snapshot.outcome == Some(crate::job::Outcome::Succeeded)
        && facts.previous.phase != Phase::Succeeded
        && facts.pods.iter().any(is_ending)
}

fn explained(previous: &Status, phase: Phase, reason: Reason, message: &str) -> Status {
    let mut status = Status { phase, ..previous.clone() };
    status.explain(false, &reason.to_string(), message);
    status
}

/// Has the summary of a job that has ended say how it did, and what keeps its time to live from deleting it.
fn explain_stay(facts: &Facts, status: &mut Status) {
    let until = (facts.job.spec.ttl_seconds_after_finished)
        .and_then(|_| pipeline::still_needed(facts.job, status.results.unwrap_or(0), facts.neighbours));
    let Some(end) = status.conditions.iter().find(|condition| condition.status == "True") else { return };
    let message = match until {
        Some(until) => format!("{}; ttlSecondsAfterFinished does not delete it until {until}", end.message),
        None => end.message.clone(),
    };
    if let Some(summary) = status.conditions.iter_mut().find(|condition| condition.type_ == "Ready") {
        summary.message = message;
    }
}

fn from_ledger(facts: &Facts, snapshot: &Snapshot) -> Status {
    let mut status = Status {
        start_time: Some(facts.previous.start_time.clone().unwrap_or_else(now)),
        last_notice: snapshot.notices.iter().map(|notice| notice.number).max().max(facts.previous.last_notice),
        revision: Some(snapshot.revision),
        ..Status::from_snapshot(snapshot, &facts.job.address())
    };
    let notices = status.timeline.iter_mut().map(|notice| &mut notice.message);
    let dead = status.dead_items.iter_mut().flat_map(|dead| [&mut dead.item, &mut dead.reason, &mut dead.output]);
    notices.chain(dead).for_each(|text| *text = inert_lines(text, ""));
    let replaced = pipeline::replaced_upstream(snapshot, facts.neighbours);
    if status.phase.is_finished() || status.phase == Phase::Suspended {
        if let (Some(summary), Some(replaced)) = (status.summary().cloned(), replaced) {
            status.explain(false, &summary.reason, &format!("{}; {}", summary.message, replaced.message));
        }
        return status;
    }
    if let (Some(scaled), Some(ready)) = (facts.scaled, status.conditions.iter_mut().find(|it| it.type_ == "Ready")) {
        let is_only_idle = ready.message.starts_with(NO_CONSUMERS);
        ready.message = if is_only_idle { scaled.to_string() } else { format!("{}; {scaled}", ready.message) };
    }
    let trouble = replaced.or(facts.trouble.cloned()).or_else(|| pod_trouble(facts, snapshot));
    let Some(trouble) = trouble else { return status };
    let message = match status.summary() {
        Some(barrier) if !snapshot.barrier_open => format!("{}; {}", barrier.message, trouble.message),
        _ => trouble.message,
    };
    status.explain(false, &trouble.reason.to_string(), &message);
    status
}

/// The first pod that is in trouble, or else the first that has yet to start.
fn pod_trouble(Facts { job, pods, .. }: &Facts, snapshot: &Snapshot) -> Option<Trouble> {
    // The ledger hears of a pod sooner than the kubelet reports it.
    let has_joined = |pod: &PodSummary| match pod.replica {
        Some(replica) if !snapshot.barrier_open => snapshot.arrived.contains(&replica),
        _ => snapshot.members.iter().any(|member| member.pod == pod.name),
    };
    let mut replicas: Vec<&PodSummary> = pods.iter().filter(|pod| pod.replica.is_some()).collect();
    replicas.sort_by_key(|pod| pod.replica);
    replicas.retain(|pod| !pod.has_trouble(Reason::NodeLost) || pod.replica.is_some_and(|it| !snapshot.is_done(it)));
    replicas.iter().find_map(|pod| pod.trouble.clone().or_else(|| disconnection(job, pod, snapshot))).or_else(|| {
        let pod = replicas.iter().find(|pod| pod.phase == PodPhase::Starting && !has_joined(pod))?;
        Some(Trouble { reason: Reason::PodsStarting, message: format!("pod {} is starting", pod.name) })
    })
}

/// ZooKeeper notices a lost node long before Kubernetes does.
pub fn disconnection(job: &ProducerConsumer, pod: &PodSummary, snapshot: &Snapshot) -> Option<Trouble> {
    let was_lost = snapshot.notices.iter().any(|it| it.kind == NoticeKind::SessionLost && it.pod == pod.name);
    let should_work = pod.phase == PodPhase::Running && !snapshot.is_done(pod.replica?);
    (should_work && (was_lost || pod.age >= JOIN_LIMIT) && !pod.has_session(snapshot)).then(|| {
        let message = format!(
            "pod {} has no ZooKeeper session, so it does no work; check its node, and `{}`",
            pod.name,
            job.address().place.kubectl(&format!("logs {} -c sidecar", pod.name))
        );
        Trouble::new(Reason::PodDisconnected, message)
    })
}

/// Messages quote what commands print, and end up on terminals.
pub fn printable(text: &str, max_bytes: usize) -> String {
    let mut text: String = text.chars().map(|c| if steers_terminal(c) && c != '\n' { ' ' } else { c }).collect();
    if text.len() > max_bytes {
        // The middle goes: a message starts with what failed, and ends with the last thing that it said.
        let half = (max_bytes - 5) / 2;
        text.replace_range(text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half), " ... ");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Outcome, ResultsView};
    use crate::operator::fixtures::{CONSUMER, PRODUCER, job, member, pod, runtime, snapshot};

    const SPEC: &str = "{producers: {demo: {}}, consumers: {demo: {}}}";

    fn status(previous: &Status, ledger: &LedgerState, pods: &[PodSummary]) -> Status {
        status_of(&job(SPEC), previous, ledger, pods)
    }

    fn status_of(job: &ProducerConsumer, previous: &Status, ledger: &LedgerState, pods: &[PodSummary]) -> Status {
        report(&Facts {
            job,
            neighbours: &[],
            previous,
            ledger,
            pods,
            trouble: None,
            scaled: None,
            reserved: 0,
            runtime: &runtime(),
        })
    }

    #[test]
    fn a_job_says_once_that_it_stays_for_its_results_and_tells_of_their_loss() {
        let job = job("{consumers: {demo: {}}, results: {}, ttlSecondsAfterFinished: 0}");
        let with = |count| {
            let results = Some(ResultsView { count, bytes: count, max_bytes: 9, ..ResultsView::default() });
            LedgerState::Present(Snapshot { outcome: Some(Outcome::Succeeded), results, ..snapshot(&job) }.into())
        };
        let says_why = |status: &Status| status.summary().unwrap().message.contains("until its results are taken");
        let kept = status_of(&job, &Status::default(), &with(3), &[]);
        assert!(says_why(&kept));
        let away = LedgerState::Blocked(Trouble { reason: Reason::ZooKeeperUnavailable, message: String::new() });
        assert_eq!(status_of(&job, &kept, &away, &[]), kept);
        assert!(!says_why(&status_of(&job, &kept, &with(0), &[])));

        let wiped = status_of(&job, &kept, &LedgerState::Wiped, &[]);
        assert!(
            wiped.phase == Phase::Succeeded && wiped.has_reason(Reason::StoreWiped) && !says_why(&wiped),
            "{wiped:?}"
        );
        assert_eq!(status_of(&job, &wiped, &LedgerState::Wiped, &[]), wiped);
    }

    #[test]
    fn a_lines_job_has_succeeded_only_once_its_commands_have_ended() {
        let job = job("{consumers: {image: i, command: [cat], io: Lines}}");
        let members = vec![member("c", CONSUMER)];
        let snapshot = Snapshot { outcome: Some(Outcome::Succeeded), closed: true, members, ..snapshot(&job) };
        let seen = LedgerState::Present(snapshot.into());
        for (pod_phase, phase) in [(PodPhase::Running, Phase::Draining), (PodPhase::Ended, Phase::Succeeded)] {
            assert_eq!(status_of(&job, &Status::default(), &seen, &[pod(&job, "c", CONSUMER, pod_phase)]).phase, phase);
        }
    }

    #[test]
    fn the_same_facts_give_the_same_status_at_any_later_time() {
        let seen = LedgerState::Present(snapshot(&job(SPEC)).into());
        let mut first = status(&Status::default(), &seen, &[]);
        let long_ago = k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(Default::default());
        first.conditions.iter_mut().for_each(|condition| condition.last_transition_time = long_ago.clone());
        first.start_time = Some(long_ago);
        assert_eq!(status(&first, &seen, &[]), first);
    }

    #[test]
    fn a_shut_barrier_names_the_pod_and_its_trouble() {
        let job = job(SPEC);
        let snapshot = Snapshot { barrier_open: false, arrived: [PRODUCER].into(), ..snapshot(&job) };
        let mut stuck = pod(&job, "c", CONSUMER, PodPhase::Starting);
        stuck.trouble = Some(Trouble { reason: Reason::PodUnschedulable, message: "pod c cannot be scheduled".into() });
        let status = status(&Status::default(), &LedgerState::Present(snapshot.into()), &[stuck]);
        let ready = status.summary().unwrap();
        assert_eq!((status.phase, ready.reason.as_str()), (Phase::WaitingAtBarrier, "PodUnschedulable"));
        assert!(ready.message.ends_with("waiting for consumer-0; pod c cannot be scheduled"), "{}", ready.message);
    }

    #[test]
    fn a_job_is_not_ready_while_a_pod_that_should_work_has_no_session() {
        let job = job(SPEC);
        let pods = [pod(&job, "p", PRODUCER, PodPhase::Running), pod(&job, "c", CONSUMER, PodPhase::Running)];
        let with = |members| {
            let snapshot = Snapshot { members, finished: [0].into(), ..snapshot(&job) };
            status(&Status::default(), &LedgerState::Present(snapshot.into()), &pods)
        };
        assert_eq!(with(vec![member("c", CONSUMER)]).summary().unwrap().status, "True");
        assert!(with(Vec::new()).has_reason(Reason::PodDisconnected));
        assert!(with(Vec::new()).summary().unwrap().message.ends_with("`kubectl logs c -c sidecar -n team`"));
    }

    #[test]
    fn a_wiped_store_fails_a_running_job_and_leaves_a_finished_one() {
        let mut running = Status { phase: Phase::Running, ..Status::default() };
        running.counts.produced = 7;
        let failed = status(&running, &LedgerState::Wiped, &[]);
        assert_eq!(
            (failed.phase, failed.counts.produced, failed.summary().unwrap().reason.as_str()),
            (Phase::Failed, 7, "StoreWiped")
        );
        let succeeded = Status { phase: Phase::Succeeded, ..Status::default() };
        assert_eq!(status(&succeeded, &LedgerState::Wiped, &[]).phase, Phase::Succeeded);
    }

    #[test]
    fn messages_keep_both_ends_and_no_escape_codes() {
        let text = printable(&format!("start\x1b[2J{}end", "é".repeat(100)), 50);
        assert!(text.len() <= 50 && text.starts_with("start [2J") && text.ends_with("end"), "{text}");
    }
}

//! The third stage: decides which pods to create and which to delete.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ledger_state::LedgerState;
use super::pod::fingerprint;
use super::pod_summary::{PodPhase, PodSummary};
use crate::crd::{Reason, Spec};
use crate::job::{ReplicaId, Role, Snapshot};

/// An ended pod is replaced no younger than this, so that a node which refuses every pod cannot drive a loop.
const MIN_LIFETIME: Duration = Duration::from_secs(5);

/// The kubelet reports late, so a pod that seems not to have started may have done the whole job. Its status is trusted
/// only this long after the job's end.
const REPORT_DELAY: Duration = Duration::from_secs(30);

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub delete: Vec<String>,
    pub create: Vec<ReplicaId>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.delete.is_empty() && self.create.is_empty()
    }
}

/// `ended_for` is the time since the job ended, or zero.
pub fn plan(spec: &Spec, ledger: &LedgerState, pods: &[PodSummary], ended_for: Duration) -> Plan {
    let doomed = |condemns: &dyn Fn(&PodSummary) -> bool| Plan {
        delete: pods.iter().filter(|pod| condemns(pod)).map(|pod| pod.name.clone()).collect(),
        create: Vec::new(),
    };
    let is_refused = spec.unsafe_command().is_some();
    let may_run = |replica: &ReplicaId| !spec.suspend && (replica.role == Role::Producer || !is_refused);
    let mut replica_ids: BTreeSet<ReplicaId> = spec.settings().replica_ids().collect();
    if spec.consumers.autoscale.is_some() {
        replica_ids.retain(|replica| replica.role == Role::Producer);
        replica_ids.extend(autoscaled_consumers(ledger.snapshot(), pods));
    }
    replica_ids.retain(may_run);
    // Workers end by themselves with the job, and their logs stay. One that never started has no logs.
    let after_the_end = |pod: &PodSummary| match pod.replica {
        Some(_) => pod.phase == PodPhase::Starting && ended_for >= REPORT_DELAY,
        None => pod.phase == PodPhase::Ended,
    };
    match ledger {
        LedgerState::Present(snapshot) if snapshot.outcome.is_none() => {
            keep_replicas_running(spec, &replica_ids, snapshot, pods)
        }
        LedgerState::Present(_) | LedgerState::Succeeded => doomed(&after_the_end),
        LedgerState::Wiped | LedgerState::Upgrading => doomed(&|pod| pod.phase != PodPhase::Ended),
        LedgerState::Waiting(_) => Plan::default(),
        // Which replicas have work left is not known, but which are unwanted is.
        LedgerState::Blocked(_) => {
            doomed(&|pod| pod.phase != PodPhase::Ended && pod.replica.is_some_and(|it| !replica_ids.contains(&it)))
        }
    }
}

/// As many as the ledger's settings say. Idle pods go first, so the indexes that stay may have gaps.
fn autoscaled_consumers(job: Option<&Snapshot>, pods: &[PodSummary]) -> BTreeSet<ReplicaId> {
    let is_busy = |replica| {
        job.iter().flat_map(|job| &job.members).any(|it| it.replica == replica && it.alive && it.in_flight > 0)
    };
    let consumers =
        pods.iter().filter_map(|pod| Some((pod.phase, pod.replica.filter(|it| it.role == Role::Consumer)?)));
    let mut best_first: Vec<(PodPhase, ReplicaId)> = consumers.collect();
    best_first.sort_by_key(|(phase, replica)| (!is_busy(*replica), *phase, *replica));
    let present = best_first.into_iter().map(|(_, replica)| replica);
    let Some(job) = job else { return present.collect() };

    let mut chosen = BTreeSet::new();
    for replica in present.chain(job.settings.replica_ids().filter(|it| it.role == Role::Consumer)) {
        if chosen.len() < job.settings.consumers as usize {
            chosen.insert(replica);
        }
    }
    chosen
}

fn keep_replicas_running(spec: &Spec, replica_ids: &BTreeSet<ReplicaId>, job: &Snapshot, pods: &[PodSummary]) -> Plan {
    let (producers, consumers) = (fingerprint(spec, Role::Producer), fingerprint(spec, Role::Consumer));
    let mut vacant: BTreeSet<ReplicaId> =
        replica_ids.iter().filter(|replica| !job.is_done(**replica)).copied().collect();

    let mut best_first: Vec<&PodSummary> = pods.iter().collect();
    best_first.sort_by_key(|pod| (pod.phase, std::cmp::Reverse(pod.age)));
    let mut delete = Vec::new();
    for pod in best_first {
        let keep = match pod.replica {
            None => pod.phase != PodPhase::Ended,
            Some(replica) if job.is_done(replica) => true,
            Some(replica) => {
                let current = if replica.role == Role::Producer { &producers } else { &consumers };
                let is_lost = pod.has_trouble(Reason::NodeLost) && !pod.has_session(job);
                let usable = (pod.phase != PodPhase::Ended && !is_lost) || pod.age < MIN_LIFETIME;
                let upstream = job.upstream.as_ref().filter(|_| replica.role == Role::Producer);
                let may_write = pod.writer >= job.oldest_writer.max(upstream.map_or(0, |it| it.oldest_writer));
                usable && pod.fingerprint == *current && may_write && vacant.remove(&replica)
            }
        };
        if !keep {
            delete.push(pod.name.clone());
        }
    }
    Plan { delete, create: vacant.into_iter().collect() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Outcome, UpstreamState, UpstreamView};
    use crate::operator::error::Trouble;
    use crate::operator::fixtures::{CONSUMER, PRODUCER, job, member, pod, snapshot};

    const SPEC: &str = "{producers: {demo: {}}, consumers: {demo: {}}}";

    fn plan(spec: &Spec, ledger: &LedgerState, pods: &[PodSummary]) -> Plan {
        super::plan(spec, ledger, pods, Duration::ZERO)
    }

    fn expect(delete: &[&str], create: &[ReplicaId]) -> Plan {
        Plan { delete: delete.iter().map(ToString::to_string).collect(), create: create.to_vec() }
    }

    #[test]
    fn fills_each_replica_with_one_pod() {
        let job = job(SPEC);
        let seen = LedgerState::Present(snapshot(&job).into());
        assert_eq!(plan(&job.spec, &seen, &[]), expect(&[], &[PRODUCER, CONSUMER]));
        let pods = [
            pod(&job, "twin", CONSUMER, PodPhase::Starting),
            pod(&job, "c", CONSUMER, PodPhase::Running),
            pod(&job, "extra", ReplicaId { index: 1, ..CONSUMER }, PodPhase::Running),
        ];
        assert_eq!(plan(&job.spec, &seen, &pods), expect(&["extra", "twin"], &[PRODUCER]));
    }

    #[test]
    fn a_changed_role_is_replaced_and_the_other_is_not() {
        let (old, new) = (job(SPEC), job("{producers: {demo: {}}, consumers: {demo: {}, workers: 2}}"));
        let pods = [pod(&old, "p", PRODUCER, PodPhase::Running), pod(&old, "c", CONSUMER, PodPhase::Running)];
        assert_eq!(plan(&new.spec, &LedgerState::Present(snapshot(&new).into()), &pods), expect(&["c"], &[CONSUMER]));
    }

    #[test]
    fn an_older_pod_is_replaced_only_once_the_job_holds_what_it_would_drop() {
        let job = job("{consumers: {demo: {}}}");
        let pods = [PodSummary { writer: 2, ..pod(&job, "c", CONSUMER, PodPhase::Running) }];
        let with = |oldest_writer| LedgerState::Present(Snapshot { oldest_writer, ..snapshot(&job) }.into());
        assert!(plan(&job.spec, &with(2), &pods).is_empty());
        assert_eq!(plan(&job.spec, &with(3), &pods), expect(&["c"], &[CONSUMER]));
    }

    #[test]
    fn an_older_producer_is_replaced_once_the_job_that_it_reads_shuts_it_out() {
        let job = job("{producers: {fromJob: before}, consumers: {demo: {}}}");
        let older = |name, replica| PodSummary { writer: 2, ..pod(&job, name, replica, PodPhase::Running) };
        let upstream = Some(UpstreamView { name: "before".into(), state: UpstreamState::Running, oldest_writer: 3 });
        let seen = LedgerState::Present(Snapshot { upstream, ..snapshot(&job) }.into());
        assert_eq!(plan(&job.spec, &seen, &[older("p", PRODUCER), older("c", CONSUMER)]), expect(&["p"], &[PRODUCER]));
    }

    #[test]
    fn a_command_in_which_an_item_is_code_gets_no_pod_and_keeps_none() {
        let job = job("{producers: {demo: {}}, consumers: {image: i, command: [env, '{}']}}");
        let seen = LedgerState::Present(snapshot(&job).into());
        assert_eq!(plan(&job.spec, &seen, &[]), expect(&[], &[PRODUCER]));
        assert_eq!(plan(&job.spec, &seen, &[pod(&job, "c", CONSUMER, PodPhase::Running)]), expect(&["c"], &[PRODUCER]));
    }

    #[test]
    fn ended_pods_with_work_left_are_replaced_in_time_and_finished_producers_never() {
        let job = job(SPEC);
        let mut snapshot = snapshot(&job);
        snapshot.finished.insert(0);
        let seen = LedgerState::Present(snapshot.into());
        let mut pods = [pod(&job, "p", PRODUCER, PodPhase::Ended), pod(&job, "c", CONSUMER, PodPhase::Ended)];
        assert_eq!(plan(&job.spec, &seen, &pods), expect(&["c"], &[CONSUMER]));
        assert_eq!(plan(&job.spec, &seen, &[]), expect(&[], &[CONSUMER]));
        pods[1].age = Duration::ZERO;
        assert!(plan(&job.spec, &seen, &pods).is_empty());
    }

    #[test]
    fn a_pod_on_a_lost_node_is_replaced_once_its_session_has_ended() {
        let job = job("{consumers: {demo: {}}}");
        let trouble = Some(Trouble::new(Reason::NodeLost, ""));
        let pods = [PodSummary { trouble, ..pod(&job, "c", CONSUMER, PodPhase::Running) }];
        let with = |members| LedgerState::Present(Snapshot { members, ..snapshot(&job) }.into());
        assert!(plan(&job.spec, &with(vec![member("c", CONSUMER)]), &pods).is_empty());
        assert_eq!(plan(&job.spec, &with(Vec::new()), &pods), expect(&["c"], &[CONSUMER]));
    }

    #[test]
    fn the_autoscaler_removes_idle_pods_first_and_fills_the_lowest_gaps() {
        let job = job("{consumers: {demo: {}, autoscale: {}}}");
        let at = |index| ReplicaId { index, ..CONSUMER };
        let pods = [pod(&job, "idle", at(0), PodPhase::Running), pod(&job, "busy", at(5), PodPhase::Running)];
        let scaled_to = |consumers| {
            let busy = crate::job::MemberView { in_flight: 1, ..member("busy", at(5)) };
            let mut snapshot = Snapshot { members: vec![member("idle", at(0)), busy], ..snapshot(&job) };
            snapshot.settings.consumers = consumers;
            plan(&job.spec, &LedgerState::Present(snapshot.into()), &pods)
        };
        assert_eq!(scaled_to(1), expect(&["idle"], &[]));
        assert_eq!(scaled_to(3), expect(&[], &[at(1)]));
        let blocked = LedgerState::Blocked(Trouble::new(Reason::ZooKeeperUnavailable, ""));
        assert!(plan(&job.spec, &blocked, &pods).is_empty());
    }

    #[test]
    fn a_finished_job_keeps_the_pods_that_have_logs() {
        let job = job(SPEC);
        let mut snapshot = snapshot(&job);
        snapshot.outcome = Some(Outcome::Succeeded);
        let pods = [pod(&job, "p", PRODUCER, PodPhase::Ended), pod(&job, "c", CONSUMER, PodPhase::Starting)];
        let seen = LedgerState::Present(snapshot.into());
        assert!(plan(&job.spec, &seen, &pods).is_empty());
        assert_eq!(super::plan(&job.spec, &seen, &pods, REPORT_DELAY), expect(&["c"], &[]));
    }

    #[test]
    fn an_upgrade_of_the_data_removes_the_pods_that_run_and_starts_none() {
        let job = job(SPEC);
        let pods = [pod(&job, "p", PRODUCER, PodPhase::Ended), pod(&job, "c", CONSUMER, PodPhase::Running)];
        assert_eq!(plan(&job.spec, &LedgerState::Upgrading, &pods), expect(&["c"], &[]));
    }

    #[test]
    fn without_zookeeper_pods_are_only_taken_away() {
        let blocked = LedgerState::Blocked(Trouble { reason: Reason::ZooKeeperUnavailable, message: String::new() });
        let mut job = job(SPEC);
        let pods = [pod(&job, "c", CONSUMER, PodPhase::Running)];
        assert!(plan(&job.spec, &blocked, &pods).is_empty());
        job.spec.suspend = true;
        assert_eq!(plan(&job.spec, &blocked, &pods), expect(&["c"], &[]));
    }
}

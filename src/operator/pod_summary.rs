//! A pod, reduced to what the operator decides and reports by.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition, PodStatus};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::containers::MAIN;
use super::error::Trouble;
use super::pod::{FINGERPRINT, WRITER};
use crate::crd::{Reason, replica_of};
use crate::job::ledger::FIRST_WRITER;
use crate::job::{ReplicaId, Snapshot};
use crate::kubernetes::containers;

#[derive(Clone, Debug)]
pub struct PodSummary {
    pub name: String,
    /// `None` for a gateway.
    pub replica: Option<ReplicaId>,
    pub fingerprint: String,
    pub writer: u32,
    pub age: Duration,
    pub phase: PodPhase,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodPhase {
    Running,
    Starting,
    /// The worker will not run again: it has exited 0, or the pod was evicted or refused by its node.
    Ended,
}

impl PodSummary {
    /// `None` for a pod that is being deleted: its replica is free already.
    pub fn of(pod: &Pod, now: Timestamp) -> Option<Self> {
        if pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let created = pod.creation_timestamp().map_or(now, |time| time.0);
        let name = pod.name_any();
        let trouble = pod.status.as_ref().and_then(trouble);
        Some(Self {
            replica: replica_of(pod),
            fingerprint: pod.annotations().get(FINGERPRINT).cloned().unwrap_or_default(),
            writer: pod.annotations().get(WRITER).and_then(|it| it.parse().ok()).unwrap_or(FIRST_WRITER),
            age: now.duration_since(created).try_into().unwrap_or_default(),
            phase: pod.status.as_ref().map_or(PodPhase::Starting, phase),
            trouble: trouble.map(|(reason, what)| Trouble { reason, message: format!("pod {name} {what}") }),
            name,
        })
    }

    pub fn has_trouble(&self, reason: Reason) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.reason == reason)
    }

    pub fn has_session(&self, job: &Snapshot) -> bool {
        job.members.iter().any(|member| member.alive && member.pod == self.name)
    }
}

/// The node controller marks the pods of a node that has stopped reporting as not ready, and changes nothing else. A
/// kubelet that does so gives one of its own reasons.
fn is_on_lost_node(status: &PodStatus) -> bool {
    const KUBELETS: [&str; 5] =
        ["ContainersNotReady", "ReadinessGatesNotReady", "UnknownContainerStatuses", "PodCompleted", "PodFailed"];
    let is_marked = |it: &PodCondition| {
        it.type_ == "Ready" && it.status != "True" && !KUBELETS.contains(&it.reason.as_deref().unwrap_or_default())
    };
    matches!(status.phase.as_deref(), Some("Running" | "Unknown")) && status.conditions.iter().flatten().any(is_marked)
}

/// Drops what [`PodSummary::of`] does not read, which is most of a pod's size in the cache.
pub fn trim(pod: &mut Pod) {
    pod.spec = None;
    pod.metadata.managed_fields = None;
    pod.annotations_mut().retain(|key, _| key == FINGERPRINT || key == WRITER);
    let Some(status) = &mut pod.status else { return };
    let keep = |list: Option<Vec<ContainerStatus>>| {
        let needed = |it: ContainerStatus| ContainerStatus {
            name: it.name,
            image: it.image,
            state: it.state,
            last_state: it.last_state,
            ..ContainerStatus::default()
        };
        list.map(|list| list.into_iter().map(needed).collect())
    };
    *status = PodStatus {
        phase: status.phase.take(),
        reason: status.reason.take(),
        message: status.message.take(),
        conditions: status.conditions.take().map(|all| {
            all.iter().filter(|it| ["PodScheduled", "Ready"].contains(&it.type_.as_str())).cloned().collect()
        }),
        init_container_statuses: keep(status.init_container_statuses.take()),
        container_statuses: keep(status.container_statuses.take()),
        ..PodStatus::default()
    };
}

fn phase(status: &PodStatus) -> PodPhase {
    let main = status.container_statuses.iter().flatten().find(|container| container.name == MAIN);
    let exited_well =
        main.and_then(|main| main.state.as_ref()?.terminated.as_ref()).is_some_and(|end| end.exit_code == 0);
    match status.phase.as_deref() {
        Some("Succeeded" | "Failed") => PodPhase::Ended,
        _ if exited_well => PodPhase::Ended,
        Some("Running") => PodPhase::Running,
        _ => PodPhase::Starting,
    }
}

fn trouble(status: &PodStatus) -> Option<(Reason, String)> {
    let text = |text: &Option<String>| text.as_deref().unwrap_or_default().trim().to_owned();
    if status.phase.as_deref() == Some("Failed") {
        return Some((Reason::PodFailed, format!("has failed: {} {}", text(&status.reason), text(&status.message))));
    }
    if is_on_lost_node(status) {
        let what = "is on a node that has stopped reporting, and is replaced once its ZooKeeper session has ended";
        return Some((Reason::NodeLost, what.into()));
    }
    if let Some(condition) =
        status.conditions.iter().flatten().find(|it| it.type_ == "PodScheduled" && it.status == "False")
    {
        return Some((Reason::PodUnschedulable, format!("cannot be scheduled: {}", text(&condition.message))));
    }
    containers(status).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (name, why) = (&container.name, text(&waiting.message));
        match waiting.reason.as_deref()? {
            "ContainerCreating" | "PodInitializing" => None,
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                Some((Reason::ImageUnavailable, format!("cannot get the image {}: {why}", container.image)))
            }
            "CrashLoopBackOff" => {
                let end = container.last_state.as_ref()?.terminated.as_ref()?;
                let (code, reason, output) = (end.exit_code, text(&end.reason), text(&end.message));
                Some((
                    Reason::PodCrashing,
                    format!("keeps crashing: {name} ended with code {code} ({reason}): {output}"),
                ))
            }
            reason => Some((Reason::PodCannotStart, format!("cannot start {name}: {reason}: {why}"))),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_node_controllers_mark_means_a_lost_node() {
        let is_lost = |phase, ready| {
            let mut pod = serde_json::from_value(json!({"status": {"phase": phase, "conditions": [ready]}})).unwrap();
            trim(&mut pod);
            PodSummary::of(&pod, Timestamp::now()).unwrap().has_trouble(Reason::NodeLost)
        };
        assert!(is_lost("Running", json!({"type": "Ready", "status": "False"})));
        assert!(!is_lost("Running", json!({"type": "Ready", "status": "True"})));
        assert!(!is_lost("Running", json!({"type": "Ready", "status": "False", "reason": "ContainersNotReady"})));
        assert!(!is_lost("Succeeded", json!({"type": "Ready", "status": "False"})));
    }
}

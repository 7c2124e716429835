//! What is reported of a job, and how a snapshot becomes that.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::advice::Address;
use crate::job::items::DeadSample;
use crate::job::{Counts, Notice, Outcome, ReplicaId, ResultsView, Snapshot, UpstreamState, UpstreamView};
use crate::words;

pub const NO_CONSUMERS: &str = "paused: consumers are scaled to 0";

/// How the job is doing. `produced = consumed + buffered + inFlight + dead + dropped`, always.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Where the job is in its life.
    pub phase: Phase,
    #[serde(flatten)]
    pub counts: Counts,
    /// Results that are stored and not taken yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<u64>,
    /// `Ready`, `Complete` and `Failed`. Their messages say what the job waits for, or why it failed.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Consumer pods that have not ended, for `/scale`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// What `consumers.autoscale` has chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<AutoscaleStatus>,
    /// The label selector of the consumer pods, for `/scale`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// When the job's data was created in ZooKeeper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The job's share of its namespace's quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_bytes: Option<u64>,
    /// How `prodcon put`, `close` and `dead` reach the job when none of its pods runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Runtime>,
    /// The job's latest notices, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Notice>,
    /// The first 12 dead items, once the job has ended or has no pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead_items: Vec<DeadSample>,
    /// The number of the job's last notice that has become an Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_notice: Option<u64>,
    /// The commit in ZooKeeper that this status shows, by which `prodcon` tells whether it is older than a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AutoscaleStatus {
    /// Consumer pods that the job should have.
    pub replicas: u32,
    /// Why that many.
    pub message: String,
}

impl fmt::Display for AutoscaleStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "consumers are autoscaled to {}: {}", self.replicas, self.message)
    }
}

/// What the installation decides about prodcon's own containers in a job's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    /// prodcon's image.
    pub image: String,
    /// The pull policy of that image.
    pub image_pull_policy: String,
    /// Secrets of the job's namespace with which to pull it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<String>,
    /// The user and group of the pod. Unset leaves them to the platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_as_user: Option<i64>,
    /// `text` or `json`.
    pub log_format: String,
    /// The keys that the Secret `prodcon-zookeeper` has beyond `hosts`, `auth` and `root`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    WaitingAtBarrier,
    Running,
    Draining,
    Suspended,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn of(snapshot: &Snapshot) -> Self {
        // A queue with no pods is open for puts, and its barrier waits for nobody.
        let (settings, gang) = (&snapshot.settings, snapshot.settings.gang);
        let is_shut =
            !snapshot.barrier_open && (settings.producers.is_some() || settings.consumers + gang.consumers > 0);
        match snapshot.outcome {
            Some(Outcome::Succeeded) => Self::Succeeded,
            Some(Outcome::Failed { .. }) => Self::Failed,
            None if snapshot.settings.suspended => Self::Suspended,
            None if is_shut && snapshot.arrived.is_empty() => Self::Pending,
            None if is_shut => Self::WaitingAtBarrier,
            None if snapshot.closed => Self::Draining,
            None => Self::Running,
        }
    }

    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Running | Self::Draining)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

impl Status {
    pub fn from_snapshot(snapshot: &Snapshot, job: &Address) -> Self {
        let results = snapshot.results.as_ref().map(|results| results.count);
        let mut status = Self { phase: Phase::of(snapshot), counts: snapshot.counts, results, ..Self::default() };
        (status.timeline, status.dead_items) = (snapshot.notices.clone(), snapshot.dead_items.clone());
        let (reason, message) = match &snapshot.outcome {
            Some(Outcome::Failed { reason, message }) => (format!("{reason:?}"), message.clone()),
            _ => (status.phase.to_string(), describe(status.phase, snapshot, job)),
        };
        let message = if status.phase.is_at_work() {
            message + &describe_slowed(snapshot) + &describe_unanswered(snapshot)
        } else {
            message
        };
        status.explain(status.phase.is_at_work(), &reason, &message);
        status
    }

    /// Sets the three conditions from the phase, and from why the job is or is not ready.
    pub fn explain(&mut self, ready: bool, reason: &str, message: &str) {
        let phase = self.phase.to_string();
        let condition = |kind: &str, holds: bool| {
            let speaks = holds || kind == "Ready";
            Condition {
                type_: kind.into(),
                status: if holds { "True" } else { "False" }.into(),
                reason: if speaks { reason } else { &phase }.into(),
                message: if speaks { message } else { "" }.into(),
                last_transition_time: now(),
                observed_generation: None,
            }
        };
        self.conditions = vec![
            condition("Ready", ready),
            condition("Complete", self.phase == Phase::Succeeded),
            condition("Failed", self.phase == Phase::Failed),
        ];
    }

    /// Whether it has succeeded, with no results to be taken and no dead items to be retried or dropped.
    pub fn is_final(&self) -> bool {
        self.phase == Phase::Succeeded && self.results.unwrap_or(0) + self.counts.dead == 0
    }

    /// The `Ready` condition, whose reason and message sum the job up in every phase.
    pub fn summary(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == "Ready")
    }
}

/// The present, to the second, which is all that the API server keeps.
pub fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

fn describe(phase: Phase, snapshot: &Snapshot, job: &Address) -> String {
    let settings = &snapshot.settings;
    let no_permits = snapshot.permits.as_ref().is_some_and(|permits| permits.limit == 0);
    match phase {
        Phase::Succeeded | Phase::Failed => match snapshot.counts {
            Counts { consumed, dead: 0, .. } => format!("{} consumed", words::count(consumed, "item")),
            Counts { consumed, dead, .. } => {
                format!(
                    "{} consumed, and {dead} dead within retry.tolerateDead; `{}` shows them",
                    words::count(consumed, "item"),
                    job.command("dead", &["list"])
                )
            }
        },
        Phase::Suspended => "spec.suspend is true; the buffer is kept".into(),
        Phase::Pending | Phase::WaitingAtBarrier => describe_barrier(snapshot),
        _ if settings.consumers == 0 => NO_CONSUMERS.into(),
        _ if no_permits => "paused: the semaphore has 0 permits".into(),
        Phase::Running if snapshot.lacks_room_for_keys() => {
            "puts wait: the job has accepted buffer.maxKeys items, and takes more once that is raised".into()
        }
        _ if let Some(message) = describe_pipeline(snapshot, job) => message,
        Phase::Draining => "no more items will come; consumers are finishing the rest".into(),
        Phase::Running => match settings.producers {
            None => format!("the queue is open: {}", describe_feeding(job)),
            Some(0) => "paused: producers are scaled to 0".into(),
            Some(_) => "producers and consumers are at work".into(),
        },
    }
}

pub fn describe_feeding(job: &Address) -> String {
    format!("`{}` feeds it lines, and `{}` ends it", job.command("put", &[]), job.command("close", &[]))
}

/// What the job waits for among its neighbours, if anything.
fn describe_pipeline(snapshot: &Snapshot, job: &Address) -> Option<String> {
    let full = snapshot.results.as_ref().filter(|results| results.full).map(|results| {
        let advice = match results {
            ResultsView { reader: Some(name), .. } => format!("the job {name} takes some"),
            ResultsView { awaited: Some(id), .. } => {
                format!(
                    "their reader, which waits for item {id} while items are in backoff, can go on; or raise that limit"
                )
            }
            // A second reader would take the run's place.
            _ if job.is_local() => "the run has passed some on, to its output or to the next job".into(),
            _ => format!(
                "their reader takes some, or that limit is raised; if they have no reader, start `{}`",
                job.command("results", &["--follow", "--take"])
            ),
        };
        format!("paused: the results fill results.maxBytes, so no new item starts until {advice}")
    });
    full.or_else(|| match snapshot.upstream.as_ref().filter(|_| !snapshot.closed)? {
        // A local run stops, and then says how to go on.
        UpstreamView { name, state: UpstreamState::Failed, .. } if job.is_local() => {
            Some(format!("waits for the job {name}, which has failed"))
        }
        UpstreamView { name, state: UpstreamState::Failed, .. } => Some(format!(
            "waits for the job {name}, which has failed; `{}` continues the pipeline",
            job.place.job(name).command("dead", &["retry"])
        )),
        UpstreamView { name, state: UpstreamState::Gone, .. } => {
            Some(format!("the job {name} was deleted before all its results were read; this one finishes what it has"))
        }
        _ => None,
    })
}

fn describe_slowed(snapshot: &Snapshot) -> String {
    let mut slowed = snapshot.members.iter().filter(|member| member.slowed);
    let Some(first) = slowed.next() else { return String::new() };
    let others = match slowed.count() {
        0 => String::new(),
        count => format!(", like {count} more"),
    };
    format!("; {} keeps failing where other pods succeed, so it gets few items{others}", first.pod)
}

fn describe_unanswered(snapshot: &Snapshot) -> String {
    let is_current = |pod: &str| snapshot.members.iter().any(|member| member.unanswered && member.pod == pod);
    (snapshot.notices.iter())
        .rfind(|notice| notice.kind == crate::job::NoticeKind::NoAnswer && is_current(&notice.pod))
        .map(|notice| format!("; in {}, {}", notice.pod, notice.message))
        .unwrap_or_default()
}

fn describe_barrier(snapshot: &Snapshot) -> String {
    const NAMED: usize = 5;
    let (settings, gang) = (&snapshot.settings, snapshot.settings.gang);
    let (producers, consumers) = snapshot.at_barrier();
    let mut message = format!(
        "{producers} of {} producers and {consumers} of {} consumers are at the barrier",
        gang.producers, gang.consumers
    );
    let missing: Vec<ReplicaId> =
        settings.replica_ids().filter(|replica| !snapshot.arrived.contains(replica)).collect();
    if !missing.is_empty() {
        message += &format!("; waiting for {}", words::list(&missing, NAMED));
    }
    if gang.producers > settings.producers.unwrap_or(0) || gang.consumers > settings.consumers {
        message += "; spec.barrier asks for more pods than there are replicas";
    }
    message
}

//! What the operator's unit tests start from.

use serde_json::{Value, json};

use super::pod_summary::{PodPhase, PodSummary};
use crate::crd::{ProducerConsumer, Runtime};
use crate::job::{MemberView, ReplicaId, Role, Snapshot};

pub const PRODUCER: ReplicaId = ReplicaId { role: Role::Producer, index: 0 };
pub const CONSUMER: ReplicaId = ReplicaId { role: Role::Consumer, index: 0 };

pub fn job(spec: &str) -> ProducerConsumer {
    let spec: Value = serde_saphyr::from_str(spec).unwrap();
    let metadata = json!({"name": "job", "namespace": "team", "uid": "uid", "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn runtime() -> Runtime {
    Runtime { image: "prodcon".into(), run_as_user: Some(65532), ..Runtime::default() }
}

pub fn snapshot(job: &ProducerConsumer) -> Snapshot {
    Snapshot::running(job.spec.settings())
}

/// One whose session lives, with nothing done yet.
pub fn member(pod: &str, replica: ReplicaId) -> MemberView {
    let fields = json!({"pod": pod, "seat": replica, "alive": true, "inFlight": 0, "produced": 0, "consumed": 0});
    serde_json::from_value(fields).unwrap()
}

/// An hour-old pod of the current spec.
pub fn pod(job: &ProducerConsumer, name: &str, replica: ReplicaId, phase: PodPhase) -> PodSummary {
    PodSummary {
        writer: crate::job::ledger::WRITER,
        name: name.into(),
        replica: Some(replica),
        fingerprint: super::pod::fingerprint(&job.spec, replica.role),
        age: std::time::Duration::from_secs(3600),
        phase,
        trouble: None,
    }
}

//! The `ProducerConsumer` resource.
//!
//! The Rust types are the one source: the CRD's schema, its defaults and rules, the field reference, and the checks
//! that [`load`] makes without an API server all come from them.

mod bytes;
mod definition;
mod futile;
mod load;
mod pipeline;
mod problem;
mod reason;
mod reference;
mod resolve;
mod rules;
mod spec;
mod status;
mod structure;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::advice::{Address, Options, Place};
use crate::job::{ReplicaId, Role};
pub use bytes::Bytes;
pub use definition::definition;
pub use load::{LoadError, load, load_all};
pub use pipeline::{ReferenceError, check_references};
pub use problem::Problem;
pub use reason::{NEVER_FITS, Reason};
pub use reference::reference;
pub use spec::*;
pub use status::*;

/// The label that holds the job's name, on every pod that works for it.
pub const JOB_LABEL: &str = "prodcon.dev/job";
/// The label that holds a replica's role: `producer` or `consumer`.
pub const ROLE_LABEL: &str = "prodcon.dev/role";
/// The label that holds a replica's index.
pub const INDEX_LABEL: &str = "prodcon.dev/index";

/// The replica that a pod's labels name. A gateway has none.
pub fn replica_of(pod: &Pod) -> Option<ReplicaId> {
    let named = pod.labels().get(ROLE_LABEL)?;
    let role = [Role::Producer, Role::Consumer].into_iter().find(|role| role.to_string() == *named)?;
    Some(ReplicaId { role, index: pod.labels().get(INDEX_LABEL)?.parse().ok()? })
}

impl ProducerConsumer {
    /// For the commands in its status and its Events.
    pub fn address(&self) -> Address {
        let namespace = self.namespace().unwrap_or_default();
        Place::Cluster { namespace, access: Options::default() }.job(&self.name_any())
    }

    /// Selects the pods that are labelled with the job's name.
    pub fn pod_selector(&self) -> String {
        format!("{JOB_LABEL}={}", self.name_any())
    }

    /// A label is not enough: an earlier job may have had the same name.
    pub fn owns(&self, pod: &Pod) -> bool {
        pod.owner_references().iter().any(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }
}

//! The state that the stages share, at three levels: the operator, one watched scope, and one pass.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::core::{DeserializeGuard, NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::error::Error;
use super::memory::Memory;
use super::metrics::Metrics;
use super::quota::{Quota, Reservation};
use super::tenancy::{Tenancy, Tenant};
use crate::crd::{Bytes, ProducerConsumer, Runtime};
use crate::job::Job;

/// A job that does not parse is kept as such, where it would otherwise end the watch of all.
pub type Watched = DeserializeGuard<ProducerConsumer>;

/// What all jobs share.
pub struct Operator {
    pub client: Client,
    pub pod: String,
    pub runtime: Runtime,
    pub tenancy: Tenancy,
    pub metrics: Arc<Metrics>,
    pub namespace_quota: Bytes,
}

/// The jobs and pods of one namespace, or of all.
pub struct Scope {
    pub operator: Arc<Operator>,
    /// `None` is all.
    pub namespace: Option<String>,
    pub quota: Quota,
    pub jobs: Store<Watched>,
    pub pods: Store<Pod>,
    /// By UID.
    pub memories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Memory>>>>,
    /// Asks for a pass over a job.
    pub wake: mpsc::Sender<ObjectRef<Watched>>,
}

impl Scope {
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        let client = self.operator.client.clone();
        match &self.namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    pub fn memory(&self, job: &ProducerConsumer) -> Arc<tokio::sync::Mutex<Memory>> {
        let recall = |uid: &String| {
            let status = job.status.clone().unwrap_or_default();
            self.quota.hold(uid, status.reserved_bytes.unwrap_or(0));
            Arc::new(Memory::from_status(status).into())
        };
        self.memories.lock().entry(job.uid().unwrap_or_default()).or_insert_with_key(recall).clone()
    }

    /// Lets go of all that is kept for jobs that no longer exist.
    pub fn forget_deleted(&self) {
        let existing: HashSet<String> = self.jobs.state().iter().filter_map(|job| job.uid()).collect();
        self.quota.retain(|uid| existing.contains(uid));
        for (uid, _) in self.memories.lock().extract_if(|uid, _| !existing.contains(uid)) {
            self.operator.metrics.forget_job(&uid);
        }
    }
}

pub fn reference(job: &ProducerConsumer) -> ObjectRef<Watched> {
    ObjectRef::new(&job.name_any()).within(&job.namespace().unwrap_or_default())
}

/// One pass over one job.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub scope: &'a Scope,
    pub job: &'a ProducerConsumer,
    pub neighbours: &'a [&'a ProducerConsumer],
    pub tenant: &'a Arc<Tenant>,
}

impl Pass<'_> {
    pub fn uid(&self) -> String {
        self.job.uid().unwrap_or_default()
    }

    /// In the job's namespace.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.scope.operator.client.clone(), &self.job.namespace().unwrap_or_default())
    }

    pub async fn ledger(&self) -> Result<Job, Error> {
        Ok(Job::new(self.tenant.connection.session().await?, &self.tenant.root, &self.uid()))
    }

    /// Asks the API server. While a pass waited, the job may have been changed, or deleted along with its namespace.
    pub async fn is_current(&self) -> Result<bool, Error> {
        let job = self.job;
        let live = self.api::<PartialObjectMeta<ProducerConsumer>>().get_opt(&job.name_any()).await?;
        Ok(live.is_some_and(|live| live.uid() == job.uid() && live.metadata.generation == job.metadata.generation))
    }

    /// Those of all jobs of the namespace, also of the ones that are being deleted.
    pub fn reservations(&self) -> Vec<Reservation> {
        let stored = |job: &Watched| job.0.as_ref().ok()?.status.as_ref()?.reserved_bytes;
        let jobs = self.scope.jobs.state();
        let neighbours = jobs.iter().filter(|other| other.meta().namespace == self.job.metadata.namespace);
        neighbours.filter_map(|other| Some((other.uid()?, stored(other).unwrap_or(0)))).collect()
    }
}

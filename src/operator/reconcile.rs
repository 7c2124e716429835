//! One pass over one job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::controller::Action;
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tracing::{info, warn};

use super::controller::{Memory, Scope, replicas};
use super::ledger::{Look, Sight};
use super::plan::{Plan, plan};
use super::replica::{Life, Replica, Trouble};
use super::report::{Facts, report};
use super::tenancy::Tenant;
use super::{Error, credentials, events, in_words, pipeline, pod};
use crate::crd::{Phase, ProducerConsumer, Status};
use crate::job::ReplicaId;

/// Counts reach the status at most this often. A new phase or generation does at once.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A pass creates and deletes at most this many pods each, so that a huge job takes turns with the others.
const PODS_PER_PASS: usize = 50;
const PARALLEL_REQUESTS: usize = 8;
/// How often a job's Secret is compared with what it should hold.
const CREDENTIALS_INTERVAL: Duration = Duration::from_secs(60);
/// The least time to live of a job with results, in which a command that follows them can learn how it has ended.
const FOLLOWER_GRACE: Duration = Duration::from_secs(10);

pub struct Pass<'a> {
    pub scope: &'a Scope,
    pub job: &'a ProducerConsumer,
    pub neighbours: &'a [&'a ProducerConsumer],
    pub memory: &'a mut Memory,
}

impl Pass<'_> {
    pub async fn run(mut self) -> Result<Action, Error> {
        let tenant = self.tenant().await?;
        let mut pods = self.scope.cached_pods(self.job);
        let (mut sight, mut trouble) = self.look(&tenant, &pods).await;
        let mut steps = plan(&self.job.spec, &sight, &pods, self.ended_for().unwrap_or_default());
        if !steps.is_empty() && self.may_act() {
            // The cache may not show what the last pass did. The ledger is read after the pods, so that a pod which
            // has ended is never taken for one with work left.
            pods = self.live_pods().await?;
            (sight, trouble) = self.look(&tenant, &pods).await;
            steps = plan(&self.job.spec, &sight, &pods, self.ended_for().unwrap_or_default());
            if !self.scope.is_current(self.job).await? {
                return Ok(Action::requeue(STATUS_INTERVAL));
            }
            self.carry_out(&tenant, &steps).await?;
        } else if steps.is_empty() {
            self.memory.refusal = None;
        }

        let trouble = self.memory.refusal.clone().map(|refusal| refusal.trouble).or(trouble);
        let status = report(&Facts {
            job: self.job,
            neighbours: self.neighbours,
            previous: &self.memory.status,
            sight: &sight,
            pods: &pods,
            trouble: trouble.as_ref(),
            reserved: self.scope.quota.held(&self.job.uid().unwrap_or_default()).unwrap_or(0),
            runtime: &self.scope.operator.runtime,
        });
        let held_back = self.publish(status, &sight).await?;
        self.renew_credentials(&tenant, &sight).await;
        // The status that is held back may be one that has results, or is no longer finished.
        let expires = if held_back.is_none() { self.expire(&pods).await? } else { None };

        let routine = Duration::from_secs(match &sight {
            Sight::Succeeded | Sight::Wiped => 60,
            Sight::Seen(_) if self.memory.status.phase == Phase::Succeeded && steps.is_empty() => 60,
            Sight::Waiting(_) => 10,
            Sight::Seen(snapshot) if snapshot.barrier_open && steps.is_empty() => 5,
            Sight::Seen(_) | Sight::Upgrading | Sight::Blocked(_) => 1,
        });
        Ok(Action::requeue([held_back, expires].into_iter().flatten().fold(routine, Duration::min)))
    }

    async fn tenant(&mut self) -> Result<Arc<Tenant>, Error> {
        if let Some(tenant) = &self.memory.tenant {
            return Ok(tenant.clone());
        }
        let (operator, name) = (&self.scope.operator, self.job.namespace().unwrap_or_default());
        let namespace = Api::<PartialObjectMeta<Namespace>>::all(operator.client.clone()).get(&name).await?;
        let tenant = operator.tenancy.tenant(&name, &namespace.uid().unwrap_or_default());
        Ok(self.memory.tenant.insert(tenant).clone())
    }

    async fn look(&mut self, tenant: &Arc<Tenant>, pods: &[Replica]) -> (Sight, Option<Trouble>) {
        let Self { scope, job, neighbours, .. } = *self;
        Look { scope, job, neighbours, tenant, has_pods: !pods.is_empty() }.take(self.memory).await
    }

    async fn live_pods(&self) -> Result<Vec<Replica>, Error> {
        let own = ListParams::default().labels(&self.job.pod_selector());
        Ok(replicas(self.job, &self.api::<Pod>().list(&own).await?))
    }

    /// Pods that were refused are tried again after a growing pause, or when the spec has changed.
    fn may_act(&self) -> bool {
        let generation = self.job.metadata.generation;
        self.memory.refusal.as_ref().is_none_or(|it| it.generation != generation || it.retry_at <= Instant::now())
    }

    async fn carry_out(&mut self, tenant: &Tenant, steps: &Plan) -> Result<(), Error> {
        let pods = self.api::<Pod>();
        let deletions = steps.delete.iter().take(PODS_PER_PASS).cloned().map(|name| delete_pod(&pods, name));
        stream::iter(deletions.collect::<Vec<_>>()).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>().await?;

        let created = async {
            // One pod goes first, so that a job whose pods are refused costs one request per try.
            let Some((first, rest)) = steps.create.split_first() else { return Ok(()) };
            self.write_credentials(tenant).await?;
            self.create_pod(*first).await?;
            let creations: Vec<_> =
                rest.iter().take(PODS_PER_PASS - 1).map(|replica| self.create_pod(*replica)).collect();
            stream::iter(creations).buffered(PARALLEL_REQUESTS).collect::<Vec<_>>().await.into_iter().collect()
        };
        match created.await {
            Ok(()) => self.memory.refusal = None,
            Err(trouble) => {
                warn!("{}", trouble.message);
                self.memory.refuse(trouble, self.job.metadata.generation);
            }
        }
        Ok(())
    }

    async fn create_pod(&self, replica: ReplicaId) -> Result<(), Trouble> {
        let refused = |message| Trouble { reason: "PodRefused", message };
        let suffix = format!("{:05x}", rand::random_range(0..1u32 << 20));
        let pod = pod::replica(self.job, replica, &self.scope.operator.runtime, &suffix)
            .map_err(|error| refused(error.to_string()))?;
        if let Err(error) = self.api().create(&PostParams::default(), &pod).await {
            // Without the random part of the name, the message and so the status stay the same from try to try.
            let cause = in_words(&error).replace(&format!("{replica}-{suffix}"), &replica.to_string());
            return Err(refused(format!("cannot create a pod for {replica}: {cause}")));
        }
        info!(pod = pod.name_any(), "created");
        Ok(())
    }

    async fn write_credentials(&self, tenant: &Tenant) -> Result<(), Trouble> {
        let refused = |cause| Trouble {
            reason: "SecretRefused",
            message: format!("cannot write the Secret {}: {cause}", credentials::SECRET),
        };
        let data = self.scope.operator.tenancy.credentials(tenant).map_err(|error| refused(error.to_string()))?;
        credentials::ensure(&self.api(), data).await.map_err(|error| refused(in_words(&error)))
    }

    /// Restarted sidecars and gateways read the Secret too, long after the job's pods were made.
    async fn renew_credentials(&mut self, tenant: &Tenant, sight: &Sight) {
        let due = self.memory.credentials_checked.is_none_or(|at| at.elapsed() >= CREDENTIALS_INTERVAL);
        if due && matches!(sight, Sight::Seen(_)) {
            self.memory.credentials_checked = Some(Instant::now());
            if let Err(trouble) = self.write_credentials(tenant).await {
                warn!("{}", trouble.message);
            }
        }
    }

    /// Writes the status and its Events if it has changed. If it is too soon for that, says how long to wait.
    async fn publish(&mut self, status: Status, sight: &Sight) -> Result<Option<Duration>, Error> {
        let old = &self.memory.status;
        if status == *old {
            return Ok(None);
        }
        let urgent = status.phase != old.phase || status.observed_generation != old.observed_generation;
        if !urgent && let Some(wait) = self.memory.written.and_then(|at| STATUS_INTERVAL.checked_sub(at.elapsed())) {
            return Ok(Some(wait));
        }
        if status.phase != old.phase {
            info!(phase = %status.phase, produced = status.counts.produced, consumed = status.counts.consumed, dead = status.counts.dead, "phase changed");
        }
        let notices = if let Sight::Seen(snapshot) = sight { snapshot.notices.as_slice() } else { &[] };
        let events = events::between(self.job, old, &status, notices, &self.scope.operator.pod);
        self.write_status(&status).await?;
        (self.memory.status, self.memory.written) = (status, Some(Instant::now()));

        for event in events {
            if self.memory.event_budget.spend(event.reason.as_deref().unwrap_or_default(), Instant::now())
                && let Err(error) = self.api::<Event>().create(&PostParams::default(), &event).await
            {
                warn!(error = in_words(&error), "cannot record an Event");
            }
        }
        Ok(None)
    }

    async fn write_status(&self, status: &Status) -> Result<(), Error> {
        // The test keeps this status off a new job of the same name. A UID in any other kind of patch is ignored.
        let steps = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.job.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(steps).map_err(kube::Error::SerdeError)?);
        let params = PatchParams { field_manager: Some("prodcon".into()), ..PatchParams::default() };
        self.api::<ProducerConsumer>().patch_status(&self.job.name_any(), &params, &patch).await?;
        self.scope.operator.metrics.status_writes.inc();
        Ok(())
    }

    /// Deletes a finished job whose time to live is over and that nothing needs, or says how much of that time is left.
    async fn expire(&self, pods: &[Replica]) -> Result<Option<Duration>, Error> {
        let (Some(ended_for), Some(ttl)) = (self.ended_for(), self.job.spec.ttl_seconds_after_finished) else {
            return Ok(None);
        };
        let results = self.memory.status.results;
        let least = results.map_or(Duration::ZERO, |_| FOLLOWER_GRACE);
        if let Some(left) = Duration::from_secs(ttl.into()).max(least).checked_sub(ended_for) {
            return Ok(Some(left));
        }
        // A command that has just taken the last result still needs its gateway.
        let is_being_read =
            results.is_some() && pods.iter().any(|pod| pod.replica.is_none() && pod.life != Life::Ended);
        if is_being_read || pipeline::still_needed(self.job, results.unwrap_or(0), self.neighbours).is_some() {
            return Ok(None);
        }
        // The version guards against a time to live that has just been raised.
        let preconditions = Preconditions { uid: self.job.uid(), resource_version: self.job.resource_version() };
        let params = DeleteParams::background().preconditions(preconditions);
        match self.api::<ProducerConsumer>().delete(&self.job.name_any(), &params).await {
            Ok(_) => info!("deleted, as its time to live is over"),
            Err(kube::Error::Api(status)) if status.is_conflict() => return Ok(Some(STATUS_INTERVAL)),
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    fn ended_for(&self) -> Option<Duration> {
        let end = self.memory.status.completion_time.as_ref()?;
        Some(Timestamp::now().duration_since(end.0).try_into().unwrap_or_default())
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.scope.operator.client.clone(), &self.job.namespace().unwrap_or_default())
    }
}

async fn delete_pod(pods: &Api<Pod>, name: String) -> Result<(), Error> {
    match pods.delete(&name, &DeleteParams::default()).await {
        Ok(_) => info!(pod = name, "deleted"),
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

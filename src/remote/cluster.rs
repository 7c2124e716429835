//! The jobs of one namespace, reached with the user's own rights there: a port forward to a sidecar.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, ResourceExt};
use rand::seq::SliceRandom;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Error, Result};
use crate::api::{self, Client};
use crate::crd::{self, ProducerConsumer, Reason, Status};
use crate::kubernetes::is_denial;
use crate::operator::gateway_pod;
use crate::view::text::inert;
use crate::view::{JobView, KnownPod};

/// The sidecar that was picked may be frozen.
const SNAPSHOT_LIMIT: Duration = Duration::from_secs(3);
const REPORT_LIMIT: Duration = Duration::from_secs(10);
const GATEWAY_START_LIMIT: Duration = Duration::from_secs(120);
/// The node of the pod that was picked may be lost.
const FORWARD_LIMIT: Duration = Duration::from_secs(10);
/// Pods that are tried before a gateway is.
const MAX_PODS_TRIED: usize = 3;
const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);

/// The gateway that one command may start.
#[derive(Default)]
struct Gateway {
    pod: Mutex<Option<String>>,
    /// No gateway can be started any more.
    job_deleted: CancellationToken,
}

#[derive(Clone)]
pub struct Cluster {
    pub jobs: Api<ProducerConsumer>,
    pub pods: Api<Pod>,
    namespace: String,
}

impl Cluster {
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        let jobs = Api::namespaced(client.clone(), namespace);
        Self { jobs, pods: Api::namespaced(client, namespace), namespace: namespace.into() }
    }

    pub async fn job(&self, name: &str) -> Result<ProducerConsumer> {
        let place = || {
            format!(
                "in the namespace {}; `kubectl get prodcon -A` lists all, and -n chooses a namespace",
                self.namespace
            )
        };
        // Only such a name is safe in the request's path.
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        match if is_name { self.jobs.get_opt(name).await? } else { None } {
            Some(job) => Ok(job),
            None if matches!(self.list().await, Err(Error::NotInstalled)) => Err(Error::NotInstalled),
            None => Err(Error::NotFound { name: name.into(), place: place() }),
        }
    }

    /// Gives the operator a moment to report that a failed job is open again, so that the next command does not take
    /// the old failure for a new one.
    pub async fn until_reported(&self, before: &ProducerConsumer) {
        let has_failed = |job: &ProducerConsumer| job.status.as_ref().is_some_and(|it| it.phase == crd::Phase::Failed);
        let is_news = |job: Option<&ProducerConsumer>| !job.is_some_and(has_failed);
        if has_failed(before) {
            let _ = timeout(REPORT_LIMIT, await_condition(self.jobs.clone(), &before.name_any(), is_news)).await;
        }
    }

    /// Tells of each change to a job's summary, until `done` or until only a change to a spec would let it go on.
    pub async fn follow(&self, name: &str, done: impl Fn(&Status) -> bool, tell: impl Fn(&str)) -> Result<Status> {
        let (mut job, mut told) = (self.job(name).await?, String::new());
        loop {
            let status = job.status.clone().unwrap_or_default();
            let message = status.summary().map_or("the operator has not seen the job yet", |summary| &summary.message);
            let news = inert(&format!("{}: {message}", status.phase));
            if news != told {
                tell(&news);
                told = news;
            }
            let is_stuck =
                status.observed_generation == job.metadata.generation && status.has_any_reason(&Reason::NEEDS_EDIT);
            if is_stuck || done(&status) {
                return Ok(status);
            }
            sleep(FOLLOW_INTERVAL).await;
            match self.job(name).await {
                // The job may well outlast a restart of the API server.
                Err(Error::Kubernetes(error)) if !is_denial(&error) => {
                    tell(&format!("cannot see the job, and will keep trying: {error}"));
                }
                seen => job = seen?,
            }
        }
    }

    /// The pods that this very job owns, whatever labels others wear.
    pub async fn pods_of(&self, job: &ProducerConsumer) -> Result<Vec<Pod>> {
        let mut pods = self.pods.list(&ListParams::default().labels(&job.pod_selector())).await?.items;
        pods.retain(|pod| job.owns(pod));
        Ok(pods)
    }

    pub(super) async fn list(&self) -> Result<Vec<JobView>> {
        let view = |job: ProducerConsumer| JobView::new(&job.name_any(), job.spec.owner(), job.status, None, &[]);
        match self.jobs.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Error::NotInstalled),
            jobs => Ok(jobs?.into_iter().map(view).collect()),
        }
    }

    pub(super) async fn look(&self, name: &str, kept: &mut Option<(String, Client)>) -> Result<JobView> {
        let job = self.job(name).await?;
        let (pods, uid) = (self.pods_of(&job).await?, job.uid().unwrap_or_default());
        kept.take_if(|(kept_uid, _)| *kept_uid != uid);
        let (mut live, mut live_error) = (None, None);
        if pods.iter().any(is_serving) {
            let (_, client) = kept.get_or_insert_with(|| (uid, self.client(&job, None)));
            // The kept connection may lead to a pod that has just gone.
            let snapshot =
                timeout(SNAPSHOT_LIMIT, api::insist(Some(Duration::from_millis(1)), || client.snapshot())).await;
            match snapshot {
                Ok(Ok(snapshot)) => live = Some(snapshot),
                Ok(Err(error)) => live_error = Some(error.to_string()),
                Err(_) => live_error = Some("the sidecar is slow to answer, as when ZooKeeper is away".into()),
            }
        }
        let known: Vec<KnownPod> = pods.iter().filter_map(known).collect();
        let mut view = JobView::new(name, job.spec.owner(), job.status, live, &known);
        view.from_job = job.spec.upstream().map(Into::into);
        if job.spec.results.is_some() && view.reader.is_none() {
            view.reader = self.reader_of(name).await;
        }
        // The sidecars of a job that has ended are gone before Kubernetes says so.
        Ok(JobView { live_error: live_error.filter(|_| !view.phase.is_finished()), ..view })
    }

    /// Of several jobs that ask to read its results, the one that has started.
    async fn reader_of(&self, name: &str) -> Option<String> {
        let reads = |job: &ProducerConsumer| job.spec.upstream() == Some(name);
        let readers = self.jobs.list(&ListParams::default()).await.ok()?.into_iter().filter(reads);
        readers.min_by_key(|job| job.status.as_ref().is_none_or(|status| status.start_time.is_none()))?.metadata.name
    }

    pub(super) async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        let job = self.job(name).await?;
        if job.status.as_ref().is_some_and(|status| status.has_reason(Reason::StoreWiped)) {
            return Err(Error::Wiped(name.into()));
        }
        let gateway = Arc::new(Gateway::default());
        // Dialling once now turns a lack of rights into a quick, plain error.
        let result = match self.dial(&job, Some(&gateway)).await {
            Ok(_) => {
                let client = self.client(&job, Some(Arc::clone(&gateway)));
                gateway.job_deleted.run_until_cancelled(calls(&client)).await.ok_or(Error::Deleted(name.into()))
            }
            Err(error) => Err(error),
        };
        if let Some(pod) = gateway.pod.lock().await.take() {
            // If this fails, the gateway still exits when idle, and goes with its job.
            let _ = self.pods.delete(&pod, &DeleteParams::default()).await;
        }
        result
    }

    /// A client of one particular pod's sidecar.
    pub fn client_of(&self, pod: String) -> Client {
        let cluster = self.clone();
        Client::new(move || {
            let (cluster, pod) = (cluster.clone(), pod.clone());
            async move { cluster.forward(&pod).await }
        })
    }

    fn client(&self, job: &ProducerConsumer, gateway: Option<Arc<Gateway>>) -> Client {
        let (cluster, job) = (self.clone(), job.clone());
        Client::new(move || {
            let (cluster, job, gateway) = (cluster.clone(), job.clone(), gateway.clone());
            async move { cluster.dial(&job, gateway.as_deref()).await }
        })
    }

    /// Connects to any of the job's sidecars. If none answers, it starts the `gateway`.
    async fn dial(&self, job: &ProducerConsumer, gateway: Option<&Gateway>) -> Result<impl api::Stream + use<>> {
        let mut ours = match gateway {
            Some(gateway) => Some(gateway.pod.lock().await),
            None => None,
        };
        // Somebody else's gateway may be deleted at any moment. Ours outlasts the job's pods, so it comes first.
        let is_ours = |pod: &Pod| ours.as_ref().is_some_and(|ours| **ours == pod.metadata.name);
        let mut pods = self.pods_of(job).await?;
        pods.retain(|pod| is_serving(pod) && !has_finished(pod) && (crd::replica_of(pod).is_some() || is_ours(pod)));
        pods.shuffle(&mut rand::rng());
        pods.sort_by_key(|pod| !is_ours(pod));

        let mut failure = Error::NoPod;
        for pod in pods.iter().take(MAX_PODS_TRIED) {
            // A pod ends some time before Kubernetes says so.
            match self.forward(&pod.name_any()).await {
                Ok(stream) => return Ok(stream),
                Err(Error::Kubernetes(error)) if is_denial(&error) => return Err(error.into()),
                Err(error) => failure = error,
            }
        }
        let (Some(gateway), Some(ours)) = (gateway, &mut ours) else { return Err(failure) };
        let started = self.start_gateway(job, ours).await;
        if matches!(started, Err(Error::Deleted(_))) {
            gateway.job_deleted.cancel();
        }
        self.forward(&started?).await
    }

    async fn forward(&self, pod: &str) -> Result<impl api::Stream + use<>> {
        let forward = timeout(FORWARD_LIMIT, self.pods.portforward(pod, &[api::PORT])).await;
        forward.map_err(std::io::Error::from)??.take_stream(api::PORT).ok_or(Error::NoPod)
    }

    async fn start_gateway(&self, job: &ProducerConsumer, ours: &mut Option<String>) -> Result<String> {
        if let Some(ended) = ours.take() {
            let _ = self.pods.delete(&ended, &DeleteParams::default()).await;
        }
        let (name, uid) = (job.name_any(), job.uid());
        // A job that was applied a moment ago is about to start.
        let started = await_condition(self.jobs.clone(), &name, |job: Option<&ProducerConsumer>| {
            job.is_none_or(|job| job.uid() != uid || gateway_pod(job).is_some())
        });
        let _ = timeout(GATEWAY_START_LIMIT / 4, started).await;
        let job = self.jobs.get_opt(&name).await?.filter(|job| job.uid() == uid);
        let job = job.ok_or_else(|| Error::Deleted(name.clone()))?;
        let pod = gateway_pod(&job).ok_or(Error::NotStarted(name))?;
        let name = ours.insert(self.pods.create(&PostParams::default(), &pod).await?.name_any()).clone();
        let _ = timeout(
            GATEWAY_START_LIMIT,
            await_condition(self.pods.clone(), &name, |pod: Option<&Pod>| pod.is_none_or(is_serving)),
        )
        .await;
        let pod = self.pods.get(&name).await?;
        if is_serving(&pod) {
            Ok(name)
        } else {
            Err(Error::Gateway { pod: name, reason: trouble(&pod).unwrap_or("it is not running".into()) })
        }
    }
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

/// Whether its sidecar runs and is not about to stop.
pub fn is_serving(pod: &Pod) -> bool {
    let runs = |container: &ContainerStatus| {
        container.name == "sidecar" && container.state.as_ref().is_some_and(|state| state.running.is_some())
    };
    pod.metadata.deletion_timestamp.is_none() && containers(pod).any(runs)
}

/// Its sidecar is stopped next.
fn has_finished(pod: &Pod) -> bool {
    let end = containers(pod).find(|it| it.name == "main").and_then(|main| main.state.as_ref()?.terminated.as_ref());
    end.is_some_and(|end| end.exit_code == 0)
}

fn trouble(pod: &Pod) -> Option<String> {
    let waiting = containers(pod).find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    waiting.or_else(|| {
        conditions.filter(|condition| condition.type_ == "PodScheduled").find_map(|condition| condition.reason.clone())
    })
}

fn known(pod: &Pod) -> Option<KnownPod> {
    Some(KnownPod {
        name: pod.name_any(),
        replica: crd::replica_of(pod)?,
        terminating: pod.metadata.deletion_timestamp.is_some(),
        completed: pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded")),
        reason: trouble(pod),
    })
}

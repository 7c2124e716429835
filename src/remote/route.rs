//! The way to one of a job's sidecars, with the user's own rights: a port forward to a pod, or else to a gateway.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use rand::seq::SliceRandom;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::freshness::needs_edit;
use super::{Cluster, Error, Result};
use crate::api::{self, Client};
use crate::crd::{ProducerConsumer, Reason};
use crate::kubernetes::{containers, delete_pod, describe, is_denial};
use crate::operator::{PodPhase, PodSummary, gateway_pod};
use crate::view::text::inert;

/// The sidecar that was picked may be frozen.
pub const SNAPSHOT_LIMIT: Duration = Duration::from_secs(3);
/// A job that was applied a moment ago is about to start.
const JOB_START_LIMIT: Duration = Duration::from_secs(30);
const GATEWAY_START_LIMIT: Duration = Duration::from_secs(120);
const GATEWAY_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The node of the pod that was picked may be lost.
const FORWARD_LIMIT: Duration = Duration::from_secs(10);
/// Pods that are tried before a gateway is.
const MAX_PODS_TRIED: usize = 3;

/// The gateway that one command may start.
#[derive(Default)]
pub struct Gateway {
    pod: Mutex<Option<String>>,
    /// No gateway can be started any more.
    job_deleted: CancellationToken,
}

impl Cluster {
    pub(super) async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        let job = self.job(name).await?;
        if job.status.as_ref().is_some_and(|status| status.has_reason(Reason::StoreWiped)) {
            return Err(Error::Wiped(name.into()));
        }
        let gateway = Arc::new(Gateway::default());
        let session = async {
            // Dialling once now turns a lack of rights into a quick, plain error.
            self.dial(&job, Some(&gateway)).await?;
            let client = self.client(&job, Some(Arc::clone(&gateway)));
            let answer = gateway.job_deleted.run_until_cancelled(calls(&client)).await;
            // With no pod to ask, the next command has only the status to go by.
            if client.has_posted() && gateway.pod.lock().await.is_some() {
                self.report_change(name, &client).await;
            }
            answer.ok_or(Error::Deleted(name.into()))
        };
        let result = session.await;
        if let Some(pod) = gateway.pod.lock().await.take() {
            // If this fails, the gateway still exits when idle, and goes with its job.
            let _ = delete_pod(&self.pods, &pod, None).await;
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

    pub(super) fn client(&self, job: &ProducerConsumer, gateway: Option<Arc<Gateway>>) -> Client {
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
        // The pods of a job that has ended would go in the middle of a call.
        let are_ending = gateway.is_some() && job.status.as_ref().is_some_and(|status| status.phase.is_finished());
        let mut pods = self.pods_of(job).await?;
        pods.retain(|pod| is_serving(pod) && (is_ours(pod) || (!are_ending && is_replica_at_work(pod))));
        pods.shuffle(&mut rand::rng());
        pods.sort_by_key(|pod| !is_ours(pod));

        let mut failure = Error::NoPod;
        for pod in pods.iter().take(MAX_PODS_TRIED) {
            // A pod ends, freezes or is cut off some time before Kubernetes says so.
            let name = pod.name_any();
            match self.forward(&name).await {
                Ok(stream) if gateway.is_none() || is_ours(pod) || self.answers(name).await => return Ok(stream),
                Ok(_) => {}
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

    async fn answers(&self, pod: String) -> bool {
        matches!(timeout(SNAPSHOT_LIMIT, self.client_of(pod).snapshot(crate::job::items::NONE)).await, Ok(Ok(_)))
    }

    async fn forward(&self, pod: &str) -> Result<impl api::Stream + use<>> {
        let forward = timeout(FORWARD_LIMIT, self.pods.portforward(pod, &[api::PORT])).await;
        forward.map_err(std::io::Error::from)??.take_stream(api::PORT).ok_or(Error::NoPod)
    }

    async fn start_gateway(&self, job: &ProducerConsumer, ours: &mut Option<String>) -> Result<String> {
        if let Some(ended) = ours.take() {
            let _ = delete_pod(&self.pods, &ended, None).await;
        }
        let pod = self.until_job_starts(job).await?;
        let pod = self.pods.create(&PostParams::default(), &pod).await;
        let name = ours.insert(pod.map_err(|error| Error::Gateway(describe(&error)))?.name_any());
        self.until_serving(name).await?;
        Ok(name.clone())
    }

    /// Gives the pod for a gateway, which only a job that has started can have.
    async fn until_job_starts(&self, job: &ProducerConsumer) -> Result<Pod> {
        let (name, deadline, mut told) = (job.name_any(), Instant::now() + JOB_START_LIMIT, String::new());
        loop {
            let job = match self.job(&name).await {
                Ok(latest) if latest.uid() == job.uid() => latest,
                Ok(_) | Err(Error::NotFound { .. }) => return Err(Error::Deleted(name)),
                Err(error) => return Err(error),
            };
            if let Some(pod) = gateway_pod(&job) {
                return Ok(pod);
            }
            let why = self.news(&job);
            if needs_edit(&job) || Instant::now() >= deadline {
                return Err(Error::NotStarted { name, why });
            }
            if why != told {
                info!("waiting for the job {name} to start. {why}");
                told = why;
            }
            sleep(GATEWAY_POLL_INTERVAL).await;
        }
    }

    async fn until_serving(&self, name: &str) -> Result<()> {
        let (deadline, mut told) = (Instant::now() + GATEWAY_START_LIMIT, None);
        loop {
            let pod = self.pods.get_opt(name).await?;
            if pod.as_ref().is_some_and(is_serving) {
                return Ok(());
            }
            let state = pod.and_then(|pod| PodSummary::of(&pod, Timestamp::now()));
            let state = state.ok_or_else(|| Error::Gateway(format!("pod {name} was deleted")))?;
            // A node may yet come, and a pull may yet succeed.
            if state.phase == PodPhase::Ended || Instant::now() >= deadline {
                let events = self.place_of(&self.namespace).kubectl(&format!("events --for pod/{name}"));
                let silent = || format!("pod {name} has not started; `{events}` may say why");
                return Err(Error::Gateway(state.trouble.map_or_else(silent, |trouble| trouble.message)));
            }
            if let Some(trouble) = state.trouble.filter(|trouble| told != Some(trouble.reason)) {
                info!("waiting for a gateway: {}", inert(&trouble.message));
                told = Some(trouble.reason);
            }
            sleep(GATEWAY_POLL_INTERVAL).await;
        }
    }
}

/// Whether its sidecar runs and is not about to stop.
pub fn is_serving(pod: &Pod) -> bool {
    let runs = |container: &ContainerStatus| {
        container.name == "sidecar" && container.state.as_ref().is_some_and(|state| state.running.is_some())
    };
    pod.metadata.deletion_timestamp.is_none() && pod.status.iter().flat_map(containers).any(runs)
}

fn is_replica_at_work(pod: &Pod) -> bool {
    PodSummary::of(pod, Timestamp::now())
        .is_some_and(|pod| pod.replica.is_some() && pod.phase != PodPhase::Ended && !pod.has_trouble(Reason::NodeLost))
}

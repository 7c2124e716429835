//! Finishes the updates of the bundled ZooKeeper that its StatefulSet cannot.
//!
//! A StatefulSet replaces one server and waits until that is ready, which takes a quorum. None can form if the old
//! servers are broken, or trust other certificates than the new one. Those are deleted here, and so replaced together.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use tracing::{info, warn};

use super::Error;
use crate::crd::{JOB_LABEL, ProducerConsumer};
use crate::kubernetes::delete_pod;

/// The annotation that names a server's Secret for TLS. Those of release 0.1.0 have none.
const TLS_SECRET: &str = "prodcon.dev/tls";
const CHECK_INTERVAL: Duration = Duration::from_secs(4);
/// Far longer than an election, during which no server is ready.
const BROKEN_AFTER: Duration = Duration::from_secs(20);
/// How long all jobs wait for the slowest pod to leave.
const DRAIN_LIMIT: Duration = Duration::from_secs(120);

pub struct Rollout {
    pub client: Client,
    pub stateful_set: String,
    /// Where jobs run. Empty is everywhere.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, Default)]
struct Server {
    name: String,
    uid: Option<String>,
    is_updated: bool,
    has_started: bool,
    /// `None` while it is ready.
    unready_for: Option<Duration>,
    tls_secret: Option<String>,
}

impl Rollout {
    pub async fn run(&self) {
        let mut draining_since = None;
        loop {
            if let Err(error) = self.step(&mut draining_since).await {
                warn!(%error, "cannot follow the update of ZooKeeper's servers, and will try again");
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    async fn step(&self, draining_since: &mut Option<Instant>) -> Result<(), Error> {
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        let servers = self.servers(&pods).await?;
        let obstacles = obstacles(&servers);
        // Pods without TLS can hand in their work only while these servers last.
        if obstacles.iter().any(|server| server.tls_secret.is_none() && server.unready_for.is_none()) {
            let has_time = draining_since.get_or_insert_with(Instant::now).elapsed() < DRAIN_LIMIT;
            if has_time && self.stop_job_pods().await? > 0 {
                return Ok(());
            }
        }
        for server in obstacles {
            delete_pod(&pods, &server.name, server.uid.clone()).await?;
            info!(pod = server.name, "replacing a ZooKeeper server that cannot form a quorum with the updated ones");
        }
        Ok(())
    }

    /// None unless an update is under way.
    async fn servers(&self, pods: &Api<Pod>) -> Result<Vec<Server>, Error> {
        let sets = Api::<StatefulSet>::default_namespaced(self.client.clone());
        let status = sets.get_opt(&self.stateful_set).await?.and_then(|set| set.status).unwrap_or_default();
        let mut servers = Vec::new();
        if let Some(revision) = status.update_revision.filter(|_| status.updated_replicas != Some(status.replicas)) {
            for index in 0..status.replicas {
                let pod = pods.get_opt(&format!("{}-{index}", self.stateful_set)).await?;
                servers.extend(pod.and_then(|pod| Server::of(&pod, &revision, Timestamp::now())));
            }
        }
        Ok(servers)
    }

    /// Asks every job's pods to leave, and counts those that have not yet.
    async fn stop_job_pods(&self) -> Result<usize, Error> {
        let client = || self.client.clone();
        let scopes: Vec<Api<PartialObjectMeta<Pod>>> = match self.namespaces.as_slice() {
            [] => vec![Api::all(client())],
            names => names.iter().map(|name| Api::namespaced(client(), name)).collect(),
        };
        let unfinished = ListParams::default().labels(JOB_LABEL).fields("status.phase!=Succeeded,status.phase!=Failed");
        let mut left = 0;
        for scope in scopes {
            // Users' own pods have the label too, to pass the NetworkPolicy.
            let is_ours = |pod: &PartialObjectMeta<Pod>| {
                pod.owner_references().iter().any(|owner| owner.kind == ProducerConsumer::kind(&()))
            };
            for pod in scope.list(&unfinished).await?.into_iter().filter(is_ours) {
                left += 1;
                if pod.metadata.deletion_timestamp.is_none() {
                    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
                    delete_pod(&Api::namespaced(client(), &namespace), &name, pod.uid()).await?;
                    info!(namespace, pod = name, "deleted, to be replaced once ZooKeeper uses TLS");
                }
            }
        }
        Ok(left)
    }
}

impl Server {
    /// `None` for one that is being deleted.
    fn of(pod: &Pod, revision: &str, now: Timestamp) -> Option<Self> {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let ready = status.conditions.iter().flatten().find(|it| it.type_ == "Ready");
        let since = ready.and_then(|it| it.last_transition_time.clone()).or(pod.creation_timestamp())?;
        let is_ready = ready.is_some_and(|it| it.status == "True");
        Some(Self {
            name: pod.name_any(),
            uid: pod.uid(),
            is_updated: pod.labels().get("controller-revision-hash").is_some_and(|hash| hash == revision),
            has_started: status
                .container_statuses
                .iter()
                .flatten()
                .any(|it| it.name == "zookeeper" && it.started == Some(true)),
            unready_for: (!is_ready).then(|| now.duration_since(since.0).try_into().unwrap_or_default()),
            tls_secret: pod.annotations().get(TLS_SECRET).cloned(),
        })
    }
}

/// The old servers for which the update would wait for ever. An update that cannot even start a server removes none.
fn obstacles(servers: &[Server]) -> Vec<&Server> {
    let Some(updated) = servers.iter().find(|it| it.is_updated && it.has_started) else { return Vec::new() };
    let cannot_join = |old: &Server| old.tls_secret != updated.tls_secret || old.unready_for >= Some(BROKEN_AFTER);
    servers.iter().filter(|server| !server.is_updated && cannot_join(server)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn old(unready_for: Option<u64>, tls_secret: Option<&str>) -> Server {
        let (unready_for, tls_secret) = (unready_for.map(Duration::from_secs), tls_secret.map(Into::into));
        Server { has_started: true, unready_for, tls_secret, ..Server::default() }
    }

    fn is_removed(old_server: Server, update_starts: bool) -> bool {
        let servers =
            [old_server, Server { is_updated: true, has_started: update_starts, ..old(Some(600), Some("a")) }];
        let obstacles = obstacles(&servers);
        assert!(obstacles.iter().all(|server| !server.is_updated));
        !obstacles.is_empty()
    }

    #[test]
    fn servers_that_work_or_elect_are_left_to_the_stateful_set() {
        assert!(!is_removed(old(None, Some("a")), true));
        assert!(!is_removed(old(Some(5), Some("a")), true));
    }

    #[test]
    fn servers_that_are_broken_or_trust_others_go_once_the_update_has_started_one() {
        for server in [old(Some(60), Some("a")), old(None, Some("b")), old(None, None)] {
            assert!(is_removed(server.clone(), true) && !is_removed(server, false));
        }
    }
}

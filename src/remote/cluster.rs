//! The jobs of one namespace, as Kubernetes shows them to the user.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;

use super::{Error, Result};
use crate::advice::{Options, Place};
use crate::crd::ProducerConsumer;

#[derive(Clone)]
pub struct Cluster {
    pub jobs: Api<ProducerConsumer>,
    pub pods: Api<Pod>,
    pub(super) namespace: String,
    /// The API server's host and port.
    server: String,
    /// How the user has chosen the cluster.
    access: Options,
    /// Its list has the jobs of every namespace.
    pub(super) lists_all: bool,
}

impl Cluster {
    pub fn new(client: kube::Client, namespace: &str, server: &str, access: Options) -> Self {
        let jobs = Api::namespaced(client.clone(), namespace);
        Self {
            jobs,
            pods: Api::namespaced(client, namespace),
            namespace: namespace.into(),
            server: server.into(),
            access,
            lists_all: false,
        }
    }

    pub fn all_namespaces(self) -> Self {
        Self { lists_all: true, ..self }
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> Self {
        // Only such a name is safe in a request's path.
        let namespace = namespace.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "-");
        Self::new(self.jobs.clone().into_client(), &namespace, &self.server, self.access.clone())
    }

    pub(super) fn place_of(&self, namespace: &str) -> Place {
        Place::Cluster { namespace: namespace.into(), access: self.access.clone() }
    }

    pub(super) fn describe(&self) -> String {
        let namespace = if self.lists_all { "all namespaces".into() } else { format!("namespace {}", self.namespace) };
        format!("{namespace} of the cluster at {}", self.server)
    }

    pub async fn job(&self, name: &str) -> Result<ProducerConsumer> {
        let place = || {
            let list = self.access.kubectl("get prodcon -A");
            format!("in the namespace {}; `{list}` lists all, and -n chooses a namespace", self.namespace)
        };
        // Only such a name is safe in a request's path.
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        match if is_name { self.jobs.get_opt(name).await? } else { None } {
            Some(job) => Ok(job),
            None if matches!(self.list().await, Err(Error::NotInstalled)) => Err(Error::NotInstalled),
            None => Err(Error::NotFound { name: name.into(), place: place() }),
        }
    }

    /// The pods that this very job owns, whatever labels other pods have.
    pub async fn pods_of(&self, job: &ProducerConsumer) -> Result<Vec<Pod>> {
        let mut pods = self.pods.list(&ListParams::default().labels(&job.pod_selector())).await?.items;
        pods.retain(|pod| job.owns(pod));
        Ok(pods)
    }
}

use std::net::SocketAddr;
use std::time::Duration;

use crate::crd::Reason;
use crate::{job, kubernetes, recipes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find a Kubernetes cluster: {0}")]
    NoCluster(#[from] kube::config::InferConfigError),
    #[error("{}", kubernetes::describe(.0))]
    Kubernetes(kube::Error),
    #[error(transparent)]
    Session(#[from] recipes::Error),
    #[error("ZooKeeper: {0}")]
    ZooKeeper(#[from] zookeeper_client::Error),
    #[error(transparent)]
    Job(#[from] job::Error),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Deadline(Duration),
    #[error("the Secret {0} has no `key` of 16 bytes or more; restore it from a backup")]
    BadKeys(String),
    #[error("the Secret {0} holds no usable authority; restore it from a backup, or delete it to get a new one")]
    BadAuthority(String),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot serve metrics on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot read {0}: {1}")]
    File(std::path::PathBuf, std::io::Error),
    #[error("another operator has become the leader")]
    Deposed,
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error)
    }
}

/// Something that keeps a job from working, in a condition's terms. Unlike an error, it is for the job's owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub reason: Reason,
    pub message: String,
}

impl Trouble {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

pub async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(deadline, work).await.unwrap_or(Err(Error::Deadline(deadline)))
}

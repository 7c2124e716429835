//! Why a job cannot be reached.

use crate::{job, kubernetes, recipes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no job {name:?} {place}")]
    NotFound { name: String, place: String },
    #[error("nobody runs {name:?} now. To mean a kept run, name it in full: {}", kept.join(", "))]
    NotRunning { name: String, kept: Vec<String> },
    #[error("the run {0} has ended")]
    Stopped(String),
    #[error("the job {name} has not started. {why}")]
    NotStarted { name: String, why: String },
    #[error("the job {0} has been deleted")]
    Deleted(String),
    #[error("the data of the job {0} is gone from ZooKeeper")]
    Wiped(String),
    #[error("none of the job's pods is running")]
    NoPod,
    #[error("the API server or ZooKeeper does not answer")]
    NoAnswer,
    #[error("none of the job's pods answers, and a gateway pod cannot be started in their place: {0}")]
    Gateway(String),
    #[error("{reader} reads the results of {upstream}, which have only one reader; name both to run them again")]
    LacksUpstream { reader: String, upstream: String },
    #[error("this cluster has no ProducerConsumer resource; install prodcon there, or choose another with --context")]
    NotInstalled,
    #[error("{}", kubernetes::describe(.0))]
    Kubernetes(kube::Error),
    #[error(transparent)]
    Job(#[from] job::Error),
    #[error(transparent)]
    Local(#[from] crate::local::Error),
    #[error(transparent)]
    Recipe(#[from] recipes::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(error)
    }
}

impl Error {
    /// Whether the job is known not to be there.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::NotRunning { .. } | Self::Stopped(_))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

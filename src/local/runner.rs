//! One job of a local run, as its replicas know it.

use std::ffi::OsString;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::crd::Spec;
use crate::job::{self, Job, JobRef, Settings, Snapshot, local};
use crate::recipes::Connection;
use crate::sidecar::Variable;

pub struct Runner {
    pub spec: Spec,
    pub uid: String,
    pub connection: Connection,
    /// What tells a sidecar, and a command that uses the recipes, how to reach ZooKeeper.
    pub sidecar_env: Vec<(Variable, OsString)>,
    pub common_env: Vec<(Variable, OsString)>,
    /// Whether a pipe on standard input is for this job. It can serve only one.
    pub has_input_pipe: bool,
    /// Asks the replicas to finish what they hold and leave.
    pub stop: CancellationToken,
}

/// The job's latest snapshot, and a way to ask for a new one at once.
pub struct Looks {
    pub latest: watch::Sender<Snapshot>,
    pub hurry: Notify,
}

impl Runner {
    pub async fn job(&self) -> job::Result<Job> {
        Ok(Job::new(self.connection.session().await?, local::ROOT, &self.uid))
    }

    pub fn settings(&self) -> Settings {
        let upstream = |name: &str| JobRef { name: name.into(), uid: local::sibling(&self.uid, name) };
        Settings { upstream: self.spec.upstream().map(upstream), ..self.spec.settings() }
    }
}

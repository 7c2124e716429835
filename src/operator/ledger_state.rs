//! What a pass knows of a job's data in ZooKeeper.

use super::error::{Error, Trouble};
use crate::crd::Reason;
use crate::job::Snapshot;

pub enum LedgerState {
    Present(Box<Snapshot>),
    /// The job is known to have succeeded and to have no results left, which is final.
    Succeeded,
    /// The job had started, and its ledger is gone.
    Wiped,
    /// The job's data has an older format, and is migrated once the pods that use it have left.
    Upgrading,
    /// The job does not start before another job has changed.
    Waiting(Trouble),
    /// The job cannot be started or read for now.
    Blocked(Trouble),
}

impl LedgerState {
    pub fn unreachable(error: &Error) -> Self {
        tracing::warn!(%error, "cannot reach the job's data");
        let message = format!("the operator cannot reach the job's data in ZooKeeper, and keeps trying: {error}");
        Self::Blocked(Trouble::new(Reason::ZooKeeperUnavailable, message))
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Self::Present(snapshot) = self { Some(snapshot) } else { None }
    }
}

//! The reasons of the `Ready` condition, beyond the name of the phase. docs/operating.md explains each to users.

use std::fmt;

use super::Status;
use crate::job::FailureReason;

/// What `QuotaExceeded` says of a job that is larger than the whole quota.
pub const NEVER_FITS: &str = "it can never fit";

/// The variants' names are what the condition holds, so scripts rely on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The job has failed, and its ledger says why.
    Failure(FailureReason),
    /// The job had started, and its ledger has vanished.
    StoreWiped,
    ZooKeeperUnavailable,
    /// The job's data is about to be migrated.
    Upgrading,
    QuotaExceeded,
    UnsafeCommand,

    /// A job that this one names is on its way.
    WaitingForJob,
    JobMissing,
    JobFailed,
    JobReplaced,
    /// Only a change to the job, or to one that it names, would let it start.
    BadReference,

    SecretRefused,
    PodRefused,
    PodsStarting,
    PodUnschedulable,
    ImageUnavailable,
    PodCannotStart,
    PodCrashing,
    PodFailed,
    /// A pod runs, as far as Kubernetes knows, and has no ZooKeeper session.
    PodDisconnected,
    NodeLost,
}

impl Reason {
    /// Those that are no cause for a warning.
    pub const ROUTINE: [Self; 3] = [Self::PodsStarting, Self::Upgrading, Self::WaitingForJob];
    /// Those that no amount of waiting ends.
    const NEEDS_EDIT: [Self; 2] = [Self::UnsafeCommand, Self::BadReference];
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(reason) => fmt::Debug::fmt(reason, f),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

impl Status {
    pub fn has_reason(&self, reason: Reason) -> bool {
        self.summary().is_some_and(|summary| summary.reason == reason.to_string())
    }

    /// Whether no amount of waiting lets the job go on. One that has started keeps its old size if a new one is too large.
    pub fn needs_edit(&self) -> bool {
        let is_too_large = self.has_reason(Reason::QuotaExceeded)
            && self.summary().is_some_and(|summary| summary.message.contains(NEVER_FITS));
        self.has_any_reason(&Reason::NEEDS_EDIT) || is_too_large && self.start_time.is_none()
    }

    pub fn has_any_reason(&self, reasons: &[Reason]) -> bool {
        reasons.iter().any(|reason| self.has_reason(*reason))
    }
}

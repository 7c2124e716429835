//! What is kept of a job from pass to pass. It is only a cache, so a new operator works without it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::autoscale::History;
use super::error::Trouble;
use super::events::EventBudget;
use super::tenancy::Tenant;
use crate::crd::{AutoscaleStatus, Status};
use crate::job::ResultsView;

pub const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Memory {
    /// The status as last written, which the cache may not show yet.
    pub status: Status,
    pub written: Option<Instant>,
    /// The job's ledger has been made.
    pub started: bool,
    /// Gateways can find the job by its name.
    pub named: bool,
    /// As last seen. The status has only their count.
    pub results: Option<ResultsView>,
    pub load: History,
    /// The autoscaler's last decision.
    pub scaled: Option<AutoscaleStatus>,
    pub tenant: Option<Arc<Tenant>>,
    pub ledger_watch: Option<AbortOnDropHandle<()>>,
    pub credentials_checked: Option<Instant>,
    pub refusal: Option<Refusal>,
    pub event_budget: EventBudget,
    pub failed_passes: u32,
}

/// Why the job's pods could not be created.
pub struct Refusal {
    pub trouble: Trouble,
    generation: Option<i64>,
    retry_at: Instant,
    tries: u32,
}

impl Memory {
    pub fn from_status(status: Status) -> Self {
        Self { started: status.start_time.is_some(), scaled: status.autoscale.clone(), status, ..Self::default() }
    }

    pub fn refuse(&mut self, trouble: Trouble, generation: Option<i64>) {
        let tries = self.refusal.as_ref().map_or(0, |refusal| refusal.tries) + 1;
        self.refusal = Some(Refusal { trouble, generation, retry_at: Instant::now() + backoff(tries), tries });
    }

    /// Pods that were refused are tried again after a growing pause, or when the spec has changed.
    pub fn may_try_pods(&self, generation: Option<i64>) -> bool {
        self.refusal.as_ref().is_none_or(|it| it.generation != generation || it.retry_at <= Instant::now())
    }
}

pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250).saturating_mul(2u32.saturating_pow(failures)).min(MAX_BACKOFF)
}

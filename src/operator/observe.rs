//! The first stage: reads a job's pods and its ledger, and changes nothing.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;

use super::context::Pass;
use super::error::{Error, within};
use super::ledger_state::LedgerState;
use super::memory::Memory;
use super::pod_summary::PodSummary;
use crate::crd::Reason;
use crate::job;

pub const LEDGER_DEADLINE: Duration = Duration::from_secs(15);

pub fn cached_pods(pass: Pass) -> Vec<PodSummary> {
    owned(pass, pass.scope.pods.state().iter().map(Arc::as_ref))
}

pub async fn live_pods(pass: Pass<'_>) -> Result<Vec<PodSummary>, Error> {
    let labelled = ListParams::default().labels(&pass.job.pod_selector());
    Ok(owned(pass, &pass.api::<Pod>().list(&labelled).await?))
}

fn owned<'a>(pass: Pass, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<PodSummary> {
    let now = Timestamp::now();
    pods.into_iter().filter(|pod| pass.job.owns(pod)).filter_map(|pod| PodSummary::of(pod, now)).collect()
}

/// `None` for a job whose ledger has yet to be made.
pub async fn ledger(pass: Pass<'_>, memory: &Memory, pods: &[PodSummary]) -> Option<LedgerState> {
    let status = &memory.status;
    match status.phase {
        _ if status.has_reason(Reason::StoreWiped) => Some(LedgerState::Wiped),
        // A retry in the job that it reads would reopen it.
        _ if status.is_final() && pass.job.spec.upstream().is_none() => Some(LedgerState::Succeeded),
        _ if memory.started || !pods.is_empty() => Some(read_ledger(pass).await),
        _ => None,
    }
}

async fn read_ledger(pass: Pass<'_>) -> LedgerState {
    let read = async {
        // The server may lag behind the one on which a pod has just finished, or the ledger was made.
        pass.tenant.connection.session().await?.client().sync(&pass.tenant.root).await?;
        match pass.ledger().await?.snapshot().await {
            Err(job::Error::Missing) => Ok(LedgerState::Wiped),
            snapshot => Ok(LedgerState::Present(snapshot?.into())),
        }
    };
    within(LEDGER_DEADLINE, read).await.unwrap_or_else(|error| LedgerState::unreachable(&error))
}

//! One pass over one job: the stages, in their order.

use std::time::Duration;

use super::configure::{self, Configured};
use super::context::Pass;
use super::error::{Error, Trouble};
use super::ledger_state::LedgerState;
use super::memory::Memory;
use super::plan::{Plan, plan};
use super::pod_summary::PodSummary;
use super::report::{Facts, disconnection, report};
use super::{apply, expire, observe, publish};
use crate::crd::Phase;

const SOON: Duration = Duration::from_secs(1);

/// What the first three stages have found and decided.
struct Decision {
    pods: Vec<PodSummary>,
    ledger: LedgerState,
    trouble: Option<Trouble>,
    steps: Plan,
}

/// The ledger is read after the pods, so that a pod which has ended is never taken for one with work left.
async fn decide(pass: Pass<'_>, memory: &mut Memory, pods: Vec<PodSummary>) -> Decision {
    let observed = observe::ledger(pass, memory, &pods).await;
    let Configured { ledger, trouble } = configure::run(pass, memory, observed).await;
    let steps = plan(&pass.job.spec, &ledger, &pods, expire::ended_for(&memory.status).unwrap_or_default());
    Decision { pods, ledger, trouble, steps }
}

/// Returns the time until the next pass.
pub async fn run(pass: Pass<'_>, memory: &mut Memory) -> Result<Duration, Error> {
    let job = pass.job;
    let mut decision = decide(pass, memory, observe::cached_pods(pass)).await;
    if decision.steps.is_empty() {
        memory.refusal = None;
    } else if memory.may_try_pods(job.metadata.generation) {
        // The cache may not show what the last pass did, so only a plan that is made from fresh facts is carried out.
        decision = decide(pass, memory, observe::live_pods(pass).await?).await;
        if !pass.is_current().await? {
            return Ok(SOON);
        }
        apply::run(pass, memory, &decision.steps).await?;
    }

    let Decision { mut pods, ledger, trouble, steps } = decision;
    let is_disconnected =
        |pod| ledger.snapshot().is_some_and(|snapshot| disconnection(pass.job, pod, snapshot).is_some());
    // The pod may have been deleted and have left since it was cached. If this pass has deleted it, the status says
    // why.
    if steps.is_empty() && pods.iter().any(is_disconnected) {
        pods = observe::live_pods(pass).await?;
    }
    let status = report(&Facts {
        job,
        neighbours: pass.neighbours,
        previous: &memory.status,
        ledger: &ledger,
        pods: &pods,
        trouble: memory.refusal.as_ref().map(|refusal| &refusal.trouble).or(trouble.as_ref()),
        scaled: memory.scaled.as_ref(),
        reserved: pass.scope.quota.held(&pass.uid()).unwrap_or(0),
        runtime: &pass.scope.operator.runtime,
    });
    let notices = ledger.snapshot().map_or(&[][..], |snapshot| &snapshot.notices);
    let held_back = publish::run(pass, memory, status, notices).await?;
    if matches!(ledger, LedgerState::Present(_) | LedgerState::Succeeded) {
        apply::renew_credentials(pass, memory).await;
    }

    // The status that is held back may be one that has results, or is no longer finished.
    let expires = if held_back.is_none() { expire::run(pass, &memory.status, &pods).await? } else { None };
    let routine = routine_interval(&ledger, memory.status.phase, &steps);
    // The autoscaler measures items in work and times idle pods, which no change of the ledger tells of.
    let has_pods_to_scale =
        memory.scaled.as_ref().is_some_and(|it| it.replicas > 0) && memory.status.phase.is_at_work();
    Ok([held_back, expires, has_pods_to_scale.then_some(SOON)].into_iter().flatten().fold(routine, Duration::min))
}

/// How long a job goes without a pass while no watch tells of a change.
fn routine_interval(ledger: &LedgerState, phase: Phase, steps: &Plan) -> Duration {
    Duration::from_secs(match ledger {
        LedgerState::Succeeded | LedgerState::Wiped => 60,
        LedgerState::Present(_) if phase == Phase::Succeeded && steps.is_empty() => 60,
        LedgerState::Waiting(_) => 10,
        LedgerState::Present(snapshot) if snapshot.barrier_open && steps.is_empty() => 5,
        LedgerState::Present(_) | LedgerState::Upgrading | LedgerState::Blocked(_) => 1,
    })
}

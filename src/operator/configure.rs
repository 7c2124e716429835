//! The second stage: makes the job's ledger, or brings it in line with the spec, within the namespace's quota.

use std::time::Duration;

use kube::ResourceExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::context::{Pass, reference};
use super::error::{Error, Trouble, within};
use super::ledger_state::LedgerState;
use super::memory::Memory;
use super::observe::LEDGER_DEADLINE;
use super::{autoscale, pipeline, quota};
use crate::crd::{Phase, Reason, Spec};
use crate::job::{self, Job, Settings, Snapshot};

/// A busy ledger changes a thousand times in this time, and wakes the operator once.
const WAKE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Configured {
    pub ledger: LedgerState,
    /// A part of the spec that could not be put in force.
    pub trouble: Option<Trouble>,
}

impl From<LedgerState> for Configured {
    fn from(ledger: LedgerState) -> Self {
        Self { ledger, trouble: None }
    }
}

/// `observed` is `None` for a job that has no ledger yet.
pub async fn run(pass: Pass<'_>, memory: &mut Memory, observed: Option<LedgerState>) -> Configured {
    let configure = async {
        match observed {
            None => create(pass, memory).await,
            Some(LedgerState::Present(before))
                if memory.status.phase != Phase::Succeeded || before.upstream.is_some() =>
            {
                update(pass, memory, &before).await
            }
            Some(unchangeable) => Ok(unchangeable.into()),
        }
    };
    let configured = within(LEDGER_DEADLINE, configure).await;
    let configured = configured.unwrap_or_else(|error| LedgerState::unreachable(&error).into());
    keep_track(pass, memory, &configured.ledger);
    configured
}

async fn create(pass: Pass<'_>, memory: &mut Memory) -> Result<Configured, Error> {
    if let Some(trouble) = unsafe_command(&pass.job.spec) {
        return Ok(LedgerState::Blocked(trouble).into());
    }
    // Checked before quota is reserved, since the jobs that this one waits for may need that quota.
    let mut settings = match pipeline::may_start(pass.job, pass.neighbours) {
        Ok(upstream) => Settings { upstream, ..pass.job.spec.settings() },
        Err(trouble) => return Ok(LedgerState::Waiting(trouble).into()),
    };
    if let Err(trouble) = reserve(pass, &settings) {
        return Ok(LedgerState::Blocked(trouble).into());
    }
    if let Some(policy) = &pass.job.spec.consumers.autoscale {
        settings.consumers = policy.min;
    }
    pass.scope.operator.tenancy.admit(pass.tenant).await?;
    let ledger = pass.ledger().await?;
    ledger.create(&settings).await?;
    memory.started = true;
    update(pass, memory, &ledger.snapshot().await?).await
}

async fn update(pass: Pass<'_>, memory: &mut Memory, before: &Snapshot) -> Result<Configured, Error> {
    let mut settings = Settings { upstream: before.settings.upstream.clone(), ..pass.job.spec.settings() };
    let consumers = &pass.job.spec.consumers;
    let decide = |policy| autoscale::decide(policy, consumers.workers, before, &memory.load, Instant::now().into_std());
    let (scaled, load) = consumers.autoscale.as_ref().map(decide).unzip();
    settings.consumers = scaled.as_ref().map_or(settings.consumers, |scaled| scaled.replicas);
    (memory.scaled, memory.load) = (scaled, load.unwrap_or_default());

    let over_quota = if before.outcome.is_none() { reserve(pass, &settings).err() } else { None };
    if over_quota.is_some() || before.outcome.is_some() {
        // The room grows only by what was reserved. That of a failed job is settled when it is reopened.
        settings = quota::no_larger_than(settings, &before.settings);
    }
    if over_quota.is_some()
        && let Err(trouble) = reserve(pass, &settings)
    {
        return Ok(LedgerState::Blocked(trouble).into());
    }
    // An operator that is cut off from the API server may no longer lead, and must not undo its successor's work.
    if settings != before.settings && !pass.is_current().await? {
        settings = before.settings.clone();
    }
    let ledger = match pass.ledger().await?.configure(&settings).await {
        Err(job::Error::OlderMembers) => return Ok(LedgerState::Upgrading.into()),
        snapshot => LedgerState::Present(snapshot?.into()),
    };
    if settings.producers.is_none() && !memory.named {
        pass.ledger().await?.set_name(&pass.job.name_any()).await?;
        memory.named = true;
    }
    Ok(Configured { ledger, trouble: unsafe_command(&pass.job.spec).or(over_quota) })
}

fn reserve(pass: Pass, settings: &Settings) -> Result<(), Trouble> {
    pass.scope.quota.reserve(&pass.uid(), quota::needed(settings), || pass.reservations())
}

/// Watches the ledger while there is one, and gives back the quota that a job no longer needs.
fn keep_track(pass: Pass, memory: &mut Memory, ledger: &LedgerState) {
    match ledger {
        LedgerState::Present(snapshot) => {
            memory.ledger_watch.get_or_insert_with(|| watch(pass));
            memory.results.clone_from(&snapshot.results);
            if let Some(bytes) = quota::left_behind(snapshot) {
                pass.scope.quota.hold(&pass.uid(), bytes);
            }
        }
        LedgerState::Succeeded | LedgerState::Wiped => {
            (memory.ledger_watch, memory.results) = (None, None);
            pass.scope.quota.hold(&pass.uid(), 0);
        }
        LedgerState::Upgrading | LedgerState::Waiting(_) | LedgerState::Blocked(_) => {}
    }
}

/// Asks for a pass whenever the ledger has changed, for as long as the handle is kept.
fn watch(pass: Pass) -> AbortOnDropHandle<()> {
    let (tenant, uid, wake, job) = (pass.tenant.clone(), pass.uid(), pass.scope.wake.clone(), reference(pass.job));
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let earliest = Instant::now() + WAKE_INTERVAL;
            match tenant.connection.session().await {
                // A failure asks for a pass too, which will report it.
                Ok(session) => drop(Job::new(session, &tenant.root, &uid).changed().await),
                Err(_) => sleep(WAKE_INTERVAL).await,
            }
            sleep_until(earliest).await;
            // Sending fails only once the controller has ended.
            let _ = wake.send(job.clone()).await;
        }
    }))
}

fn unsafe_command(spec: &Spec) -> Option<Trouble> {
    let message = format!("no consumer runs until the command is changed: {}", spec.unsafe_command()?);
    Some(Trouble::new(Reason::UnsafeCommand, message))
}

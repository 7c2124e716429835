//! The first stage of a pass: brings the job's ledger in line with its spec, and says what is there.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::controller::{Memory, Scope};
use super::replica::Trouble;
use super::tenancy::Tenant;
use super::{Error, pipeline, quota, within};
use crate::crd::{Phase, ProducerConsumer, Spec, UNSAFE_COMMAND};
use crate::job::{self, Job, Settings, Snapshot};

const DEADLINE: Duration = Duration::from_secs(15);
/// A busy ledger changes a thousand times in this time, and wakes the operator once.
const WAKE_INTERVAL: Duration = Duration::from_secs(1);

pub enum Sight {
    Seen(Box<Snapshot>),
    /// The job is known to have succeeded and to have no results left, which is final.
    Succeeded,
    /// The job had started, and its ledger is gone.
    Wiped,
    /// The job's data has an older format, and is migrated once the pods that use it have left.
    Upgrading,
    /// The job does not start before another job has changed.
    Waiting(Trouble),
    /// The job cannot be started or looked at for now.
    Blocked(Trouble),
}

pub struct Look<'a> {
    pub scope: &'a Scope,
    pub job: &'a ProducerConsumer,
    pub neighbours: &'a [&'a ProducerConsumer],
    pub tenant: &'a Arc<Tenant>,
    pub has_pods: bool,
}

impl Look<'_> {
    /// Also tells of a part of the spec that could not be put in force.
    pub async fn take(&self, memory: &mut Memory) -> (Sight, Option<Trouble>) {
        let status = &memory.status;
        let looked = match status.phase {
            _ if pipeline::is_wiped(status) => Ok((Sight::Wiped, None)),
            Phase::Succeeded if status.results.unwrap_or(0) == 0 => Ok((Sight::Succeeded, None)),
            Phase::Succeeded => within(DEADLINE, self.read()).await.map(|sight| (sight, None)),
            _ => within(DEADLINE, self.configure(memory)).await,
        };
        let (sight, trouble) = looked.unwrap_or_else(|error| {
            warn!(%error, "cannot reach the job's data");
            (Sight::Blocked(unavailable(&error)), None)
        });
        match &sight {
            Sight::Seen(snapshot) => {
                memory.watch.get_or_insert_with(|| self.watch());
                memory.results.clone_from(&snapshot.results);
                if let Some(bytes) = quota::left_behind(snapshot) {
                    self.scope.quota.hold(&self.uid(), bytes);
                }
            }
            Sight::Succeeded | Sight::Wiped => {
                (memory.watch, memory.results) = (None, None);
                self.scope.quota.hold(&self.uid(), 0);
            }
            Sight::Upgrading | Sight::Waiting(_) | Sight::Blocked(_) => {}
        }
        (sight, trouble)
    }

    async fn ledger(&self) -> Result<Job, Error> {
        let session = self.tenant.connection.session().await?;
        // The server may lag behind the one on which a pod has just finished, or the ledger was made.
        session.client().sync(&self.tenant.root).await?;
        Ok(Job::new(session, &self.tenant.root, &self.uid()))
    }

    async fn read(&self) -> Result<Sight, Error> {
        match self.ledger().await?.snapshot().await {
            Err(job::Error::Missing) => Ok(Sight::Wiped),
            snapshot => Ok(Sight::Seen(snapshot?.into())),
        }
    }

    async fn configure(&self, memory: &mut Memory) -> Result<(Sight, Option<Trouble>), Error> {
        let mut settings = self.job.spec.settings();
        let refusal = unsafe_command(&self.job.spec);
        if !memory.started && !self.has_pods {
            if let Some(trouble) = refusal {
                return Ok((Sight::Blocked(trouble), None));
            }
            // Before the quota, which the jobs that it waits for may need.
            settings.upstream = match pipeline::may_start(self.job, self.neighbours) {
                Ok(upstream) => upstream,
                Err(trouble) => return Ok((Sight::Waiting(trouble), None)),
            };
            if let Err(trouble) = self.reserve(&settings) {
                return Ok((Sight::Blocked(trouble), None));
            }
            self.scope.operator.tenancy.admit(self.tenant).await?;
            Job::new(self.tenant.connection.session().await?, &self.tenant.root, &self.uid()).create(&settings).await?;
            memory.started = true;
        }

        let ledger = self.ledger().await?;
        let before = match ledger.snapshot().await {
            Err(job::Error::Missing) => return Ok((Sight::Wiped, None)),
            other => other?,
        };
        settings.upstream.clone_from(&before.settings.upstream);
        let mut trouble = None;
        if before.outcome.is_none() {
            trouble = self.reserve(&settings).err();
        }
        if trouble.is_some() || before.outcome.is_some() {
            // The room grows only by what was reserved. That of a failed job is settled when it is reopened.
            settings.capacity = settings.capacity.min(before.settings.capacity);
            settings.max_bytes = settings.max_bytes.min(before.settings.max_bytes);
            settings.results = settings.results.min(before.settings.results);
        }
        if trouble.is_some()
            && let Err(trouble) = self.reserve(&settings)
        {
            return Ok((Sight::Blocked(trouble), None));
        }
        // An operator that is cut off from the API server may no longer lead, and must not undo its successor's work.
        if settings != before.settings && !self.scope.is_current(self.job).await? {
            settings = before.settings;
        }
        let snapshot = match ledger.configure(&settings).await {
            Err(job::Error::OlderMembers) => return Ok((Sight::Upgrading, None)),
            other => other?,
        };
        Ok((Sight::Seen(snapshot.into()), refusal.or(trouble)))
    }

    fn reserve(&self, settings: &Settings) -> Result<(), Trouble> {
        self.scope.quota.reserve(&self.uid(), quota::needed(settings), || self.scope.reservations(self.job))
    }

    /// Asks for a pass whenever the ledger has changed, for as long as the handle is kept.
    fn watch(&self) -> AbortOnDropHandle<()> {
        let (tenant, uid, waker) = (self.tenant.clone(), self.uid(), self.scope.waker(self.job));
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let earliest = Instant::now() + WAKE_INTERVAL;
                match tenant.connection.session().await {
                    // A failure is news too, which the pass will find and report.
                    Ok(session) => drop(Job::new(session, &tenant.root, &uid).changed().await),
                    Err(_) => sleep(WAKE_INTERVAL).await,
                }
                sleep_until(earliest).await;
                waker.wake().await;
            }
        }))
    }

    fn uid(&self) -> String {
        self.job.uid().unwrap_or_default()
    }
}

fn unsafe_command(spec: &Spec) -> Option<Trouble> {
    let message = format!("no consumer runs until the command is changed: {}", spec.unsafe_command()?);
    Some(Trouble { reason: UNSAFE_COMMAND, message })
}

fn unavailable(error: &Error) -> Trouble {
    let message = format!("the operator cannot reach the job's data in ZooKeeper, and keeps trying: {error}");
    Trouble { reason: "ZooKeeperUnavailable", message }
}

//! Removes the data of deleted jobs and namespaces from ZooKeeper.
//!
//! ZooKeeper is always read before the API server, never a cache. Data is made after its job, so data whose job is
//! then missing belongs to no job that could still come.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::context::{Operator, Scope};
use super::error::{Error, within};
use crate::crd::ProducerConsumer;
use crate::job::Job;

const TICK: Duration = Duration::from_secs(2);
/// Finds what was deleted while no operator ran, and what terminating pods wrote after their job's removal.
const FULL_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A removal that takes longer goes on in the next round.
const DEADLINE: Duration = Duration::from_secs(60);
const PARALLEL_NAMESPACES: usize = 4;

#[derive(Default)]
pub struct Sweeper {
    suspects: Mutex<BTreeSet<String>>,
}

impl Sweeper {
    /// Schedules a sweep of the namespace.
    pub fn suspect(&self, namespace: String) {
        self.suspects.lock().insert(namespace);
    }

    pub async fn run(&self, scope: &Scope) {
        let operator = &scope.operator;
        let mut next_full_sweep = Instant::now();
        loop {
            scope.forget_deleted();
            if next_full_sweep <= Instant::now() {
                let listed = within(DEADLINE, operator.tenancy.secure_root()).await;
                operator.metrics.zookeeper_reachable.set(listed.is_ok().into());
                match listed {
                    Ok(all) => {
                        let watched = |name: &String| scope.namespace.as_ref().is_none_or(|own| own == name);
                        self.suspects.lock().extend(all.into_iter().filter(watched));
                        next_full_sweep = Instant::now() + FULL_SWEEP_INTERVAL;
                    }
                    Err(error) => warn!(%error, "waiting for ZooKeeper"),
                }
            }
            let suspects = std::mem::take(&mut *self.suspects.lock());
            let sweeps = stream::iter(suspects).for_each_concurrent(PARALLEL_NAMESPACES, async |namespace| {
                if let Err(error) = within(DEADLINE, sweep(operator, &namespace)).await {
                    warn!(namespace, %error, "cannot remove the data of deleted jobs yet");
                }
            });
            sweeps.await;
            operator.tenancy.release_idle();
            sleep(TICK).await;
        }
    }
}

async fn sweep(operator: &Operator, name: &str) -> Result<(), Error> {
    let Some(occupant) = operator.tenancy.occupant(name).await? else { return Ok(()) };
    let namespace = Api::<PartialObjectMeta<Namespace>>::all(operator.client.clone()).get_opt(name).await?;
    if namespace.and_then(|namespace| namespace.uid()).as_ref() != Some(&occupant) {
        return operator.tenancy.evict(name, &occupant).await;
    }

    let tenant = operator.tenancy.tenant(name, &occupant);
    let session = tenant.connection.session().await?;
    let stored = Job::list(&session, &tenant.root).await?;
    if stored.is_empty() {
        return Ok(());
    }
    let jobs = Api::<PartialObjectMeta<ProducerConsumer>>::namespaced(operator.client.clone(), name);
    let existing: HashSet<String> =
        jobs.list(&ListParams::default()).await?.iter().filter_map(ResourceExt::uid).collect();
    for uid in stored.iter().filter(|uid| !existing.contains(*uid)) {
        Job::new(session.clone(), &tenant.root, uid).remove().await?;
        operator.metrics.swept_jobs.inc();
        info!(namespace = name, uid, "removed the data of a deleted job");
    }
    Ok(())
}

//! The operator: it gives each job its pods, keeps its live settings in ZooKeeper, and reports its status.
//!
//! It is not on the data path, and pods go on working without it. A *pass* is one reconciliation of one job.
//! The `controller` decides when a job gets a pass, and
//! `reconcile` takes it through these stages. No stage calls a later one.
//!
//! | Stage | Does | Changes |
//! |---|---|---|
//! | `observe` | Reads the job's pods and its ledger | Nothing |
//! | `configure` | Makes the ledger, or stores the live settings and the number that `autoscale` decides | ZooKeeper, the quota |
//! | `plan` | Decides which pods to delete and to create | Nothing: it is pure |
//! | `apply` | Carries the plan out, with the pods that `pod` builds | Pods, the Secret |
//! | `report` | Works out the status | Nothing: it is pure |
//! | `publish` | Writes the status and its Events | The resource |
//! | `expire` | Deletes a job whose time to live is over | The resource |
//!
//! No job has a finalizer: `sweep` finds the data of deleted jobs by UID. Beside the jobs, `certificates` renews the
//! bundled ZooKeeper's certificate, and `rollout` helps an update of its servers past a lost quorum.

mod apply;
mod authority;
mod autoscale;
mod certificates;
mod configure;
mod containers;
mod context;
mod controller;
pub mod credentials;
mod error;
mod events;
mod expire;
#[cfg(test)]
mod fixtures;
mod keys;
mod ledger_state;
mod liveness;
mod memory;
mod metrics;
mod observe;
mod pipeline;
mod plan;
mod pod;
mod pod_summary;
mod publish;
mod quota;
mod reconcile;
mod report;
mod rollout;
mod sweep;
mod tenancy;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::net::TcpListener;
use tracing::{info, warn};

pub use self::error::{Error, Trouble};
pub use self::keys::Identity;
pub use self::pod::gateway_pod;
pub use self::pod_summary::{PodPhase, PodSummary};
pub use self::tenancy::Ensemble;
use self::{certificates::Certificates, context::Operator, keys::Keys};
use self::{metrics::Metrics, rollout::Rollout, tenancy::Tenancy};
use crate::crd::{Bytes, Runtime};
use crate::kubernetes;

const LEASE_SECONDS: u64 = 15;
/// The leader renews its lease this long before it would run out.
const LEASE_GRACE_SECONDS: u64 = 7;
const ELECTION_ROUND: Duration = Duration::from_secs(2);
/// Above the time after which watches are renewed, so only a dead connection is silent for this long.
const API_SILENCE: Duration = Duration::from_secs(watch::RENEWAL_SECONDS as u64 + 10);

pub struct Config {
    /// The start of the names of the Lease and of the Secret with the keys.
    pub name: String,
    /// This process, in the Lease and on Events.
    pub pod: String,
    /// Empty is all.
    pub namespaces: Vec<String>,
    pub namespace_quota: Bytes,
    pub listen: SocketAddr,
    pub ensemble: Ensemble,
    pub runtime: Runtime,
}

/// Takes part in the leader election, and as leader runs the jobs until `shutdown`.
pub async fn run(config: Config, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let mut connection = kube::Config::infer().await?;
    connection.read_timeout = Some(API_SILENCE);
    let client = Client::try_from(connection)?;
    let metrics = Arc::new(Metrics::new());
    let listener = TcpListener::bind(config.listen).await.map_err(|error| Error::Listen(config.listen, error))?;
    tokio::spawn(metrics::serve(listener, metrics.clone()));

    let mut shutdown = std::pin::pin!(shutdown);
    let lease = tokio::select! {
        lease = win_election(&client, &config) => lease,
        () = &mut shutdown => return Ok(()),
    };
    metrics.leader.set(1);
    let (mut leading, renewal) = lease.watch().await;
    let result = tokio::select! {
        result = lead(client, config, metrics) => result,
        // Starting afresh is the sure way to forget all that was remembered as leader.
        _ = leading.wait_for(|leads| !*leads) => Err(Error::Deposed),
        () = shutdown => Ok(()),
    };
    // That releases the lease, so that the next operator need not wait for it to run out.
    drop(leading);
    let _ = tokio::time::timeout(Duration::from_secs(5), renewal).await;
    result
}

/// Each round starts anew: a manager that waits sleeps until the lease runs out, and misses its release.
async fn win_election(client: &Client, config: &Config) -> LeaseManager {
    info!(pod = config.pod, "waiting to become the leader");
    loop {
        let round = async {
            let lease = LeaseManagerBuilder::new(client.clone(), format!("{}-operator", config.name))
                .with_namespace(client.default_namespace())
                .with_identity(&config.pod)
                .with_duration(LEASE_SECONDS)
                .with_grace(LEASE_GRACE_SECONDS)
                .build()
                .await?;
            let won = tokio::time::timeout(ELECTION_ROUND, lease.changed()).await.unwrap_or(Ok(false))?;
            Ok::<_, LeaseManagerError>(won.then_some(lease))
        };
        match round.await {
            Ok(Some(lease)) => {
                info!("elected");
                return lease;
            }
            Ok(None) => {}
            Err(error) => {
                let error = match error {
                    LeaseManagerError::KubeError(error) => kubernetes::describe(&error),
                    other => other.to_string(),
                };
                warn!(error, "cannot take part in the election");
                tokio::time::sleep(ELECTION_ROUND).await;
            }
        }
    }
}

async fn lead(client: Client, config: Config, metrics: Arc<Metrics>) -> Result<(), Error> {
    let (secrets, mut ensemble) = (Api::default_namespaced(client.clone()), config.ensemble);
    let keys = Keys::obtain(&secrets, &format!("{}-keys", config.name)).await?;
    let mut certificates = None;
    if let Some(lifetime) = ensemble.certificate_lifetime {
        let obtained = Certificates::obtain(secrets, &config.name, &ensemble.hosts, lifetime).await?;
        ensemble.trust(&certificates.insert(obtained).authority.certificate)?;
    }
    let rollout = ensemble.bundled.then(|| Rollout {
        client: client.clone(),
        stateful_set: format!("{}-zookeeper", config.name),
        namespaces: config.namespaces.clone(),
    });
    let tenancy = Tenancy::new(ensemble, keys);
    let operator = Arc::new(Operator {
        client,
        pod: config.pod,
        runtime: config.runtime,
        tenancy,
        metrics,
        namespace_quota: config.namespace_quota,
    });
    let mut scopes: Vec<Option<String>> = config.namespaces.into_iter().map(Some).collect();
    if scopes.is_empty() {
        scopes.push(None);
    }
    tokio::join!(
        join_all(scopes.into_iter().map(|namespace| controller::run(operator.clone(), namespace))),
        OptionFuture::from(certificates.as_ref().map(Certificates::keep_fresh)),
        OptionFuture::from(rollout.as_ref().map(Rollout::run)),
    );
    Ok(())
}

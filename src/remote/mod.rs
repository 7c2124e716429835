//! Reaches a job from outside: through the Kubernetes API, or straight through ZooKeeper for a local run.
//!
//! Either way the commands end up as calls to a sidecar, so each is written once.

mod cluster;
mod direct;
mod error;
mod freshness;
mod private;
mod rerun;
mod route;
mod runs;
mod views;

use crate::api::Client;
use crate::crd::{Phase, Status};
use crate::job;
use crate::view::{JobView, Meter};
pub use cluster::Cluster;
pub use direct::Direct;
pub use error::{Error, Result};
pub use freshness::UNREPORTED;
pub use private::Private;
pub use route::is_serving;
pub use runs::ListedRun;
use runs::START_PATIENCE;

const LOOK_LIMIT: std::time::Duration = std::time::Duration::from_secs(6);

/// For commands that show a job. They mark it as out of date rather than wait longer.
pub async fn briefly<T>(look: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(LOOK_LIMIT, look).await.unwrap_or(Err(Error::NoAnswer))
}

/// Where jobs are: a namespace of a cluster, a ZooKeeper that local runs use, or the user's state folder.
#[derive(Clone)]
pub enum Site {
    Cluster(Cluster),
    Direct(Direct),
    Private(Private),
}

impl Site {
    /// Each job, with no more detail than one listing gives.
    pub async fn list(&self) -> Result<Vec<JobView>> {
        let runs = match self {
            Self::Cluster(cluster) => return cluster.list().await,
            Self::Direct(direct) => direct.runs().await?,
            Self::Private(_) => Private::runs()?,
        };
        // Only its UID leads to a run that has stopped, or to each of several with one name.
        Ok(runs.into_iter().map(|listed| JobView { name: listed.run, ..listed.view }).collect())
    }

    /// Whose jobs these are, in words.
    pub fn place(&self) -> String {
        match self {
            Self::Cluster(cluster) => cluster.describe(),
            Self::Direct(_) => "the runs in one ZooKeeper".into(),
            Self::Private(_) => "your runs on this machine".into(),
        }
    }

    /// The name by which [`Self::observe`] finds a job of the list.
    pub fn address(&self, job: &JobView) -> String {
        match (self, &job.namespace) {
            (Self::Cluster(cluster), Some(namespace)) if cluster.lists_all => format!("{namespace}/{}", job.name),
            _ => job.name.clone(),
        }
    }

    /// Gives `calls` a client of one of the job's sidecars, and starts a gateway for it if none runs.
    pub async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        match self {
            Self::Cluster(cluster) => cluster.with_client(name, calls).await,
            Self::Direct(direct) => direct.with_client(name, calls).await,
            Self::Private(private) => private.with_client(name, calls).await,
        }
    }

    pub fn observe(&self, name: &str) -> Observer {
        let (site, name) = match (self, name.split_once('/')) {
            (Self::Cluster(cluster), Some((namespace, name))) if cluster.lists_all => {
                (Self::Cluster(cluster.in_namespace(namespace)), name)
            }
            _ => (self.clone(), name),
        };
        Observer { site, name: name.to_owned(), sidecar: None, meter: Meter::default() }
    }

    /// A name that will go on to mean the job that `name` means now.
    pub async fn identify(&self, name: &str) -> Result<String> {
        match self {
            Self::Cluster(_) => Ok(name.into()),
            Self::Direct(direct) => direct.find(name, START_PATIENCE).await,
            Self::Private(_) => Ok(Private::find(name, START_PATIENCE).await?.uid),
        }
    }

    /// The name that means the job `other` of the same namespace or run as the job `name`.
    pub async fn beside(&self, name: &str, other: &str) -> Result<String> {
        if let Some((namespace, _)) = name.split_once('/') {
            return Ok(format!("{namespace}/{other}"));
        }
        let uid = if name.contains('@') { name.to_owned() } else { self.identify(name).await? };
        Ok(uid.split_once('@').map_or(other.to_owned(), |(_, run)| format!("{other}@{run}")))
    }

    /// Waits until a job on a cluster has started or never can, and logs for what.
    pub async fn until_started(&self, name: &str) -> Result<()> {
        let Self::Cluster(cluster) = self else { return Ok(()) };
        let has_started = |status: &Status| status.start_time.is_some();
        let job = cluster.job(name).await?;
        if !job.status.as_ref().is_some_and(has_started) && !freshness::needs_edit(&job) {
            cluster.follow(name, has_started, |news| tracing::info!("{news}")).await?;
        }
        Ok(())
    }

    /// Has the job's status show what `client` has changed, before the next command reads it.
    pub async fn report_change(&self, name: &str, client: &Client) {
        if let Self::Cluster(cluster) = self {
            cluster.report_change(name, client).await;
        }
    }

    /// Gives the operator a moment to report the job's latest change, and says whether it has.
    pub async fn catch_up(&self, name: &str) -> Result<bool> {
        let Self::Cluster(cluster) = self else { return Ok(true) };
        cluster.catch_up(name).await
    }

    /// Observes one job to its end, whatever other runs have its name.
    pub async fn follow(&self, name: &str) -> Result<Observer> {
        let name = self.identify(name).await?;
        match self {
            Self::Cluster(_) => {}
            Self::Direct(direct) => direct.attend(&name).await?,
            Self::Private(private) => private.attend(&name).await?,
        }
        Ok(self.observe(&name))
    }

    pub async fn close(&self) {
        match self {
            Self::Cluster(_) => {}
            Self::Direct(direct) => direct.close().await,
            Self::Private(private) => private.close().await,
        }
    }
}

/// Reads one job repeatedly. It creates and changes nothing.
pub struct Observer {
    site: Site,
    name: String,
    /// The job's UID, and the connection that is kept between reads.
    sidecar: Option<(String, Client)>,
    meter: Meter,
}

impl Observer {
    pub async fn look_briefly(&mut self) -> Result<JobView> {
        briefly(self.look()).await
    }

    pub async fn look(&mut self) -> Result<JobView> {
        let mut view = match &self.site {
            Site::Cluster(cluster) => cluster.look(&self.name, &mut self.sidecar).await?,
            Site::Direct(direct) => direct.look(&self.name).await?,
            Site::Private(private) => private.look(&self.name).await?,
        };
        // The resource's counts lag, and a rate across the two sources would be wrong.
        if view.live.is_some() && view.phase != Phase::Suspended {
            self.meter.measure(&mut view, job::now_ms());
        }
        Ok(view)
    }
}

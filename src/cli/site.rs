//! The options that say where a job is, as kubectl has them.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::connect;
use crate::advice::{Options, Place};
use crate::api::{self, Client};
use crate::job::local;
use crate::remote::{Cluster, Direct, Private, Site};

/// How long a command keeps trying while no sidecar answers.
pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
/// A sidecar holds a call for as long as ZooKeeper is away.
const CALL_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[group(id = "kubernetes")]
#[command(next_help_heading = "Kubernetes")]
pub struct Kubernetes {
    /// The job's namespace [default: that of the context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig to use [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Kubernetes {
    pub async fn cluster(&self) -> anyhow::Result<Cluster> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
                (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
                (None, None) => kube::Config::infer().await?,
            })
        };
        let mut config = config.await.map_err(|error| {
            anyhow::anyhow!("no cluster to talk to; give --kubeconfig or --context, or --local or --zookeeper for a job of `prodcon run`\n({error})")
        })?;
        // A user would rather get the error of a busy server than wait for kube's 15 retries.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let unusable = |error| anyhow::anyhow!("cannot use the kubeconfig: {}", crate::kubernetes::describe(&error));
        let server = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        let access = Options::default()
            .value("--context", self.context.as_deref())
            .file("--kubeconfig", self.kubeconfig.as_deref());
        Ok(Cluster::new(kube::Client::try_from(config).map_err(unusable)?, &namespace, &server, access))
    }

    /// Merges in the options that were given before the subcommand.
    pub fn fall_back_on(&mut self, earlier: Self) {
        self.namespace = self.namespace.take().or(earlier.namespace);
        self.context = self.context.take().or(earlier.context);
        self.kubeconfig = self.kubeconfig.take().or(earlier.kubeconfig);
    }

    pub fn is_chosen(&self) -> bool {
        self.namespace.is_some() || self.context.is_some() || self.kubeconfig.is_some()
    }
}

/// Where the runs of `prodcon run` are.
#[derive(clap::Args)]
#[group(id = "home")]
pub struct RunsHome {
    /// Your own private runs on this machine, running or kept, whatever PRODCON_ZOOKEEPER says
    #[arg(long, help_heading = "ZooKeeper")]
    local: bool,
    #[command(flatten)]
    pub connect: connect::Args,
}

impl RunsHome {
    pub fn is_private(&self) -> bool {
        self.local || connect::given(&self.connect.zookeeper).is_none()
    }

    /// `None` for private runs.
    pub fn direct(&self) -> anyhow::Result<Option<Direct>> {
        (!self.is_private()).then(|| Ok(Direct::new(self.connect.config()?, self.connect.place()))).transpose()
    }

    pub fn check_run(&self, run: &str) -> anyhow::Result<()> {
        let list = if self.is_private() { Place::Private } else { self.connect.place() }.prodcon("runs");
        anyhow::ensure!(local::is_uid(run), "{run:?} is not a run: give it as NAME@ID, which `{list}` lists");
        Ok(())
    }
}

#[derive(clap::Args)]
#[group(id = "site")]
pub struct Args {
    #[command(flatten)]
    pub kubernetes: Kubernetes,
    #[command(flatten)]
    home: RunsHome,
}

impl Args {
    /// `--zookeeper` means the jobs of `prodcon run`. A Kubernetes option wins, since the other may be a stray variable.
    pub async fn site(&self) -> anyhow::Result<Site> {
        if self.home.local {
            anyhow::ensure!(
                !self.kubernetes.is_chosen(),
                "--local goes with none of --namespace, --context and --kubeconfig"
            );
            return Ok(Site::Private(Private::default()));
        }
        if !self.kubernetes.is_chosen()
            && let Some(direct) = self.home.direct()?
        {
            return Ok(Site::Direct(direct));
        }
        Ok(Site::Cluster(self.kubernetes.cluster().await?))
    }

    pub fn is_loopback_zookeeper(&self) -> bool {
        let address = self.home.connect.zookeeper.as_ref().and_then(|hosts| hosts.parse::<std::net::SocketAddr>().ok());
        !self.kubernetes.is_chosen() && address.is_some_and(|address| address.ip().is_loopback())
    }

    pub async fn with_client<T>(
        &self,
        name: &str,
        calls: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let site = self.site().await?;
        let result = site.with_client(name, calls).await;
        site.close().await;
        result?
    }
}

pub async fn retry<T, F: Future<Output = Result<T, api::Error>>>(call: impl Fn() -> F) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(CALL_LIMIT, api::retry(PATIENCE, call)).await;
    Ok(answer.map_err(|_| {
        anyhow::anyhow!("the job's sidecar has not answered; is ZooKeeper down? Trying again is safe")
    })??)
}

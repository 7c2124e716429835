//! `prodcon operator`

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use super::{connect, replica};
use crate::crd::{Bytes, Runtime};
use crate::operator::{self, Config, Ensemble, Identity};

#[derive(clap::Args)]
pub struct Args {
    /// The start of the names of the operator's Lease and Secrets, in its own namespace
    #[arg(long, default_value = "prodcon")]
    name: String,
    /// This operator's name in the election
    #[arg(long, env = "PRODCON_POD")]
    pod: String,
    /// Run the jobs of this namespace only; can be repeated
    #[arg(long, value_name = "NAMESPACE")]
    watch: Vec<String>,
    /// What the jobs of one namespace may reserve of ZooKeeper's memory
    #[arg(long, default_value = "512Mi", value_name = "BYTES")]
    namespace_quota: Bytes,
    /// Where to serve /metrics and /healthz
    #[arg(long, default_value_t = (Ipv4Addr::UNSPECIFIED, crate::api::HEALTH_PORT).into(), value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The node that holds all data
    #[arg(long, default_value = "/prodcon", value_name = "PATH")]
    root: String,
    /// ZooKeeper is the chart's own: close all of it to others, and finish its updates
    #[arg(long)]
    bundled: bool,
    /// Issue its certificates, each for this long, and connect over TLS
    #[arg(long, value_name = "LIFETIME", value_parser = lifetime, requires = "bundled", conflicts_with = "tls_ca")]
    issue_certificates: Option<Duration>,
    #[command(flatten)]
    pods: PodArgs,
    #[command(flatten)]
    zookeeper: connect::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job pods")]
struct PodArgs {
    /// prodcon's image
    #[arg(long)]
    image: String,
    /// When to pull it
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: String,
    /// A pull secret of each job's namespace; can be repeated
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,
    /// Their user and group, unless the platform chooses
    #[arg(long, value_name = "UID")]
    run_as_user: Option<i64>,
    /// How they write logs
    #[arg(long, default_value = "text", value_parser = ["text", "json"], value_name = "FORMAT")]
    pod_log_format: String,
}

/// Two thirds of the lifetime must outlast the kubelet's delay in delivering a Secret, which is up to 90 s.
fn lifetime(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(180)..=Duration::from_secs(9999 * 24 * 3600);
    Some(connect::duration(text)?).filter(|it| allowed.contains(it)).ok_or("it must be between 3m and 9999d".into())
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (zookeeper, pods) = (self.zookeeper, self.pods);
        let ensemble = Ensemble {
            config: zookeeper.config()?.owner(&self.pod),
            hosts: zookeeper.zookeeper.unwrap_or_default(),
            root: self.root,
            bundled: self.bundled,
            certificate_lifetime: self.issue_certificates,
            authority: None,
            admin: connect::given(&zookeeper.auth).map(Identity::new),
            sasl: connect::given(&zookeeper.sasl).map(Into::into),
            tls_ca: zookeeper.tls_ca,
            tls_cert: zookeeper.tls_cert,
            tls_key: zookeeper.tls_key,
        };
        let runtime = Runtime {
            image: pods.image,
            image_pull_policy: pods.image_pull_policy,
            image_pull_secrets: pods.image_pull_secret,
            run_as_user: pods.run_as_user,
            log_format: pods.pod_log_format,
            extra_keys: ensemble.extra_keys(),
        };
        let Self { name, pod, watch: namespaces, namespace_quota, listen, .. } = self;
        let shutdown = replica::asked_to_stop()?;
        operator::run(Config { name, pod, namespaces, namespace_quota, listen, ensemble, runtime }, shutdown).await?;
        Ok(ExitCode::SUCCESS)
    }
}

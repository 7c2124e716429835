//! The options that say how to reach ZooKeeper.

mod tls;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use crate::advice::{Options, Place};
use crate::operator::Identity;
use crate::recipes::Config;
use crate::sidecar::Variable;

/// The variables that a child command must not inherit.
pub const SECRET_VARIABLES: [&str; 3] = [Variable::Auth.name(), Variable::Sasl.name(), Variable::TlsKey.name()];

#[derive(Clone, clap::Args)]
#[group(id = "connect")]
#[command(next_help_heading = "ZooKeeper")]
pub struct Args {
    /// The servers, as host:port[,host:port...][/chroot]
    #[arg(long, env = Variable::ZooKeeper.name(), value_name = "HOSTS")]
    pub zookeeper: Option<String>,
    /// Digest credentials. New nodes are then closed to other users
    #[arg(long, env = Variable::Auth.name(), hide_env_values = true, value_name = "USER:PASSWORD")]
    pub auth: Option<String>,
    /// SASL (DIGEST-MD5) credentials
    #[arg(long, env = Variable::Sasl.name(), hide_env_values = true, value_name = "USER:PASSWORD")]
    pub sasl: Option<String>,
    /// Connect over TLS, trusting the authorities in this PEM file
    #[arg(long, env = Variable::TlsCa.name(), value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// The client's certificate chain, as PEM
    #[arg(long, env = Variable::TlsCert.name(), value_name = "FILE", requires_all = ["tls_ca", "tls_key"])]
    pub tls_cert: Option<PathBuf>,
    /// The client's private key, as PEM
    #[arg(long, env = Variable::TlsKey.name(), value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// How long a silent client keeps what it holds
    #[arg(long, env = Variable::SessionTimeout.name(), default_value = "10s", value_name = "DURATION", value_parser = duration)]
    pub session_timeout: Duration,
}

impl Args {
    pub fn config(&self) -> anyhow::Result<Config> {
        let hosts = given(&self.zookeeper)
            .context("no ZooKeeper to connect to: give --zookeeper HOSTS or set PRODCON_ZOOKEEPER")?;
        let host = nix::unistd::gethostname().unwrap_or_default();
        let owner = format!("{} pid {}", host.to_string_lossy(), std::process::id());
        let mut config = Config::new(hosts).session_timeout(self.session_timeout).owner(owner);
        if let Some(auth) = given(&self.auth) {
            anyhow::ensure!(auth.contains(':'), "--auth must be USER:PASSWORD");
            config = Identity::new(auth).assume(config);
        }
        if let Some(sasl) = given(&self.sasl) {
            let (user, password) = sasl.split_once(':').context("--sasl must be USER:PASSWORD")?;
            config = config.sasl(user, password);
        }
        if let Some(authorities) = self.tls_ca.clone() {
            let identity = self.tls_cert.clone().zip(self.tls_key.clone()).map(Into::into);
            config = config.tls(tls::Files { authorities, identity }.follow()?);
        }
        Ok(config)
    }

    /// What leads another command to the same servers, as the same user.
    pub fn place(&self) -> Place {
        let options = Options::default()
            .value("--zookeeper", given(&self.zookeeper))
            .secret("--auth", given(&self.auth), Variable::Auth.name())
            .secret("--sasl", given(&self.sasl), Variable::Sasl.name())
            .file("--tls-ca", self.tls_ca.as_deref())
            .file("--tls-cert", self.tls_cert.as_deref())
            .file("--tls-key", self.tls_key.as_deref());
        Place::ZooKeeper(options)
    }
}

/// A variable that is set but empty, as from a Secret's blank key, gives nothing.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

/// Parses a duration such as `500ms` or `1m30s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| match text.parse::<f64>() {
        Ok(number) if number > 0.0 => format!("a duration needs a unit, as in {text}s or {text}ms"),
        _ => format!("{error}; write a duration such as 500ms, 10s or 2m"),
    })
}

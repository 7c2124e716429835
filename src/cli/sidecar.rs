//! `prodcon sidecar`

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;

use super::{connect, listen, replica};
use crate::api;
use crate::job::ReplicaId;
use crate::recipes::Connection;
use crate::sidecar::{self, Variable};

const GATEWAY_IDLE_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The namespace's znode
    #[arg(long, env = Variable::Root.name())]
    root: String,
    /// The job's UID
    #[arg(long, env = Variable::Uid.name())]
    uid: String,
    /// Take no worker, only serve `put`, `close` and `dead`, and exit when idle
    #[arg(long)]
    gateway: bool,
    /// The loopback address of the workload's API
    #[arg(long, default_value_t = (Ipv4Addr::LOCALHOST, api::PORT).into(), value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The address of probes and metrics
    #[arg(long, default_value_t = (Ipv4Addr::UNSPECIFIED, api::HEALTH_PORT).into(), value_name = "ADDRESS")]
    health_listen: SocketAddr,
    /// Serve everything on the listening socket that is standard input
    #[arg(long, conflicts_with_all = ["listen", "health_listen"])]
    listen_on_stdin: bool,
    /// Where its worker calls it. With --listen-on-stdin, it answers only below this URL's path
    #[arg(long, env = Variable::Url.name(), hide_env_values = true, default_value_t = api::url())]
    url: String,
    #[command(flatten)]
    replica: replica::Args,
    #[command(flatten)]
    connect: connect::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.replica.label_logs();
        let shutdown = replica::asked_to_stop()?;
        let role = (!self.gateway).then(|| self.replica.role()).transpose()?;
        let (api, health) = self.listeners().await?;
        let options = sidecar::Options {
            connection: Connection::new(self.connect.config()?.owner(&self.replica.pod)),
            root: self.root,
            uid: self.uid,
            pod: self.replica.pod.clone(),
            replica: role.map(|role| ReplicaId { role, index: self.replica.index }),
            session_timeout: self.connect.session_timeout,
            idle_limit: self.gateway.then_some(GATEWAY_IDLE_LIMIT),
            path: api::split_url(&self.url).1.into(),
        };
        tokio::select! {
            result = sidecar::run(options, api, health, shutdown) => result?,
            () = self.replica.orphaned() => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn listeners(&self) -> anyhow::Result<(TcpListener, Option<TcpListener>)> {
        if self.listen_on_stdin {
            let listener = std::net::TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
            listener.local_addr().context("standard input is not a socket")?;
            listener.set_nonblocking(true)?;
            return Ok((TcpListener::from_std(listener)?, None));
        }
        Ok((listen::bind_api(self.listen).await?, Some(listen::bind(self.health_listen).await?)))
    }
}

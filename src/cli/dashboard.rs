//! `prodcon dashboard`

use std::net::Ipv4Addr;
use std::process::ExitCode;

use anyhow::Context;
use tokio::net::TcpListener;

use super::{output, replica, site};
use crate::dashboard;
use crate::remote::Site;
use crate::sidecar::peer;

const USUAL_PORT: u16 = 7480;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: 7480, or any if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    /// Show the jobs of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    pub(super) site: site::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let site = match self.site.site().await? {
            Site::Cluster(cluster) if self.all_namespaces => Site::Cluster(cluster.all_namespaces()),
            site => site,
        };
        site.list().await.context("cannot list the jobs")?;
        let port = listen(self.port).await?;
        output::print(format_args!("the dashboard is at {}", port.url()?))?;
        tokio::select! {
            result = dashboard::serve(port, site.clone()) => result?,
            () = replica::asked_to_stop()? => {}
        }
        site.close().await;
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn listen(port: Option<u16>) -> anyhow::Result<dashboard::Port> {
    let ports = port.map_or(vec![USUAL_PORT, 0], |port| vec![port]);
    let addresses: Vec<std::net::SocketAddr> = ports.iter().map(|port| (Ipv4Addr::LOCALHOST, *port).into()).collect();
    let listener =
        TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot listen on port {}", ports[0]))?;
    Ok(dashboard::Port { listener, path: peer::path_for_owner() })
}

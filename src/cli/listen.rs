//! The sockets of a sidecar or a gateway.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub async fn bind_api(address: SocketAddr) -> anyhow::Result<TcpListener> {
    anyhow::ensure!(address.ip().is_loopback(), "--listen must be a loopback address: the API has no authentication");
    bind(address).await
}

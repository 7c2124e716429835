//! A private corner of a server that tests share, since starting one takes longer than most of them run.

use std::sync::Arc;
use std::time::Duration;

use prodcon::recipes::zookeeper_client::{self as zk};
use prodcon::recipes::{Config, Session};

use crate::support::eventually;
use crate::support::proxy::Proxy;
use crate::support::zookeeper::Ensemble;

/// Long enough that a loaded machine loses no session by accident.
pub const STEADY: Duration = Duration::from_secs(60);
/// For sessions that a test wants to see expire.
pub const BRIEF: Duration = Duration::from_secs(3);

pub struct Fixture {
    ensemble: Arc<Ensemble>,
    chroot: String,
    /// Takes part in nothing.
    pub observer: Session,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::on(Ensemble::shared().await).await
    }

    /// For tests that harm the servers.
    pub async fn private(servers: usize) -> (Self, Arc<Ensemble>) {
        let ensemble = Arc::new(Ensemble::new(servers).await);
        (Self::on(ensemble.clone()).await, ensemble)
    }

    async fn on(ensemble: Arc<Ensemble>) -> Self {
        let chroot = format!("/test-{}", uuid::Uuid::new_v4());
        let observer = connect(config(&ensemble.hosts()).chroot(&chroot)).await;
        Self { ensemble, chroot, observer }
    }

    /// With the chroot.
    pub fn hosts(&self) -> String {
        self.ensemble.hosts() + &self.chroot
    }

    /// The path as the server knows it.
    pub fn absolute(&self, path: &str) -> String {
        format!("{}{path}", self.chroot)
    }

    pub fn config_via(&self, hosts: &str) -> Config {
        config(hosts).chroot(&self.chroot)
    }

    pub async fn session(&self, owner: &str) -> Session {
        connect(config(&self.hosts()).owner(owner)).await
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::new(&self.ensemble.hosts())
    }

    pub async fn proxied_session(&self, timeout: Duration) -> (Session, Proxy) {
        let proxy = self.proxy();
        (connect(self.config_via(&proxy.hosts()).session_timeout(timeout)).await, proxy)
    }

    pub async fn children(&self, path: &str) -> Vec<String> {
        let client = self.observer.client();
        self.observer.retry(|| client.sync("/")).await.unwrap();
        match self.observer.retry(|| client.list_children(path)).await {
            Err(prodcon::recipes::Error::ZooKeeper(zk::Error::NoNode)) => Vec::new(),
            listed => listed.unwrap(),
        }
    }

    pub async fn await_children(&self, path: &str, count: usize) {
        eventually(&format!("{count} children of {path}"), async || self.children(path).await.len() == count).await;
    }
}

pub fn config(hosts: &str) -> Config {
    Config::new(hosts).session_timeout(STEADY).connect_timeout(STEADY)
}

pub async fn connect(config: Config) -> Session {
    Session::connect(&config).await.unwrap()
}

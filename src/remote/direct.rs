//! The jobs of `prodcon run`, read from ZooKeeper.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Error, Result};
use crate::api::Client;
use crate::job::{self, Job, local};
use crate::recipes::{Config, Connection};
use crate::sidecar;
use crate::view::JobView;

#[derive(Clone)]
pub struct Direct {
    config: Config,
    connection: Connection,
}

impl Direct {
    pub fn new(config: Config) -> Self {
        Self { connection: Connection::new(config.clone()), config }
    }

    pub(super) async fn close(&self) {
        self.connection.close().await;
    }

    async fn uids(&self) -> Result<Vec<String>> {
        Ok(Job::list(&self.connection.session().await?, local::ROOT).await?)
    }

    /// A name means the latest run of that name, and a UID means that run.
    async fn find(&self, name: &str) -> Result<String> {
        let runs = self.uids().await?.into_iter().filter(|uid| uid == name || local::name_of(uid) == name);
        runs.max().ok_or_else(|| not_found(name))
    }

    /// The UID of the run, which now waits at its end until this process has seen that.
    pub(super) async fn attend(&self, name: &str) -> Result<String> {
        let uid = self.find(name).await?;
        // One who may only read can still watch.
        let _ = Job::new(self.connection.session().await?, local::ROOT, &uid).announce_watcher().await;
        Ok(uid)
    }

    pub(super) async fn list(&self) -> Result<Vec<JobView>> {
        let mut views = Vec::new();
        for name in self.uids().await?.iter().map(|uid| local::name_of(uid)).collect::<BTreeSet<_>>() {
            match self.look(name).await {
                Err(Error::NotFound { .. }) => {}
                view => views.push(view?),
            }
        }
        Ok(views)
    }

    pub(super) async fn look(&self, name: &str) -> Result<JobView> {
        let uid = self.find(name).await?;
        let job = Job::new(self.connection.session().await?, local::ROOT, &uid);
        match tokio::try_join!(job.owner(), job.snapshot()) {
            Ok((owner, snapshot)) => Ok(JobView::new(local::name_of(&uid), owner, None, Some(snapshot), &[])),
            Err(job::Error::Missing) => Err(not_found(name)),
            Err(error) => Err(error.into()),
        }
    }

    /// The gateway runs in this process.
    pub(super) async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        let uid = self.find(name).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let client = Client::tcp(listener.local_addr()?.to_string());
        let options = sidecar::Options {
            connection: Connection::new(self.config.clone()),
            root: local::ROOT.into(),
            uid: uid.clone(),
            pod: "gateway".into(),
            seat: None,
            session_timeout: self.connection.session().await?.timeout(),
            idle_limit: None,
        };
        let done = CancellationToken::new();
        let call = async {
            let _done = done.drop_guard_ref();
            Ok(calls(&client).await)
        };
        let gateway = async { Ok::<_, Error>(sidecar::run(options, listener, None, done.cancelled()).await?) };
        Ok(tokio::try_join!(call, gateway)?.0)
    }
}

fn not_found(name: &str) -> Error {
    Error::NotFound {
        name: name.into(),
        place: "in this ZooKeeper; only the jobs of `prodcon run` are found with --zookeeper".into(),
    }
}

//! The jobs of `prodcon run` in one ZooKeeper.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::runs::{self, ListedRun, START_PATIENCE};
use super::{Error, Result};
use crate::advice::{Address, Place};
use crate::api::Client;
use crate::job::local::{self, Run};
use crate::job::{self, Job, Snapshot};
use crate::recipes::{Config, Connection};
use crate::sidecar;
use crate::view::JobView;

const PLACE: &str = "in this ZooKeeper; only the jobs of `prodcon run` are found with --zookeeper";
/// Also the time that a call has to return once it has ended the run, as `close` may.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Direct {
    config: Config,
    connection: Connection,
    place: Place,
}

impl Direct {
    pub fn new(config: Config, place: Place) -> Self {
        Self { connection: Connection::new(config.clone()), config, place }
    }

    pub async fn close(&self) {
        self.connection.close().await;
    }

    async fn uids(&self) -> Result<Vec<String>> {
        Ok(Job::list(&self.connection.session().await?, local::ROOT).await?)
    }

    async fn run(&self, uid: &str) -> Result<Run> {
        Ok(Run::new(self.connection.session().await?, uid))
    }

    pub(super) async fn job(&self, uid: &str) -> Result<Job> {
        Ok(Job::new(self.connection.session().await?, local::ROOT, uid))
    }

    async fn seems_running(&self, uid: &str) -> Result<bool> {
        Ok(self.run(uid).await?.seems_running().await?)
    }

    /// For commands that only read.
    pub(super) async fn find(&self, name: &str, patience: Duration) -> Result<String> {
        runs::resolve(name, PLACE, patience, || self.uids(), |uid| async move { self.seems_running(&uid).await }).await
    }

    /// The run now waits at its end until this process has seen that.
    pub(super) async fn attend(&self, uid: &str) -> Result<()> {
        // A user with only read access can still watch, so a failure is ignored.
        let _ = self.job(uid).await?.announce_watcher().await;
        Ok(())
    }

    pub async fn runs(&self) -> Result<Vec<ListedRun>> {
        let (mut uids, mut listed) = (self.uids().await?, Vec::new());
        uids.sort();
        for uid in uids {
            let list = async {
                let (running, origin) = (self.seems_running(&uid).await?, self.run(&uid).await?.origin().await?);
                Ok(ListedRun { view: self.look_at(&uid, running).await?, run: uid.clone(), running, origin })
            };
            match list.await {
                Ok(run) => listed.push(run),
                Err(Error::NotFound { .. }) => {}
                // It may be another user's.
                Err(Error::Job(error)) => tracing::warn!("cannot read {uid}: {error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(listed)
    }

    pub(super) async fn look(&self, name: &str) -> Result<JobView> {
        let uid = self.find(name, Duration::ZERO).await?;
        self.look_at(&uid, self.seems_running(&uid).await?).await
    }

    pub(super) async fn look_at(&self, uid: &str, is_running: bool) -> Result<JobView> {
        let job = self.job(uid).await?;
        let (owner, snapshot) = match tokio::try_join!(job.owner(), job.snapshot_with(Some(job::items::SAMPLE))) {
            Err(job::Error::Missing) => return Err(Error::NotFound { name: uid.into(), place: PLACE.into() }),
            seen => seen?,
        };
        let may_wait = is_running && snapshot.settings.suspended;
        let waits_for = if may_wait { self.run(uid).await?.waits_for().await? } else { Vec::new() };
        let mut view = Self::view(self.place.job(uid), owner, snapshot, &waits_for);
        if !is_running {
            runs::show_stopped(&mut view, &self.run(uid).await?.origin().await?.unwrap_or_default());
        }
        Ok(view)
    }

    /// `waits_for` are the jobs that must succeed before this one starts.
    pub fn view(job: Address, owner: Option<String>, snapshot: Snapshot, waits_for: &[String]) -> JobView {
        let status = crate::local::status(&snapshot, &job, waits_for);
        let message = status.summary().map(|summary| summary.message.clone()).unwrap_or_default();
        JobView { phase: status.phase, message, ..runs::view(job, owner, None, Some(snapshot)) }
    }

    pub async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        let is_running = |uid: String| async move { Ok(self.run(&uid).await?.is_running().await?) };
        let uid = runs::resolve(name, PLACE, START_PATIENCE, || self.uids(), is_running).await?;
        // An outage says nothing of the run.
        self.with_gateway(&uid, async || self.seems_running(&uid).await.unwrap_or(true), calls).await
    }

    /// The gateway runs in this process. A call that waits for the run is given up when that has stopped.
    pub async fn with_gateway<T>(
        &self,
        uid: &str,
        is_running: impl AsyncFn() -> bool,
        calls: impl AsyncFnOnce(&Client) -> T,
    ) -> Result<T> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let path = sidecar::peer::secret_path();
        let client = Client::tcp(&format!("http://{}{path}", listener.local_addr()?));
        let options = sidecar::Options {
            connection: Connection::new(self.config.clone()),
            root: local::ROOT.into(),
            uid: uid.into(),
            pod: "gateway".into(),
            replica: None,
            session_timeout: self.connection.session().await?.timeout(),
            idle_limit: None,
            path,
        };
        let was_running = is_running().await;
        let done = CancellationToken::new();
        let mut gateway = std::pin::pin!(sidecar::run(options, listener, None, done.cancelled()));
        let answer = tokio::select! {
            biased;
            answer = calls(&client) => Ok(answer),
            () = until_stopped(uid, was_running, is_running) => Err(Error::Stopped(uid.into())),
            ended = &mut gateway => return Err(match ended {
                Ok(()) | Err(job::Error::Missing) => Error::Stopped(uid.into()),
                Err(error) => error.into(),
            }),
        };
        done.cancel();
        // The reply is valid even if the call has ended the run, and its data is gone.
        let _ = gateway.await;
        answer
    }

    /// Removes a run that nobody runs, and returns the UIDs of its jobs.
    pub async fn delete(&self, uid: &str) -> Result<Vec<String>> {
        self.find(uid, Duration::ZERO).await?;
        let uids = Run::jobs(&self.connection.session().await?, uid).await?;
        for uid in &uids {
            crate::local::take_over(&self.connection, uid).await?;
        }
        for uid in &uids {
            self.job(uid).await?.remove().await?;
        }
        Ok(uids)
    }
}

async fn until_stopped(uid: &str, was_running: bool, is_running: impl AsyncFn() -> bool) {
    if !was_running {
        sleep(2 * WATCH_INTERVAL).await;
        tracing::info!("nobody runs {uid}, so its buffer gets no more room until it is resumed");
        while !is_running().await {
            sleep(WATCH_INTERVAL).await;
        }
    }
    // Twice, since a runner whose session was lost needs a moment to say that it is still there.
    let mut absences = 0;
    while absences < 2 {
        sleep(WATCH_INTERVAL).await;
        absences = if is_running().await { 0 } else { absences + 1 };
    }
}

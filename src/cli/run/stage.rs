//! One job of a run: how it is stored, started, reported and kept.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::context::RunContext;
use super::printer;
use super::store::PrivateStore;
use crate::advice::Address;
use crate::api::{Client, DeadSelection};
use crate::cli::site;
use crate::crd::{Phase, Status, describe_feeding};
use crate::job::ledger::DeadAction;
use crate::job::local::{Run, name_of};
use crate::job::{self, Outcome, Settings, Snapshot, now_ms};
use crate::local::{self, Runner, Summary};
use crate::remote::Direct;
use crate::view::{JobView, Meter, text};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Stage<'a> {
    run: &'a RunContext,
    pub runner: Runner,
    /// Starts the log's lines about this job, where there are several.
    pub prefix: String,
    /// The job's latest snapshot.
    seen: RefCell<Option<Snapshot>>,
    /// `barrier.after` holds the job back.
    is_waiting: Cell<bool>,
    /// Its replicas have gone, or will never start.
    has_ended: Cell<bool>,
    /// It has succeeded, and all that it had to print is printed.
    complete: watch::Sender<bool>,
}

impl<'a> Stage<'a> {
    pub fn new(run: &'a RunContext, runner: Runner, is_one_of_several: bool) -> Self {
        Self {
            run,
            prefix: if is_one_of_several { format!("{}: ", name_of(&runner.uid)) } else { String::new() },
            seen: RefCell::default(),
            is_waiting: Cell::new(!runner.spec.barrier.after.is_empty()),
            has_ended: Cell::new(false),
            complete: watch::Sender::new(false),
            runner,
        }
    }

    pub fn name(&self) -> &str {
        name_of(&self.runner.uid)
    }

    pub fn address(&self) -> Address {
        self.run.store.place().job(&self.runner.uid)
    }

    /// The stages after this one, nearest first.
    pub fn readers<'s>(&'s self, all: &'s [Self]) -> impl Iterator<Item = &'s Self> {
        let reader = |of: &Self| all.iter().find(|stage| stage.runner.spec.upstream() == Some(of.name()));
        std::iter::successors(reader(self), move |stage| reader(stage))
    }

    pub fn status(&self) -> Status {
        self.seen
            .borrow()
            .as_ref()
            .map(|seen| local::status(seen, &self.address(), self.waits_for()))
            .unwrap_or_default()
    }

    pub fn is_at_work(&self) -> bool {
        !self.is_waiting.get() && !self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    pub fn has_failed(&self) -> bool {
        self.has_ended() && self.status().phase == Phase::Failed
    }

    pub fn is_complete(&self) -> bool {
        *self.complete.borrow()
    }

    fn waits_for(&self) -> &[String] {
        if self.is_waiting.get() { &self.runner.spec.barrier.after } else { &[] }
    }

    async fn nodes(&self) -> anyhow::Result<Run> {
        Ok(Run::new(self.runner.connection.session().await?, &self.runner.uid))
    }

    pub async fn check_resumable(&self) -> anyhow::Result<()> {
        let (uid, given) = (&self.runner.uid, self.runner.settings());
        let stored = match self.runner.job().await?.snapshot().await {
            // A private run may have been killed before it stored anything.
            Err(job::Error::Missing) if !self.run.resumes || self.run.store.private.is_some() => return Ok(()),
            stored => stored.with_context(|| format!("cannot resume {uid}"))?.settings,
        };
        let fixed = [
            (stored.producers.is_some() == given.producers.is_some(), "producers cannot be added to or removed from"),
            (stored.upstream == given.upstream, "producers.fromJob cannot be changed in"),
        ];
        let broken = fixed.iter().find(|(is_kept, _)| !is_kept).map(|(_, rule)| *rule);
        if let Some(rule) = broken.or(given.changes_fixed_field(&stored)) {
            anyhow::bail!("cannot resume {uid}: spec.{rule} a run");
        }
        let before = self.nodes().await?.origin().await?;
        if let Some(before) = before.filter(|before| before.folder != self.run.origin.folder) {
            warn!("{uid} last ran in {:?}, so relative paths meant other files there", before.folder);
        }
        Ok(())
    }

    pub async fn claim(&self) -> anyhow::Result<()> {
        let (nodes, Runner { connection, uid, .. }) = (self.nodes().await?, &self.runner);
        nodes.prepare().await?;
        if self.run.store.private.is_none() {
            return Ok(local::take_over(connection, uid).await?);
        }
        // The folder's lock proves that the last runner is dead.
        nodes.evict_runner().await?;
        Ok(local::claim(connection, uid).await?)
    }

    pub async fn begin(&self) -> anyhow::Result<()> {
        let (nodes, runner, uid) = (self.nodes().await?, &self.runner, &self.runner.uid);
        // A waiting job is suspended, so that barrier.timeout does not run and it does not lower a shared semaphore's
        // limit.
        let settings = Settings { suspended: self.is_waiting.get(), ..runner.settings() };
        nodes.set_waits_for(self.waits_for()).await?;
        let job = runner.job().await?;
        if matches!(job.counts().await, Err(job::Error::Missing)) {
            job.create(&settings).await?;
            job.set_owner(&runner.spec.owner().unwrap_or_default()).await?;
        }
        let mut origin = self.run.origin.clone();
        if nodes.origin().await?.is_some_and(|before| before.had_input) {
            origin.had_input = true;
            local::expect_input();
        }
        nodes.set_origin(&origin).await?;
        self.save_summary(&job.configure(&settings).await?);

        let prefix = &self.prefix;
        info!("running {uid}; to watch it: {}", self.address().command("status", &["--watch"]));
        if nodes.has_replicas().await.unwrap_or(false) {
            let limit = humantime::format_duration(runner.spec.session_timeout());
            info!(
                "{prefix}it was cut off: the items and permits that it held come back within its sessionTimeout, {limit}"
            );
        }
        if settings.producers.is_none() {
            info!("{prefix}this is a standing queue: {}", describe_feeding(&self.address()));
        }
        Ok(())
    }

    /// Reopens a failed job. Its dead items stay dead.
    pub async fn reopen(&self) -> anyhow::Result<()> {
        if !self.run.resumes
            || !matches!(self.runner.job().await?.snapshot().await?.outcome, Some(Outcome::Failed { .. }))
        {
            return Ok(());
        }
        let no_items = DeadSelection { ids: Some(Vec::new()) };
        let reopen = async |client: &Client| site::retry(|| client.settle_dead(DeadAction::Retry, &no_items)).await;
        self.with_client(reopen).await.map(drop)
    }

    async fn with_client<T>(&self, calls: impl AsyncFnOnce(&Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let direct = Direct::new(
            self.run.store.connect_with(self.runner.spec.session_timeout()).config()?,
            self.run.store.place(),
        );
        let answer = direct.with_gateway(&self.runner.uid, async || true, calls).await;
        direct.close().await;
        answer?
    }

    /// Until the job has ended or the run is stopped. An error stops the run.
    pub async fn run(&self, all: &[Self]) -> anyhow::Result<()> {
        let stop_on_error = |result: anyhow::Result<()>| result.inspect_err(|_| self.run.stop.cancel());
        let given_up = CancellationToken::new();
        self.has_ended.set(false);
        self.complete.send_replace(false);
        let replicas = async {
            let result = self.run_replicas(all).await;
            self.has_ended.set(true);
            if result.is_err() || self.status().phase != Phase::Succeeded {
                given_up.cancel();
            }
            stop_on_error(result)
        };
        let printing = async {
            if self.runner.spec.results.is_none() || self.readers(all).next().is_some() {
                return Ok(());
            }
            stop_on_error(self.with_client(async |client| printer::print(client, &given_up).await).await)
        };
        let (replicas, printing) = tokio::join!(replicas, printing);
        printing.and(replicas)?;
        self.complete.send_replace(!given_up.is_cancelled());
        Ok(())
    }

    /// Whether the job has work, as one that had ended has after `prodcon dead retry`.
    pub async fn is_open(&self) -> bool {
        let look = async { self.runner.job().await?.configure(&self.runner.settings()).await };
        look.await.is_ok_and(|job| job.outcome.is_none())
    }

    async fn until_complete(&self) {
        let _ = self.complete.subscribe().wait_for(|is_complete| *is_complete).await;
    }

    async fn run_replicas(&self, all: &[Self]) -> anyhow::Result<()> {
        if self.is_waiting.get() {
            let snapshot = self.runner.job().await?.snapshot().await?;
            info!("{}", self.describe(&self.view(&snapshot)));
            self.seen.replace(Some(snapshot));
            let earlier = all.iter().filter(|stage| self.waits_for().iter().any(|name| name == stage.name()));
            let earlier = join_all(earlier.map(Self::until_complete));
            if self.run.stop.run_until_cancelled(earlier).await.is_none() {
                return Ok(());
            }
            self.is_waiting.set(false);
        }
        self.seen.replace(Some(self.runner.run(self.progress()).await?));
        self.seen.borrow().iter().for_each(|last| self.save_summary(last));
        Ok(())
    }

    fn progress(&self) -> impl FnMut(&Snapshot) {
        let (mut meter, mut told) = (Meter::default(), (Instant::now(), None));
        move |snapshot| {
            self.seen.replace(Some(snapshot.clone()));
            let mut view = self.view(snapshot);
            meter.measure(&mut view, now_ms());
            let news = Some((view.counts, view.message.clone()));
            if told.0.elapsed() >= PROGRESS_INTERVAL && told.1 != news {
                told = (Instant::now(), news);
                info!("{}", self.describe(&view));
                self.save_summary(snapshot);
            }
        }
    }

    fn view(&self, snapshot: &Snapshot) -> JobView {
        Direct::view(self.address(), None, snapshot.clone(), self.waits_for())
    }

    fn describe(&self, view: &JobView) -> String {
        format!("{}{} {}: {}", self.prefix, view.phase, text::progress(view), text::inert_lines(&view.message, "  | "))
    }

    fn save_summary(&self, snapshot: &Snapshot) {
        self.save_summary_as(snapshot, false);
    }

    fn save_summary_as(&self, snapshot: &Snapshot, is_exact: bool) {
        if let Some(PrivateStore { folder, .. }) = &self.run.store.private {
            let (owner, origin) = (self.runner.spec.owner(), self.run.origin.clone());
            let status = local::status(snapshot, &self.address(), self.waits_for());
            folder.for_job(&self.runner.uid).save_summary(&Summary { owner, origin, status, is_exact });
        }
    }

    pub fn report_end(&self) {
        let Some(last) = &*self.seen.borrow() else { return };
        self.save_summary(last);
        match Phase::of(last) {
            Phase::Failed => error!("{}", self.describe(&self.view(last))),
            _ => info!("{}", self.describe(&self.view(last))),
        }
    }

    /// Suspending the job at once stops it from lowering a shared semaphore's limit.
    pub async fn suspend(&self) -> anyhow::Result<()> {
        let job = self.runner.job().await?;
        if !self.runner.spec.barrier.after.is_empty() {
            self.nodes().await?.set_waits_for(self.waits_for()).await?;
        }
        self.save_summary_as(&job.configure(&Settings { suspended: true, ..self.runner.settings() }).await?, true);
        if self.run.store.private.is_some() {
            // They are listed now, since `prodcon dead` would have to start a ZooKeeper for it.
            for ids in job.dead_ids().await?.chunks(16) {
                for item in job.dead_items(ids).await? {
                    let (data, failure) = (String::from_utf8_lossy(&item.data), text::inert(&item.failure.to_string()));
                    warn!("{}dead item {}: {data:?}: {failure}", self.prefix, item.id);
                }
            }
        }
        Ok(())
    }
}

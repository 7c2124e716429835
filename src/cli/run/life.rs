//! One run from its start or resumption to its end, where it is removed or kept.

use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Level, error, info, warn};

use super::signals::Signals;
use super::store::{PrivateStore, Store};
use crate::api::{Client, DeadSelection};
use crate::cli::site;
use crate::crd::{Phase, Status};
use crate::job::ledger::DeadAction;
use crate::job::local::{Origin, Run, name_of};
use crate::job::{self, Outcome, Settings, Snapshot, now_ms};
use crate::local::{self, Runner, Summary};
use crate::remote::{Direct, Site};
use crate::view::{JobView, Meter, text};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const ONLOOKER_LIMIT: Duration = Duration::from_secs(4);
/// Time for an open page to fetch the end.
const LAST_PAGE: Duration = Duration::from_millis(1200);
const TIDY_LIMIT: Duration = Duration::from_secs(60);
const HURRIED_TIDY_LIMIT: Duration = Duration::from_secs(3);

pub struct Life<'a> {
    pub runner: &'a Runner,
    pub store: &'a Store,
    pub origin: Origin,
    pub resumes: bool,
    pub dashboard: bool,
}

impl Life<'_> {
    /// The last look at the job, unless it was interrupted before the first.
    pub async fn run(&self, signals: &mut Signals) -> anyhow::Result<Option<Snapshot>> {
        let (connection, uid) = (&self.runner.connection, &self.runner.uid);
        let begun = tokio::select! {
            begun = self.begin() => begun.map(|()| true),
            error = self.store.failed() => Err(error.into()),
            _ = signals.next() => Ok(false),
        };
        if !matches!(begun, Ok(true)) {
            if self.store.private.is_some() && !self.resumes {
                self.say_how_to_resume(0);
            }
            return begun.map(|_| None);
        }
        let (mut seen, mut _page) = (None, None);
        let work = async {
            self.reopen().await?;
            _page = self.serve_dashboard().await?;
            anyhow::Ok(self.runner.run(self.progress(&mut seen)).await?)
        };
        let ended = tokio::select! {
            last = work => last.map(Some),
            () = signals.stop_in_two_steps(&self.runner.stop) => Ok(None),
            error = self.store.failed() => Err(error.into()),
            // The run is now another's to tidy up.
            error = local::keep_claim(connection, uid) => return Err(error.into()),
        };
        let limit = if matches!(ended, Ok(Some(_))) { TIDY_LIMIT } else { HURRIED_TIDY_LIMIT };
        let (last, error) = match ended {
            Ok(last) => (last.or(seen), None),
            Err(error) => (seen, Some(error)),
        };
        if !matches!(error.as_ref().and_then(anyhow::Error::downcast_ref), Some(local::Error::Wiped)) {
            self.end(last.as_ref(), error.is_some(), limit).await;
        }
        error.map_or(Ok(last), Err)
    }

    async fn begin(&self) -> anyhow::Result<()> {
        let (runner, uid) = (self.runner, &self.runner.uid);
        let run = Run::new(runner.connection.session().await?, uid);
        let stored = match runner.job().await?.snapshot().await {
            // A private run may have been killed before it stored anything.
            Err(job::Error::Missing) if !self.resumes || self.store.private.is_some() => None,
            stored => Some(stored.with_context(|| format!("cannot resume {uid}"))?),
        };
        if let Some(stored) = &stored {
            self.check_resumable(&run, stored).await?;
        }
        run.prepare().await?;
        if self.store.private.is_some() {
            // The folder's lock proves that the last runner is dead.
            run.evict_runner().await?;
            local::claim(&runner.connection, uid).await?;
        } else {
            local::take_over(&runner.connection, uid).await?;
        }
        if stored.is_none() {
            runner.create().await?;
        }
        run.set_origin(&self.origin).await?;
        self.save_summary(&runner.job().await?.configure(&runner.spec.settings()).await?);

        let (name, option) = (name_of(uid), self.store.option());
        info!("running {uid}; to watch it: prodcon status {name} --watch {option}");
        if run.has_replicas().await.unwrap_or(false) {
            let limit = humantime::format_duration(runner.spec.session_timeout());
            info!("it was cut off: the items and permits that it held come back within its sessionTimeout, {limit}");
        }
        if runner.spec.settings().producers.is_none() {
            info!(
                "this is a standing queue: feed it with `prodcon put {name} FILE {option}`, and end it with `prodcon close {name} {option}`"
            );
        }
        Ok(())
    }

    async fn check_resumable(&self, run: &Run, stored: &Snapshot) -> anyhow::Result<()> {
        let uid = &self.runner.uid;
        anyhow::ensure!(
            stored.settings.producers.is_some() == self.runner.spec.producers.is_some(),
            "cannot resume {uid}: spec.producers cannot be added to or removed from a run"
        );
        if let Some(before) = run.origin().await?.filter(|before| before.folder != self.origin.folder) {
            warn!("{uid} last ran in {:?}, so relative paths meant other files there", before.folder);
        }
        Ok(())
    }

    /// Gives a failed run another go. Its dead items stay dead.
    async fn reopen(&self) -> anyhow::Result<()> {
        if !self.resumes || !matches!(self.runner.job().await?.snapshot().await?.outcome, Some(Outcome::Failed { .. }))
        {
            return Ok(());
        }
        let (direct, no_items) = (Direct::new(self.store.connect.config()?), DeadSelection { ids: Some(Vec::new()) });
        let reopen = async |client: &Client| site::insist(|| client.settle_dead(DeadAction::Retry, &no_items)).await;
        let reopened = direct.with_client(&self.runner.uid, reopen).await;
        direct.close().await;
        reopened?.map(drop)
    }

    async fn serve_dashboard(&self) -> anyhow::Result<Option<AbortOnDropHandle<std::io::Result<()>>>> {
        if !self.dashboard {
            return Ok(None);
        }
        let listener = crate::cli::dashboard::listen(None).await?;
        info!("the dashboard is at http://{}/jobs/{}", listener.local_addr()?, self.runner.uid);
        let site = Site::Direct(Direct::new(self.store.connect.config()?));
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(crate::dashboard::serve(listener, site)))))
    }

    fn progress(&self, seen: &mut Option<Snapshot>) -> impl FnMut(&Snapshot) {
        let (mut meter, mut told) = (Meter::default(), (Instant::now(), None));
        move |snapshot| {
            *seen = Some(snapshot.clone());
            let mut view = self.view(snapshot);
            meter.measure(&mut view, now_ms());
            let news = Some((view.counts, view.message.clone()));
            if told.0.elapsed() >= PROGRESS_INTERVAL && told.1 != news {
                told = (Instant::now(), news);
                info!("{}", describe(&view));
                self.save_summary(snapshot);
            }
        }
    }

    fn view(&self, snapshot: &Snapshot) -> JobView {
        JobView::new(name_of(&self.runner.uid), None, None, Some(snapshot.clone()), &[])
    }

    fn save_summary(&self, snapshot: &Snapshot) {
        if let Some(PrivateStore { folder, .. }) = &self.store.private {
            let (owner, origin) = (self.runner.spec.owner(), self.origin.clone());
            folder.save_summary(&Summary { owner, origin, status: Status::from_snapshot(snapshot) });
        }
    }

    async fn end(&self, last: Option<&Snapshot>, has_error: bool, limit: Duration) {
        let phase = last.map(Phase::of).unwrap_or_default();
        if let Some(last) = last {
            self.save_summary(last);
            match phase {
                Phase::Failed => error!("{}", describe(&self.view(last))),
                _ => info!("{}", describe(&self.view(last))),
            }
        }
        if phase.is_finished() {
            let _ = timeout(ONLOOKER_LIMIT, self.let_onlookers_see()).await;
        }
        let is_kept = has_error || phase != Phase::Succeeded;
        let tidy = async { if is_kept { self.suspend().await } else { self.remove().await } };
        if let Err(error) = timeout(limit, tidy).await.map_err(anyhow::Error::from).flatten() {
            warn!("cannot tidy up after {}: {error:#}", self.runner.uid);
        }
        if is_kept {
            self.say_how_to_resume(last.map_or(0, |last| last.counts.dead));
        }
    }

    /// The job's data is about to go, and perhaps its ZooKeeper too.
    async fn let_onlookers_see(&self) -> anyhow::Result<()> {
        if self.dashboard {
            tokio::time::sleep(LAST_PAGE).await;
        }
        Ok(self.runner.job().await?.until_unwatched().await?)
    }

    async fn remove(&self) -> anyhow::Result<()> {
        let Some(PrivateStore { folder, lock, .. }) = &self.store.private else {
            return Ok(self.runner.job().await?.remove().await?);
        };
        self.runner.connection.close().await;
        Ok(folder.remove(lock).await?)
    }

    /// Suspended, it at once stops holding down the limit of a shared semaphore.
    async fn suspend(&self) -> anyhow::Result<()> {
        if !self.store.is_up() {
            return Ok(());
        }
        let job = self.runner.job().await?;
        self.save_summary(&job.configure(&Settings { suspended: true, ..self.runner.spec.settings() }).await?);
        if self.store.private.is_some() {
            // Listing them later takes the start of a server.
            for ids in job.dead_ids().await?.chunks(16) {
                for item in job.dead_items(ids).await? {
                    let data = String::from_utf8_lossy(&item.data);
                    warn!("dead item {}: {data:?}: {}", item.id, text::inert(&item.failure.to_string()));
                }
            }
        }
        Ok(())
    }

    fn say_how_to_resume(&self, dead: u64) {
        let (uid, option) = (&self.runner.uid, self.store.option());
        let retry = if dead > 0 { format!("prodcon dead {uid} retry {option} && ") } else { String::new() };
        let resume = self.store.resume_command(&self.origin, uid);
        let advice = format!("the run is kept until `prodcon delete {uid} {option}`. To go on: {retry}{resume}");
        // Data left on a disk is worth a word under any filter that shows errors.
        if tracing::enabled!(Level::WARN) { warn!("{advice}") } else { error!("{advice}") }
    }
}

fn describe(view: &JobView) -> String {
    format!("{} {}: {}", view.phase, text::progress(view), text::inert(&view.message))
}

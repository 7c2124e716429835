//! One run from its start or resumption to its end, where it is removed or kept.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use futures::future::{join_all, select_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Level, error, info, warn};

use super::context::{RunContext, list_jobs};
use super::failure;
use super::signals::Signals;
use super::stage::Stage;
use super::store::PrivateStore;
use crate::job::local::{Run, name_of};
use crate::remote::{Direct, Site};
use crate::{advice, local};

const REOPENING_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const OBSERVER_LIMIT: Duration = Duration::from_secs(4);
/// Time for an open page to fetch the end.
const LAST_PAGE: Duration = Duration::from_millis(1200);
const TIDY_LIMIT: Duration = Duration::from_secs(60);
const HURRIED_TIDY_LIMIT: Duration = Duration::from_secs(3);

pub struct Lifecycle<'a> {
    pub run: &'a RunContext,
    /// In the order of the file, and never empty.
    pub stages: &'a [Stage<'a>],
    pub dashboard: bool,
}

impl Lifecycle<'_> {
    /// Each stage reports its progress afterwards.
    pub async fn run(&self, signals: &mut Signals) -> anyhow::Result<()> {
        let store = &self.run.store;
        let begun = tokio::select! {
            begun = self.begin() => begun.map(|()| true),
            error = store.failed() => Err(error.into()),
            _ = signals.next() => Ok(false),
        };
        if !matches!(begun, Ok(true)) {
            if store.private.is_some() && !self.run.resumes {
                self.say_how_to_resume();
            }
            return begun.map(drop);
        }
        let mut page = None;
        let work = async {
            for stage in self.stages {
                stage.reopen().await?;
            }
            page = self.serve_dashboard().await?;
            self.run_stages().await
        };
        let claims = self.stages.iter().map(|stage| local::keep_claim(&stage.runner.connection, &stage.runner.uid));
        let (ended, is_calm): (anyhow::Result<()>, bool) = tokio::select! {
            ended = work => (ended, true),
            never = failure::stop_when_stuck(self.stages, &self.run.stop) => never,
            () = signals.stop_in_two_steps(&self.run.stop) => (Ok(()), false),
            error = store.failed() => (Err(error.into()), false),
            // Another process has taken the run over, and will clean it up.
            (error, ..) = select_all(claims.map(Box::pin)) => return Err(error.into()),
        };
        if !matches!(ended.as_ref().err().and_then(anyhow::Error::downcast_ref), Some(local::Error::Wiped)) {
            self.end(ended.is_err(), if is_calm && ended.is_ok() { TIDY_LIMIT } else { HURRIED_TIDY_LIMIT }).await;
        }
        // Only on a terminal: a person may want to read the page, but a script must not hang.
        if page.is_some() && is_calm && !self.run.stop.is_cancelled() && std::io::stderr().is_terminal() {
            info!("the run has ended, and its dashboard stays until you press Ctrl-C");
            signals.next().await;
        }
        ended
    }

    /// Nothing is changed until all jobs are known to be resumable, and this process has claimed them.
    async fn begin(&self) -> anyhow::Result<()> {
        if self.run.resumes {
            self.check_same_jobs().await?;
        }
        for stage in self.stages {
            stage.check_resumable().await?;
        }
        for stage in self.stages {
            stage.claim().await?;
        }
        for stage in self.stages {
            stage.begin().await?;
        }
        Ok(())
    }

    async fn check_same_jobs(&self) -> anyhow::Result<()> {
        let RunContext { uid, store, origin, .. } = self.run;
        let stored = match (&store.private, self.stages.first()) {
            (Some(PrivateStore { folder, .. }), _) => folder.jobs().into_iter().map(|job| job.uid).collect(),
            (None, Some(stage)) => Run::jobs(&stage.runner.connection.session().await?, uid).await?,
            (None, None) => Vec::new(),
        };
        let stored: Vec<&str> = stored.iter().map(|uid| name_of(uid)).collect();
        let given: Vec<&str> = self.stages.iter().map(Stage::name).collect();
        // If the whole run is missing, a later error names its first job.
        anyhow::ensure!(
            stored.is_empty() || stored.len() == given.len() && given.iter().all(|name| stored.contains(name)),
            "cannot resume {uid}: it is a run of {}, and {} holds {}",
            list_jobs(&stored),
            origin.file,
            list_jobs(&given)
        );
        Ok(())
    }

    /// A job that is reopened while others still work is run again, since those may now wait for it.
    async fn run_stages(&self) -> anyhow::Result<()> {
        let run = |index: usize| async move { (index, self.stages[index].run(self.stages).await) };
        let mut running: FuturesUnordered<_> = (0..self.stages.len()).map(run).collect();
        let (mut ended, mut result) = (BTreeSet::new(), Ok(()));
        loop {
            let candidates = ended.clone();
            tokio::select! {
                next = running.next() => {
                    let Some((index, outcome)) = next else { return result };
                    ended.insert(index);
                    result = result.and(outcome);
                }
                index = self.next_reopened(&candidates) => {
                    ended.remove(&index);
                    running.push(run(index));
                }
            }
        }
    }

    async fn next_reopened(&self, ended: &BTreeSet<usize>) -> usize {
        loop {
            tokio::time::sleep(REOPENING_CHECK_INTERVAL).await;
            for &index in ended {
                if self.stages[index].is_open().await && !self.run.stop.is_cancelled() {
                    return index;
                }
            }
        }
    }

    async fn serve_dashboard(&self) -> anyhow::Result<Option<AbortOnDropHandle<std::io::Result<()>>>> {
        if !self.dashboard {
            return Ok(None);
        }
        let port = crate::cli::dashboard::listen(None).await?;
        for stage in self.stages {
            info!("{}the dashboard is at {}jobs/{}", stage.prefix, port.url()?, stage.runner.uid);
        }
        let site = Site::Direct(Direct::new(self.run.store.connect.config()?, self.run.store.place()));
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(crate::dashboard::serve(port, site)))))
    }

    async fn end(&self, has_error: bool, limit: Duration) {
        self.stages.iter().for_each(Stage::report_end);
        if self.stages.iter().any(|stage| stage.status().phase.is_finished()) {
            let _ = timeout(OBSERVER_LIMIT, self.let_observers_see()).await;
        }
        // Dead items that a job tolerates stay listed.
        let is_done = |stage: &Stage| stage.is_complete() && stage.status().counts.dead == 0;
        let is_kept = has_error || !self.stages.iter().all(is_done);
        let tidy = async { if is_kept { self.suspend().await } else { self.remove().await } };
        if let Err(error) = timeout(limit, tidy).await.map_err(anyhow::Error::from).flatten() {
            warn!("cannot clean up after {}: {error:#}", self.run.uid);
        }
        if is_kept {
            self.say_how_to_resume();
        }
    }

    /// The jobs' data is about to go, and perhaps their ZooKeeper too.
    async fn let_observers_see(&self) -> anyhow::Result<()> {
        if self.dashboard {
            tokio::time::sleep(LAST_PAGE).await;
        }
        for stage in self.stages.iter().filter(|stage| stage.status().phase.is_finished()) {
            stage.runner.job().await?.until_unwatched().await?;
        }
        Ok(())
    }

    async fn remove(&self) -> anyhow::Result<()> {
        let runners = self.stages.iter().map(|stage| &stage.runner);
        if let Some(PrivateStore { folder, lock, .. }) = &self.run.store.private {
            join_all(runners.map(|runner| runner.connection.close())).await;
            return Ok(local::remove_run(folder, lock).await?);
        }
        for runner in runners {
            runner.job().await?.remove().await?;
        }
        Ok(())
    }

    async fn suspend(&self) -> anyhow::Result<()> {
        if !self.run.store.is_up() {
            return Ok(());
        }
        join_all(self.stages.iter().map(Stage::suspend)).await.into_iter().collect()
    }

    fn say_how_to_resume(&self) {
        let RunContext { uid, store, origin, .. } = self.run;
        let run = store.place().job(uid);
        let with_dead = self.stages.iter().filter(|stage| stage.status().counts.dead > 0);
        let retry: String = with_dead.map(|stage| stage.address().command("dead", &["retry"]) + " && ").collect();
        let (delete, resume) = (run.command("delete", &[]), run.resume(&origin.file, None));
        let input = advice::input_to_resume(&origin.file, origin.had_input);
        let advice = format!("the run is kept until `{delete}`.{input} To go on: {retry}{resume}");
        // With `--log error` too, the user must learn that data is left on a disk.
        if tracing::enabled!(Level::WARN) { warn!("{advice}") } else { error!("{advice}") }
    }
}

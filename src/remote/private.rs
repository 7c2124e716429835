//! The user's own private runs, running or kept. Each has a ZooKeeper of its own, which is started if need be.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::{info, warn};

use super::runs::{self, ListedRun, START_PATIENCE};
use super::{Direct, Error, Result};
use crate::advice::Place;
use crate::api::Client;
use crate::crd::Status;
use crate::job;
use crate::local::{PrivateZooKeeper, RunFolder, Summary};
use crate::view::{JobView, Stale};

/// Each may keep a Java process alive.
const MAX_OPEN: usize = 4;
const CREATION_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct Private {
    /// The one that was used last is last.
    open: Arc<Mutex<VecDeque<Arc<OpenRun>>>>,
}

struct OpenRun {
    folder: RunFolder,
    direct: Direct,
    server: PrivateZooKeeper,
}

impl Private {
    pub(super) async fn close(&self) {
        for run in std::mem::take(&mut *self.open.lock().await).iter().filter(|run| run.server.is_up()) {
            run.direct.close().await;
        }
    }

    pub(super) async fn find(name: &str, patience: Duration) -> Result<RunFolder> {
        let folder = |uid: &str| Ok::<_, Error>(RunFolder::all()?.into_iter().find(|folder| folder.uid == uid));
        let uids = || async { Ok(RunFolder::all()?.into_iter().map(|folder| folder.uid).collect()) };
        let is_running = |uid: String| async move { Ok(folder(&uid)?.is_some_and(|folder| folder.is_running())) };
        folder(&runs::resolve(name, &place(), patience, uids, is_running).await?)?.ok_or_else(|| not_found(name))
    }

    pub async fn named(uid: &str) -> Result<RunFolder> {
        Self::find(uid, Duration::ZERO).await
    }

    async fn open(&self, folder: RunFolder) -> Result<Arc<OpenRun>> {
        let mut open = self.open.lock().await;
        open.retain(|run| run.server.is_up());
        let run = match open.iter().position(|run| run.folder.uid == folder.uid).and_then(|at| open.remove(at)) {
            Some(run) => run,
            None => Arc::new(OpenRun::new(folder).await?),
        };
        open.push_back(Arc::clone(&run));
        if open.len() > MAX_OPEN {
            open.pop_front();
        }
        Ok(run)
    }

    /// As their summaries have them, which needs no ZooKeeper.
    pub(super) fn runs() -> Result<Vec<ListedRun>> {
        Ok(RunFolder::all()?.into_iter().map(|folder| listed(folder.clone(), folder.summary())).collect())
    }

    /// The same, but it reads the true counts of the runs that were cut off.
    pub async fn recounted_runs() -> Result<Vec<ListedRun>> {
        let (private, mut runs) = (Self::default(), Self::runs()?);
        for old in runs.iter_mut().filter(|run| run.view.stale.is_some()) {
            info!("reading the counts of {}, which was cut off", old.run);
            let recount = async {
                let run = private.open(Self::named(&old.run).await?).await?;
                Ok::<_, Error>(listed(run.folder.clone(), Summary { is_exact: true, ..run.recount().await? }))
            };
            match recount.await {
                Ok(new) => *old = new,
                Err(error) => warn!("the counts of {} are old: {error}", old.run),
            }
        }
        private.close().await;
        Ok(runs)
    }

    pub(super) async fn attend(&self, uid: &str) -> Result<()> {
        let run = self.open(Self::named(uid).await?).await?;
        run.direct.attend(&run.folder.uid).await
    }

    pub(super) async fn look(&self, name: &str) -> Result<JobView> {
        let run = self.open(Self::find(name, Duration::ZERO).await?).await?;
        run.while_up(run.direct.look_at(&run.folder.uid, run.folder.is_running())).await
    }

    pub(super) async fn with_client<T>(&self, name: &str, calls: impl AsyncFnOnce(&Client) -> T) -> Result<T> {
        let run = self.open(Self::find(name, START_PATIENCE).await?).await?;
        let OpenRun { folder, direct, server } = &*run;
        let answer = run.while_up(direct.with_gateway(&folder.uid, async || folder.is_running(), calls)).await;
        if !folder.is_running() && server.is_up() {
            // The answer holds even if the summary stays old.
            let _ = run.recount().await;
        }
        answer
    }
}

impl OpenRun {
    async fn new(folder: RunFolder) -> Result<Self> {
        let server = PrivateZooKeeper::open(&folder).await;
        let server = server.map_err(|error| if folder.exists() { error.into() } else { not_found(&folder.uid) })?;
        let run = Self { direct: Direct::new(server.config(), Place::Private), folder, server };
        // The folder is there before the job's data is.
        let created = async {
            while run.folder.is_running()
                && matches!(run.direct.job(&run.folder.uid).await?.counts().await, Err(job::Error::Missing))
            {
                sleep(CREATION_INTERVAL).await;
            }
            Ok(())
        };
        run.while_up(created).await?;
        Ok(run)
    }

    /// Brings the summary up to date, for a run that has no runner to do so.
    async fn recount(&self) -> Result<Summary> {
        let (uid, mut summary) = (&self.folder.uid, self.folder.summary());
        match self.while_up(async { Ok(self.direct.job(uid).await?.snapshot().await?) }).await {
            // It was killed before it stored anything.
            Err(Error::Job(job::Error::Missing)) => summary.is_exact = true,
            snapshot => {
                let snapshot = snapshot?;
                summary.status = Status::from_snapshot(&snapshot, &Place::Private.job(uid));
                // Replicas outlive a killed runner for a moment.
                summary.is_exact = self.server.is_new || snapshot.members.iter().all(|replica| !replica.alive);
            }
        }
        if !self.folder.is_running() {
            self.folder.save_summary(&summary);
        }
        Ok(summary)
    }

    /// Nobody will bring this server back, so there is no outage to wait out.
    async fn while_up<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = work => result,
            error = self.server.failed() => {
                Err(if self.folder.exists() { error.into() } else { Error::Stopped(self.folder.uid.clone()) })
            }
        }
    }
}

fn place() -> String {
    format!(
        "among your local runs, which `{}` lists; one that has succeeded leaves nothing",
        Place::Private.prodcon("runs")
    )
}

fn listed(folder: RunFolder, Summary { owner, origin, status, is_exact }: Summary) -> ListedRun {
    let (mut view, running) =
        (runs::view(Place::Private.job(&folder.uid), owner, Some(status), None), folder.is_running());
    if !running {
        runs::show_stopped(&mut view, &origin);
        view.stale =
            (!is_exact).then(|| Stale { since: None, cause: "the run was cut off after it saved these counts".into() });
    }
    ListedRun { run: folder.uid, running, origin: Some(origin), view }
}

fn not_found(name: &str) -> Error {
    Error::NotFound { name: name.into(), place: place() }
}

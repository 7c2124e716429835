//! What private runs and runs in a shared ZooKeeper have in common: what a name means, and how a stopped run looks.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Error, Result};
use crate::advice::{self, Address};
use crate::crd::{Phase, Status};
use crate::job::Snapshot;
use crate::job::local::{self, Origin};
use crate::view::JobView;

/// `prodcon run FILE & prodcon put NAME` must find the run that is just starting.
pub const START_PATIENCE: Duration = Duration::from_secs(5);
const START_INTERVAL: Duration = Duration::from_millis(50);

/// One line of a list of runs.
#[derive(Serialize)]
pub struct ListedRun {
    pub run: String,
    pub running: bool,
    #[serde(flatten)]
    pub origin: Option<Origin>,
    #[serde(flatten)]
    pub view: JobView,
}

/// A UID means that run. A bare name means the latest run of that name that somebody runs.
pub async fn resolve<Uids, Running>(
    name: &str,
    place: &str,
    patience: Duration,
    uids: impl Fn() -> Uids,
    is_running: impl Fn(String) -> Running,
) -> Result<String>
where
    Uids: Future<Output = Result<Vec<String>>>,
    Running: Future<Output = Result<bool>>,
{
    let deadline = Instant::now() + patience;
    loop {
        let is_last_try = Instant::now() >= deadline || name.contains('@');
        let mut runs = uids().await?;
        runs.retain(|uid| uid == name || local::name_of(uid) == name);
        runs.sort();
        for uid in runs.iter().rev() {
            if uid == name || is_running(uid.clone()).await? {
                return Ok(uid.clone());
            }
        }
        match (is_last_try, runs.is_empty()) {
            (false, _) => sleep(START_INTERVAL).await,
            (true, true) => return Err(Error::NotFound { name: name.into(), place: place.into() }),
            (true, false) => return Err(Error::NotRunning { name: name.into(), kept: runs }),
        }
    }
}

pub fn view(job: Address, owner: Option<String>, status: Option<Status>, live: Option<Snapshot>) -> JobView {
    JobView {
        uid: job.name.clone(),
        created_at: local::started_at(&job.name),
        ..JobView::new(job, owner, status, live, &[])
    }
}

/// The stored phase of a run that was killed is that of its last moment.
pub fn show_stopped(view: &mut JobView, Origin { folder, file, had_input }: &Origin) {
    if !view.phase.is_finished() {
        let resume = view.address.resume(file, Some(folder.as_str()).filter(|folder| !folder.is_empty()));
        view.phase = Phase::Suspended;
        view.message = format!("it is not running.{} To go on: `{resume}`", advice::input_to_resume(file, *had_input));
        view.pods.clear();
    }
}

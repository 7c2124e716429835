//! A private run's folder, in `prodcon/runs` under the user's state folder. Only its owner may enter it.
//!
//! A folder is made and removed under a hidden name, so one that is listed is whole. It is named after one of the run's
//! jobs, and a file in it names the others.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::crd::Status;
use crate::job::local::{self, Origin};

const OTHER_JOBS: &str = "other-jobs";
const PASSWORD: &str = "password";
const RUNNER_LOCK: &str = "runner.lock";
const SUMMARY: &str = "summary.json";
/// Whoever asks if a run is running holds its lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

/// The folder, as one of the run's jobs has it.
#[derive(Clone, Debug)]
pub struct RunFolder {
    pub uid: String,
    pub path: PathBuf,
}

/// Held by the one process that runs or deletes a run. The kernel releases it however that process ends.
pub struct RunLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

/// What a list shows of a run, which must not need a ZooKeeper for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub owner: Option<String>,
    pub origin: Origin,
    pub status: Status,
    /// Nothing was at work when it was saved. The last one of a run that was killed lags behind.
    pub is_exact: bool,
}

fn runs_folder() -> Result<PathBuf, Error> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.filter(|path| path.is_absolute()).ok_or(Error::NoStateFolder)?.join("prodcon/runs"))
}

impl RunFolder {
    /// Each job of the user's runs, in the order of their names and then oldest first.
    pub fn all() -> Result<Vec<Self>, Error> {
        let runs = runs_folder()?;
        let entries = match fs::read_dir(&runs) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(Error::at(&runs))?,
        };
        let uids = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let folders = uids.filter(|uid| local::is_uid(uid)).map(|uid| Self { path: runs.join(&uid), uid });
        let mut jobs: Vec<Self> = folders.flat_map(|folder| folder.jobs()).collect();
        jobs.sort_by(|a, b| a.uid.cmp(&b.uid));
        Ok(jobs)
    }

    /// Each job of this run.
    pub fn jobs(&self) -> Vec<Self> {
        let others = fs::read_to_string(self.path.join(OTHER_JOBS)).unwrap_or_default();
        let uids = std::iter::once(self.name()).chain(others.lines());
        uids.filter(|uid| local::is_uid(uid)).map(|uid| self.for_job(uid)).collect()
    }

    pub fn for_job(&self, uid: &str) -> Self {
        Self { uid: uid.into(), path: self.path.clone() }
    }

    /// `uids` are those of all the run's jobs, with or without `uid`.
    pub fn create(uid: &str, uids: &[String]) -> Result<(Self, RunLock), Error> {
        let runs = runs_folder()?;
        let folder = Self { uid: uid.into(), path: runs.join(uid) };
        let draft = folder.hidden_path();
        let fill = || {
            let make = || DirBuilder::new().recursive(true).mode(0o700).create(&draft);
            // Another run's end may remove the empty folders above at this very moment.
            make().or_else(|_| make())?;
            let lock = File::create(draft.join(RUNNER_LOCK))?;
            lock.lock()?;
            let mut password = File::create(draft.join(PASSWORD))?;
            write!(password, "{:032x}", rand::random::<u128>())?;
            password.sync_all()?;
            let mut others = File::create(draft.join(OTHER_JOBS))?;
            uids.iter().filter(|other| *other != uid).try_for_each(|other| writeln!(others, "{other}"))?;
            others.sync_all()?;
            fs::rename(&draft, &folder.path)?;
            folder.path.ancestors().take(4).try_for_each(|folder| File::open(folder)?.sync_all())?;
            Ok(RunLock(lock))
        };
        let lock = fill().inspect_err(|_| drop(fs::remove_dir_all(&draft))).map_err(Error::at(&runs))?;
        Ok((folder, lock))
    }

    pub async fn lock(&self) -> Result<RunLock, Error> {
        let file = File::open(self.path.join(RUNNER_LOCK)).map_err(Error::at(&self.path))?;
        match lock_within(&file, LOCK_PATIENCE).await.map_err(Error::at(&self.path))? {
            true => Ok(RunLock(file)),
            false => Err(Error::Running { uid: self.uid.clone(), runner: "another process".into() }),
        }
    }

    pub fn is_running(&self) -> bool {
        is_locked(&self.path.join(RUNNER_LOCK))
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn password(&self) -> io::Result<String> {
        fs::read_to_string(self.path.join(PASSWORD))
    }

    /// Empty if none was saved.
    pub fn summary(&self) -> Summary {
        serde_json::from_slice(&fs::read(self.summary_path()).unwrap_or_default()).unwrap_or_default()
    }

    /// The summary is only a copy of what ZooKeeper has, so a failure is only logged.
    pub fn save_summary(&self, summary: &Summary) {
        let save = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(&serde_json::to_vec(summary)?)?;
            io::Result::Ok(file.persist(self.summary_path())?)
        };
        if let Err(error) = save() {
            tracing::debug!("cannot save the summary of {}: {error}", self.uid);
        }
    }

    /// Its ZooKeeper must have stopped.
    pub(super) fn remove(&self, _held: &RunLock) -> io::Result<()> {
        fs::rename(&self.path, self.hidden_path())?;
        fs::remove_dir_all(self.hidden_path())?;
        // This fails unless they are empty.
        let _ = self.path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
        Ok(())
    }

    fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    fn summary_path(&self) -> PathBuf {
        self.path.join(if self.uid == self.name() { SUMMARY.into() } else { format!("{}.{SUMMARY}", self.uid) })
    }

    fn hidden_path(&self) -> PathBuf {
        self.path.with_file_name(format!(".{}", self.name()))
    }
}

pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) async fn lock_within(file: &File, patience: Duration) -> io::Result<bool> {
    let began = tokio::time::Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_INTERVAL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

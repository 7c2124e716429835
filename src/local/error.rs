//! What keeps a local run from starting or going on.

use std::path::{Path, PathBuf};

use crate::job;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NoZooKeeper(String),
    #[error("cannot start {what}: {cause}")]
    Start { what: &'static str, cause: std::io::Error },
    #[error("there is no folder to keep runs in: set XDG_STATE_HOME or HOME to an absolute path")]
    NoStateFolder,
    #[error("cannot keep the run's data in {}: {cause}. Runs are kept under XDG_STATE_HOME, or else ~/.local/state", path.display())]
    Disk { path: PathBuf, cause: std::io::Error },
    #[error("{uid} is being run by {runner}; stop that first")]
    Running { uid: String, runner: String },
    #[error("the job's data is gone from ZooKeeper, which must have been wiped")]
    Wiped,
    #[error(transparent)]
    Job(#[from] job::Error),
}

impl Error {
    pub(super) fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Disk { path: path.to_owned(), cause }
    }
}

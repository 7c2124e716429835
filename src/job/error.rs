use super::ledger::FormatError;
use crate::recipes;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ZooKeeper holds no data for this job")]
    Missing,
    #[error("cannot read {path}: {cause}")]
    Format { path: String, cause: FormatError },
    #[error("the job's data is damaged: {0} is gone")]
    Absent(String),
    #[error("this pod was cut off for so long that the job has forgotten it")]
    Forgotten,
    #[error("an older prodcon still runs this job, whose data is upgraded once that has stopped")]
    OlderMembers,
    #[error("spec.{0} a job that has started")]
    FixedField(&'static str),
    #[error("ZooKeeper refused a commit at operation {index}: {cause}")]
    Refused { index: usize, cause: zookeeper_client::Error },
    #[error(transparent)]
    Recipe(#[from] recipes::Error),
}

impl From<zookeeper_client::Error> for Error {
    fn from(error: zookeeper_client::Error) -> Self {
        Self::Recipe(error.into())
    }
}

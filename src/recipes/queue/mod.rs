mod backlog;
mod claim;
mod format;
mod put;
mod take;

use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};
use zookeeper_client::CreateMode;

use self::backlog::Backlog;
pub use self::claim::Claim;
use super::{Error, Result, Session, path};

/// About as many entries as a Java client can list. With more, it drops its connection.
const DEFAULT_BOUND: usize = 50_000;

/// A bounded first-in, first-out queue, shared with Curator's `DistributedQueue` when that has a `lockPath`.
///
/// # Guarantees
///
/// - A put is stored exactly once, also when its reply is lost.
/// - No put takes the queue above its bound, and producers get room in the order of their arrival. Curator's
///   producers keep their own, softer bound.
/// - An entry has one [`Claim`] at a time, and stays in the queue until it is acknowledged. The oldest unclaimed entry
///   is handed out first, and an abandoned one is taken up at once.
/// - An entry that is not in Curator's format is logged, passed over and left in place.
///
/// # Layout
///
/// Entries are persistent nodes `PATH/queue-<number>`, and claims are ephemeral nodes `LOCK_PATH/queue-<number>`.
/// Each claim has a receipt beside it, and producers stand in a [line](mod@super::line) at `LOCK_PATH/producers`.
/// After two billion puts, producers wait once for the queue to empty, so that its numbers can start again.
///
/// # Session loss and cancellation
///
/// An entry whose consumer loses its session is delivered again, and [`Claim::lost`] resolves before that can happen.
/// Dropping a take at any point loses no entry. A put that is dropped, or that fails with [`Error::OutcomeUnknown`],
/// is stored once or not at all. One that times out is not stored.
#[derive(Clone, Debug)]
pub struct Queue {
    session: Session,
    path: Arc<str>,
    lock_path: Arc<str>,
    bound: usize,
    created: Arc<OnceCell<()>>,
    /// Locked while claiming, so that the clones of a queue do not race each other for one entry.
    backlog: Arc<Mutex<Backlog>>,
}

impl Queue {
    /// Checks the paths, and sends nothing. Every client of a queue must give the same two.
    pub fn new(session: &Session, path: impl AsRef<str>, lock_path: impl AsRef<str>) -> Result<Self> {
        let (path, lock_path) = (path::checked(path.as_ref())?, path::checked(lock_path.as_ref())?);
        if format!("{lock_path}/").starts_with(&format!("{path}/")) {
            return Err(Error::invalid("lock path", "it must lie outside the queue's path"));
        }
        let (created, backlog) = Default::default();
        Ok(Self { session: session.clone(), path, lock_path, bound: DEFAULT_BOUND, created, backlog })
    }

    /// Makes puts wait while the queue has this many entries, claimed ones included. The default is 50,000.
    #[must_use]
    pub fn bounded(self, bound: usize) -> Self {
        Self { bound, ..self }
    }

    /// How many entries there are, claimed ones included.
    pub async fn depth(&self) -> Result<usize> {
        self.session.catch_up().await?;
        let stat = self.session.retry(|| self.session.backend().check_stat(&self.path)).await?;
        Ok(stat.map_or(0, |stat| stat.num_children as usize))
    }

    /// Both are persistent, because Curator creates them only when it starts.
    async fn create_directories(&self) -> Result<()> {
        let create = |dir| self.session.create_if_missing(dir, &[], CreateMode::Persistent);
        let both = || async { tokio::try_join!(create(&self.path), create(&self.lock_path)).map(drop) };
        self.created.get_or_try_init(both).await.copied()
    }

    fn entry_path(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

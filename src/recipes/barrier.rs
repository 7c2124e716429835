use std::sync::Arc;
use std::time::Duration;

use zookeeper_client::{self as zk, EventType};

use super::error::found;
use super::{Error, Result, Session, Transaction, anchor, path, within};

/// A gate that holds back any number of waiters until it is removed, shared with Curator's `DistributedBarrier`.
///
/// # Guarantees
///
/// - A waiter passes only if the barrier was down at some moment of its wait. A reconnect opens nothing.
/// - A removal releases those who wait, even if the barrier is set again at once.
///
/// # Layout
///
/// The barrier is up while the persistent node `PATH` exists.
///
/// # Session loss and cancellation
///
/// The barrier outlives the session that set it. A waiter fails with [`Error::SessionLost`], and owns no node, so it
/// can be dropped at any point.
#[derive(Clone, Debug)]
pub struct Barrier {
    session: Session,
    path: Arc<str>,
}

impl Barrier {
    /// Checks the path, and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>) -> Result<Self> {
        Ok(Self { path: path::checked(path.as_ref())?, session: session.clone() })
    }

    /// Puts the barrier up, unless it is up.
    pub async fn set(&self) -> Result<()> {
        anchor::create_lasting(&self.session, &self.path, b"up").await
    }

    /// Takes the barrier down, unless it is down.
    pub async fn remove(&self) -> Result<()> {
        match found(self.session.retry(|| self.session.backend().delete(&self.path)).await) {
            Err(Error::ZooKeeper(zk::Error::NotEmpty)) => self.remove_with_anchor().await,
            removed => removed.map(drop),
        }
    }

    async fn remove_with_anchor(&self) -> Result<()> {
        let both = Transaction::new().delete(anchor::path(&self.path)).delete(&*self.path);
        match both.commit_once(&self.session).await {
            Err(Error::Rejected { .. }) if self.is_set().await? => Err(zk::Error::NotEmpty.into()),
            Ok(_) | Err(Error::Rejected { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether the barrier is up.
    pub async fn is_set(&self) -> Result<bool> {
        self.session.catch_up().await?;
        Ok(self.session.retry(|| self.session.backend().check_stat(&self.path)).await?.is_some())
    }

    /// Waits until the barrier is down.
    pub async fn wait(&self) -> Result<()> {
        self.session.catch_up().await?;
        let mut first_seen = None;
        loop {
            let (stat, watcher) =
                self.session.retry(|| self.session.backend().check_and_watch_stat(&self.path)).await?;
            // A removal and a new set while disconnected show only as a change of identity.
            if stat.is_none_or(|stat| *first_seen.get_or_insert(stat.czxid) != stat.czxid) {
                return Ok(());
            }
            tokio::select! {
                biased;
                event = watcher => if event == EventType::NodeDeleted {
                    return Ok(());
                },
                () = self.session.lost() => return Err(Error::SessionLost),
            }
        }
    }

    /// Waits until the barrier is down, and gives `false` once the time is up. With no time at all, it looks once.
    pub async fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let look = async { Ok((!self.is_set().await?).then_some(())) };
        Ok(within(timeout, self.wait(), look).await?.is_some())
    }
}

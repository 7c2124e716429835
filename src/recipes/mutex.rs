use std::sync::Arc;
use std::time::Duration;

use zookeeper_client::{self as zk, MultiReadResult};

use super::hold::Hold;
use super::line::{self, Place, Ticket};
use super::read::{self, Read};
use super::{Error, Result, Session, Transaction, path, within};

/// A fair lock across processes, shared with Curator's `InterProcessMutex`.
///
/// # Guarantees
///
/// - At most one [`MutexGuard`] or Curator client holds it, and waiters get it in the order of their arrival.
/// - Each holder's [token](MutexGuard::token) is greater than every earlier holder's.
/// - A guard's [commit](MutexGuard::commit) takes effect only while the lock is held, and at most once.
/// - It is not re-entrant: each acquire waits its turn, also within one session.
///
/// # Layout
///
/// Each waiter has an ephemeral node `PATH/_c_<uuid>-lock-<number>` that holds its [owner](super::Config::owner).
///
/// # Session loss and cancellation
///
/// The lock passes on when its holder's session expires, and [`MutexGuard::lost`] resolves before that can happen.
/// A waiter fails with [`Error::SessionLost`]. Dropping an acquire at any point gives up its place.
///
/// ```no_run
/// # use prodcon::recipes::*;
/// # async fn example(session: &Session) -> Result<()> {
/// let guard = Mutex::new(session, "/locks/report")?.acquire().await?;
/// guard.commit_and_release(Transaction::new().set("/report", "done")).await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Mutex {
    session: Session,
    path: Arc<str>,
}

impl Mutex {
    /// Checks the path, and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>) -> Result<Self> {
        Ok(Self { session: session.clone(), path: path::checked(path.as_ref())? })
    }

    /// Waits for the lock.
    pub async fn acquire(&self) -> Result<MutexGuard> {
        Waiter { mutex: self.clone(), place: None }.acquire().await
    }

    /// Waits for the lock and reads the node that it protects, with no extra round trip. `None` if it is missing.
    pub async fn acquire_and_read(&self, node: &str) -> Result<(MutexGuard, Option<Vec<u8>>)> {
        Waiter { mutex: self.clone(), place: None }.acquire_and_read(node).await
    }

    /// Takes the lock only if nobody holds it or waits for it.
    pub async fn try_acquire(&self) -> Result<Option<MutexGuard>> {
        let (ticket, view) = Ticket::join(&self.session, &self.path, &[]).await?;
        if view.ahead > 0 {
            return ticket.node.delete().await.map(|()| None);
        }
        MutexGuard::new(ticket, view.last).await.map(Some)
    }

    /// Waits for the lock, and gives `None` once the time is up. With no time at all, it tries once.
    pub async fn acquire_timeout(&self, timeout: Duration) -> Result<Option<MutexGuard>> {
        within(timeout, self.acquire(), self.try_acquire()).await
    }

    /// The [owner](super::Config::owner) that holds the lock, if any does.
    pub async fn holder(&self) -> Result<Option<String>> {
        Ok(line::owners(&self.session, &self.path, 1).await?.pop())
    }
}

/// A place in a [`Mutex`]'s line, which holds up those behind it until it is used or dropped.
#[derive(Debug)]
#[must_use = "the place is given up when this is dropped"]
pub struct Waiter {
    mutex: Mutex,
    place: Option<Place>,
}

impl Waiter {
    /// Waits for its turn.
    pub async fn acquire(self) -> Result<MutexGuard> {
        Ok(self.acquire_with(&[]).await?.0)
    }

    /// Waits for its turn, and reads a node as [`Mutex::acquire_and_read`] does.
    pub async fn acquire_and_read(self, node: &str) -> Result<(MutexGuard, Option<Vec<u8>>)> {
        path::check_path(node)?;
        let (guard, mut reads) = self.acquire_with(&[Read::Data(node)]).await?;
        Ok((guard, read::data(reads.pop())?.map(|(data, _)| data)))
    }

    async fn acquire_with(self, also: &[Read<'_>]) -> Result<(MutexGuard, Vec<MultiReadResult>)> {
        let Mutex { session, path } = &self.mutex;
        let place = match self.place {
            None => Place::for_dropped(session, path, path).await,
            place => place,
        };
        let (ticket, view) = Ticket::resume(session, path, place, also).await?;
        let view = ticket.wait(view, also).await?;
        Ok((MutexGuard::new(ticket, view.last).await?, view.reads))
    }
}

/// A held [`Mutex`]. Dropping it releases the lock in the background.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct MutexGuard {
    hold: Hold,
    token: i64,
    /// Of the lock node. Each commit raises it, which is how a lost reply is told from a lost request.
    /// Unknown after a commit that was cancelled or failed.
    version: Option<i32>,
    last_in_line: Option<String>,
}

impl MutexGuard {
    async fn new(ticket: Ticket, last_in_line: Option<String>) -> Result<Self> {
        ticket.node.session.refresh_trust().await?;
        Ok(Self { hold: Hold::new(ticket.node), token: ticket.zxid, version: Some(0), last_in_line })
    }

    /// A fencing token. Send it with each request to a resource that refuses tokens below the highest it has seen.
    pub fn token(&self) -> i64 {
        self.token
    }

    /// The path of the node that stands for this hold.
    pub fn node(&self) -> &str {
        &self.hold.node.path
    }

    /// Resolves when the lock may be lost: before the session can have expired, or once the lock's node is deleted.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        self.hold.lost()
    }

    /// Applies the writes only if the lock is still held, and keeps it.
    ///
    /// After any error but [`Error::OutcomeUnknown`], none took effect. If the call is cancelled, they take effect
    /// once or not at all, and not after the release.
    pub async fn commit(&mut self, writes: Transaction) -> Result<()> {
        loop {
            let version = match self.version.take() {
                Some(version) => version,
                None => self.read_version().await?,
            };
            let node = &self.hold.node;
            let fence = Transaction::new().set_at(&node.path, node.session.owner(), version);
            match self.hold.commit_behind(fence, writes.clone()).await {
                // Curator asks a holder to let go by writing to its node.
                Err(Error::ZooKeeper(zk::Error::BadVersion)) => {}
                committed => return committed.map(|_| self.version = Some(version.wrapping_add(1))),
            }
        }
    }

    /// Like [`commit`](Self::commit), and releases the lock in the same write. It is released on failure too.
    pub async fn commit_and_release(mut self, writes: Transaction) -> Result<()> {
        self.hold.commit_and_end(Transaction::new(), writes).await.map(drop)
    }

    /// Like [`commit_and_release`](Self::commit_and_release), and goes to the back of the line in the same write.
    /// A loop that takes turns with others then costs one write a turn.
    pub async fn commit_and_rejoin(mut self, writes: Transaction) -> Result<Waiter> {
        let path = path::parent(&self.hold.node.path).unwrap_or_default().into();
        let mutex = Mutex { session: self.hold.node.session.clone(), path };
        let mut place = Place::new(&mutex.session, &mutex.path);
        place.behind = self.last_in_line.take().filter(|last| *last != self.hold.node.path);
        place.record(self.hold.commit_and_end(place.creation(), writes).await?);
        Ok(Waiter { mutex, place: Some(place) })
    }

    /// Releases the lock, and waits until the server has done so.
    pub async fn release(self) -> Result<()> {
        self.hold.node.delete().await
    }

    async fn read_version(&self) -> Result<i32> {
        let node = &self.hold.node;
        node.session.heartbeat().await?;
        let stat = node.session.retry(|| node.session.backend().check_stat(&node.path)).await?;
        stat.map(|stat| stat.version).ok_or_else(|| node.not_held())
    }
}

mod occupancy;

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use zookeeper_client::{self as zk, CreateMode, MultiReadResult};

pub use self::occupancy::Occupancy;
use super::hold::Hold;
use super::line::{self, Place, Ticket};
use super::node::OwnedNode;
use super::read::{self, Read};
use super::{Change, Error, Result, Session, SharedCount, Transaction, Versioned, path, watch, within};

/// Curator only counts leases, so their number is free to choose. With a name that is known before the create, a lost
/// reply is easy to resolve, and the directory's counter cannot run out. No server gives this number.
const LEASE_SUFFIX: &str = "-lease-9999999999";

/// Keeps one grant or release far below the size limit of a request.
const MAX_BATCH_BYTES: usize = 512 * 1024;

/// How many permits a [`Semaphore`] has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A number that is stored nowhere, so every client must give the same.
    Fixed(u32),
    /// The value of the [`SharedCount`] at this path. While it is missing or negative, there are no permits.
    Shared(String),
}

/// A fair counting semaphore across processes, shared with Curator's `InterProcessSemaphoreV2`.
///
/// # Guarantees
///
/// - No permit is granted that would make more than the limit held. Lowering a shared limit revokes none.
/// - Waiters are served in the order of their arrival, and a raised limit wakes them.
/// - Nobody waits while holding part of a request, so acquirers of several permits cannot deadlock.
///
/// # Layout
///
/// Waiters stand in a [line](mod@line) at `PATH/locks`. In one write, the first leaves the line and takes ephemeral
/// nodes `PATH/leases/_c_<uuid>-lease-<number>`. Both kinds of node hold their [owner](super::Config::owner).
///
/// # Session loss and cancellation
///
/// Permits return when their holder's session expires, and [`Permit::lost`] resolves before that can happen. A waiter
/// fails with [`Error::SessionLost`]. Dropping an acquire at any point gives up its place and whatever it was granted.
#[derive(Clone, Debug)]
pub struct Semaphore {
    session: Session,
    locks: Arc<str>,
    leases: Arc<str>,
    limit: Source,
    patience: Option<Duration>,
}

#[derive(Clone, Debug)]
enum Source {
    Fixed(u32),
    Shared(SharedCount),
}

/// What the first in line saw. Only the first adds leases, so until it leaves, `taken` can only fall.
#[derive(Clone, Copy)]
struct Supply {
    taken: usize,
    limit: u32,
    limit_version: i32,
}

impl Supply {
    fn new(leases: &[String], limit: LimitInForce) -> Self {
        Self { taken: leases.len(), limit: limit.permits, limit_version: limit.version }
    }

    fn free(self) -> usize {
        (self.limit as usize).saturating_sub(self.taken)
    }
}

#[derive(Clone, Copy, Default)]
struct LimitInForce {
    permits: u32,
    version: i32,
}

impl From<Option<Versioned>> for LimitInForce {
    fn from(count: Option<Versioned>) -> Self {
        count.map_or_else(Self::default, |count| Self {
            permits: count.value.try_into().unwrap_or(0),
            version: count.version,
        })
    }
}

impl Semaphore {
    /// Checks the paths, and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>, limit: Limit) -> Result<Self> {
        let path = path::checked(path.as_ref())?;
        let limit = match limit {
            Limit::Fixed(permits) => Source::Fixed(permits),
            Limit::Shared(count) => Source::Shared(SharedCount::new(session, count)?),
        };
        let (locks, leases) = (format!("{path}/locks").into(), format!("{path}/leases").into());
        Ok(Self { session: session.clone(), locks, leases, limit, patience: None })
    }

    /// Sends a first waiter to the back of the line once it has left a free permit untaken for this long. Otherwise one
    /// that has died holds up the line until its session expires. Curator's waiters are never passed over.
    #[must_use]
    pub fn pass_over_stalled(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Waits for a permit.
    pub async fn acquire(&self) -> Result<Permit> {
        Ok(self.acquire_up_to(1).await?.remove(0))
    }

    /// Waits for one permit, and takes up to `most` if more are free. That costs no more round trips than one does.
    pub async fn acquire_up_to(&self, most: usize) -> Result<Vec<Permit>> {
        if most == 0 {
            return Ok(Vec::new());
        }
        loop {
            let place = Place::for_dropped(&self.session, &self.leases, &self.locks).await;
            match self.acquire_from(place, most).await {
                // Somebody took us for stalled.
                Err(Error::NotHeld { .. }) => {}
                result => return result,
            }
        }
    }

    /// Releases a permit and goes to the back of the line in one write, then waits for another.
    pub async fn release_and_acquire(&self, mut permit: Permit) -> Result<Permit> {
        if permit.hold.node.session.backend().session_id() != self.session.backend().session_id() {
            return Err(Error::invalid("permit", "it belongs to another session"));
        }
        let mut place = Place::new(&self.session, &self.locks);
        match permit.hold.commit_and_end(place.creation(), Transaction::new()).await {
            Ok(results) => place.record(results),
            // The lease is gone, or the server has removed the empty line. Two steps will do then.
            Err(Error::NotHeld { .. }) => permit.release().await?,
            Err(error) => return Err(error),
        }
        Ok(self.acquire_from(Some(place), 1).await?.remove(0))
    }

    async fn acquire_from(&self, place: Option<Place>, most: usize) -> Result<Vec<Permit>> {
        let reads = self.supply_reads();
        let (mut ticket, view) = Ticket::resume(&self.session, &self.locks, place, &reads).await?;
        let mut supply = match self.patience {
            Some(patience) => {
                let look = |reads| self.supply(reads).map(|supply| (supply, (supply.free() > 0).then_some(patience)));
                ticket.wait_passing_over_stalled(view, &reads, patience / 2, look).await?
            }
            None => self.supply(ticket.wait(view, &reads).await?.reads)?,
        };
        loop {
            if let Some(permits) = self.grant(&mut ticket, supply, most).await? {
                return Ok(permits);
            }
            supply = self.wait_for_supply(&ticket).await?;
        }
    }

    /// Takes a permit only if one is free and nobody is in line.
    pub async fn try_acquire(&self) -> Result<Option<Permit>> {
        let (mut ticket, view) = Ticket::join(&self.session, &self.locks, &self.supply_reads()).await?;
        if view.ahead == 0
            && let Some(mut permits) = self.grant(&mut ticket, self.supply(view.reads)?, 1).await?
        {
            return Ok(permits.pop());
        }
        ticket.node.delete().await.map(|()| None)
    }

    /// Waits for a permit, and gives `None` once the time is up. With no time at all, it tries once.
    pub async fn acquire_timeout(&self, timeout: Duration) -> Result<Option<Permit>> {
        within(timeout, self.acquire(), self.try_acquire()).await
    }

    /// Releases permits of this semaphore in one write, and waits until the server has done so.
    pub async fn release_all(permits: Vec<Permit>) -> Result<()> {
        let mut nodes: Vec<_> = permits.into_iter().map(|permit| permit.hold.node).collect();
        let Some(first) = nodes.first() else { return Ok(()) };
        let deletes = nodes.iter().fold(Transaction::new(), |deletes, node| deletes.delete(&node.path));
        // Without results it is not certain that every node is gone: the first may have been missing all along.
        if let Ok(Some(_)) = deletes.commit_once(&first.session).await {
            nodes.iter_mut().for_each(OwnedNode::mark_gone);
            return Ok(());
        }
        try_join_all(nodes.into_iter().map(OwnedNode::delete)).await.map(drop)
    }

    /// How many waiters of other sessions are in line, and when to look again.
    pub async fn watch_line(&self) -> Result<(usize, Change)> {
        let (names, change) = watch::children(&self.session, &self.locks).await?;
        let own = Some(self.session.backend().session_id().0);
        let others = names.iter().filter(|name| line::id(name).map(Session::issuer) != own);
        Ok((others.count(), change))
    }

    /// The limit, and when to look again. A fixed limit never changes.
    pub async fn watch_limit(&self) -> Result<(u32, Change)> {
        self.watch_limit_in_force().await.map(|(limit, change)| (limit.permits, change))
    }

    async fn watch_limit_in_force(&self) -> Result<(LimitInForce, Change)> {
        match &self.limit {
            &Source::Fixed(permits) => Ok((LimitInForce { permits, version: 0 }, Change::never())),
            Source::Shared(count) => count.watch().await.map(|(count, change)| (count.into(), change)),
        }
    }

    fn supply_reads(&self) -> Vec<Read<'_>> {
        match &self.limit {
            Source::Fixed(_) => vec![Read::Children(&self.leases)],
            Source::Shared(count) => vec![Read::Children(&self.leases), Read::Data(&count.path)],
        }
    }

    fn leases_and_limit(&self, reads: Vec<MultiReadResult>) -> Result<(Vec<String>, LimitInForce)> {
        let mut reads = reads.into_iter();
        let leases = read::children(reads.next())?;
        let limit = match &self.limit {
            &Source::Fixed(permits) => LimitInForce { permits, version: 0 },
            Source::Shared(count) => read::data(reads.next())?.map(|node| count.decode(node)).transpose()?.into(),
        };
        Ok((leases, limit))
    }

    fn supply(&self, reads: Vec<MultiReadResult>) -> Result<Supply> {
        self.leases_and_limit(reads).map(|(leases, limit)| Supply::new(&leases, limit))
    }

    async fn wait_for_supply(&self, ticket: &Ticket) -> Result<Supply> {
        loop {
            let ((leases, released), (limit, limit_changed)) =
                tokio::try_join!(watch::children(&self.session, &self.leases), self.watch_limit_in_force())?;
            let supply = Supply::new(&leases, limit);
            if supply.free() > 0 {
                return Ok(supply);
            }
            // One that was passed over would wait here unseen, while those in line take every permit.
            if self.session.retry(|| self.session.backend().check_stat(&ticket.node.path)).await?.is_none() {
                return Err(ticket.node.not_held());
            }
            released.or(limit_changed).await;
        }
    }

    /// Trades the first place in line for leases. `None` if none is free, or if the limit has changed.
    async fn grant(&self, ticket: &mut Ticket, supply: Supply, most: usize) -> Result<Option<Vec<Permit>>> {
        let session = &self.session;
        let fitting = MAX_BATCH_BYTES / (self.leases.len() + session.owner().len() + 256);
        let count = supply.free().min(most).min(fitting);
        if count == 0 {
            return Ok(None);
        }
        let new_lease = |_| OwnedNode::new(session, format!("{}/_c_{}{LEASE_SUFFIX}", self.leases, session.new_id()));
        let mut leases: Vec<_> = (0..count).map(new_lease).collect();
        let create =
            |trade: Transaction, lease: &OwnedNode| trade.create(&lease.path, session.owner(), CreateMode::Ephemeral);
        let mut trade = leases.iter().fold(Transaction::new(), create).delete(&ticket.node.path);
        if let Source::Shared(count) = &self.limit {
            trade = trade.check(&*count.path, supply.limit_version);
        }
        while let Err(error) = trade.commit_once(session).await {
            let Error::Rejected { index, cause } = error else { return Err(error) };
            if index == 0 && cause == zk::Error::NoNode {
                session.create_containers(&self.leases).await?;
                continue;
            }
            leases.iter_mut().for_each(OwnedNode::mark_gone);
            return match cause {
                zk::Error::NoNode if index == count => Err(ticket.node.not_held()),
                zk::Error::NoNode | zk::Error::BadVersion => Ok(None),
                refusal => Err(refusal.into()),
            };
        }
        ticket.node.mark_gone();
        session.refresh_trust().await?;
        let permit = |lease| Permit { hold: Hold::new(lease), token: ticket.zxid, limit: supply.limit };
        Ok(Some(leases.into_iter().map(permit).collect()))
    }
}

/// One permit of a [`Semaphore`]. Dropping it releases it in the background.
#[derive(Debug)]
#[must_use = "the permit is released when it is dropped"]
pub struct Permit {
    hold: Hold,
    token: i64,
    limit: u32,
}

impl Permit {
    /// The limit under which it was granted.
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// A fencing token, greater than that of every earlier grant. Permits that were granted together share it.
    pub fn token(&self) -> i64 {
        self.token
    }

    /// The path of its lease.
    pub fn node(&self) -> &str {
        &self.hold.node.path
    }

    /// Resolves when the permit may be lost: before the session can have expired, or once its lease is deleted.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        self.hold.lost()
    }

    /// Releases the permit, and waits until the server has done so.
    pub async fn release(self) -> Result<()> {
        self.hold.node.delete().await
    }
}

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use uuid::Uuid;
use zookeeper_client::{self as zk, CreateMode, Stat};

use super::error::{found, report_cleanup};
use super::hold::Hold;
use super::node::OwnedNode;
use super::read::{self, Read};
use super::{Error, Result, Session, Transaction, path, watch};

const READY: &str = "ready";

/// Keeps the check of all members within one request.
const MAX_MEMBERS: usize = 1000;

/// Lets a group start together and end together, shared with Curator's `DistributedDoubleBarrier`.
///
/// # Guarantees
///
/// - Nobody enters until enough members are there at one time. Later ones enter at once.
/// - A reconnect opens nothing, and neither does a member that gave up or was killed: once the count is reached,
///   each member has to answer a roll call. Curator's members are counted without one, and hold none themselves.
/// - Nobody leaves until every member that was there has left, or has lost its session.
/// - The path can be used for round after round, also after a round whose members all crashed.
///
/// # Layout
///
/// Each member has an ephemeral node `PATH/<uuid>`. The persistent node `PATH/ready` exists while the barrier is open.
///
/// # Session loss and cancellation
///
/// A member whose session is lost fails with [`Error::SessionLost`], and the others stop waiting for it. Dropping an
/// enter, a leave or a [`Membership`] at any point withdraws the member.
#[derive(Clone, Debug)]
pub struct DoubleBarrier {
    session: Session,
    path: Arc<str>,
    members: usize,
}

impl DoubleBarrier {
    /// Checks the path and the number of members (1 to 1,000), and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>, members: usize) -> Result<Self> {
        if !(1..=MAX_MEMBERS).contains(&members) {
            return Err(Error::invalid("number of members", format_args!("it must be from 1 to {MAX_MEMBERS}")));
        }
        Ok(Self { session: session.clone(), path: path::checked(path.as_ref())?, members })
    }

    /// Joins the group, and waits until it is complete.
    pub async fn enter(&self) -> Result<Membership> {
        self.session.catch_up().await?;
        self.close_if_deserted().await?;
        let round = Round(Some(self.clone()));
        let node = OwnedNode::new(&self.session, self.child(&self.session.new_id().to_string()));
        self.session.create_if_missing(&node.path, self.session.owner().as_bytes(), CreateMode::Ephemeral).await?;
        loop {
            let (mut names, change) = watch::children(&self.session, &self.path).await?;
            names.retain(|name| is_own(name));
            if !names.iter().any(|name| name == path::name(&node.path)) {
                return Err(node.not_held());
            }
            if names.iter().any(|name| name == READY) {
                self.session.refresh_trust().await?;
                return Ok(Membership { hold: Hold::new(node), barrier: self.clone(), round });
            }
            if names.len() >= self.members {
                self.call_roll(&node, &names).await?;
            }
            change.await;
        }
    }

    /// Like [`enter`](Self::enter), but withdraws and gives `None` once the time is up.
    pub async fn enter_timeout(&self, limit: Duration) -> Result<Option<Membership>> {
        timeout(limit, self.enter()).await.ok().transpose()
    }

    /// Answers for this member, then opens the barrier if enough have answered. Every member does both whenever the
    /// group changes, so the last to answer sees all the answers.
    async fn call_roll(&self, own: &OwnedNode, names: &[String]) -> Result<()> {
        let session = &self.session;
        found(session.retry(|| session.backend().set_data(&own.path, session.owner().as_bytes(), None)).await)?;
        let paths: Vec<_> = names.iter().map(|name| self.child(name)).collect();
        let reads: Vec<_> = paths.iter().map(|path| Read::Data(path)).collect();
        let mut members = Vec::new();
        for (path, node) in paths.iter().zip(session.retry(|| read::all(session, &reads)).await?) {
            members.extend(read::data(Some(node))?.map(|(_, stat)| (path.as_str(), stat)));
        }
        let present = present(&members);
        if present.len() < self.members {
            return Ok(());
        }
        let open = Transaction::new().create(self.child(READY), [], CreateMode::Persistent);
        let open = present.into_iter().take(self.members).fold(open, |open, member| open.check(member, -1));
        match open.commit_once(session).await {
            Ok(_) | Err(Error::Rejected { cause: zk::Error::NodeExists | zk::Error::NoNode, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A marker without members belongs to a round that is over, and must not open the next.
    async fn close_if_deserted(&self) -> Result<()> {
        loop {
            if self.children().await? != [READY] {
                return Ok(());
            }
            match self.session.backend().delete(&self.child(READY)).await.map_err(Error::from) {
                // By now the marker may be another round's, so look again.
                Err(Error::Interrupted(_)) => self.session.heartbeat().await?,
                deleted => return found(deleted).map(drop),
            }
        }
    }

    async fn children(&self) -> Result<Vec<String>> {
        let names = found(self.session.retry(|| self.session.backend().list_children(&self.path)).await)?;
        Ok(names.into_iter().flatten().filter(|name| is_own(name)).collect())
    }

    async fn wait_until_gone(&self, names: &[String]) -> Result<()> {
        for name in names {
            while let Some(change) = watch::existing(&self.session, &self.child(name)).await? {
                change.await;
            }
        }
        Ok(())
    }

    fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

/// Other children, such as another recipe's node, are no members.
fn is_own(name: &str) -> bool {
    name == READY || Uuid::try_parse(name).is_ok()
}

/// The members that have written their node since the newest arrived, and Curator's, which never would.
fn present<'a>(members: &[(&'a str, Stat)]) -> Vec<&'a str> {
    let newest = members.iter().map(|(_, stat)| stat.czxid).max().unwrap_or(0);
    let answers = |path, stat: &Stat| {
        Uuid::parse_str(path::name(path)).is_ok_and(|id| Session::issuer(id) == stat.ephemeral_owner)
    };
    members.iter().filter(|(path, stat)| stat.mzxid > newest || !answers(path, stat)).map(|&(path, _)| path).collect()
}

/// A place in a [`DoubleBarrier`] that has opened. Dropping it leaves without waiting for the others.
#[derive(Debug)]
#[must_use = "the member leaves when this is dropped"]
pub struct Membership {
    hold: Hold,
    barrier: DoubleBarrier,
    round: Round,
}

impl Membership {
    /// Resolves when the others may have stopped waiting for this member: before its session can have expired.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        self.hold.lost()
    }

    /// Waits until every member has left.
    pub async fn leave(mut self) -> Result<()> {
        let (barrier, node) = (self.barrier, self.hold.node);
        // Listed once, while this member still holds the round open, so that nobody waits for the next round's members.
        barrier.session.catch_up().await?;
        let mut members = barrier.children().await?;
        members.retain(|name| name != READY);
        members.sort();
        // The lowest goes last, because Curator's members take its going to mean that all have gone.
        if let Some((lowest, others)) = members.split_first()
            && lowest == path::name(&node.path)
        {
            barrier.wait_until_gone(others).await?;
            members.clear();
        }
        node.delete().await?;
        barrier.wait_until_gone(&members).await?;
        barrier.close_if_deserted().await?;
        self.round.0 = None;
        Ok(())
    }

    /// Like [`leave`](Self::leave), but stops waiting and gives `false` once the time is up.
    pub async fn leave_timeout(self, limit: Duration) -> Result<bool> {
        Ok(timeout(limit, self.leave()).await.ok().transpose()?.is_some())
    }
}

/// Closes the barrier behind a member that was dropped as the last of its round. It must drop after the member's node.
#[derive(Debug)]
struct Round(Option<DoubleBarrier>);

impl Drop for Round {
    fn drop(&mut self) {
        if let Some(barrier) = self.0.take() {
            barrier
                .session
                .clone()
                .spawn(async move { report_cleanup(&barrier.path, barrier.close_if_deserted().await) });
        }
    }
}

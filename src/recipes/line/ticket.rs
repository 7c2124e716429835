use tokio::time::Instant;
use zookeeper_client::{self as zk, CreateMode, MultiReadResult, Stat};

use super::{Place, is_waiter, rank, renew, worn_out};
use crate::recipes::node::OwnedNode;
use crate::recipes::read::{self, Read};
use crate::recipes::{Error, Result, Session, path, watch};

/// A place in a line, given up on drop.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub node: OwnedNode,
    /// Rises along the line, also across a renewal of the directory.
    pub zxid: i64,
    /// The leader's wall clock when it was created, and an instant no earlier than that.
    #[cfg_attr(not(feature = "job"), expect(dead_code))]
    pub created: (i64, Instant),
}

/// The line as a ticket saw it, and what was read along with it.
pub(crate) struct View {
    pub ahead: usize,
    /// The path of the node just ahead.
    pub predecessor: Option<String>,
    /// The path of the first node, unless that is the ticket's own.
    pub first: Option<String>,
    /// The path of the last node.
    pub last: Option<String>,
    pub reads: Vec<MultiReadResult>,
}

impl Ticket {
    fn new(node: OwnedNode, stat: &Stat) -> Self {
        Self { node, zxid: stat.czxid, created: (stat.ctime, Instant::now()) }
    }

    /// Joins the line and looks at it, in one round trip.
    pub async fn join(session: &Session, dir: &str, also: &[Read<'_>]) -> Result<(Self, View)> {
        loop {
            let (ticket, reads) = Self::create(session, dir, also).await?;
            if worn_out(&ticket.node.path) {
                ticket.node.delete().await?;
                renew(session, dir).await?;
                continue;
            }
            let view = match reads {
                Some(reads) => ticket.view(reads)?,
                None => ticket.look(also).await?,
            };
            return Ok((ticket, view));
        }
    }

    /// Takes up a place that a transaction has created, and looks at the line. Without a usable one, it joins afresh.
    pub async fn resume(session: &Session, dir: &str, place: Option<Place>, also: &[Read<'_>]) -> Result<(Self, View)> {
        let (behind, found) = match place {
            Some(mut place) => (place.behind.take(), place.find().await?),
            None => (None, None),
        };
        let Some(node) = found.filter(|node| !worn_out(&node.path)) else {
            return Self::join(session, dir, also).await;
        };
        // While a node that is known to be ahead is there, a look would tell nothing of use.
        if let Some(ahead) = behind.filter(|other| rank(path::name(other)) < rank(path::name(&node.path)))
            && let Some(change) = watch::existing(session, &ahead).await?
        {
            change.await;
        }
        let ticket = Self { node, zxid: 0, created: (0, Instant::now()) };
        // Servers before 3.8.2 give no stat for a create within a transaction.
        let mut view = ticket.look(&[also, &[Read::Data(&ticket.node.path)]].concat()).await?;
        let (_, stat) = read::data(view.reads.pop())?.ok_or_else(|| ticket.node.not_held())?;
        Ok((Self::new(ticket.node, &stat), view))
    }

    /// Waits to be first, and gives the look that showed it.
    pub async fn wait(&self, mut view: View, also: &[Read<'_>]) -> Result<View> {
        while let Some(predecessor) = &view.predecessor {
            if let Some(change) = watch::existing(&self.node.session, predecessor).await? {
                change.await;
            }
            view = self.look(also).await?;
        }
        Ok(view)
    }

    pub async fn look(&self, also: &[Read<'_>]) -> Result<View> {
        let session = &self.node.session;
        self.view(session.retry(|| read_line(session, self.dir(), also)).await?)
    }

    fn dir(&self) -> &str {
        path::parent(&self.node.path).unwrap_or_default()
    }

    fn view(&self, reads: Vec<MultiReadResult>) -> Result<View> {
        let mut reads = reads.into_iter();
        let mut names = read::children(reads.next())?;
        names.retain(|name| is_waiter(name));
        let own = path::name(&self.node.path);
        if !names.iter().any(|name| name == own) {
            return Err(self.node.not_held());
        }
        let ahead: Vec<_> = names.iter().filter(|name| rank(name) < rank(own)).collect();
        let path = |name| format!("{}/{name}", self.dir());
        let predecessor = ahead.iter().max_by_key(|name| rank(name)).map(path);
        let first = ahead.iter().min_by_key(|name| rank(name)).map(path);
        let last = names.iter().max_by_key(|name| rank(name)).map(|name| format!("{}/{name}", self.dir()));
        Ok(View { ahead: ahead.len(), predecessor, first, last, reads: reads.collect() })
    }

    /// Gives the reads too, if they are known to have followed the create.
    async fn create(session: &Session, dir: &str, also: &[Read<'_>]) -> Result<(Self, Option<Vec<MultiReadResult>>)> {
        session.ensure_live()?;
        let (owner, mode) = (session.owner().as_bytes(), CreateMode::EphemeralSequential);
        loop {
            let (place, sent) = (Place::new(session, dir), Instant::now());
            let created = session.backend().create(&place.prefix, owner, mode, session.acls());
            let reads = read_line(session, dir, also);
            match created.await.map_err(Error::from) {
                Ok((stat, number)) => {
                    let ticket = Self::new(place.numbered(&number), &stat);
                    session.proved(sent);
                    return Ok((ticket, reads.await.ok()));
                }
                Err(Error::Interrupted(_)) => {
                    if let Some(node) = place.find().await?
                        && let Some(stat) = session.retry(|| session.backend().check_stat(&node.path)).await?
                    {
                        return Ok((Self::new(node, &stat), None));
                    }
                }
                Err(refusal) => {
                    place.never_created();
                    if refusal != Error::ZooKeeper(zk::Error::NoNode) {
                        return Err(refusal);
                    }
                    session.create_containers(dir).await?;
                }
            }
        }
    }
}

fn read_line<'a>(
    session: &'a Session,
    dir: &str,
    also: &[Read<'_>],
) -> impl Future<Output = Result<Vec<MultiReadResult>>> + Send + use<'a> {
    read::all(session, &[&[Read::Children(dir)], also].concat())
}

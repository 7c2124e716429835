use tokio::time::Instant;
use zookeeper_client::{self as zk, CreateMode, MultiReadResult, Stat};

use super::{prefix, rank, renew, worn_out};
use crate::recipes::error::found;
use crate::recipes::node::{OwnedNode, report_cleanup};
use crate::recipes::read::{self, Read};
use crate::recipes::{Error, Result, Session, path, watch};

/// A place in a line, given up on drop.
#[derive(Debug)]
pub(in crate::recipes) struct Ticket {
    pub node: OwnedNode,
    /// Rises along the line, also across a renewal of the directory.
    pub zxid: i64,
}

/// The line as a ticket saw it, and what was read along with it.
pub(in crate::recipes) struct View {
    pub ahead: usize,
    /// The path of the node just ahead.
    pub predecessor: Option<String>,
    /// The path of the first node, unless that is the ticket's own.
    pub first: Option<String>,
    pub reads: Vec<MultiReadResult>,
}

impl Ticket {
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

    /// Waits to be first, and gives what was read at that moment.
    pub async fn wait(&self, mut view: View, also: &[Read<'_>]) -> Result<Vec<MultiReadResult>> {
        while let Some(predecessor) = &view.predecessor {
            if let Some(change) = watch::existing(&self.node.session, predecessor).await? {
                change.await;
            }
            view = self.look(also).await?;
        }
        Ok(view.reads)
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
        let names = read::children(reads.next())?;
        let own = path::name(&self.node.path);
        if !names.iter().any(|name| name == own) {
            return Err(self.node.not_held());
        }
        let ahead: Vec<_> = names.iter().filter(|name| rank(name) < rank(own)).collect();
        let path = |name| format!("{}/{name}", self.dir());
        let predecessor = ahead.iter().max_by_key(|name| rank(name)).map(path);
        let first = ahead.iter().min_by_key(|name| rank(name)).map(path);
        Ok(View { ahead: ahead.len(), predecessor, first, reads: reads.collect() })
    }

    async fn create(session: &Session, dir: &str, also: &[Read<'_>]) -> Result<(Self, Option<Vec<MultiReadResult>>)> {
        session.ensure_live()?;
        let options = CreateMode::EphemeralSequential.with_acls(session.acls());
        let prefix = format!("{dir}/{}", prefix(session.new_id()));
        let mut unnamed = Unnamed { session, prefix: Some(&prefix) };
        let ticket = |path, stat: Stat| Self { node: OwnedNode::new(session, path), zxid: stat.czxid };
        loop {
            let sent = Instant::now();
            let created = session.client().create(&prefix, session.owner().as_bytes(), &options);
            let reads = read_line(session, dir, also);
            match created.await.map_err(Error::from) {
                Ok((stat, number)) => {
                    unnamed.prefix = None;
                    let ticket = ticket(format!("{prefix}{number}"), stat);
                    session.proved(sent);
                    return Ok((ticket, reads.await.ok()));
                }
                Err(Error::ZooKeeper(zk::Error::NoNode)) => session.create_containers(dir).await?,
                Err(Error::Interrupted(_)) => {
                    if let Some(path) = find(session, &prefix).await?
                        && let Some(stat) = session.retry(|| session.client().check_stat(&path)).await?
                    {
                        unnamed.prefix = None;
                        return Ok((ticket(path, stat), None));
                    }
                }
                Err(error) => {
                    unnamed.prefix = None;
                    return Err(error);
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

/// Finds the node of a create whose reply did not arrive.
async fn find(session: &Session, prefix: &str) -> Result<Option<String>> {
    session.heartbeat().await?;
    let dir = path::parent(prefix).unwrap_or_default();
    let names = found(session.retry(|| session.client().list_children(dir)).await)?.unwrap_or_default();
    Ok(names.iter().find(|name| name.starts_with(path::name(prefix))).map(|name| format!("{dir}/{name}")))
}

/// A node that may exist, and whose number is not known yet. It is looked for and deleted on drop.
struct Unnamed<'a> {
    session: &'a Session,
    prefix: Option<&'a str>,
}

impl Drop for Unnamed<'_> {
    fn drop(&mut self) {
        let Some(prefix) = self.prefix.map(str::to_owned) else { return };
        let session = self.session.clone();
        self.session.spawn(async move {
            let removed = find(&session, &prefix).await.map(|path| path.map(|path| OwnedNode::new(&session, path)));
            report_cleanup(&prefix, removed.map(drop));
        });
    }
}

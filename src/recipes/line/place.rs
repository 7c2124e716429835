use zookeeper_client::{CreateMode, MultiWriteResult};

use crate::recipes::error::{found, report_cleanup};
use crate::recipes::node::OwnedNode;
use crate::recipes::transaction::Results;
use crate::recipes::{Error, Result, Session, Transaction, path};

/// A node in a line from before its create is sent, when only the start of its name is known. On drop it is looked for
/// and deleted.
#[derive(Debug)]
pub(crate) struct Place {
    session: Session,
    pub(super) prefix: String,
    /// The path of the node that was last in line shortly before.
    pub behind: Option<String>,
    state: State,
}

#[derive(Debug)]
enum State {
    Unknown,
    Created(OwnedNode),
    /// It was never created, or is somebody else's to delete.
    Settled,
}

impl Place {
    pub fn new(session: &Session, dir: &str) -> Self {
        let prefix = format!("{dir}/{}", super::prefix(session.new_id()));
        Self { session: session.clone(), prefix, behind: None, state: State::Unknown }
    }

    /// If the session has just dropped a child of `held_in`, deletes that and joins the line at `dir` in one write.
    pub async fn for_dropped(session: &Session, held_in: &str, dir: &str) -> Option<Self> {
        let mut dropped = OwnedNode::new(session, session.take_dropped(held_in)?);
        let mut place = Self::new(session, dir);
        match Transaction::new().delete(&dropped.path).then(place.creation()).commit_once(session).await {
            Ok(results) => {
                dropped.mark_gone();
                place.record(results);
            }
            // The node is gone, or the server has removed the empty line. Two writes will do then.
            Err(Error::Rejected { .. }) => place.state = State::Settled,
            // The next request reports it.
            Err(_) => {}
        }
        Some(place)
    }

    pub fn creation(&self) -> Transaction {
        Transaction::new().create(&self.prefix, self.session.owner(), CreateMode::EphemeralSequential)
    }

    /// Learns the node's name from the transaction that held its [`creation`](Self::creation).
    pub fn record(&mut self, results: Results) {
        for result in results.into_iter().flatten() {
            if let MultiWriteResult::Create { path, .. } = result
                && let Some(number) = path::name(&path).strip_prefix(path::name(&self.prefix))
            {
                self.state = State::Created(OwnedNode::new(&self.session, format!("{}{number}", self.prefix)));
            }
        }
    }

    pub(super) fn numbered(mut self, number: &str) -> OwnedNode {
        self.state = State::Settled;
        OwnedNode::new(&self.session, format!("{}{number}", self.prefix))
    }

    pub(super) fn never_created(mut self) {
        self.state = State::Settled;
    }

    /// The node, if its create has landed. If not, it never will.
    pub(super) async fn find(mut self) -> Result<Option<OwnedNode>> {
        let searched = match self.state {
            State::Unknown => search(&self.session, &self.prefix).await?,
            _ => None,
        };
        match std::mem::replace(&mut self.state, State::Settled) {
            State::Created(node) => Ok(Some(node)),
            _ => Ok(searched),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if matches!(self.state, State::Unknown) {
            let (session, prefix) = (self.session.clone(), std::mem::take(&mut self.prefix));
            self.session.spawn(async move { report_cleanup(&prefix, search(&session, &prefix).await.map(drop)) });
        }
    }
}

async fn search(session: &Session, prefix: &str) -> Result<Option<OwnedNode>> {
    session.heartbeat().await?;
    let dir = path::parent(prefix).unwrap_or_default();
    let names = found(session.retry(|| session.backend().list_children(dir)).await)?.unwrap_or_default();
    let name = names.iter().find(|name| name.starts_with(path::name(prefix)));
    Ok(name.map(|name| OwnedNode::new(session, format!("{dir}/{name}"))))
}

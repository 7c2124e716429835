use tokio::time::Instant;
use zookeeper_client::{self as zk, CreateMode, MultiWriteError, MultiWriteResult};

use super::backend::{Kind, Operation};
use super::node::OwnedNode;
use super::{Error, Result, Session, check_path};

/// The server drops the connection, with everything in flight on it, at 1 MiB.
const MAX_BYTES: usize = 1_000_000;

/// One for each operation, or `None` if they were in a reply that was lost.
pub(crate) type Results = Option<Vec<MultiWriteResult>>;

/// Writes that take effect together or not at all. See [`MutexGuard::commit`](super::MutexGuard::commit).
#[derive(Clone, Debug, Default)]
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction(Vec<Operation>);

impl Transaction {
    /// A transaction with no writes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a node, with the session's ACL. Its parent must exist.
    pub fn create(self, path: impl Into<String>, data: impl Into<Vec<u8>>, mode: CreateMode) -> Self {
        self.with(path, data, Kind::Create(mode))
    }

    /// Replaces a node's data.
    pub fn set(self, path: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        self.with(path, data, Kind::Set(None))
    }

    /// Replaces a node's data, and fails unless it has this version.
    pub fn set_at(self, path: impl Into<String>, data: impl Into<Vec<u8>>, version: i32) -> Self {
        self.with(path, data, Kind::Set(Some(version)))
    }

    /// Deletes a node that has no children.
    pub fn delete(self, path: impl Into<String>) -> Self {
        self.with(path, [], Kind::Delete)
    }

    /// Fails unless the node exists with this version. -1 matches any.
    pub fn check(self, path: impl Into<String>, version: i32) -> Self {
        self.with(path, [], Kind::Check(version))
    }

    fn with(mut self, path: impl Into<String>, data: impl Into<Vec<u8>>, kind: Kind) -> Self {
        self.0.push(Operation { path: path.into(), data: data.into(), kind });
        self
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub(super) fn validate_paths(&self) -> Result<()> {
        self.0.iter().try_for_each(|operation| check_path(&operation.path))
    }

    /// Commits exactly once, however many replies are lost.
    ///
    /// The first operation is the witness: one that can succeed only once, and that no other client makes fail.
    /// When a repeat fails on it, an earlier try has landed.
    pub(super) async fn commit_once(&self, session: &Session) -> Result<Results> {
        session.ensure_live()?;
        self.check_size(session)?;
        let mut repeating = false;
        loop {
            match self.send(session).await {
                Ok(results) => return Ok(Some(results)),
                Err(Error::Interrupted(_)) => repeating = true,
                Err(Error::Rejected { index: 0, cause }) if repeating && self.witnessed_by(&cause) => return Ok(None),
                Err(error) if repeating && error.is_session_lost() => return Err(Error::OutcomeUnknown),
                Err(error) => return Err(error),
            }
        }
    }

    /// Commits exactly once where no operation can be the witness, by creating a short-lived child of `dir` as well.
    pub(super) async fn commit_with_receipt(self, session: &Session, dir: &str) -> Result<()> {
        let mut receipt = OwnedNode::receipt(session, dir);
        let witness = Self::new().create(&receipt.path, [], CreateMode::Ephemeral);
        match witness.then(self).commit_once(session).await {
            Err(Error::Rejected { cause, .. }) => {
                receipt.mark_gone();
                Err(cause.into())
            }
            other => other.map(drop),
        }
    }

    fn witnessed_by(&self, cause: &zk::Error) -> bool {
        matches!(
            (self.0.first().map(|witness| witness.kind), cause),
            (Some(Kind::Create(_)), zk::Error::NodeExists)
                | (Some(Kind::Delete), zk::Error::NoNode)
                | (Some(Kind::Set(Some(_))), zk::Error::BadVersion)
        )
    }

    pub(crate) fn check_size(&self, session: &Session) -> Result<()> {
        let acl: usize = session.acls().iter().map(|acl| 12 + acl.scheme().len() + acl.id().len()).sum();
        let framing = 32 + acl + session.config().chroot.as_ref().map_or(1, String::len);
        let bytes = self.0.iter().map(|operation| framing + operation.path.len() + operation.data.len()).sum();
        if bytes > MAX_BYTES { Err(Error::TooLarge { bytes, limit: MAX_BYTES }) } else { Ok(()) }
    }

    /// Tries once, for a caller that has its own way to learn the fate of a request with no reply.
    pub(crate) async fn send(&self, session: &Session) -> Result<Vec<MultiWriteResult>> {
        session.until_usable().await?;
        let sent = Instant::now();
        let results = session.backend().write(&self.0, session.acls()).await.map_err(|error| match error {
            MultiWriteError::OperationFailed { index, source } => match source.into() {
                Error::ZooKeeper(cause) => Error::Rejected { index, cause },
                about_the_session => about_the_session,
            },
            MultiWriteError::RequestFailed { source } => source.into(),
        })?;
        session.proved(sent);
        Ok(results)
    }
}

use std::time::Duration;

use zookeeper_client::{self as zk, MultiWriteError};

/// The result of a recipe.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a recipe failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what the fields are")]
pub enum Error {
    /// The text cannot name a znode. Nothing was sent.
    #[error("invalid path {path:?}: {reason}")]
    InvalidPath { path: String, reason: &'static str },

    /// A connection option or a recipe's parameter makes no sense. Nothing was sent.
    #[error("invalid {what}: {reason}")]
    InvalidArgument { what: &'static str, reason: String },

    /// The request would make the server drop the connection. Nothing was sent.
    #[error("{bytes} bytes is too large: the limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },

    /// No server gave a session in time.
    #[error("no ZooKeeper server at {hosts} gave a session within {waited:?}{hint}")]
    Unreachable { hosts: String, waited: Duration, hint: &'static str },

    /// The server refused the credentials, or demands some.
    #[error("ZooKeeper refused to authenticate this client")]
    AuthFailed,

    /// The session has expired or was closed. Its holds are gone, and it takes no more requests.
    #[error("the ZooKeeper session is lost")]
    SessionLost,

    /// The connection broke with the request in flight. Recipes resolve this themselves, so it comes only from
    /// requests made directly on [`Session::client`](super::Session::client).
    #[error("the connection to ZooKeeper broke with a request in flight ({})", describe_break(.0))]
    Interrupted(zk::Error),

    /// A write's reply was lost, and the session ended before it could find out whether the write took effect.
    #[error("the ZooKeeper session was lost with a write in flight, which may or may not have taken effect")]
    OutcomeUnknown,

    /// Somebody else deleted the node that stood for a hold, or for a place in line.
    #[error("{path} was deleted by another client")]
    NotHeld { path: String },

    /// One operation of a [`Transaction`](super::Transaction) failed, so none took effect.
    #[error("operation {index} of the transaction failed: {cause}")]
    Rejected { index: usize, cause: zk::Error },

    /// The node holds something that this recipe did not write.
    #[error("{path} does not hold {expected}")]
    Malformed { path: String, expected: &'static str },

    /// The sum does not fit the counter, which is unchanged.
    #[error("the counter {path} would overflow")]
    Overflow { path: String },

    /// Any other answer from the server.
    #[error("ZooKeeper answered: {0}")]
    ZooKeeper(zk::Error),
}

impl Error {
    /// Whether the request may have taken effect, although it failed.
    pub fn is_unknown_outcome(&self) -> bool {
        matches!(self, Self::Interrupted(_) | Self::OutcomeUnknown)
    }

    /// Whether only a new session can go on.
    pub fn is_session_lost(&self) -> bool {
        matches!(self, Self::SessionLost | Self::OutcomeUnknown | Self::AuthFailed)
    }

    pub(super) fn invalid(what: &'static str, reason: impl ToString) -> Self {
        Self::InvalidArgument { what, reason: reason.to_string() }
    }
}

impl From<zk::Error> for Error {
    fn from(error: zk::Error) -> Self {
        match error {
            zk::Error::SessionExpired | zk::Error::ClientClosed => Self::SessionLost,
            // After a login that has succeeded, this ends only the client, and the session gets another.
            zk::Error::AuthFailed => Self::Interrupted(error),
            // The client reports a reset or a silent server as `Custom`, and only a clean close as `ConnectionLoss`.
            zk::Error::ConnectionLoss | zk::Error::Custom(_) | zk::Error::SessionMoved => Self::Interrupted(error),
            answer => Self::ZooKeeper(answer),
        }
    }
}

impl From<MultiWriteError> for Error {
    fn from(error: MultiWriteError) -> Self {
        zk::Error::from(error).into()
    }
}

/// "Authentication failed" would send the user looking for a wrong password.
fn describe_break(cause: &zk::Error) -> String {
    if *cause == zk::Error::AuthFailed { "logging in again".into() } else { cause.to_string() }
}

/// Turns the answer "no such node" into `None`.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::ZooKeeper(zk::Error::NoNode)) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn report_cleanup(path: &str, result: Result<()>) {
    match result {
        Ok(()) | Err(Error::ZooKeeper(zk::Error::NoNode)) => {}
        Err(error) if error.is_session_lost() => {}
        Err(error) => tracing::warn!(path, %error, "could not delete a node, which stays until the session ends"),
    }
}

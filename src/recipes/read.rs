//! Several reads in one request.

use zookeeper_client::{self as zk, MultiReadResult, Stat};

pub(crate) use super::backend::Read;
use super::{Error, Result, Session};

/// Queues the request at the call, so that it can follow a write without waiting for that write's reply.
pub(crate) fn all<'a>(
    session: &'a Session,
    reads: &[Read<'_>],
) -> impl Future<Output = Result<Vec<MultiReadResult>>> + Send + use<'a> {
    let reply = session.backend().read(reads);
    async move { Ok(reply.await?) }
}

/// A missing node has no children.
pub(crate) fn children(result: Option<MultiReadResult>) -> Result<Vec<String>> {
    match result {
        Some(MultiReadResult::Children { children }) => Ok(children),
        other => missing(other).map(|()| Vec::new()),
    }
}

/// Answers a `Read::Children`, which is the cheapest read that a request of several may hold.
pub(super) fn exists(result: MultiReadResult) -> Result<bool> {
    match result {
        MultiReadResult::Children { .. } => Ok(true),
        other => missing(Some(other)).map(|()| false),
    }
}

pub(crate) fn data(result: Option<MultiReadResult>) -> Result<Option<(Vec<u8>, Stat)>> {
    match result {
        Some(MultiReadResult::Data { data, stat }) => Ok(Some((data, stat))),
        other => missing(other).map(|()| None),
    }
}

fn missing(result: Option<MultiReadResult>) -> Result<()> {
    match result {
        Some(MultiReadResult::Error { err: zk::Error::NoNode }) => Ok(()),
        Some(MultiReadResult::Error { err }) => Err(err.into()),
        _ => Err(Error::ZooKeeper(zk::Error::UnexpectedError("a reply does not match its read".into()))),
    }
}

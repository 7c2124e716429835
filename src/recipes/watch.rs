//! Reads that leave a watch, whether or not the node exists.
//!
//! All watches are one-shot, since the client does not restore persistent ones after a reconnect.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, pending, select};
use zookeeper_client::Stat;

use super::backend::Watcher;
use super::error::found;
use super::{Result, Session};

/// Resolves when something that was read may have changed, or when the session is lost. Then read it again.
#[must_use = "a change is a future"]
pub struct Change(BoxFuture<'static, ()>);

impl Change {
    pub(super) fn new(session: &Session, watcher: Watcher) -> Self {
        let lost = session.lost();
        Self(Box::pin(async move {
            tokio::select! {
                biased;
                _ = watcher => {}
                () = lost => {}
            }
        }))
    }

    pub(super) fn never() -> Self {
        Self(pending().boxed())
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(select(self, other).map(drop).boxed())
    }
}

impl Future for Change {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.poll_unpin(context)
    }
}

impl std::fmt::Debug for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Change")
    }
}

pub(super) async fn stat(session: &Session, path: &str) -> Result<(Option<Stat>, Change)> {
    let (stat, watcher) = session.retry(|| session.backend().check_and_watch_stat(path)).await?;
    Ok((stat, Change::new(session, watcher)))
}

pub(super) async fn data(session: &Session, path: &str) -> Result<(Option<(Vec<u8>, Stat)>, Change)> {
    loop {
        if let Some((data, stat, watcher)) = found(session.retry(|| session.backend().get_and_watch_data(path)).await)?
        {
            return Ok((Some((data, stat)), Change::new(session, watcher)));
        }
        if let (None, created) = stat(session, path).await? {
            return Ok((None, created));
        }
    }
}

/// A missing node has no children.
pub(super) async fn children(session: &Session, path: &str) -> Result<(Vec<String>, Change)> {
    loop {
        if let Some((names, watcher)) = found(session.retry(|| session.backend().list_and_watch_children(path)).await)?
        {
            return Ok((names, Change::new(session, watcher)));
        }
        if let (None, created) = stat(session, path).await? {
            return Ok((Vec::new(), created));
        }
    }
}

/// `None` if the node is gone. Unlike a watch on its existence, that leaves nothing behind on the server.
pub(super) async fn existing(session: &Session, path: &str) -> Result<Option<Change>> {
    let node = found(session.retry(|| session.backend().get_and_watch_data(path)).await)?;
    Ok(node.map(|(_, _, watcher)| Change::new(session, watcher)))
}

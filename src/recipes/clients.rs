//! The clients that have served one session, of which only the latest works.
//!
//! A client that reconnects sends its watches before its SASL login has ended. A server that demands SASL then hangs
//! up, and the client stops for good as `AuthFailed`. The session lives on, though, so a new client can resume it.

use std::sync::OnceLock;

use tokio::sync::Notify;
use zookeeper_client::{Client, SessionState};

/// Stopped clients stay, since callers borrow them. So a session that has had this many is given up.
const MAX_CLIENTS: usize = 1000;

pub(super) struct Clients {
    first: Link,
    replaced: Notify,
}

struct Link {
    client: Client,
    next: OnceLock<Box<Link>>,
}

impl Clients {
    pub fn new(client: Client) -> Self {
        Self { first: Link { client, next: OnceLock::new() }, replaced: Notify::new() }
    }

    fn links(&self) -> impl Iterator<Item = &Link> {
        std::iter::successors(Some(&self.first), |link| link.next.get().map(Box::as_ref))
    }

    fn last(&self) -> &Link {
        self.links().last().unwrap_or(&self.first)
    }

    pub fn latest(&self) -> &Client {
        &self.last().client
    }

    pub fn into_latest(self) -> Client {
        self.latest().clone()
    }

    pub fn needs_replacement(&self) -> bool {
        self.latest().state() == SessionState::AuthFailed
    }

    /// Says whether there was room for it.
    pub fn replace(&self, client: Client) -> bool {
        let link = Box::new(Link { client, next: OnceLock::new() });
        let is_added = self.links().count() < MAX_CLIENTS && self.last().next.set(link).is_ok();
        self.replaced.notify_waiters();
        is_added
    }

    pub async fn until_replaced(&self) {
        while let replaced = self.replaced.notified()
            && self.needs_replacement()
        {
            replaced.await;
        }
    }
}

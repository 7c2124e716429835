//! What the sidecar's calls share.

use crate::job::{self, Member, Role};
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Bytes of request bodies that may wait for room in the buffer.
const MAX_WAITING_BYTES: usize = 2 * job::MAX_REQUEST_BYTES;
const WORKER_STOP_LIMIT: Duration = Duration::from_secs(2);
const LEAVE_LIMIT: Duration = Duration::from_secs(3);

pub struct Sidecar {
    pub member: Member,
    pub attachment: watch::Sender<Option<Arc<Attachment>>>,
    /// Held by the one attached worker.
    pub attached_worker: tokio::sync::Mutex<()>,
    pub silence_limit: Duration,
    pub closing: CancellationToken,
    pub calls: watch::Sender<usize>,
    pub waiting_bytes: Semaphore,
}

pub type State = axum::extract::State<Arc<Sidecar>>;

impl Sidecar {
    pub fn new(member: Member, silence_limit: Duration) -> Self {
        Self {
            member,
            attachment: watch::Sender::new(None),
            attached_worker: tokio::sync::Mutex::new(()),
            silence_limit,
            closing: CancellationToken::new(),
            calls: watch::Sender::new(0),
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
        }
    }

    pub fn role(&self) -> Option<Role> {
        self.member.identity().replica.map(|replica| replica.role)
    }

    pub async fn idle(&self, limit: Option<Duration>) {
        let Some(limit) = limit else { return std::future::pending().await };
        let mut calls = self.calls.subscribe();
        while timeout(limit, calls.changed()).await.is_ok() || *calls.borrow() > 0 {}
    }

    /// Says whether all work is known to have stopped.
    pub async fn leave(&self) -> bool {
        self.closing.cancel();
        if timeout(WORKER_STOP_LIMIT, self.attached_worker.lock()).await.is_err() {
            return false;
        }
        let _ = timeout(LEAVE_LIMIT, self.member.leave()).await;
        true
    }
}

pub struct Attachment {
    pub epoch: u64,
    pub no_more_claims: CancellationToken,
    pub has_asked: AtomicBool,
    pub is_silent: AtomicBool,
    pub first_answer: OnceLock<Instant>,
    pub timeout: Option<Duration>,
    pub startup_timeout: Duration,
}

impl Attachment {
    /// How long a claim may be out. It is longer for as long as that may concern a claim from before the first answer.
    pub fn limit(&self) -> Option<Duration> {
        let timeout = self.timeout?;
        let has_started_up = self.first_answer.get().is_some_and(|at| at.elapsed() >= timeout);
        Some(if has_started_up { timeout } else { timeout + self.startup_timeout })
    }
}

//! A request that waits for a commit to serve it.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::job::ledger::{Reply, Request};

pub struct Pending {
    pub request: Request,
    pub deadline: Option<Instant>,
    /// How many of a put's items are stored so far.
    stored: usize,
    caller: oneshot::Sender<Outcome>,
}

pub struct Outcome {
    /// [`Reply::Wait`] if the deadline passed.
    pub reply: Reply,
    pub stored: usize,
}

impl Pending {
    pub fn new(request: Request, wait: Option<Duration>) -> (Self, oneshot::Receiver<Outcome>) {
        let (caller, outcome) = oneshot::channel();
        let deadline = wait.and_then(|wait| Instant::now().checked_add(wait));
        (Self { request, deadline, stored: 0, caller }, outcome)
    }

    /// An answer counts whether or not anyone still waits to hear so.
    pub fn is_abandoned(&self) -> bool {
        self.caller.is_closed() && !matches!(self.request, Request::Answer { .. })
    }

    /// Takes in that more of a put is stored, and says whether that was all of it.
    pub fn advance(&mut self, count: usize) -> bool {
        let Request::Put(put) = &mut self.request else { return true };
        put.advance(count);
        self.stored += count;
        put.items.is_empty()
    }

    /// Gives the reply back if the caller has gone.
    pub fn finish(self, reply: Reply) -> Option<Reply> {
        self.caller.send(Outcome { reply, stored: self.stored }).err().map(|outcome| outcome.reply)
    }
}

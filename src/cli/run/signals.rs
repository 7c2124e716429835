//! The signals that stop a run.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::supervisor;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let hangup = (!supervisor::may_ignore_hangups()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    /// Waits for a signal. Returns whether a second can follow, which it cannot after a hang-up.
    pub async fn next(&mut self) -> bool {
        tokio::select! {
            _ = self.interrupt.recv() => true,
            _ = self.terminate.recv() => true,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => false,
        }
    }

    /// Cancels `stop` at the first signal, and resolves at the second, or at once when the terminal has gone.
    pub async fn stop_in_two_steps(&mut self, stop: &CancellationToken) {
        if self.next().await {
            tracing::warn!("finishing the items in work; interrupt again to stop at once");
            stop.cancel();
            self.next().await;
        }
    }
}

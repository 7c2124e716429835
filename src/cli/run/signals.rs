//! The signals that stop a run.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let hangup = (!may_ignore_hangups()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    /// Waits for a signal, and says whether there is anybody left to send a second.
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

/// Whether SIGHUP is ignored, as under `nohup`. Where the system does not tell, it may be.
fn may_ignore_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask & 1 != 0)
}

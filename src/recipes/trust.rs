//! How long a client may be sure that its session lives.
//!
//! A server that is cut off from its peers still answers pings and reads, so only a write is proof.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub(super) struct Trust {
    pub window: Duration,
    pub heartbeat_interval: Duration,
    pub until: watch::Sender<Instant>,
    ended: watch::Sender<bool>,
    keepers: watch::Sender<usize>,
}

impl Trust {
    pub fn new(session_timeout: Duration, began: Instant) -> Self {
        let window = window(session_timeout);
        Self {
            window,
            heartbeat_interval: session_timeout / 10,
            until: watch::Sender::new(began + window),
            ended: watch::Sender::new(false),
            keepers: watch::Sender::new(0),
        }
    }

    pub fn extend(&self, sent: Instant) {
        self.until.send_if_modified(|until| {
            let extends = sent + self.window > *until && !self.has_ended();
            if extends {
                *until = sent + self.window;
            }
            extends
        });
    }

    /// Says whether this call ended it.
    pub fn end(&self) -> bool {
        let was_over = self.ended.send_replace(true);
        let now = Instant::now();
        let past = now.checked_sub(Duration::from_millis(1)).unwrap_or(now);
        self.until.send_modify(|until| *until = past.min(*until));
        !was_over
    }

    pub fn has_ended(&self) -> bool {
        *self.ended.borrow()
    }

    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut ended = self.ended.subscribe();
        async move { drop(ended.wait_for(|&ended| ended).await) }
    }

    /// Resolves once the session may have expired.
    pub async fn lapsed(&self) {
        let ran_out = async {
            while self.deadline() > Instant::now() {
                sleep_until(self.deadline()).await;
            }
        };
        tokio::select! {
            biased;
            () = ran_out => {}
            () = self.ended() => {}
        }
    }

    pub fn deadline(&self) -> Instant {
        *self.until.borrow()
    }

    pub fn next_heartbeat(&self) -> Instant {
        let deadline = self.deadline();
        deadline.checked_sub(self.window).unwrap_or(deadline) + self.heartbeat_interval
    }

    /// Resolves when a heartbeat is kept and no recent write has been proved.
    pub async fn heartbeat_due(&self) {
        let mut keepers = self.keepers.subscribe();
        loop {
            drop(keepers.wait_for(|&count| count > 0).await);
            let due = self.next_heartbeat();
            if due <= Instant::now() {
                return;
            }
            sleep_until(due).await;
        }
    }

    pub fn keep_heartbeat(&self) -> Heartbeat {
        self.keepers.send_modify(|count| *count += 1);
        Heartbeat(self.keepers.clone())
    }
}

/// While one exists, its session keeps proving that it lives. See
/// [`Session::keep_heartbeat`](super::Session::keep_heartbeat).
#[derive(Debug)]
#[must_use = "heartbeats stop when this is dropped"]
pub struct Heartbeat(watch::Sender<usize>);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// The margins cover, in order: the time between heartbeats, a follower's delay in telling the leader that it heard
/// from a session, and stopping the work.
fn window(timeout: Duration) -> Duration {
    let between_heartbeats = (timeout / 5).min(Duration::from_secs(12));
    let relay = (timeout / 4).min(Duration::from_millis(1500));
    timeout.saturating_sub(between_heartbeats + relay + Duration::from_millis(100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_ends_before_the_timeout() {
        assert_eq!(window(Duration::from_secs(2)), Duration::from_secs(1));
        assert_eq!(window(Duration::from_secs(10)), Duration::from_millis(6400));
        assert_eq!(window(Duration::from_secs(600)), Duration::from_millis(586_400));
    }

    #[test]
    fn no_proof_revives_an_ended_session() {
        let trust = Trust::new(Duration::from_secs(10), Instant::now());
        trust.end();
        trust.extend(Instant::now());
        assert!(trust.deadline() <= Instant::now());
    }
}

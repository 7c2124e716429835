//! The connection that a worker holds to its sidecar: an upgraded HTTP request that carries a JSON message per line.
//! When either end dies or goes silent, the other knows.

use std::marker::PhantomData;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use nix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::codec::{Framed, LinesCodec};

use crate::job::ledger::Failure;

pub const PROTOCOL: &str = "prodcon-worker";
const MAX_MESSAGE_BYTES: usize = 16 * 1024;

/// The query of the request that opens a link.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    /// Names the worker as the writer of its producer's items.
    pub epoch: u64,
    /// `consumers.timeout`, if the sidecar is to watch it because the worker does not see the claims.
    pub timeout_ms: Option<u64>,
    /// Added to the timeout for claims that are made before the first answer.
    #[serde(default)]
    pub startup_ms: u64,
    /// Set if the items of one claim are one attempt: how many they may be.
    pub batch: Option<usize>,
}

/// What the sidecar says, several times a second.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Beat {
    /// For a replacement pod, the barrier counts as open only once the old pod has gone.
    pub barrier_open: bool,
    pub over: bool,
    /// Work on items must stop at this time.
    pub safe_until: Stamp,
    /// A claim has run past the timeout.
    pub overdue: bool,
    /// The id of an item whose attempt somebody wants stopped.
    #[serde(default)]
    pub stop: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    Alive,
    /// Hand out no more items.
    Leaving,
    /// No command runs any more. `exit` is how a long-lived one ended, if it ended by itself.
    Stopped {
        exit: Option<Failure>,
    },
}

/// A time on the machine's monotonic clock. Unlike a duration, it stays right however late it is read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp(Duration);

impl Stamp {
    pub const PAST: Self = Self(Duration::ZERO);

    fn clock() -> Duration {
        clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
    }

    // Both conversions read the two clocks in the order that errs early if the process is frozen in between.
    pub fn of(instant: Instant) -> Self {
        let clock = Self::clock();
        instant.checked_duration_since(Instant::now()).map_or(Self::PAST, |left| Self(clock + left))
    }

    pub fn instant(self) -> Instant {
        Instant::now() + self.0.saturating_sub(Self::clock())
    }
}

/// One end of a link.
pub struct Channel<In, Out> {
    lines: Framed<TokioIo<Upgraded>, LinesCodec>,
    messages: PhantomData<fn(Out) -> In>,
}

impl<In: DeserializeOwned, Out: Serialize> Channel<In, Out> {
    pub fn new(connection: Upgraded) -> Self {
        let codec = LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES);
        Self { lines: Framed::with_capacity(TokioIo::new(connection), codec, 1024), messages: PhantomData }
    }

    /// Queues a message and sends what the socket takes. It never waits, since the other end may be frozen, and drops
    /// the message once the queue is full. A broken link shows in [`Self::receive`].
    pub fn send(&mut self, message: &Out) {
        if let Ok(line) = serde_json::to_string(message) {
            futures::FutureExt::now_or_never(tokio::task::unconstrained(self.lines.send(line)));
        }
    }

    /// `None` once the link is broken.
    pub async fn receive(&mut self) -> Option<In> {
        serde_json::from_str(&self.lines.next().await?.ok()?).ok()
    }
}

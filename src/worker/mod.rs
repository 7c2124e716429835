//! The worker: PID 1 of the user's container.
//!
//! It waits at the barrier, runs the command, and stops it when the sidecar can no longer vouch for the session. It is
//! a client of the same HTTP API that users call.

mod arguments;
mod consumer;
mod demo;
mod dispatch;
pub mod feed;
mod link;
pub mod output;
mod process;
mod producer;
mod stdio;

use std::ffi::OsString;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::api::Client;
use crate::api::items::Delimiter;
use crate::job::Role;
pub use demo::{ConsumerDemo, ProducerDemo};
use process::Processes;

/// Of the pod's grace period, this much at most is kept for giving items back and for the sidecar's own exit.
const GRACE_RESERVE: Duration = Duration::from_secs(3);

pub struct Options {
    pub client: Client,
    pub role: Role,
    pub io: Io,
    /// Empty for the demo.
    pub command: Vec<OsString>,
    pub delimiter: Delimiter,
    pub workers: usize,
    pub timeout: Option<Duration>,
    /// The pod's termination grace period.
    pub grace: Duration,
    /// Nothing will kill this consumer once it is asked to leave, so its items may take their time.
    pub finish_items: bool,
    pub producer_demo: ProducerDemo,
    pub consumer_demo: ConsumerDemo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Io {
    Stdio,
    Http,
}

struct Worker {
    options: Options,
    processes: Processes,
    /// Cancelled when the pod is asked to leave.
    leaving: CancellationToken,
    epoch: u64,
}

/// Works until the role's part is done, the job is over, or `leaving` is cancelled and the work in hand has ended.
/// Dropping the future kills the commands.
pub async fn run(options: Options, leaving: CancellationToken) -> std::io::Result<()> {
    let worker = Worker { options, processes: Processes::new()?, leaving, epoch: rand::random() };
    match worker.options.role {
        Role::Producer => worker.produce().await,
        Role::Consumer => worker.consume().await,
    }
    Ok(())
}

impl Worker {
    /// How long work in hand may go on once it is time to stop.
    fn wind_down(&self) -> Duration {
        self.options.grace - GRACE_RESERVE.min(self.options.grace / 4)
    }
}

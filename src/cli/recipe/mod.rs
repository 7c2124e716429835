//! The recipes as commands for shell scripts.

mod barrier;
mod child;
mod counter;
mod double_barrier;
mod lock;
mod nesting;
mod queue;
mod semaphore;
mod signals;
mod waiting;

use std::process::ExitCode;
use std::time::Duration;

use nix::sys::signal::Signal;

use self::signals::Signals;
use super::connect;
use crate::recipes::{self, Connection};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command while holding a lock, and kill it if the lock may be lost
    Lock(lock::Args),
    /// Run a command while holding one of N permits, and kill it if the permit may be lost
    Semaphore(semaphore::Args),
    /// Put up, take down or wait at a barrier
    Barrier(barrier::Args),
    /// Run a command once N members are there, and exit once all have finished
    DoubleBarrier(double_barrier::Args),
    /// Read or add to a shared counter
    Counter(counter::Args),
    /// Put an item into a queue, or take one
    Queue(queue::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Lock(args) => args.run().await,
            Self::Semaphore(args) => args.run().await,
            Self::Barrier(args) => args.run().await,
            Self::DoubleBarrier(args) => args.run().await,
            Self::Counter(args) => args.run().await,
            Self::Queue(args) => args.run().await,
        }
    }
}

/// Why a command ends early. Each has an exit code of its own, as with `timeout` and the shell.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error("the time was up")]
    TimedOut,
    #[error("the hold may be lost, so the command was killed")]
    Lost,
    #[error("cannot run {0}: {1}")]
    CannotRun(String, std::io::Error),
    #[error("stopped by {0}")]
    Signalled(Signal),
}

impl Stop {
    fn exit_code(&self) -> u8 {
        match self {
            Self::TimedOut => 124,
            Self::Lost => 125,
            Self::CannotRun(_, error) if error.kind() == std::io::ErrorKind::NotFound => 127,
            Self::CannotRun(..) => 126,
            Self::Signalled(signal) => 128 + *signal as u8,
        }
    }
}

/// What every recipe command works on.
#[derive(clap::Args)]
struct Target {
    /// The recipe's znode, which Curator clients can share
    #[arg(value_parser = znode)]
    path: String,
    #[command(flatten, next_help_heading = "ZooKeeper")]
    connect: connect::Args,
}

#[derive(clap::Args)]
struct Patience {
    /// Stop waiting after this long, and exit 124. With 0, try once
    #[arg(long, value_name = "DURATION", value_parser = connect::duration, help_heading = None)]
    timeout: Option<Duration>,
}

impl Target {
    /// Does the work on a connection, whose session is closed however the work ends, so that nobody waits for it to expire.
    async fn connected(
        &self,
        work: impl AsyncFnOnce(&Connection, &mut Signals) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let connected = async {
            let mut signals = Signals::catch()?;
            let connection = Connection::new(self.connect.config()?);
            let outcome = work(&connection, &mut signals).await;
            connection.close().await;
            outcome
        };
        connected.await.or_else(|error| {
            let stop = error.downcast::<Stop>().map_err(|error| error.context(self.path.clone()))?;
            eprintln!("error: {}: {stop}", self.path);
            Ok(ExitCode::from(stop.exit_code()))
        })
    }
}

fn znode(text: &str) -> recipes::Result<String> {
    recipes::check_path(text).map(|()| text.to_owned())
}

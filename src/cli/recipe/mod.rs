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
mod stop;
mod target;
mod waiting;

use std::process::ExitCode;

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

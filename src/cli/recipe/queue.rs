//! `prodcon queue`

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Context;
use tokio::io::AsyncWriteExt;

use super::{Patience, Signals, Stop, Target, znode};
use crate::recipes::Queue;

#[derive(clap::Args)]
pub struct Args {
    /// Where claims are kept: Curator's lockPath [default: PATH-locks]
    #[arg(long, value_name = "PATH", value_parser = znode)]
    lock_path: Option<String>,
    /// A put waits while the queue has this many items [default: 50000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    bound: Option<u32>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
    #[arg(help_heading = "Arguments")]
    action: Action,
    /// What to put
    #[arg(required_if_eq("action", "put"), allow_negative_numbers = true, help_heading = "Arguments")]
    item: Option<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Store ITEM
    Put,
    /// Wait for the oldest item, print it with a line end, and remove it
    Take,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(self.action == Action::Put || self.item.is_none(), "take takes no item");
        let path = &self.target.path;
        let lock_path = self.lock_path.clone().unwrap_or_else(|| format!("{path}-locks"));
        self.target
            .in_session(async |session, signals| {
                let mut queue = Queue::new(session, path, lock_path)?;
                if let Some(bound) = self.bound {
                    queue = queue.bounded(bound as usize);
                }
                if let Some(item) = &self.item {
                    let stored = signals.interrupt(queue.put_timeout(item.as_bytes(), self.patience.limit())).await?;
                    anyhow::ensure!(stored, Stop::TimedOut);
                } else {
                    self.take(&queue, signals).await?;
                }
                Ok(ExitCode::SUCCESS)
            })
            .await
    }

    async fn take(&self, queue: &Queue, signals: &mut Signals) -> anyhow::Result<()> {
        let claim = signals.interrupt(queue.take_timeout(self.patience.limit())).await?.ok_or(Stop::TimedOut)?;
        let lines: Vec<_> = claim.items().iter().flat_map(|item| item.iter().chain(b"\n")).copied().collect();
        let mut stdout = tokio::io::stdout();
        let print = async { Ok(stdout.write_all(&lines).await.and(stdout.flush().await)) };
        signals.interrupt(print).await?.context("cannot print the item, which stays in the queue")?;
        signals.interrupt(claim.ack()).await
    }
}

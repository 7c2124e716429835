//! `prodcon queue`

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use anyhow::Context;
use rustix::fs::{OFlags, fcntl_getfl};

use super::target::{Patience, Target, znode};
use super::waiting;
use crate::recipes::{self, Connection, Queue, Session};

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
        self.target
            .connected(async |connection, signals| {
                match &self.item {
                    Some(item) => signals.interrupt(self.put(connection, item.as_bytes())).await?,
                    None => signals.interrupt(self.take(connection)).await?,
                }
                Ok(ExitCode::SUCCESS)
            })
            .await
    }

    fn queue(&self, session: &Session) -> recipes::Result<Queue> {
        let path = &self.target.path;
        let queue = Queue::new(session, path, self.lock_path.clone().unwrap_or_else(|| format!("{path}-locks")))?;
        Ok(match self.bound {
            Some(bound) => queue.bounded(bound as usize),
            None => queue,
        })
    }

    async fn put(&self, connection: &Connection, item: &[u8]) -> anyhow::Result<()> {
        let put = async |session: &Session, limit| {
            let room = async { format!("room in the queue {}", self.target.path) };
            Ok(waiting::aloud(self.queue(session)?.put_timeout(item, limit), room).await?.then_some(()))
        };
        waiting::across_sessions(connection, self.patience.timeout, put).await.map(drop)
    }

    async fn take(&self, connection: &Connection) -> anyhow::Result<()> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        anyhow::ensure!(
            !seems_closed(&stdout),
            "standard output is closed, so the item stays in the queue. To discard an item, write >/dev/null"
        );
        let take = async |session: &Session, limit| {
            let item = async { format!("an item in the queue {}", self.target.path) };
            Ok(waiting::aloud(self.queue(session)?.take_timeout(limit), item).await?)
        };
        let (_, claim) = waiting::across_sessions(connection, self.patience.timeout, take).await?;
        let lines: Vec<_> = claim.items().iter().flat_map(|item| item.iter().chain(b"\n")).copied().collect();
        // Unlike `io::stdout`, a file does not hide that it is not open for writing.
        let printed = tokio::task::spawn_blocking(move || (&stdout).write_all(&lines)).await?;
        printed.context("cannot print the item, which stays in the queue")?;
        Ok(claim.ack().await?)
    }
}

/// Rust's runtime replaces a closed stream with /dev/null, open for reading too. A shell opens it only for writing.
fn seems_closed(stdout: &File) -> bool {
    let identity = |file: Metadata| (file.dev(), file.ino());
    stdout.metadata().map(identity).ok() == std::fs::metadata("/dev/null").map(identity).ok()
        && fcntl_getfl(stdout).is_ok_and(|flags| flags.contains(OFlags::RDWR))
}

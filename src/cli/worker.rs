//! `prodcon worker`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::connect::duration;
use super::replica;
use crate::api::items::Delimiter;
use crate::api::{self, Client};
use crate::sidecar::Variable;
use crate::supervisor::limits;
use crate::worker::output::SharedStdout;
use crate::worker::{self, ConsumerDemo, Io, ProducerDemo, Stdin, Stops};

#[derive(clap::Args)]
pub struct Args {
    /// Copy this program to PATH and exit
    #[arg(long, value_name = "PATH")]
    install: Option<PathBuf>,
    /// The sidecar's address
    #[arg(long, env = Variable::Url.name(), default_value_t = api::url())]
    url: String,
    /// How the command meets items
    #[arg(long, default_value = "stdio")]
    io: Io,
    /// What ends each item that a producer prints
    #[arg(long, default_value = "line")]
    delimiter: Delimiter,
    /// Items to work on at once
    #[arg(long, default_value = "1")]
    workers: std::num::NonZeroUsize,
    /// Longest time from claim to answer
    #[arg(long, value_parser = duration)]
    timeout: Option<Duration>,
    /// Added to the timeout for a long-lived command's first answer
    #[arg(long, default_value = "10m", value_parser = duration)]
    startup_timeout: Duration,
    /// Give one attempt up to so many items
    #[arg(long, value_name = "SIZE")]
    batch: Option<std::num::NonZeroUsize>,
    /// A field of the items, which replaces {NAME} in the command
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    column: Vec<String>,
    /// Start each line that a command logs with its item and attempt
    #[arg(long)]
    tag_logs: bool,
    /// The pod's termination grace period
    #[arg(long, default_value = "30s", value_parser = duration)]
    grace: Duration,
    /// When asked to leave, finish the items in work however long they take
    #[arg(long)]
    finish_items: bool,
    /// Store each successful attempt's standard output as the item's result
    #[arg(long)]
    results: bool,
    /// Produce the lines of the results of the job that this one reads
    #[arg(long)]
    from_job: bool,
    /// The job's name
    #[arg(long, env = Variable::Job.name(), default_value = "without a name")]
    job: String,
    /// Let an item be read as an option of the command
    #[arg(long)]
    allow_options: bool,
    /// Write each successful attempt's standard output in one piece, under a lock on the file that is standard input
    #[arg(long, conflicts_with = "stdin")]
    share_stdout: bool,
    /// A producer's standard input
    #[arg(long, default_value = "empty")]
    stdin: Stdin,
    /// The command's soft limit on open files [default: the one inherited]
    #[arg(long, value_name = "N")]
    file_limit: Option<u64>,
    /// Where a restarted producer keeps lines while it compares them with the earlier run's [default: TMPDIR]
    #[arg(long, env = Variable::Spool.name(), value_name = "FOLDER")]
    spool: Option<PathBuf>,
    #[command(flatten)]
    demo: Demo,
    #[command(flatten)]
    replica: replica::Args,
    /// The program and its arguments. Without one, the demo runs
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Demo")]
struct Demo {
    /// Items to produce, or 0 for no end
    #[arg(long, default_value_t = 100)]
    demo_items: u64,
    /// Time before each item
    #[arg(long, default_value = "200ms", value_parser = duration)]
    demo_interval: Duration,
    /// The size of each item
    #[arg(long, default_value_t = 100)]
    demo_item_bytes: usize,
    /// Time that consuming an item takes
    #[arg(long, default_value = "500ms", value_parser = duration)]
    demo_duration: Duration,
    /// Fail the first attempt of every Nth item
    #[arg(long, default_value_t = 0)]
    demo_fail_every: u64,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(path) = &self.install {
            std::fs::copy(std::env::current_exe()?, path)
                .with_context(|| format!("cannot write {}", path.display()))?;
            return Ok(ExitCode::SUCCESS);
        }
        self.replica.label_logs();
        let stops = listen_for_stops()?;
        let inherited_file_limit = limits::raise_file_limit();
        if self.replica.parent.is_some() {
            // The parent handles the terminal's signals, so the worker leaves its session.
            nix::unistd::setsid().context("cannot start a session")?;
        }
        if let Some(folder) = &self.spool {
            let _ = tempfile::env::override_temp_dir(folder);
        }
        let demo = self.demo;
        let options = worker::Options {
            client: Client::tcp(&self.url),
            role: self.replica.role()?,
            io: self.io,
            command: self.command,
            results: self.results,
            relay_as: self.from_job.then_some(self.job),
            allow_options: self.allow_options,
            delimiter: self.delimiter,
            workers: self.workers.get(),
            timeout: self.timeout,
            startup_timeout: self.startup_timeout,
            batch: self.batch.map(Into::into),
            columns: self.column,
            tag_logs: self.tag_logs,
            grace: self.grace,
            finish_items: self.finish_items,
            shared_stdout: self.share_stdout.then(|| SharedStdout::join(super::input::open(None)?)).transpose()?,
            stdin: self.stdin,
            file_limit: self.file_limit.unwrap_or(inherited_file_limit),
            producer_demo: ProducerDemo {
                index: self.replica.index,
                items: demo.demo_items,
                interval: demo.demo_interval,
                item_bytes: demo.demo_item_bytes,
            },
            consumer_demo: ConsumerDemo { duration: demo.demo_duration, fail_every: demo.demo_fail_every },
        };
        let kill_when_orphaned = async {
            self.replica.orphaned().await;
            stops.kill.cancel();
            std::future::pending().await
        };
        tokio::select! {
            result = worker::run(options, stops.clone()) => result?,
            never = kill_when_orphaned => never,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn listen_for_stops() -> std::io::Result<Stops> {
    let stops = Stops::default();
    let (leave, quit) = (stops.leave.clone(), stops.quit.clone());
    tokio::spawn(replica::asked_to_stop()?.map(move |()| leave.cancel()));
    let mut quits = signal(SignalKind::quit())?;
    tokio::spawn(async move { quits.recv().await.map(|()| quit.cancel()) });
    // With a handler, a write beyond `ulimit -f` is an error like any other.
    drop(signal(SignalKind::from_raw(Signal::SIGXFSZ as i32))?);
    Ok(stops)
}

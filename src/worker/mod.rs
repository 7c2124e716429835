//! The worker: PID 1 of the user's container.
//!
//! It waits at the barrier, runs the command, and stops it when the ZooKeeper session may have expired. It is
//! a client of the same HTTP API that users call.

mod consumer;
mod demo;
mod demo_consumer;
mod dispatch;
pub mod feed;
mod input;
mod lines;
mod link;
pub mod output;
mod process;
mod producer;
mod stdio;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::api::Client;
use crate::api::items::Delimiter;
use crate::command::Template;
use crate::job::Role;
use crate::supervisor::{Supervisors, limits};
pub use demo::{ConsumerDemo, ProducerDemo};
pub use input::Stdin;
use output::SharedStdout;

/// Of the pod's grace period, this much at most is kept for giving items back and for the sidecar's own exit.
const GRACE_RESERVE: Duration = Duration::from_secs(3);
/// An item in work has three pipes, its supervisor, its collected output and calls to the sidecar.
const FILES_PER_WORKER: u64 = 8;
const FILES_RESERVED: u64 = 40;
const MOST_SPARE_FILES: u64 = 256;
/// Killed processes that take longer than this to end are named in the log.
const KILL_NOTICE: Duration = Duration::from_secs(2);

pub struct Options {
    pub client: Client,
    pub role: Role,
    pub io: Io,
    /// Empty for the demo.
    pub command: Vec<OsString>,
    /// Lets an item be read as an option.
    pub allow_options: bool,
    /// The fields of an item that the command names.
    pub columns: Vec<String>,
    /// The most items of one attempt, if that takes a batch.
    pub batch: Option<usize>,
    pub tag_logs: bool,
    /// A consumer's standard output is its item's result.
    pub results: bool,
    /// For a producer that reads another job's results, the name of its own job.
    pub relay_as: Option<String>,
    pub delimiter: Delimiter,
    pub workers: usize,
    pub timeout: Option<Duration>,
    /// Added to `timeout` for a long-lived command's first answer.
    pub startup_timeout: Duration,
    /// The pod's termination grace period.
    pub grace: Duration,
    /// Nothing will kill this consumer once it is asked to leave, so its items may take their time.
    pub finish_items: bool,
    /// In a local run, where a consumer's standard output goes in place of the log.
    pub shared_stdout: Option<Arc<SharedStdout>>,
    pub stdin: Stdin,
    /// The commands' soft limit on open files.
    pub file_limit: u64,
    pub producer_demo: ProducerDemo,
    pub consumer_demo: ConsumerDemo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Io {
    Stdio,
    Lines,
    Http,
}

/// The ways to end a worker early, from the gentlest.
#[derive(Clone, Default)]
pub struct Stops {
    /// Finish the items in work.
    pub leave: CancellationToken,
    /// Terminate the commands, and give their items back.
    pub quit: CancellationToken,
    /// Kill the commands.
    pub kill: CancellationToken,
}

struct Worker {
    options: Options,
    template: Template,
    supervisors: Supervisors,
    null: File,
    /// Cancelled by either of the two gentler [`Stops`].
    leaving: CancellationToken,
    quit: CancellationToken,
    /// When a limit of the machine was last logged.
    shortage_told: Mutex<Option<Instant>>,
    epoch: u64,
    /// The item whose attempt somebody wants stopped. It is sent with each beat for as long as that is so.
    item_to_stop: watch::Sender<Option<u64>>,
}

/// Works until the role's part is done, the job is over, or it is stopped. No command is left then, and no half-written
/// output.
pub async fn run(mut options: Options, stops: Stops) -> io::Result<()> {
    output::prepare();
    options.workers = affordable_workers(options.workers);
    let input = input::Input::new(options.stdin)?;
    let worker = Worker {
        template: Template::new(&options.command, &options.columns, options.allow_options),
        options,
        supervisors: Supervisors::new()?,
        null: File::open("/dev/null")?,
        leaving: stops.leave,
        quit: stops.quit,
        shortage_told: Mutex::default(),
        epoch: rand::random(),
        item_to_stop: watch::Sender::new(None),
    };
    let work = async {
        match worker.options.role {
            Role::Producer => worker.produce(input).await,
            Role::Consumer => worker.consume().await,
        }
    };
    tokio::select! {
        biased;
        () = stops.kill.cancelled() => {}
        () = worker.quit_when_told() => {}
        () = work => {}
    }
    worker.kill_commands().await;
    if let Some(stdout) = &worker.options.shared_stdout {
        stdout.idle().await;
    }
    Ok(())
}

/// More workers would take the descriptors that the worker needs to reach its sidecar.
fn affordable_workers(wanted: usize) -> usize {
    let limit = limits::file_limit();
    let most = usize::try_from(limit.saturating_sub(FILES_RESERVED) / FILES_PER_WORKER).unwrap_or(usize::MAX).max(1);
    if most < wanted {
        tracing::warn!("running {most} of {wanted} workers: the limit on open files (ulimit -n) is {limit}");
    }
    wanted.min(most)
}

impl Worker {
    /// Never resolves. Output that cannot be written is a reason to quit, which the run learns from the shared record.
    async fn quit_when_told(&self) {
        match &self.options.shared_stdout {
            Some(stdout) => drop(self.quit.run_until_cancelled(stdout.failed()).await),
            None => self.quit.cancelled().await,
        }
        self.quit.cancel();
        self.leaving.cancel();
        std::future::pending().await
    }

    /// How many files each worker may keep open beyond those that it needs.
    fn spare_files(&self) -> usize {
        let share = limits::file_limit().saturating_sub(FILES_RESERVED) / self.options.workers as u64;
        share.saturating_sub(FILES_PER_WORKER).min(MOST_SPARE_FILES) as usize
    }

    async fn kill_commands(&self) {
        if timeout(KILL_NOTICE, self.supervisors.kill_all()).await.is_err() {
            tokio::spawn(output::warn(format!("waiting for the end of {}", self.supervisors.describe())));
            self.supervisors.all_ended().await;
        }
    }

    /// How long items in work may go on once it is time to stop.
    fn wind_down(&self) -> Duration {
        self.options.grace - self.reserve()
    }

    /// From SIGTERM to SIGKILL, once the items in work have used up their time.
    fn last_grace(&self) -> Duration {
        self.reserve() / 3
    }

    fn reserve(&self) -> Duration {
        GRACE_RESERVE.min(self.options.grace / 4)
    }
}

//! One replica as two processes, each started again if it dies. This does for them what a kubelet does for a pod.

mod shared;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use clap::ValueEnum;
use futures::{FutureExt, TryFutureExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncRead;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Error;
use super::runner::{Looks, Runner};
use crate::api::Client;
use crate::job::{ReplicaId, Role, local};
use crate::sidecar::{Variable, peer};
use crate::supervisor::{self, limits};
use crate::worker::output::{self, Sink, Stalls};
use shared::Shared;
pub use shared::{end_output_line, expect_input, has_input, note_job_file, write_output};

const RESTART_PAUSE: Duration = Duration::from_millis(100);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const QUIT_INTERVAL: Duration = Duration::from_millis(20);
const SIDECAR_STOP_LIMIT: Duration = Duration::from_secs(10);

pub struct Replica<'a> {
    pub runner: &'a Runner,
    pub looks: &'a Looks,
    pub replica: ReplicaId,
}

impl Replica<'_> {
    /// An error ends the other replicas too, and is returned once they have given their items back.
    pub async fn run(self) -> Result<(), Error> {
        let shared = Shared::get().await.map_err(cannot_start("the output"))?;
        let result = shared.running.track_future(self.run_while_needed(shared)).await;
        if result.is_err() {
            shared.failed.cancel();
            shared.running.wait().await;
        }
        result
    }

    /// A producer that has finished is needed again when the job that it reads is reopened.
    async fn run_while_needed(&self, shared: &Shared) -> Result<(), Error> {
        let mut latest = self.looks.latest.subscribe();
        loop {
            let is_needed = tokio::select! {
                biased;
                () = self.runner.stop.cancelled() => false,
                () = shared.failed.cancelled() => false,
                job = latest.wait_for(|job| job.outcome.is_some() || !job.is_done(self.replica)) => {
                    job.is_ok_and(|job| job.outcome.is_none())
                }
            };
            if !is_needed {
                return Ok(());
            }
            self.keep_both(shared).await?;
        }
    }

    async fn keep_both(&self, shared: &Shared) -> Result<(), Error> {
        // The socket is ours, so its port stays the same and calls queue up while a sidecar restarts.
        let listening =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = listening.map_err(cannot_start("a listener"))?;
        let url = format!("http://{address}{}", peer::path_for_owner());
        let worker_done = CancellationToken::new();
        let worker = async {
            let _done = worker_done.drop_guard_ref();
            self.keep_worker(&url, shared).await
        };
        let sidecar = self.keep_sidecar(&listener, &url, &worker_done).map_err(cannot_start("a sidecar"));
        let (worker, sidecar) = tokio::join!(worker, sidecar.inspect_err(|_| shared.failed.cancel()));
        worker.and(sidecar)
    }

    fn command(&self, subcommand: &str, url: &str) -> io::Result<Command> {
        let (runner, name) = (self.runner, local::name_of(&self.runner.uid));
        let mut command = Command::from(supervisor::own_program()?);
        command.args([subcommand, "--parent", &std::process::id().to_string()]).envs(runner.common_env.iter().cloned());
        command.envs(Variable::identity(name, runner.spec.owner(), Some(self.replica)));
        command.env(Variable::Pod, format!("{name}-{}", self.replica)).env(Variable::Url, url);
        // Commands get these too, so that they can use the recipes. They belong to the same user.
        command.envs(runner.sidecar_env.iter().cloned()).stderr(Stdio::piped());
        Ok(command)
    }

    async fn keep_sidecar(&self, listener: &TcpListener, url: &str, worker_done: &CancellationToken) -> io::Result<()> {
        while !worker_done.is_cancelled() {
            let mut command = self.command("sidecar", url)?;
            command.args(["--listen-on-stdin", "--root", local::ROOT, "--uid", &self.runner.uid]);
            command.stdin(OwnedFd::from(listener.try_clone()?)).stdout(Stdio::null()).kill_on_drop(true);
            // In a group of its own, Ctrl-C does not reach it before its worker has finished.
            let mut child = command.process_group(0).spawn()?;
            let logs = forward(child.stderr.take(), Sink::Stderr(Default::default()));
            let life = async {
                if worker_done.run_until_cancelled(child.wait()).await.is_some() {
                    return sleep(RESTART_PAUSE).await;
                }
                signal(&child, Signal::SIGTERM);
                if timeout(SIDECAR_STOP_LIMIT, child.wait()).await.is_err() {
                    signal(&child, Signal::SIGKILL);
                }
            };
            tokio::join!(logs, life);
        }
        Ok(())
    }

    async fn start_worker(&self, url: &str, shared: &Shared) -> io::Result<Child> {
        let mut command = self.command("worker", url)?;
        command.arg(format!("--file-limit={}", shared.file_limit));
        let own_args = self.runner.spec.worker_args(self.replica.role);
        if self.replica.role == Role::Consumer {
            command.args(["--finish-items", "--share-stdout"]).args(own_args);
            return shared.stdout.lend_record(move |record| command.stdin(record).spawn()).await;
        }
        let is_only_reader = self.runner.has_input_pipe && self.runner.settings().producers == Some(1);
        let (stdin, input) = shared::producer_input(is_only_reader)?;
        command.args(stdin.to_possible_value().map(|stdin| format!("--stdin={}", stdin.get_name())));
        // A producer may be waiting for room that the consumers, who leave with it, will never make.
        command.arg("--grace=3s").args(own_args).stdin(input).stdout(Stdio::piped()).spawn()
    }

    async fn keep_worker(&self, url: &str, shared: &Shared) -> Result<(), Error> {
        let (stop, mut latest) = (&self.runner.stop, self.looks.latest.subscribe());
        while !stop.is_cancelled() && !shared.failed.is_cancelled() && !latest.borrow().is_done(self.replica) {
            let mut child = self.start_worker(url, shared).await.map_err(cannot_start("a worker"))?;
            let stdout = forward(child.stdout.take(), Sink::Shared(shared.stdout.clone()));
            let stderr = forward(child.stderr.take(), Sink::Stderr(Default::default()));
            let ((), (), status) = tokio::join!(stdout, stderr, self.watch_worker(Worker(child), url, shared));
            shared.stdout.check().await.map_err(cannot_start("more items"))?;
            if status.map_err(cannot_start("a worker"))?.success() && !shared.failed.is_cancelled() {
                // It has finished, or somebody asked it to leave. A snapshot that is taken after its exit tells which.
                for _ in 0..2 {
                    latest.mark_unchanged();
                    self.looks.hurry.notify_one();
                    stop.run_until_cancelled(latest.changed()).await;
                }
            } else {
                sleep(RESTART_PAUSE).await;
            }
        }
        Ok(())
    }

    async fn watch_worker(&self, mut worker: Worker, url: &str, shared: &Shared) -> io::Result<ExitStatus> {
        let child = &mut worker.0;
        let sidecar = Client::tcp(url);
        let mut silent = std::pin::pin!(async {
            loop {
                sleep(PROBE_INTERVAL).await;
                if sidecar.worker_is_silent().await {
                    return;
                }
            }
        });
        let mut asked_to_leave = false;
        loop {
            tokio::select! {
                status = child.wait() => return status,
                () = &mut silent => {
                    tracing::warn!("killing the worker of {}, which has gone silent", self.replica);
                    signal(child, Signal::SIGKILL);
                    return child.wait().await;
                }
                () = self.runner.stop.cancelled(), if !asked_to_leave => {
                    asked_to_leave = true;
                    signal(child, Signal::SIGTERM);
                }
                // Sent repeatedly, since a shell's background job ignores the signal until the worker listens for it.
                () = shared.failed.cancelled().then(|()| sleep(QUIT_INTERVAL)) => signal(child, Signal::SIGQUIT),
                _ = shared.stdout.failed(), if !shared.failed.is_cancelled() => shared.failed.cancel(),
            }
        }
    }
}

fn cannot_start(what: &'static str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Start { what, cause: limits::shortage(&cause).map_or(cause, io::Error::other) }
}

/// Through a pipe of its own, so that two replicas' lines never mix.
async fn forward(source: Option<impl AsyncRead + Unpin>, sink: Sink) {
    if let Some(source) = source {
        output::forward(source, sink, Stalls::default()).await;
    }
}

fn signal(child: &Child, signal: Signal) {
    child.id().map(|id| kill(Pid::from_raw(id as i32), signal));
}

/// Told to quit when it is dropped. SIGKILL could strike in the middle of its output.
struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        signal(&self.0, Signal::SIGQUIT);
    }
}

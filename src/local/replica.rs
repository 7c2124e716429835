//! One replica as two processes, each started again if it dies. This does for them what a kubelet does for a pod.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Error, Looks, Runner};
use crate::api::Client;
use crate::job::{Role, Seat, local};
use crate::worker::output::{self, Sink};

const RESTART_PAUSE: Duration = Duration::from_millis(100);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const SIDECAR_STOP_LIMIT: Duration = Duration::from_secs(10);

pub struct Replica<'a> {
    pub runner: &'a Runner,
    pub looks: &'a Looks,
    pub seat: Seat,
}

impl Replica<'_> {
    pub async fn run(self) -> Result<(), Error> {
        // The socket is ours, so its port stays the same and calls queue up while a sidecar restarts.
        let listening =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = listening.map_err(|cause| Error::Start { what: "a listener", cause })?;
        let worker_done = CancellationToken::new();
        let worker = async {
            let _done = worker_done.drop_guard_ref();
            self.keep_worker(address).await.map_err(|cause| Error::Start { what: "a worker", cause })
        };
        let sidecar = async {
            self.keep_sidecar(&listener, &worker_done).await.map_err(|cause| Error::Start { what: "a sidecar", cause })
        };
        tokio::try_join!(worker, sidecar).map(drop)
    }

    fn command(&self, subcommand: &str) -> std::io::Result<Command> {
        let (runner, name) = (self.runner, local::name_of(&self.runner.uid));
        let mut command = Command::new(std::env::current_exe()?);
        command.args([subcommand, "--parent", &std::process::id().to_string()]).envs(runner.common_env.iter().cloned());
        command.env("PRODCON_JOB", name).env("PRODCON_POD", format!("{name}-{}", self.seat));
        command.env("PRODCON_ROLE", self.seat.role.to_string()).env("PRODCON_INDEX", self.seat.index.to_string());
        command.envs(runner.spec.owner().map(|owner| ("PRODCON_OWNER", owner)));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }

    async fn keep_sidecar(&self, listener: &TcpListener, worker_done: &CancellationToken) -> std::io::Result<()> {
        while !worker_done.is_cancelled() {
            let mut command = self.command("sidecar")?;
            command.args(["--listen-on-stdin", "--root", local::ROOT, "--uid", &self.runner.uid]);
            command.envs(self.runner.sidecar_env.iter().cloned()).stdin(OwnedFd::from(listener.try_clone()?));
            // In a group of its own, Ctrl-C does not reach it before its worker has finished.
            let mut child = command.process_group(0).spawn()?;
            let logs = forward_logs(&mut child);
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

    async fn keep_worker(&self, address: SocketAddr) -> std::io::Result<()> {
        let (stop, mut latest) = (&self.runner.stop, self.looks.latest.subscribe());
        while !stop.is_cancelled() && !latest.borrow().is_done(self.seat) {
            let mut command = self.command("worker")?;
            // A producer may be waiting for room that the consumers, who leave with it, will never make.
            command.arg(if self.seat.role == Role::Producer { "--grace=3s" } else { "--finish-items" });
            command.args(self.runner.spec.worker_args(self.seat.role)).env("PRODCON_URL", format!("http://{address}"));
            for (name, _) in &self.runner.sidecar_env {
                command.env_remove(name);
            }
            let mut child = command.stdin(Stdio::null()).spawn()?;
            let logs = forward_logs(&mut child);
            if tokio::join!(logs, self.watch_worker(child, address)).1?.success() {
                // It has finished, or somebody asked it to leave. A look that begins after its exit tells which.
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

    async fn watch_worker(&self, mut child: Child, address: SocketAddr) -> std::io::Result<ExitStatus> {
        let _commands = Session(child.id().map(|id| Pid::from_raw(id as i32)));
        let sidecar = Client::tcp(address.to_string());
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
                    tracing::warn!("killing the worker of {}, which has gone silent", self.seat);
                    signal(&child, Signal::SIGKILL);
                    return child.wait().await;
                }
                () = self.runner.stop.cancelled(), if !asked_to_leave => {
                    asked_to_leave = true;
                    signal(&child, Signal::SIGTERM);
                }
            }
        }
    }
}

/// Through pipes of its own, so that two replicas' lines never mix.
fn forward_logs(child: &mut Child) -> impl Future<Output = ()> + use<> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    async { drop(tokio::join!(output::forward(stdout, Sink::Stdout), output::forward(stderr, Sink::Stderr))) }
}

fn signal(child: &Child, signal: Signal) {
    child.id().map(|id| kill(Pid::from_raw(id as i32), signal));
}

/// A worker's session. Dropping it kills what is left there, as the end of a container would.
struct Session(Option<Pid>);

impl Drop for Session {
    fn drop(&mut self) {
        let Some(session) = self.0 else { return };
        let names = std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
        for pid in names.filter_map(|name| name.to_str()?.parse().ok()).map(Pid::from_raw) {
            // By group, which also catches a child that was forked since the listing.
            if getsid(Some(pid)) == Ok(session) {
                let _ =
                    nix::unistd::getpgid(Some(pid)).and_then(|group| nix::sys::signal::killpg(group, Signal::SIGKILL));
            }
        }
    }
}

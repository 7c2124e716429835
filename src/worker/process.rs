//! One run of a command: starting it, and waiting for its processes and its output.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use nix::errno::Errno;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep};

use super::Worker;
use super::dispatch::Setback;
use super::output::{self, Sink, Stalls, Tag};
use crate::job::ledger::{Claimed, Failure};
use crate::long_wait;
use crate::supervisor::{Command, End, Exit, Group, Pipe, Process, limits};

/// For the output of a failed command whose processes have ended. Another process may have been handed the pipe.
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(1);
/// Between tries to start a command while the machine is at a limit.
const SHORTAGE_PAUSE_MS: std::ops::Range<u64> = 100..1000;
const SHORTAGE_LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Launch<'a> {
    pub words: &'a [OsString],
    /// The worker's number in its pod.
    pub slot: usize,
    pub env: Vec<(&'static str, String)>,
    pub stdin: Stdin<'a>,
    pub stalls: Stalls,
    pub tag: Tag,
}

pub enum Stdin<'a> {
    Empty,
    Piped,
    From(BorrowedFd<'a>),
}

pub struct Pipes {
    pub stdin: Option<pipe::Sender>,
    pub stdout: pipe::Receiver,
    /// It is read already.
    pub stderr: Pipe,
}

/// Dropping it terminates the command's processes.
pub struct Running {
    pub process: Process,
    pub stalls: Stalls,
    /// Its last lines, once it is closed.
    stderr: Shared<BoxFuture<'static, String>>,
}

#[derive(Debug)]
pub struct StartError {
    pub failure: Failure,
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The program is missing or cannot be run.
    Command,
    Arguments,
    /// The machine is at a limit, and the pod is leaving.
    Machine,
    Unknown,
}

pub enum Unsuccessful {
    Failed(Failure),
    /// Killed because the session may be lost, which is not the command's fault.
    CutOff,
}

impl From<StartError> for Setback {
    fn from(error: StartError) -> Self {
        match error.blame {
            Blame::Command => Self::BadCommand(error.failure),
            Blame::Arguments => Self::BadItem(error.failure),
            Blame::Machine => Self::Interrupted,
            Blame::Unknown => Self::Failed(error.failure),
        }
    }
}

/// For commands whose lines are waited for. Python would keep those in a buffer, since its output is a pipe.
pub fn unbuffered() -> Vec<(&'static str, String)> {
    const NAME: &str = "PYTHONUNBUFFERED";
    std::env::var_os(NAME).is_none().then(|| (NAME, "1".into())).into_iter().collect()
}

impl Worker {
    /// Resolves when an attempt at these items has run out of time, or somebody wants it stopped.
    pub(super) async fn cut_short(&self, items: &[Claimed], limit: Option<Duration>, stalls: &Stalls) -> Failure {
        let (limit, mut to_stop) = (limit.unwrap_or(Duration::MAX), self.item_to_stop.subscribe());
        tokio::select! {
            () = stalls.sleep(limit) => Failure::timed_out(limit),
            // A request from before the attempt began was meant for the last one.
            () = async { while to_stop.changed().await.is_ok() && !items.iter().any(|item| *to_stop.borrow() == Some(item.id)) {} } => Failure::stopped(),
        }
    }

    /// Waits for as long as the machine is at a limit.
    pub(super) async fn start(&self, launch: Launch<'_>) -> Result<(Running, Pipes), StartError> {
        loop {
            let error = match self.try_start(&launch).await {
                Ok(started) => return Ok(started),
                Err(error) => error,
            };
            let Some(shortage) = limits::shortage(&error) else { return Err(explain(launch.words, &error)) };
            if self.shortage_told.lock().is_none_or(|told| told.elapsed() >= SHORTAGE_LOG_INTERVAL) {
                *self.shortage_told.lock() = Some(Instant::now());
                tokio::spawn(output::warn(format!("waiting to start the command: {shortage}")));
            }
            let pause = sleep(Duration::from_millis(rand::random_range(SHORTAGE_PAUSE_MS)));
            if self.leaving.run_until_cancelled(pause).await.is_none() {
                return Err(StartError { failure: Failure::new(shortage), blame: Blame::Machine });
            }
        }
    }

    async fn try_start(&self, launch: &Launch<'_>) -> io::Result<(Running, Pipes)> {
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let (their_stdin, stdin) = matches!(launch.stdin, Stdin::Piped).then(io::pipe).transpose()?.unzip();
        let input = match launch.stdin {
            Stdin::From(file) => file,
            _ => their_stdin.as_ref().map_or(self.null.as_fd(), AsFd::as_fd),
        };
        let pipes = Pipes {
            stdin: stdin.map(|stdin| pipe::Sender::from_owned_fd(stdin.into())).transpose()?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: Pipe::of(&stderr)?,
        };
        let stderr = pipe::Receiver::from_owned_fd(stderr.into())?;
        let env = launch.env.iter().cloned().chain([("PRODCON_SLOT", launch.slot.to_string())]);
        let command = Command {
            words: launch.words,
            env: env.map(|(name, value)| (name.into(), Some(value))).collect(),
            stdio: [input, their_stdout.as_fd(), their_stderr.as_fd()],
            group: Group::Own,
            file_limit: Some(self.options.file_limit),
        };
        let (process, stalls) = (self.supervisors.start(command).await?, launch.stalls.clone());
        let stderr = stream(stderr, Sink::Stderr(launch.tag.clone()), &stalls);
        Ok((Running { process, stalls, stderr }, pipes))
    }
}

fn explain(words: &[OsString], error: &io::Error) -> StartError {
    use Errno::*;
    let program = words.first().cloned().unwrap_or_default();
    let (blame, reason) = match error.raw_os_error().map(Errno::from_raw) {
        None => (Blame::Arguments, "the item holds a NUL byte, which an argument cannot".into()),
        Some(E2BIG) => (Blame::Arguments, "the item is too long to be an argument".into()),
        Some(ENOENT) if exists(&program) => (
            Blame::Command,
            format!(
                "the interpreter or loader of {program:?} was not found; check its #! line, which must not end with CRLF"
            ),
        ),
        Some(ENOENT) => (Blame::Command, format!("the program {program:?} was not found")),
        Some(errno) => {
            let lasting = matches!(errno, EACCES | EPERM | ENOEXEC | ENOTDIR | EISDIR | ELOOP | ENAMETOOLONG);
            (if lasting { Blame::Command } else { Blame::Unknown }, format!("cannot run {program:?}: {error}"))
        }
    };
    StartError { failure: Failure::new(reason), blame }
}

fn exists(program: &OsStr) -> bool {
    let in_path = |folders: OsString| std::env::split_paths(&folders).any(|folder| folder.join(program).is_file());
    if program.as_encoded_bytes().contains(&b'/') {
        Path::new(program).is_file()
    } else {
        std::env::var_os("PATH").is_some_and(in_path)
    }
}

impl Running {
    /// Succeeds once the command has exited 0 and no process holds its output open, as in a shell's pipeline. What it
    /// leaves running then stays. Otherwise all its processes have ended when this returns.
    pub async fn finish(
        &self,
        name: &str,
        cut_short: impl Future<Output = Failure>,
        stdout_closed: impl Future + Clone,
    ) -> Result<(), Unsuccessful> {
        let ran = async {
            let exit = self.process.exit().await;
            if exit != Exit::Code(0) {
                return Err(failure_of(exit));
            }
            let closed = futures::future::join(stdout_closed.clone(), self.stderr.clone());
            self.wait_aloud(closed, name, "has exited, and waits for what holds its output open").await;
            Ok(())
        };
        let result = tokio::select! {
            biased;
            result = ran => result,
            failure = cut_short => Err(failure),
        };
        match result {
            Ok(()) if self.process.release().await == End::CutOff => Err(Unsuccessful::CutOff),
            // It may have died while the output was waited for, and the other processes with it.
            Ok(()) => match self.process.exit().await {
                Exit::Code(0) => Ok(()),
                exit => Err(Unsuccessful::Failed(failure_of(exit))),
            },
            Err(failure) => Err(self.end(name, failure, stdout_closed).await),
        }
    }

    /// Waits for the command's exit, and ends what it leaves running even if it exits 0.
    pub async fn finish_and_clear(&self, name: &str, stdout_closed: impl Future) -> Unsuccessful {
        self.end(name, failure_of(self.process.exit().await), stdout_closed).await
    }

    /// Ends all its processes, and adds the end of its output to the failure.
    pub async fn end(&self, name: &str, failure: Failure, stdout_closed: impl Future) -> Unsuccessful {
        let end = self.wait_aloud(self.process.terminate(), name, "has ended, and waits for the exit of").await;
        tokio::select! {
            biased;
            _ = futures::future::join(stdout_closed, self.stderr.clone()) => {}
            () = self.stalls.sleep(LAST_WORDS_LIMIT) => {}
        }
        if end == End::CutOff {
            return Unsuccessful::CutOff;
        }
        Unsuccessful::Failed(Failure { stderr: self.stderr.peek().cloned().unwrap_or_default(), ..failure })
    }

    async fn wait_aloud<T>(&self, wait: impl Future<Output = T>, name: &str, why: &str) -> T {
        let log = async {
            self.stalls.sleep(long_wait::QUIET).await;
            output::warn(format!("{name} {why}: {}", self.process.describe())).await;
        };
        long_wait::logged(wait, log).await
    }
}

pub fn failure_of(exit: Exit) -> Failure {
    Failure { exit_code: Some(exit.code()), ..Failure::new(exit.to_string()) }
}

/// Streams one of a command's outputs. The future resolves when that is closed, with its last lines.
pub fn stream(stdout: pipe::Receiver, sink: Sink, stalls: &Stalls) -> Shared<BoxFuture<'static, String>> {
    tokio::spawn(output::forward(stdout, sink, stalls.clone())).map(Result::unwrap_or_default).boxed().shared()
}

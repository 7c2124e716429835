//! Starts commands, each in a process group of its own, and reaps every child: as PID 1, orphans too.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp};
use parking_lot::Mutex;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::output::{self, Sink};
use crate::job::ledger::Failure;

/// How long after a command's exit its output is waited for. A daemon that it started may hold the pipes for ever.
const STRAGGLER_LIMIT: Duration = Duration::from_secs(2);
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(1);

type Waiters = Arc<Mutex<HashMap<Pid, oneshot::Sender<WaitStatus>>>>;

pub struct Processes {
    waiters: Waiters,
    _reaper: AbortOnDropHandle<()>,
}

/// A command that is killed, with its process group, when this is dropped before it has succeeded.
pub struct Process {
    pub stdin: Option<ChildStdin>,
    /// Forwarded to the log unless it is taken before [`Process::wait`].
    pub stdout: Option<ChildStdout>,
    stderr: JoinHandle<String>,
    exit: oneshot::Receiver<WaitStatus>,
    group: Group,
}

struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let Some(leader) = self.0 else { return };
        // Programs such as `timeout` start groups of their own. Those are found first, while their parents live.
        let mut groups = vec![leader];
        let mut family = children(leader);
        while let Some(member) = family.pop() {
            groups.extend(getpgid(Some(member)).ok().filter(|group| !groups.contains(group) && *group != getpgrp()));
            family.extend(children(member));
        }
        for group in groups {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

fn exists(program: &OsStr) -> bool {
    let in_path = |folders: OsString| std::env::split_paths(&folders).any(|folder| folder.join(program).is_file());
    if program.as_encoded_bytes().contains(&b'/') {
        Path::new(program).is_file()
    } else {
        std::env::var_os("PATH").is_some_and(in_path)
    }
}

#[derive(Debug)]
pub struct SpawnError {
    pub failure: Failure,
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The program is missing or cannot be run.
    Command,
    Arguments,
    /// Something that may pass, such as a lack of memory.
    Machine,
}

impl Processes {
    pub fn new() -> io::Result<Self> {
        let (waiters, mut children) = (Waiters::default(), signal(SignalKind::child())?);
        let reaped = Arc::clone(&waiters);
        let reaper = tokio::spawn(async move {
            while children.recv().await.is_some() {
                let mut waiters = reaped.lock();
                while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG))
                    && let Some(pid) = status.pid()
                {
                    waiters.remove(&pid).map(|waiter| waiter.send(status));
                }
            }
        });
        Ok(Self { waiters, _reaper: AbortOnDropHandle::new(reaper) })
    }

    pub fn spawn(&self, words: &[OsString], env: &[(&str, String)], with_stdin: bool) -> Result<Process, SpawnError> {
        let program = words.first().cloned().unwrap_or_default();
        let mut command = Command::new(&program);
        command.args(words.iter().skip(1)).envs(env.iter().cloned()).process_group(0);
        command
            .stdin(if with_stdin { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.start(&mut command).map_err(|error| {
            let (blame, reason) = match error.raw_os_error().map(Errno::from_raw) {
                None => (Blame::Arguments, "the item holds a NUL byte, which an argument cannot".into()),
                Some(Errno::E2BIG) => (Blame::Arguments, "the item is too long to be an argument".into()),
                Some(Errno::ENOENT) if exists(&program) => (
                    Blame::Command,
                    format!("the interpreter or loader of {program:?} was not found; check its #! line, which must not end with CRLF"),
                ),
                Some(Errno::ENOENT) => (Blame::Command, format!("the program {program:?} was not found")),
                Some(errno) => {
                    let lasting = matches!(errno, Errno::EACCES | Errno::ENOEXEC | Errno::ENOTDIR | Errno::EISDIR);
                    (if lasting { Blame::Command } else { Blame::Machine }, format!("cannot run {program:?}: {error}"))
                }
            };
            SpawnError { failure: Failure::new(reason), blame }
        })
    }

    fn start(&self, command: &mut Command) -> io::Result<Process> {
        // Locked across the spawn, so that the reaper cannot see the exit before we wait for it.
        let mut waiters = self.waiters.lock();
        let mut child = command.spawn()?;
        let (pid, (waiter, exit)) = (Pid::from_raw(child.id() as i32), oneshot::channel());
        let group = Group(Some(pid));
        waiters.insert(pid, waiter);
        let stderr = child.stderr.take().map(ChildStderr::from_std).transpose()?;
        Ok(Process {
            stdin: child.stdin.take().map(ChildStdin::from_std).transpose()?,
            stdout: child.stdout.take().map(ChildStdout::from_std).transpose()?,
            stderr: tokio::spawn(output::forward(stderr, Sink::Stderr)),
            exit,
            group,
        })
    }
}

impl Process {
    /// Returns a function that asks the command to end.
    pub fn terminator(&self) -> impl Fn() + use<> {
        let group = self.group.0;
        move || {
            let _ = group.map(|group| killpg(group, Signal::SIGTERM));
        }
    }

    /// Like [`Self::wait`], and kills what the command leaves running even if it succeeds.
    pub async fn wait_and_clear(self) -> Result<(), Failure> {
        let _leftovers = Group(self.group.0);
        self.wait(None).await
    }

    /// Waits for the exit, or kills it after `limit`, and then for the output to reach the log.
    pub async fn wait(mut self, limit: Option<Duration>) -> Result<(), Failure> {
        let stdout = tokio::spawn(output::forward(self.stdout.take(), Sink::Stdout));
        let limit = limit.unwrap_or(Duration::MAX);
        let (reason, exit_code) = match tokio::time::timeout(limit, self.exit).await {
            Ok(Ok(WaitStatus::Exited(_, code))) => (format!("exit code {code}"), Some(code)),
            Ok(Ok(WaitStatus::Signaled(_, signal, _))) => (format!("killed by {signal}"), Some(128 + signal as i32)),
            Ok(_) => ("ended in an unknown way".into(), None),
            Err(_) => (Failure::timed_out(limit).reason, None),
        };
        // What a failed command left running would overlap with the retry.
        let mut group = (exit_code == Some(0)).then_some(self.group);
        let drain = async { tokio::join!(stdout, self.stderr).1 };
        let drained = match exit_code {
            Some(_) => output::unless_stalled(STRAGGLER_LIMIT, drain).await,
            // The answer is overdue, and a log that blocks must not hold it up.
            None => tokio::time::timeout(LAST_WORDS_LIMIT, drain).await.ok(),
        };
        match &mut group {
            Some(group) => {
                group.0 = None;
                Ok(())
            }
            None => Err(Failure { reason, exit_code, stderr: drained.and_then(Result::ok).unwrap_or_default() }),
        }
    }
}

//! The supervisor's own process. It has one thread and no runtime, since there is one for each worker of a pod.

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, setpgid};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{WaitOptions, wait};
use serde::Serialize;
use tokio::time::Instant;

use super::protocol::{self, End, Exit, Group, Order, Start, Started, State};
use super::{GRACE, limits, tree};
use crate::api::link::Stamp;

/// A process can fork between being listed and being killed, so the killing is repeated.
const KILL_INTERVAL: Duration = Duration::from_millis(20);

/// Supervises commands for the owner whose socket is standard input, until that has gone.
pub fn serve() -> io::Result<()> {
    let mut server = Server::new()?;
    while let Some(owner) = &server.owner {
        match receive(owner) {
            Ok((Order::Start(start), stdio)) => server.run(start, stdio)?,
            Ok(_) => {}
            Err(_) => server.owner = None,
        }
    }
    Ok(())
}

struct Server {
    owner: Option<UnixStream>,
    /// Readable after a SIGCHLD.
    child_ended: UnixStream,
}

/// A command and its descendants.
struct Family {
    command: Pid,
    /// The command's at its start.
    group: Pid,
    exit: Option<Exit>,
    deadline: Option<Instant>,
    /// When SIGKILL follows a SIGTERM.
    grace_ends: Option<Instant>,
    is_cut_off: bool,
}

impl Server {
    fn new() -> io::Result<Self> {
        tree::adopt_orphans();
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_name(&std::ffi::CString::new(super::NAME)?)?;
        // Caught and not ignored, since a command would inherit that.
        let hangup = (!super::may_ignore_hangups()).then_some(Signal::SIGHUP);
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGUSR1].into_iter().chain(hangup) {
            signal_hook::flag::register(signal as i32, Arc::default())?;
        }
        let (child_ended, wake) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(Signal::SIGCHLD as i32, wake)?;
        Ok(Self { owner: Some(io::stdin().as_fd().try_clone_to_owned()?.into()), child_ended })
    }

    fn run(&mut self, start: Start, stdio: Vec<OwnedFd>) -> io::Result<()> {
        let started = Family::start(&start, stdio);
        self.tell::<Started>(&started.as_ref().map(drop).map_err(io::Error::raw_os_error));
        let Ok(mut family) = started else { return Ok(()) };
        let end = self.supervise(&mut family)?;
        self.tell(&State { exit: family.exit, end: Some(end) });
        if end == End::Released {
            self.owner = None;
            // An owner that goes on must not adopt these: it kills what it adopts when another supervisor dies.
            while start.group == Group::Own && retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
        }
        Ok(())
    }

    fn supervise(&mut self, family: &mut Family) -> io::Result<End> {
        let mut told = None;
        loop {
            let now = Instant::now();
            family.is_cut_off |= self.owner.is_none() || family.deadline.is_some_and(|deadline| deadline <= now);
            let pause = if family.is_cut_off || family.grace_ends.is_some_and(|end| end <= now) {
                family.signal_all(Signal::SIGKILL);
                Some(KILL_INTERVAL)
            } else {
                family.deadline.into_iter().chain(family.grace_ends).min().map(|next| next - now)
            };
            let order = self.next_order(pause)?;
            if !family.reap() {
                return Ok(if family.is_cut_off { End::CutOff } else { End::Gone });
            }
            if told != family.exit {
                told = family.exit;
                self.tell(&State { exit: told, end: None });
            }
            match order {
                Some(Order::Deadline(deadline)) => family.deadline = deadline.map(Stamp::instant),
                Some(Order::Signal(number)) => family.pass_on(Signal::try_from(number)?),
                Some(Order::Terminate) => family.terminate(),
                Some(Order::Release) if !family.is_cut_off => return Ok(End::Released),
                _ => {}
            }
        }
    }

    /// Waits for an order, the end of a child, or the end of `limit`.
    fn next_order(&mut self, limit: Option<Duration>) -> io::Result<Option<Order>> {
        let sockets = [&self.child_ended].into_iter().chain(&self.owner);
        let mut sockets: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        // An interrupted wait only makes the loop run again.
        let _ = poll(&mut sockets, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        let is_ready = |index: usize| sockets.get(index).is_some_and(|socket| !socket.revents().is_empty());
        if is_ready(0) {
            let _wakes = (&self.child_ended).read(&mut [0; 64])?;
        }
        match self.owner.as_ref().filter(|_| is_ready(1)).map(receive) {
            Some(Ok((order, _))) => return Ok(Some(order)),
            Some(Err(_)) => self.owner = None,
            None => {}
        }
        Ok(None)
    }

    fn tell<T: Serialize>(&mut self, message: &T) {
        self.owner.take_if(|owner| protocol::encode(message).and_then(|frame| owner.write_all(&frame)).is_err());
    }
}

fn receive(mut owner: &UnixStream) -> io::Result<(Order, Vec<OwnedFd>)> {
    let mut header = [0; protocol::HEADER_BYTES];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let read = retry_on_intr(|| recvmsg(owner, &mut [IoSliceMut::new(&mut header)], &mut control, RecvFlags::empty()))?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            files.extend(received);
        }
    }
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    owner.read_exact(&mut header[read.bytes..])?;
    let mut body = vec![0; u32::from_be_bytes(header) as usize];
    owner.read_exact(&mut body)?;
    Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, files))
}

impl Family {
    fn start(start: &Start, stdio: Vec<OwnedFd>) -> io::Result<Self> {
        // The kernel drops descriptors that the receiver has no room for.
        let [stdin, stdout, stderr] = <[OwnedFd; 3]>::try_from(stdio).map_err(|_| Errno::MFILE)?;
        let (program, arguments) = start.words.split_first().ok_or(Errno::NOENT)?;
        let mut command = std::process::Command::new(program);
        command.args(arguments).stdin(stdin).stdout(stdout).stderr(stderr);
        for (name, value) in &start.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if start.group == Group::Own {
            command.process_group(0);
        }
        start.file_limit.map(limits::set_file_limit).transpose()?;
        let command = Pid::from_raw(command.spawn()?.id().cast_signed());
        let group = if start.group == Group::Own { command } else { getpgrp() };
        if start.group == Group::Shared {
            // What kills or stops the owner's whole group must leave this process to clean up.
            let _ = setpgid(getpid(), getpid());
        }
        let deadline = start.deadline.map(Stamp::instant);
        Ok(Self { command, group, exit: None, deadline, grace_ends: None, is_cut_off: false })
    }

    /// Collects those that have ended, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_nonzero().get() == self.command.as_raw() => {
                    let exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                    self.exit = self.exit.or(exit);
                    // With no adoption, this is the last moment at which its children can be found.
                    if !cfg!(target_os = "linux") && exit != Some(Exit::Code(0)) {
                        let _ = killpg(self.command, Signal::SIGKILL);
                    }
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn terminate(&mut self) {
        if self.grace_ends.is_none() {
            self.grace_ends = Some(Instant::now() + GRACE);
            self.signal_all(Signal::SIGTERM);
            self.signal_all(Signal::SIGCONT);
        }
    }

    fn signal_all(&self, signal: Signal) {
        let descendants = tree::descendants(getpid());
        // A signal to a group also reaches a child that is just being forked. Its id is safe while the command lives.
        let group = (self.exit.is_none() && killpg(self.command, signal).is_ok()).then_some(self.command);
        for pid in descendants.into_iter().filter(|pid| group.is_none() || getpgid(Some(*pid)).ok() != group) {
            let _ = kill(pid, signal);
        }
    }

    /// A request to end goes to the children in the command's group too, since a shell would wait for them.
    /// Other signals go to the command alone.
    fn pass_on(&self, signal: Signal) {
        let is_in_group = |pid: &Pid| *pid != self.command && getpgid(Some(*pid)) == Ok(self.group);
        let others = match signal {
            Signal::SIGINT | Signal::SIGTERM => tree::descendants(getpid()),
            _ => Vec::new(),
        };
        for pid in self.exit.is_none().then_some(self.command).into_iter().chain(others.into_iter().filter(is_in_group))
        {
            let _ = kill(pid, signal);
        }
    }
}

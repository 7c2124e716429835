//! An owner's supervisors: starting them, using them again, and standing in for one that is killed.

use std::collections::HashSet;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{WaitOptions, wait};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::process::Process;
use super::protocol::{self, End, Exit, Group, Order, Start, Started, State};
use super::{Command, NAME, tree};
use crate::api::link::Stamp;

/// More signals than this, that come faster than they are passed on, are dropped.
const PENDING_ORDERS: usize = 16;
const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// A process has at most one of these, since it reaps every child: as PID 1, the container's orphans too.
pub struct Supervisors {
    pool: Arc<Pool>,
    deadline: watch::Sender<Option<Instant>>,
    commands: TaskTracker,
    _reaper: AbortOnDropHandle<()>,
}

struct Pool {
    idle: Mutex<Vec<Supervisor>>,
    /// The supervisors, and the children that this process had before. Any other child is an orphan.
    children: Mutex<HashSet<Pid>>,
}

struct Supervisor {
    pid: Pid,
    socket: FramedRead<UnixStream, LengthDelimitedCodec>,
}

impl Supervisors {
    pub fn new() -> io::Result<Self> {
        tree::adopt_orphans();
        let mut child_ended = signal(SignalKind::child())?;
        let pool =
            Arc::new(Pool { idle: Mutex::default(), children: Mutex::new(tree::children().into_iter().collect()) });
        let reaped = Arc::clone(&pool);
        let reaper = tokio::spawn(async move {
            while child_ended.recv().await.is_some() {
                let mut children = reaped.children.lock();
                while let Ok(Some((pid, _))) = wait(WaitOptions::NOHANG) {
                    children.remove(&Pid::from_raw(pid.as_raw_nonzero().get()));
                }
            }
        });
        let commands = TaskTracker::new();
        commands.close();
        Ok(Self { pool, deadline: watch::Sender::new(None), commands, _reaper: AbortOnDropHandle::new(reaper) })
    }

    /// Sets when the processes of every command are killed, even if this process is frozen by then.
    pub fn set_deadline(&self, deadline: Instant) {
        self.deadline.send_replace(Some(deadline));
    }

    /// Waits until every command's processes have ended or been released.
    pub async fn all_ended(&self) {
        self.commands.wait().await;
    }

    pub async fn kill_all(&self) {
        self.set_deadline(Instant::now());
        self.all_ended().await;
    }

    /// The names and ids of the supervised processes, for a log.
    pub fn describe(&self) -> String {
        super::process::describe(self.pool.children.lock().iter().copied().flat_map(tree::descendants))
    }

    /// An error with no errno means that a word holds a NUL byte.
    pub async fn start(&self, command: Command<'_>) -> io::Result<Process> {
        let Command { words, env, stdio, group, file_limit } = command;
        let mut deadline = self.deadline.subscribe();
        let first_deadline = deadline.borrow_and_update().map(Stamp::of);
        let start = Start { words: words.to_vec(), env, group, file_limit, deadline: first_deadline };
        let supervisor = self.pool.assign(&protocol::encode(&Order::Start(start))?, &stdio, group).await?;

        let ((orders, to_send), (state, states)) = (mpsc::channel(PENDING_ORDERS), watch::channel(State::default()));
        let (process, (started, answer)) = (Process { supervisor: supervisor.pid, orders, states }, oneshot::channel());
        self.commands.spawn(Arc::clone(&self.pool).attend(supervisor, started, to_send, deadline, state));
        match answer.await {
            Ok(Err(Some(number))) => Err(io::Error::from_raw_os_error(number)),
            Ok(Err(None)) => Err(io::ErrorKind::InvalidInput.into()),
            _ => Ok(process),
        }
    }
}

impl Pool {
    /// Sends a `Start` to an idle supervisor or a new one.
    async fn assign(&self, start: &[u8], stdio: &[BorrowedFd<'_>], group: Group) -> io::Result<Supervisor> {
        loop {
            let Some(mut idle) = self.idle.lock().pop() else { break };
            if idle.send_with_files(start, stdio).await.is_ok() {
                return Ok(idle);
            }
        }
        let mut new = self.spawn(group)?;
        new.send_with_files(start, stdio).await.map(|()| new)
    }

    fn spawn(&self, group: Group) -> io::Result<Supervisor> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = FramedRead::with_capacity(UnixStream::from_std(ours)?, LengthDelimitedCodec::new(), 64);
        let mut command = super::own_program()?;
        command.arg0(NAME).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        if group == Group::Own {
            command.process_group(0);
        }
        // Locked across the spawn, so that the reaper cannot see the exit first.
        let mut children = self.children.lock();
        let pid = Pid::from_raw(command.spawn()?.id().cast_signed());
        children.insert(pid);
        Ok(Supervisor { pid, socket })
    }

    /// Follows one command to its end, also after its [`Process`] is dropped.
    async fn attend(
        self: Arc<Self>,
        mut supervisor: Supervisor,
        started: oneshot::Sender<Started>,
        orders: mpsc::Receiver<Order>,
        deadline: watch::Receiver<Option<Instant>>,
        state: watch::Sender<State>,
    ) {
        let end = match supervisor.receive::<Started>().await {
            // The supervisor goes too, since it may be what has used up the machine's processes.
            Some(Err(error)) => return started.send(Err(error)).unwrap_or_default(),
            Some(Ok(())) => {
                drop(started);
                supervisor.converse(orders, deadline, &state).await
            }
            None => None,
        };
        match end {
            Some(End::Gone | End::CutOff) => self.idle.lock().push(supervisor),
            Some(End::Released) => {}
            None => {
                self.kill_orphans_of(supervisor.pid).await;
                state.send_replace(State { exit: Some(Exit::SupervisorDied), end: Some(End::Gone) });
            }
        }
    }

    async fn kill_orphans_of(&self, supervisor: Pid) {
        loop {
            // This process has adopted the supervisor's children for certain only once the supervisor is reaped.
            let is_reaped = !self.children.lock().contains(&supervisor);
            let mut orphans = if cfg!(target_os = "linux") { tree::children() } else { Vec::new() };
            orphans.retain(|pid| !self.children.lock().contains(pid));
            if is_reaped && orphans.is_empty() {
                return;
            }
            for pid in orphans.into_iter().flat_map(|orphan| [vec![orphan], tree::descendants(orphan)].concat()) {
                let _ = kill(pid, Signal::SIGKILL);
            }
            sleep(KILL_INTERVAL).await;
        }
    }
}

impl Supervisor {
    async fn send_with_files(&mut self, frame: &[u8], files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let socket = self.socket.get_mut();
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(files));
            Ok(sendmsg(&*socket, &[IoSlice::new(frame)], &mut control, SendFlags::empty())?)
        };
        let sent = socket.async_io(Interest::WRITABLE, send).await?;
        socket.write_all(&frame[sent..]).await
    }

    /// `None` once it has died.
    async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        postcard::from_bytes(&self.socket.next().await?.ok()?).ok()
    }

    async fn converse(
        &mut self,
        mut orders: mpsc::Receiver<Order>,
        mut deadline: watch::Receiver<Option<Instant>>,
        state: &watch::Sender<State>,
    ) -> Option<End> {
        let mut is_abandoned = false;
        loop {
            let order = tokio::select! {
                biased;
                latest = self.receive::<State>() => {
                    state.send_replace(latest?);
                    match latest?.end {
                        None => continue,
                        end => return end,
                    }
                }
                Ok(()) = deadline.changed() => Order::Deadline(deadline.borrow_and_update().map(Stamp::of)),
                order = orders.recv(), if !is_abandoned => {
                    is_abandoned = order.is_none();
                    order.unwrap_or(Order::Terminate)
                }
            };
            // A supervisor that has gone may have left a last message.
            let _ = self.socket.get_mut().write_all(&protocol::encode(&order).ok()?).await;
        }
    }
}

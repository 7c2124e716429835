//! A running command, as its owner sees it.

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::sync::{mpsc, watch};

use super::protocol::{End, Exit, Order, State};
use super::tree;

const MOST_DESCRIBED: usize = 5;

/// A command with all its descendants. They are terminated when the last clone is dropped, unless they were released.
#[derive(Clone)]
pub struct Process {
    pub(super) supervisor: Pid,
    pub(super) orders: mpsc::Sender<Order>,
    pub(super) states: watch::Receiver<State>,
}

impl Process {
    /// Waits for the command's own process.
    pub async fn exit(&self) -> Exit {
        self.until(|state| state.exit.is_some()).await.exit.unwrap_or(Exit::SupervisorDied)
    }

    pub fn has_exited(&self) -> bool {
        self.states.borrow().exit.is_some()
    }

    pub fn signal(&self, signal: Signal) {
        let _ = self.orders.try_send(Order::Signal(signal as i32));
    }

    /// Sends every process SIGTERM, and SIGKILL after [`super::GRACE`], and waits until none is left.
    pub async fn terminate(&self) -> End {
        self.end_by(Order::Terminate).await
    }

    /// Lets the processes that are left run on, unless the deadline has passed.
    pub async fn release(&self) -> End {
        self.end_by(Order::Release).await
    }

    /// The names and ids of the processes that are left, for a log.
    pub fn describe(&self) -> String {
        let has_ended = self.states.borrow().end.is_some();
        describe(if has_ended { Vec::new() } else { tree::descendants(self.supervisor) })
    }

    async fn end_by(&self, order: Order) -> End {
        // This fails once they have ended.
        let _ = self.orders.send(order).await;
        self.until(|state| state.end.is_some()).await.end.unwrap_or(End::CutOff)
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) -> State {
        self.states.clone().wait_for(condition).await.map(|state| *state).unwrap_or_default()
    }
}

pub(super) fn describe(processes: impl IntoIterator<Item = Pid>) -> String {
    let names: Vec<String> = processes.into_iter().take(MOST_DESCRIBED).map(tree::describe).collect();
    if names.is_empty() { "a process that is no descendant of the command".into() } else { names.join(", ") }
}

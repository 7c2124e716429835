//! The signals that a recipe's command catches: to give up its nodes before it ends, or to pass them on.

use std::io;

use nix::libc::siginfo_t;
use nix::sys::signal::Signal;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, SignalsInfo};
use tokio::sync::mpsc;

use super::stop::Stop;
use crate::supervisor;

const PENDING_SIGNALS: usize = 16;

pub struct Signals {
    handle: Handle,
    caught: mpsc::Receiver<Caught>,
}

pub struct Caught {
    pub signal: Signal,
    /// A key was pressed, so the whole process group has had the signal.
    pub is_from_terminal: bool,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // SIGHUP is left alone where it is ignored, so that `nohup` keeps working.
        let hangup = (!supervisor::may_ignore_hangups()).then_some(Signal::SIGHUP);
        let signals = [Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hangup).map(|signal| signal as i32);
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(signals)?;
        let (handle, (sender, caught)) = (signals.handle(), mpsc::channel(PENDING_SIGNALS));
        let relay = move || signals.forever().filter_map(Caught::new).try_for_each(|it| sender.blocking_send(it).ok());
        std::thread::Builder::new().spawn(relay)?;
        Ok(Self { handle, caught })
    }

    /// Adds those that would otherwise end this process, and with it the user's command.
    pub fn catch_all_for_a_command(&self) -> io::Result<()> {
        [Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2]
            .into_iter()
            .try_for_each(|it| self.handle.add_signal(it as i32))
    }

    pub async fn next(&mut self) -> Caught {
        match self.caught.recv().await {
            Some(caught) => caught,
            None => std::future::pending().await,
        }
    }

    /// Waits for a recipe, unless a signal comes first.
    pub async fn interrupt<T, E>(&mut self, recipe: impl Future<Output = Result<T, E>>) -> anyhow::Result<T>
    where
        anyhow::Error: From<E>,
    {
        tokio::select! {
            result = recipe => Ok(result?),
            caught = self.next() => Err(Stop::Signalled(caught.signal).into()),
        }
    }
}

impl Caught {
    fn new(info: siginfo_t) -> Option<Self> {
        let signal = Signal::try_from(info.si_signo).ok()?;
        let is_from_terminal = matches!(signal, Signal::SIGINT | Signal::SIGQUIT) && is_from_kernel(&info);
        Some(Self { signal, is_from_terminal })
    }
}

#[cfg(target_os = "linux")]
fn is_from_kernel(info: &siginfo_t) -> bool {
    info.si_code == nix::libc::SI_KERNEL
}

#[cfg(not(target_os = "linux"))]
fn is_from_kernel(info: &siginfo_t) -> bool {
    info.si_pid == 0
}

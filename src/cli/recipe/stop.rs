//! The ways in which a recipe's command ends early.

use nix::sys::signal::Signal;

/// Why a command ends early. Each has an exit code of its own, as with `timeout` and the shell.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the time was up")]
    TimedOut,
    #[error("the lock or permit may be lost, so the command was killed")]
    Lost,
    #[error("cannot run {0}: {1}")]
    CannotRun(String, std::io::Error),
    #[error("stopped by {0}")]
    Signalled(Signal),
}

impl Stop {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::TimedOut => 124,
            Self::Lost => 125,
            Self::CannotRun(_, error) if error.kind() == std::io::ErrorKind::NotFound => 127,
            Self::CannotRun(..) => 126,
            Self::Signalled(signal) => 128 + *signal as u8,
        }
    }
}

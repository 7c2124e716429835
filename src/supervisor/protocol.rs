//! What an owner and its supervisor tell each other. Each message is its length in four bytes, and then postcard.

use std::ffi::OsString;
use std::{fmt, io};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::api::link::Stamp;

pub const HEADER_BYTES: usize = 4;

/// From the owner. Only `Start` means anything to a supervisor that has no command.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes with the command's three standard streams.
    Start(Start),
    /// When to kill every process.
    Deadline(Option<Stamp>),
    /// Pass this signal on.
    Signal(i32),
    /// SIGTERM for every process, and SIGKILL after [`super::GRACE`].
    Terminate,
    /// Let the processes that are left run on.
    Release,
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub words: Vec<OsString>,
    pub env: Vec<(String, Option<String>)>,
    pub group: Group,
    pub file_limit: Option<u64>,
    pub deadline: Option<Stamp>,
}

/// The command's process group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    Own,
    /// The owner's, so that it has the same use of the terminal. For an owner that runs one command.
    Shared,
}

/// The answer to `Start`. The error has an errno, unless a word holds a NUL byte.
pub type Started = Result<(), Option<i32>>;

/// Follows [`Started`] at each change, until it has an `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub exit: Option<Exit>,
    pub end: Option<End>,
}

/// How the command's own process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    SupervisorDied,
}

impl Exit {
    /// As a shell gives it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => 128 + number,
            Self::SupervisorDied => 128 + Signal::SIGKILL as i32,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "killed by {signal}"),
                Err(_) => write!(f, "killed by signal {number}"),
            },
            Self::SupervisorDied => f.write_str("its supervisor was killed"),
        }
    }
}

/// Why a command's processes are no longer supervised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// None is left.
    Gone,
    /// None is left, because they were killed at the deadline.
    CutOff,
    /// Those that are left run on.
    Released,
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER_BYTES).map_err(io::Error::other)?;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

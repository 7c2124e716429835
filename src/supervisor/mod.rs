//! Runs commands so that none of their processes outlives the work that it was started for.
//!
//! ```text
//! owner (a worker, or `prodcon lock`)
//! └─ supervisor                          one command at a time, told what to do over a socket
//!    ├─ command ── its descendants
//!    └─ descendants whose parent has ended
//! ```
//!
//! A supervisor is a small process that adopts orphans, so every process of a command stays below it, whatever its
//! group, session or environment. It kills them all when its deadline passes or its owner dies. It then serves the next
//! command, so a command costs no extra `exec`. Only Linux has such adoption. Elsewhere a supervisor reaches the
//! command's process group, and the descendants whose parents live.

pub mod limits;
mod pool;
mod proc_files;
mod process;
mod protocol;
mod server;
mod syscall;
mod threads;
mod tree;

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;

pub use pool::Supervisors;
pub use process::Process;
pub use protocol::{End, Exit, Group};
pub use server::serve;
pub use threads::{Pipe, Thread, Threads, Wait};

/// What a supervisor is called, by which the program knows to be one. `pkill prodcon` must not match it.
pub const NAME: &str = "supervisor";

/// From SIGTERM to SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Command<'a> {
    pub words: &'a [OsString],
    /// Changes to the owner's environment. `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    /// Standard input, output and error.
    pub stdio: [BorrowedFd<'a>; 3],
    pub group: Group,
    /// The soft limit on open files, if not the owner's.
    pub file_limit: Option<u64>,
}

/// Starts this same program, also after an upgrade has replaced its file.
pub fn own_program() -> io::Result<std::process::Command> {
    let path = std::env::current_exe()?;
    let is_replaced = cfg!(target_os = "linux") && !path.exists();
    let mut command = std::process::Command::new(if is_replaced { PathBuf::from("/proc/self/exe") } else { path });
    command.arg0("prodcon");
    Ok(command)
}

/// Whether SIGHUP is ignored, as under `nohup`. A handler would undo that for the commands too.
/// Where the system does not tell, it may be.
pub fn may_ignore_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask & (1 << (Signal::SIGHUP as u32 - 1)) != 0)
}

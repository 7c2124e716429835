//! The machine's limits on open files and processes.

use std::io;

use nix::errno::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// What macOS grants at most, whatever its hard limit says.
const PORTABLE_FILE_LIMIT: u64 = 10_240;

/// The soft limit on open files.
pub fn file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub(super) fn set_file_limit(limit: u64) -> io::Result<()> {
    Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) })?)
}

/// Raises the soft limit on open files as far as allowed, and returns what it was. Commands must get that back: some
/// use `select`, or close every possible descriptor.
pub fn raise_file_limit() -> u64 {
    let before = file_limit();
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    if set_file_limit(hard).is_err() {
        let _ = set_file_limit(before.max(PORTABLE_FILE_LIMIT));
    }
    before
}

/// What the machine is short of, if that is the cause of the error. Such an error may pass, and is no item's fault.
pub fn shortage(error: &io::Error) -> Option<&'static str> {
    match Errno::from_raw(error.raw_os_error()?) {
        Errno::EMFILE | Errno::ETOOMANYREFS => Some("the limit on open files (ulimit -n) is reached"),
        Errno::ENFILE => Some("the system's limit on open files is reached"),
        Errno::EAGAIN => Some("the limit on processes (ulimit -u, or the container's) is reached"),
        Errno::ENOMEM => Some("memory is short"),
        Errno::ETXTBSY => Some("the program's file is being written"),
        _ => None,
    }
}

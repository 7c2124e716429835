//! What all replicas share because they have one process: its standard streams, its limits and its exit code.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::supervisor::limits;
use crate::worker::Stdin;
use crate::worker::output::SharedStdout;

static SHARED: OnceCell<Shared> = OnceCell::const_new();
static STDIN_IS_SPENT: AtomicBool = AtomicBool::new(false);
static STDIN_IS_EXPECTED: AtomicBool = AtomicBool::new(false);

pub struct Shared {
    pub stdout: Arc<SharedStdout>,
    /// The soft limit on open files that the user gave.
    pub file_limit: u64,
    /// Cancelled when a replica cannot go on, which ends the others.
    pub failed: CancellationToken,
    pub running: TaskTracker,
}

impl Shared {
    pub async fn get() -> io::Result<&'static Self> {
        let create = async || {
            let (file_limit, running) = (limits::raise_file_limit(), TaskTracker::new());
            running.close();
            Ok(Self { stdout: SharedStdout::create()?, file_limit, failed: CancellationToken::new(), running })
        };
        SHARED.get_or_try_init(create).await
    }
}

/// Writes to standard output in one piece. A failure ends the replicas.
pub async fn write_output(data: Bytes) -> io::Result<()> {
    Shared::get().await?.stdout.write(data.into()).await
}

/// Ends the commands' last line, so that what is printed next has a line of its own.
pub async fn end_output_line() -> io::Result<()> {
    Shared::get().await?.stdout.end_line().await
}

/// If the job's file is standard input, under any name, no producer can have that too.
pub fn note_job_file(file: &File) -> io::Result<()> {
    let (file, stdin) = (fstat(file)?, fstat(io::stdin())?);
    STDIN_IS_SPENT.fetch_or((file.st_dev, file.st_ino) == (stdin.st_dev, stdin.st_ino), Ordering::Relaxed);
    Ok(())
}

/// Whether standard input is a file or a pipe.
pub fn has_input() -> bool {
    fstat(io::stdin()).is_ok_and(|stdin| FileType::from_raw_mode(stdin.st_mode) != FileType::CharacterDevice)
}

/// The run had input before it was resumed. A producer that now read nothing would seem to have finished.
pub fn expect_input() {
    STDIN_IS_EXPECTED.store(true, Ordering::Relaxed);
}

/// The standard input for a new worker of a producer. Each can have a file, and only one a pipe.
pub fn producer_input(is_only_reader: bool) -> io::Result<(Stdin, Stdio)> {
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let kind = stdin.metadata()?.file_type();
    let is_spent = STDIN_IS_SPENT.load(Ordering::Relaxed);
    // Nobody types a job's input, and a producer such as ssh would swallow what is typed for the shell.
    if !has_input() {
        let is_expected = STDIN_IS_EXPECTED.load(Ordering::Relaxed);
        return Ok((if is_expected { Stdin::Unavailable } else { Stdin::Empty }, Stdio::null()));
    }
    if kind.is_file()
        && !is_spent
        && let Ok(own) = reopen(&stdin)
    {
        return Ok((Stdin::Inherit, own.into()));
    }
    if !is_spent && !kind.is_file() && is_exhausted(&stdin) {
        return Ok((Stdin::Empty, Stdio::null()));
    }
    if is_only_reader && !STDIN_IS_SPENT.swap(true, Ordering::Relaxed) {
        return Ok((Stdin::Inherit, stdin.into()));
    }
    Ok((Stdin::Unavailable, Stdio::null()))
}

/// The same file at the same position, which then moves on its own. Only Linux has a way.
fn reopen(mut stdin: &File) -> io::Result<File> {
    let mut own = File::open("/proc/self/fd/0")?;
    own.seek(SeekFrom::Start(stdin.stream_position()?))?;
    Ok(own)
}

fn is_exhausted(pipe: &File) -> bool {
    let mut polled = [PollFd::new(pipe, PollFlags::IN)];
    let has_hung_up =
        poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents().contains(PollFlags::HUP);
    has_hung_up && rustix::io::ioctl_fionread(pipe) == Ok(0)
}

//! What becomes of commands' output: it streams to a log, or is collected and then written in one piece.
//!
//! Every write is made on another thread. A reader that pauses must not keep the worker from answering its sidecar.

mod collected;
mod shared;
mod stalls;
mod tag;
mod writer;

use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::job::ledger::Failure;
pub use collected::Collected;
pub use shared::SharedStdout;
pub use stalls::Stalls;
pub use tag::Tag;
use writer::Writer;

/// A longer line is written in pieces.
const LONGEST_LINE: usize = 1024 * 1024;
const SMALLEST_READ: usize = 4096;
const LARGEST_READ: usize = 64 * 1024;

static LOG: LazyLock<Writer> = LazyLock::new(Writer::start);
static TEMPORARY_FILES: LazyLock<Writer> = LazyLock::new(Writer::start);

/// Starts the threads that write, before commands can have used up the machine's processes.
pub fn prepare() {
    LazyLock::force(&LOG);
    LazyLock::force(&TEMPORARY_FILES);
}

#[derive(Clone)]
pub enum Sink {
    /// Standard output as a pod's log.
    Stdout(Tag),
    Stderr(Tag),
    /// Standard output as the result of a local run.
    Shared(Arc<SharedStdout>),
}

impl Sink {
    pub async fn write(&self, data: Bytes) {
        // A closed log is no reason to fail the work, and a shared output keeps its own failure.
        match self {
            Self::Stdout(tag) => write_lines(tag.before_lines(io::stdout()), data).await,
            Self::Stderr(tag) => write_lines(tag.before_lines(io::stderr()), data).await,
            Self::Shared(stdout) => drop(stdout.write(data.into()).await),
        }
    }
}

/// Copies whole lines until the end, and returns the last of them as text.
pub async fn forward(mut source: impl AsyncRead + Unpin, sink: Sink, stalls: Stalls) -> String {
    let (mut buffer, mut tail, mut room) = (BytesMut::new(), Vec::new(), SMALLEST_READ);
    loop {
        buffer.reserve(room);
        let searched = buffer.len();
        let Ok(read @ 1..) = source.read_buf(&mut buffer).await else { break };
        room = (2 * read).clamp(SMALLEST_READ, LARGEST_READ);
        tail.extend_from_slice(&buffer[searched.max(buffer.len().saturating_sub(Failure::MAX_STDERR))..]);
        tail.drain(..tail.len().saturating_sub(Failure::MAX_STDERR));
        let lines = match buffer[searched..].iter().rposition(|byte| *byte == b'\n') {
            Some(at) => buffer.split_to(searched + at + 1),
            None if buffer.len() > LONGEST_LINE => buffer.split(),
            None => continue,
        };
        stalls.during(sink.write(lines.freeze())).await;
    }
    if tail.last().is_some_and(|last| *last != b'\n') {
        buffer.extend_from_slice(b"\n");
        stalls.during(sink.write(buffer.freeze())).await;
    }
    String::from_utf8_lossy(&tail).into_owned()
}

async fn write_lines(mut stream: impl Write + Send + 'static, data: Bytes) {
    log(move || stream.write_all(&data)).await;
}

/// Runs code that writes to the log, while commands may have filled it.
async fn log(write: impl FnOnce() -> io::Result<()> + Send + 'static) {
    let _ = LOG.run(write).await;
}

pub async fn warn(message: String) {
    let write = move || {
        tracing::warn!("{message}");
        Ok(())
    };
    log(write).await;
}

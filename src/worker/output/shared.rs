//! The standard output of a local run, which all its workers write to.
//!
//! They take turns by a lock on a small file. That file also records a write in progress, so that the next writer can
//! take back the half that a killed one has left, and it records the first failure.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Collected, Writer};

const RECORD_BYTES: usize = 1024;

pub struct SharedStdout {
    /// Unlike `io::stdout`, a file has no buffer and hides no error.
    stdout: File,
    is_regular_file: bool,
    record: File,
    /// The record's lock belongs to the whole process, so only this thread takes it.
    writer: Writer,
    failure: watch::Sender<Option<String>>,
}

/// All zeros is the default.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Where in a regular file the write in progress goes.
    writing: Option<Range<u64>>,
    ends_mid_line: bool,
    failure: Option<String>,
}

impl SharedStdout {
    pub fn create() -> io::Result<Arc<Self>> {
        let record = tempfile::tempfile()?;
        // Written now, since the disk may be full when there is a failure to record.
        record.write_all_at(&[0; RECORD_BYTES], 0)?;
        Self::join(record)
    }

    /// `record` was lent by the process whose standard output this one has inherited.
    pub fn join(record: File) -> io::Result<Arc<Self>> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let is_regular_file = stdout.metadata()?.is_file();
        Ok(Arc::new(Self {
            stdout,
            is_regular_file,
            record,
            writer: Writer::start(),
            failure: watch::Sender::new(None),
        }))
    }

    /// Closing the copy drops this process's lock, so it must not be done during a write.
    pub async fn lend_record<T>(&self, borrow: impl FnOnce(File) -> io::Result<T>) -> io::Result<T> {
        let _paused = self.writer.pause().await;
        borrow(self.record.try_clone()?)
    }

    /// Writes in one piece. Once begun, the write goes on even if the future is dropped. After a failure in any of the
    /// processes, nothing more is written.
    pub async fn write(self: &Arc<Self>, output: Collected) -> io::Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        self.in_turn(|this, record| this.append(record, output)).await
    }

    /// Ends the last line, unless it is ended.
    pub async fn end_line(self: &Arc<Self>) -> io::Result<()> {
        self.in_turn(Self::append_line_end).await
    }

    /// Clears up after a writer that was killed, and returns the failure that any of the processes has had.
    pub async fn check(self: &Arc<Self>) -> io::Result<()> {
        self.in_turn(|_, _| Ok(())).await
    }

    /// Records that output is lost in another way than by a write.
    pub async fn fail(self: &Arc<Self>, failure: String) {
        let _ = self.in_turn(|_, _| Err(io::Error::other(failure))).await;
    }

    /// Resolves once a call in this process has failed.
    pub async fn failed(&self) -> io::Error {
        let failure = self.failure.subscribe().wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone());
        io::Error::other(failure.unwrap_or_default())
    }

    /// Waits for this process's write in progress.
    pub async fn idle(&self) {
        drop(self.writer.pause().await);
    }

    async fn in_turn(
        self: &Arc<Self>,
        action: impl FnOnce(&Self, &mut Record) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let this = Arc::clone(self);
        let locked = move || {
            let result = this.lock(FlockOperation::LockExclusive).and_then(|()| this.with_record(action));
            let result = result.and(this.lock(FlockOperation::Unlock));
            result.inspect_err(|error| drop(this.failure.send_replace(Some(error.to_string()))))
        };
        self.writer.run(locked).await
    }

    fn lock(&self, operation: FlockOperation) -> io::Result<()> {
        Ok(retry_on_intr(|| fcntl_lock(&self.record, operation))?)
    }

    fn with_record(&self, action: impl FnOnce(&Self, &mut Record) -> io::Result<()>) -> io::Result<()> {
        let mut bytes = [0; RECORD_BYTES];
        self.record.read_exact_at(&mut bytes, 0)?;
        let mut record: Record = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        if record.failure.is_none() {
            record.failure =
                self.take_back_half(&mut record).and_then(|()| action(self, &mut record)).err().map(|error| {
                    let _ = self.take_back_half(&mut record);
                    error.to_string().chars().take(RECORD_BYTES / 5).collect()
                });
            self.store(&record)?;
        }
        record.failure.map_or(Ok(()), |failure| Err(io::Error::other(failure)))
    }

    fn store(&self, record: &Record) -> io::Result<()> {
        self.record.write_all_at(&postcard::to_stdvec(record).map_err(io::Error::other)?, 0)
    }

    fn append(&self, record: &mut Record, output: Collected) -> io::Result<()> {
        let start = if self.is_regular_file { self.stdout.metadata()?.len() } else { 0 };
        record.writing = Some(start..start + output.len());
        self.store(record)?;
        let ends_mid_line = output.ends_mid_line();
        let written = output.write_to(&mut Blocking(&self.stdout));
        written.map_err(|error| io::Error::other(format!("cannot write to standard output: {error}")))?;
        (record.writing, record.ends_mid_line) = (None, ends_mid_line);
        Ok(())
    }

    fn append_line_end(&self, record: &mut Record) -> io::Result<()> {
        if record.ends_mid_line { self.append(record, bytes::Bytes::from_static(b"\n").into()) } else { Ok(()) }
    }

    /// Its item was not acknowledged, so all of it will come again.
    fn take_back_half(&self, record: &mut Record) -> io::Result<()> {
        let Some(piece) = record.writing.take() else { return Ok(()) };
        if !self.is_regular_file {
            // Bytes that went into a pipe cannot be taken back. A line end keeps them apart from what follows.
            record.ends_mid_line = true;
            return self.append_line_end(record);
        }
        // A file that is longer than that has another writer, whose bytes must stay.
        if (piece.start..=piece.end).contains(&self.stdout.metadata()?.len()) {
            self.stdout.set_len(piece.start)?;
            (&self.stdout).seek(SeekFrom::End(0))?;
        }
        Ok(())
    }
}

/// Waits for room, also where another program has made the shared descriptor non-blocking.
struct Blocking<'a>(&'a File);

impl Write for Blocking<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(self.0, PollFlags::OUT)], None)?;
                }
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! One line in and one line out, such that no line can pass for the answer to an item that came after it.
//!
//! Unless the command is known to be idle, an item's line end is held back until the command has read the rest. By then
//! it has printed whatever it had to say before, and it cannot have begun to answer. So a whole line that is there at
//! that point was not asked for.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::job::MAX_ITEM_BYTES;
use crate::job::ledger::Failure;

const READ_BYTES: usize = 4096;

pub struct Conversation {
    /// `None` once it is closed.
    stdin: Option<pipe::Sender>,
    output: Output,
    /// The command has been given a whole item, whose answer is not settled.
    is_asked: bool,
}

struct Output {
    pipe: pipe::Receiver,
    buffer: BytesMut,
    /// So many bytes of the buffer hold no line end.
    searched: usize,
}

/// Why there is no answer.
pub enum Break {
    Unasked(Bytes),
    /// A second line came before the command read on.
    Surplus(Bytes),
    TooLong,
    Closed,
    /// The command waits for input, and can do nothing else.
    Stuck,
    CutShort(Failure),
}

impl Conversation {
    pub fn new(stdin: pipe::Sender, stdout: pipe::Receiver) -> Self {
        // A pipe of one page is writable only when it is empty, which tells when the command has read.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdin, 1);
        let output = Output { pipe: stdout, buffer: BytesMut::new(), searched: 0 };
        Self { stdin: Some(stdin), output, is_asked: false }
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked
    }

    /// `on_read` is called just before the command can act on the item.
    pub async fn give(&mut self, item: &[u8], is_idle: bool, on_read: impl FnOnce()) -> Result<(), Break> {
        let Self { stdin: Some(stdin), output, .. } = self else { return Err(Break::Closed) };
        let rest = if is_idle && item.len() < rustix::pipe::PIPE_BUF {
            &[item, b"\n"].concat()[..]
        } else {
            let offer = async {
                stdin.write_all(item).await?;
                until_read(stdin).await
            };
            let offered = tokio::select! {
                biased;
                // A command such as cat passes the item on as it reads, and would block if nobody took that.
                result = output.wait_for_line() => result,
                result = offer => result.map_err(|_| Break::Closed),
            };
            output.new_line().map_or(offered, |line| Err(Break::Unasked(line)))?;
            b"\n"
        };
        on_read();
        stdin.write_all(rest).await.map_err(|_| Break::Closed)?;
        self.is_asked = true;
        Ok(())
    }

    pub async fn wait_for_line(&mut self) -> Result<(), Break> {
        self.output.wait_for_line().await
    }

    /// Whether a line is there by now.
    pub fn has_line(&mut self) -> bool {
        self.output.catch_up();
        self.output.line_end().is_some()
    }

    /// The next line that is there by now, with its line end.
    pub fn new_line(&mut self) -> Option<Bytes> {
        self.output.new_line()
    }

    /// The first line since the item was given, with its line end.
    pub fn take_answer(&mut self) -> Result<Bytes, Break> {
        let line = self.output.take_line().ok_or(Break::Closed)?;
        if self.is_asked { Ok(line) } else { Err(Break::Unasked(line)) }
    }

    /// No more is owed for the last item.
    pub fn settle(&mut self) {
        self.is_asked = false;
    }

    /// The next line, or else text that has no line end.
    pub fn take_rest(&mut self) -> Option<Bytes> {
        self.new_line().or_else(|| {
            self.output.searched = 0;
            Some(self.output.buffer.split().freeze()).filter(|text| !text.trim_ascii().is_empty())
        })
    }

    /// Waits until a line is there or the output is closed, for which a child of the command may take longer than it.
    pub async fn wait_for_rest(&mut self, limit: Duration) {
        let _ = timeout(limit, self.output.wait_for_line()).await;
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }
}

impl Output {
    /// Takes in what the command has printed by now, without waiting for the runtime to notice it.
    fn catch_up(&mut self) {
        let mut piece = [0; READ_BYTES];
        while self.buffer.len() <= MAX_ITEM_BYTES
            && let Ok(read @ 1..) = rustix::io::read(&self.pipe, &mut piece)
        {
            self.buffer.extend_from_slice(&piece[..read]);
            if read < READ_BYTES {
                break;
            }
        }
    }

    fn new_line(&mut self) -> Option<Bytes> {
        self.catch_up();
        self.take_line()
    }

    fn line_end(&mut self) -> Option<usize> {
        let found = self.buffer[self.searched..].iter().position(|byte| *byte == b'\n').map(|at| self.searched + at);
        self.searched = found.unwrap_or(self.buffer.len());
        found
    }

    fn take_line(&mut self) -> Option<Bytes> {
        let end = self.line_end()?;
        self.searched = 0;
        Some(self.buffer.split_to(end + 1).freeze())
    }

    async fn wait_for_line(&mut self) -> Result<(), Break> {
        while self.line_end().is_none() {
            self.buffer.reserve(READ_BYTES);
            if self.buffer.len() > MAX_ITEM_BYTES {
                return Err(Break::TooLong);
            } else if !matches!(self.pipe.read_buf(&mut self.buffer).await, Ok(1..)) {
                return Err(Break::Closed);
            }
        }
        Ok(())
    }
}

async fn until_read(stdin: &pipe::Sender) -> io::Result<()> {
    let is_empty =
        || if rustix::io::ioctl_fionread(stdin)? == 0 { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) };
    loop {
        if stdin.ready(Interest::WRITABLE).await?.is_write_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        match stdin.try_io(is_empty) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
    }
}

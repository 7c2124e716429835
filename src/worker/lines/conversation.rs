//! One line in and one line out, such that no line can pass for the answer to an item that came after it.
//!
//! An item's line end is held back until the command has read the rest. By then it has printed whatever it had to say
//! before, and it cannot have begun to answer. So a whole line that is there at that point was not asked for.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::unix::pipe;

use crate::job::MAX_ITEM_BYTES;
use crate::job::ledger::Failure;

const READ_BYTES: usize = 4096;

pub struct Conversation {
    stdin: pipe::Sender,
    output: Output,
    /// The command has been given a whole item, and owes the answer.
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
    /// A second line came with the answer.
    Surplus(Bytes),
    TooLong,
    Closed,
    CutShort(Failure),
}

impl Conversation {
    pub fn new(stdin: pipe::Sender, stdout: pipe::Receiver) -> Self {
        // A pipe of one page is writable only when it is empty, which tells when the command has read.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdin, 1);
        Self { stdin, output: Output { pipe: stdout, buffer: BytesMut::new(), searched: 0 }, is_asked: false }
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked
    }

    /// `on_read` is called just before the command can act on the item.
    pub async fn give(&mut self, item: &[u8], on_read: impl FnOnce()) -> Result<(), Break> {
        let Self { stdin, output, .. } = self;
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
        self.unasked().map_or(offered, |line| Err(Break::Unasked(line)))?;
        on_read();
        self.stdin.write_all(b"\n").await.map_err(|_| Break::Closed)?;
        self.is_asked = true;
        Ok(())
    }

    pub async fn wait_for_line(&mut self) -> Result<(), Break> {
        self.output.wait_for_line().await
    }

    /// Takes in what the command has printed by now, without waiting for the runtime to notice it.
    pub fn catch_up(&mut self) {
        let (Output { pipe, buffer, .. }, mut piece) = (&mut self.output, [0; READ_BYTES]);
        while buffer.len() <= MAX_ITEM_BYTES
            && let Ok(read @ 1..) = rustix::io::read(&*pipe, &mut piece)
        {
            buffer.extend_from_slice(&piece[..read]);
            if read < READ_BYTES {
                break;
            }
        }
    }

    /// A line that is there although no answer is owed.
    pub fn unasked(&mut self) -> Option<Bytes> {
        self.catch_up();
        self.output.take_line()
    }

    /// With its line end.
    pub fn take_answer(&mut self) -> Result<Bytes, Break> {
        let answer = self.output.take_line().ok_or(Break::Closed)?;
        match self.output.take_line() {
            _ if !self.is_asked => Err(Break::Unasked(answer)),
            Some(second) => Err(Break::Surplus(second)),
            None => {
                self.is_asked = false;
                Ok(answer)
            }
        }
    }

    /// Closes the command's input, and returns its output.
    pub fn close(self) -> pipe::Receiver {
        self.output.pipe
    }
}

impl Output {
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

//! The items of input that may come slowly, such as a command's output.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{Stream, stream};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::Decoder;

use super::items::{Error, Splitter};
use super::table::Delay;

/// How long a table's first rows wait for those that could show them to be a title.
const PATIENCE: Duration = Duration::from_secs(2);

/// Reads up to `read_bytes` at once. The stream ends with its first error.
pub fn items(input: impl AsyncRead, splitter: Splitter, read_bytes: usize) -> impl Stream<Item = Result<Bytes, Error>> {
    let (input, buffer) = (Box::pin(input), BytesMut::with_capacity(read_bytes));
    let source = Box::new(Source { input, splitter, buffer, end: None, deadline: None, has_warned: false });
    stream::try_unfold(source, async |mut source| Ok(source.next().await?.map(|item| (item, source))))
}

struct Source<R> {
    input: Pin<Box<R>>,
    splitter: Splitter,
    buffer: BytesMut,
    end: Option<io::Result<()>>,
    deadline: Option<Instant>,
    has_warned: bool,
}

impl<R: AsyncRead> Source<R> {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while !matches!(self.end, Some(Ok(()))) {
            if let Some(item) = self.splitter.decode(&mut self.buffer)? {
                self.deadline = None;
                return Ok(Some(item));
            }
            self.end.take().transpose()?;
            self.read().await;
        }
        self.splitter.decode_eof(&mut self.buffer)
    }

    async fn read(&mut self) {
        self.buffer.reserve(1);
        let read = self.input.read_buf(&mut self.buffer);
        let read = match self.splitter.delay().filter(|_| !self.has_warned) {
            None => Ok(read.await),
            Some(delay) => {
                let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
                timeout_at(deadline, read).await.map_err(|_| delay)
            }
        };
        match read {
            Ok(Ok(0)) => self.end = Some(Ok(())),
            Ok(Ok(_)) => {}
            // The rows that a command has printed count even if it then fails.
            Ok(Err(error)) => {
                self.splitter.end_preview();
                self.end = Some(Err(error));
            }
            Err(Delay::Preview) => self.splitter.end_preview(),
            Err(Delay::Quote { line }) => {
                self.has_warned = true;
                tracing::warn!(
                    "the rows from line {line} of the table on wait until later ones show whether its quotes enclose \
                     cells; say so with producers.quoting or put --quoting"
                );
            }
        }
    }
}

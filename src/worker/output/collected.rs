//! An attempt's standard output, of any size, in bounded memory.

use std::fs::File;
use std::io::{self, Seek, Write};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{SMALLEST_READ, Stalls, TEMPORARY_FILES, Tag};

const IN_MEMORY: usize = 64 * 1024;

#[derive(Default)]
pub struct Collected {
    /// The beginning, in a file that has no name and so cannot be left behind.
    spilled: Option<File>,
    rest: Vec<u8>,
    length: u64,
    last_byte: Option<u8>,
}

impl From<Bytes> for Collected {
    fn from(data: Bytes) -> Self {
        Self { spilled: None, length: data.len() as u64, last_byte: data.last().copied(), rest: data.into() }
    }
}

impl Collected {
    pub async fn read(mut source: impl AsyncRead + Unpin, stalls: Stalls) -> io::Result<Self> {
        let mut output = Self::default();
        loop {
            output.rest.reserve(SMALLEST_READ);
            match source.read_buf(&mut output.rest).await? {
                0 => return Ok(output),
                read => (output.length, output.last_byte) = (output.length + read as u64, output.rest.last().copied()),
            }
            if output.rest.len() >= IN_MEMORY {
                output = stalls.during(TEMPORARY_FILES.run(|| output.spill())).await?;
            }
        }
    }

    fn spill(mut self) -> io::Result<Self> {
        let mut file = self.spilled.take().map_or_else(tempfile::tempfile, Ok)?;
        file.write_all(&self.rest)?;
        self.rest.clear();
        Ok(Self { spilled: Some(file), ..self })
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Its last bytes, as far as they are in memory.
    pub fn tail(&self) -> &[u8] {
        &self.rest
    }

    pub fn ends_mid_line(&self) -> bool {
        self.last_byte.is_some_and(|last| last != b'\n')
    }

    /// Blocks.
    pub fn write_to(self, sink: &mut impl Write) -> io::Result<()> {
        if let Some(mut file) = self.spilled {
            file.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(IN_MEMORY, file), sink)?;
        }
        sink.write_all(&self.rest)
    }

    /// Writes it to standard error, as the output of an attempt that does not count.
    pub async fn log(self, tag: Tag) {
        let line_end: &[u8] = if self.ends_mid_line() { b"\n" } else { b"" };
        if !self.is_empty() {
            let write = move || {
                let mut log = tag.before_lines(io::stderr().lock());
                self.write_to(&mut log).and_then(|()| log.write_all(line_end))
            };
            super::log(write).await;
        }
    }
}

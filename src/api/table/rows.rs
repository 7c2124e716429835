//! A table's rows and cells, and the lines that they are on.

use bytes::{Buf, BytesMut};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::Fault;
use crate::job::MAX_ITEM_BYTES;

pub const DELIMITERS: [u8; 3] = *b",;\t";
const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// DOS ends a file with it.
const CONTROL_Z: u8 = 0x1a;

/// Where the input that is left begins.
#[derive(Default)]
pub struct Unread {
    lines_before: u64,
    follows_cr: bool,
}

impl Unread {
    pub fn line(&self) -> u64 {
        self.lines_before + 1
    }

    pub fn consume(&mut self, input: &mut BytesMut, length: usize) {
        for &byte in &input[..length] {
            self.lines_before += u64::from(byte == b'\r' || byte == b'\n' && !self.follows_cr);
            self.follows_cr = byte == b'\r';
        }
        input.advance(length);
    }

    pub fn skip_empty_lines(&mut self, input: &mut BytesMut, is_all: bool) {
        self.consume(input, empty_lines(input, is_all));
    }
}

/// The length of the first lines that hold nothing under any delimiter, and of byte-order marks.
pub fn empty_lines(input: &[u8], is_all: bool) -> usize {
    let mut length = 0;
    loop {
        while input[length..].starts_with(UTF8_BOM) {
            length += UTF8_BOM.len();
        }
        let rest = &input[length..];
        match rest.iter().position(|byte| !DELIMITERS.contains(byte) && ![b' ', CONTROL_Z].contains(byte)) {
            Some(end) if matches!(rest[end], b'\r' | b'\n') => length += end + 1,
            None if is_all => return input.len(),
            _ => return length,
        }
    }
}

/// A row whose delimiter is not known yet.
pub struct Shape {
    pub length: usize,
    /// How many of each of [`DELIMITERS`] it has outside quotes.
    pub delimiters: [usize; 3],
}

pub fn shape(input: &[u8], is_all: bool) -> Result<Option<Shape>, Fault> {
    let (mut delimiters, mut is_quoted, mut may_open) = ([0; 3], false, true);
    for (at, byte) in input.iter().enumerate() {
        let kind = DELIMITERS.iter().position(|delimiter| delimiter == byte).filter(|_| !is_quoted);
        match (byte, kind) {
            _ if at > MAX_ITEM_BYTES => return Err(Fault::TooLong),
            (b'\r' | b'\n', _) if !is_quoted => return Ok(Some(Shape { length: at + 1, delimiters })),
            (b'"', _) if is_quoted || may_open => (is_quoted, may_open) = (!is_quoted, true),
            (_, Some(kind)) => (delimiters[kind], may_open) = (delimiters[kind] + 1, true),
            _ => may_open = false,
        }
    }
    Ok((is_all && !input.is_empty()).then_some(Shape { length: input.len(), delimiters }))
}

/// The delimiter that a line such as `sep=;` names.
pub fn declared_delimiter(line: &[u8]) -> Option<u8> {
    match line.strip_prefix(b"\"").unwrap_or(line).to_ascii_lowercase()[..] {
        [b's', b'e', b'p', b'=', delimiter, ref rest @ ..]
            if delimiter.is_ascii_punctuation() || delimiter == b'\t' =>
        {
            rest.iter().all(|byte| matches!(byte, b'"' | b'\r' | b'\n') || *byte == delimiter).then_some(delimiter)
        }
        _ => None,
    }
}

pub struct Row {
    /// At least one. Line ends within them are LF.
    pub cells: Vec<String>,
    /// For each cell, whether it was in quotes.
    pub quoted: Vec<bool>,
    /// In the input.
    pub length: usize,
    /// It is one cell with no quotes, which another delimiter would split.
    pub is_split_by_others: bool,
}

pub struct Parser {
    reader: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Parser {
    pub fn new(delimiter: u8) -> Self {
        Self { reader: ReaderBuilder::new().delimiter(delimiter).build(), text: vec![0; 1024], ends: vec![0; 32] }
    }

    /// The row with which `input` begins, once all of that is there.
    pub fn row(&mut self, input: &[u8], is_all: bool) -> Result<Option<Row>, Fault> {
        let Some((length, count)) = self.parse(input, is_all)? else { return Ok(None) };
        let raw = str::from_utf8(&input[..length]).map_err(|_| Fault::Encoding)?;
        let (mut cells, mut quoted, mut start, mut rest) = (Vec::new(), Vec::new(), 0, raw);
        for &end in &self.ends[..count] {
            let cell =
                str::from_utf8(&self.text[std::mem::replace(&mut start, end)..end]).map_err(|_| Fault::Encoding)?;
            quoted.push(rest.starts_with('"'));
            // The parser accepts a stray quote, which can pull the following rows into one cell.
            let after = match rest.strip_prefix('"') {
                Some(inner) => inner.strip_prefix(&cell.replace('"', "\"\"")).and_then(|after| after.strip_prefix('"')),
                None => rest.strip_prefix(cell),
            };
            rest = after.ok_or(Fault::Quote)?.get(1..).unwrap_or_default();
            cells.push(cell.replace("\r\n", "\n").replace('\r', "\n"));
        }
        let is_split_by_others =
            count == 1 && !raw.starts_with('"') && raw.bytes().any(|byte| DELIMITERS.contains(&byte));
        Ok(Some(Row { cells, quoted, length, is_split_by_others }))
    }

    /// The row's length, and its number of cells.
    fn parse(&mut self, input: &[u8], is_all: bool) -> Result<Option<(usize, usize)>, Fault> {
        self.reader.reset();
        let (mut read, mut written, mut count) = (0, 0, 0);
        while read <= MAX_ITEM_BYTES {
            let (rest, is_at_end) = (&input[read..], read == input.len());
            if is_at_end && (!is_all || input.is_empty()) {
                return Ok(None);
            }
            // A line end of our own ends the last row, unless a quote is open.
            let piece = if is_at_end { b"\n" } else { &rest[..rest.len().min(MAX_ITEM_BYTES + 1)] };
            let (result, more_read, more_written, more_ends) =
                self.reader.read_record(piece, &mut self.text[written..], &mut self.ends[count..]);
            (read, written, count) = (input.len().min(read + more_read), written + more_written, count + more_ends);
            match result {
                ReadRecordResult::Record => return Ok(Some((read, count))),
                ReadRecordResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End if is_at_end => return Err(Fault::Quote),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
            }
        }
        Err(Fault::TooLong)
    }
}

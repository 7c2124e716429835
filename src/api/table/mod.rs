//! Reads a table as spreadsheets save it, and makes a JSON object of each row.
//!
//! Whatever could be read in two ways is refused with its line. A line such as `sep=;`, which Excel knows too, names the
//! delimiter, and the header after it is taken as it is.

mod header;
mod notes;
mod other_header;
mod quoting;
mod reader;
mod rows;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes, BytesMut};

pub use quoting::Quoting;
use reader::Reader;

/// So much of a table is read before its first item is given, since a title looks like a header until the real one comes.
const PREVIEW_BYTES: usize = 64 << 10;
const CONFIRM: &str = "or confirm the table as it is with a first line such as sep=,";
const QUOTING_OPTION: &str = "producers.quoting, put --quoting or ?quoting=";

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} of the table {fault}")]
pub struct Error {
    line: u64,
    fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error(
        "is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it, for example with iconv -f WINDOWS-1252 -t UTF-8"
    )]
    Encoding,
    #[error("begins a row that is longer than the limit of 256 KiB for an item, or opens a quote that is never closed")]
    TooLong,
    #[error(
        "has a quote that is not closed at the end of its cell; put the whole cell in quotes, and double those in it. \
         If the table has no quoting, choose None with {QUOTING_OPTION}"
    )]
    Quote,
    #[error(
        "has a cell that begins with a quote, and the table can be read in two ways; choose Standard if quotes enclose \
         cells, or None if they are text, with {QUOTING_OPTION}"
    )]
    TwoReadings,
    #[error(
        "can be split at more than one of comma, semicolon and tab; name the right one in a first line such as sep=;"
    )]
    Delimiter,
    #[error(
        "begins with a number or a |, so it looks like no header; add one, or confirm it with a first line such as sep=,"
    )]
    NoHeader,
    #[error(
        "has more cells than line {0}, which was taken for the header; remove any title above the header, and put \
         quotes around a cell that holds a delimiter"
    )]
    MoreCells(u64),
    #[error(
        "looks like the header, and line {0} like a title or a row of group names; remove what is above the header, \
         {CONFIRM}"
    )]
    Title(u64),
    #[error("looks like a comment or a code fence, and not like the header; remove it, {CONFIRM}")]
    Comment,
    #[error("looks like a row of units, and not like data; remove it, {CONFIRM}")]
    Units,
    #[error("looks like a row of totals, and not like data; remove it, {CONFIRM}")]
    Totals,
    #[error(
        "looks like the header of another table, whose columns are not those of line {0}; begin that table with a line \
         such as sep=, or, if this is a row, rename the columns that it names"
    )]
    OtherHeader(u64),
    #[error("repeats the name of the only column; remove it if it is a header, or else rename the column in line {0}")]
    RepeatedName(u64),
    #[error(
        "has one cell, and the header has {0}; remove it if it is a note, or else give it the delimiters that the \
         header has"
    )]
    OneCell(usize),
    #[error("ends with a CR alone, unlike the header; if the CR is part of a cell, put the cell in quotes")]
    BareReturn,
}

/// Why rows that have come are not given as items yet.
pub enum Delay {
    /// A fault in the next rows may show that they are a title.
    Preview,
    /// Only later rows can show what the quote in this line means.
    Quote { line: u64 },
}

pub struct Table {
    reader: Reader,
    preview: Option<Preview>,
}

/// Reads ahead of the table's own reader, and consumes no input.
struct Preview {
    reader: Reader,
    offset: usize,
    has_rows: bool,
}

impl Table {
    /// With no `quoting`, the table's own rows must show it.
    pub fn new(quoting: Option<Quoting>) -> Self {
        let preview = Preview { reader: Reader::new(quoting), offset: 0, has_rows: false };
        Self { reader: Reader::new(quoting), preview: Some(preview) }
    }

    pub fn is_at_start(&self) -> bool {
        self.preview.is_some()
    }

    pub fn delay(&self) -> Option<Delay> {
        match &self.preview {
            Some(preview) => (preview.has_rows || preview.reader.doubtful_line().is_some()).then_some(Delay::Preview),
            None => self.reader.doubtful_line().map(|line| Delay::Quote { line }),
        }
    }

    pub fn end_preview(&mut self) {
        if let Some(preview) = self.preview.take() {
            self.reader.unnamed_until = preview.reader.unnamed_until;
        }
    }

    /// `None` until more input has come, or with `is_all` at its end. With `only_checks` the item is empty.
    pub fn next_item(&mut self, input: &mut BytesMut, is_all: bool, only_checks: bool) -> Result<Option<Bytes>, Error> {
        if let Some(preview) = &mut self.preview {
            let (is_cut, end) = (input.len() > PREVIEW_BYTES, input.len().min(PREVIEW_BYTES));
            let mut rest = &input[preview.offset..end];
            while preview.reader.next_row(&mut rest, is_all && !is_cut)?.is_some() {
                preview.has_rows = true;
            }
            preview.offset = end - rest.len();
            if !is_all && !is_cut {
                return Ok(None);
            }
            self.end_preview();
        }
        let mut rest = &input[..];
        let row = self.reader.next_row(&mut rest, is_all)?;
        let item = row
            .zip(self.reader.header())
            .map(|(row, header)| if only_checks { Bytes::new() } else { header.item(&row) });
        input.advance(input.len() - rest.len());
        Ok(item)
    }
}

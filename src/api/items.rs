//! Cuts a stream of bytes into items: by lines, by NULs, by a table's rows, or by length prefixes.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use clap::builder::PossibleValue;
use tokio_util::codec::Decoder;

pub use super::table::Quoting;
use super::table::{self, Delay, Table};
use crate::job::MAX_ITEM_BYTES;

pub(super) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
const UTF16_BOMS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Delimiter {
    Line,
    Nul,
    /// A table with a header. Its rows must show the quoting, unless that is given.
    Csv(Option<Quoting>),
    /// Each item follows its length, as four bytes with the highest first.
    Length,
}

impl Delimiter {
    /// Whether its items get a line end on a command's standard input.
    pub fn gives_lines(self) -> bool {
        matches!(self, Self::Line | Self::Csv(_))
    }
}

impl clap::ValueEnum for Delimiter {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Line, Self::Nul, Self::Csv(None), Self::Csv(Some(Quoting::Standard)), Self::Csv(Some(Quoting::None))]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Line => "line",
            Self::Nul => "nul",
            Self::Csv(None) => "csv",
            Self::Csv(Some(Quoting::Standard)) => "csv-quoted",
            Self::Csv(Some(Quoting::None)) => "csv-unquoted",
            Self::Length => return None,
        }))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is longer than the limit of 256 KiB for an item")]
    TooLong(String),
    #[error("{0}; if it is a JSON array, convert it to JSON Lines with jq -c '.[]'")]
    LongArray(Box<Self>),
    #[error("the input is UTF-16 text; convert it to UTF-8, for example with iconv -f UTF-16 -t UTF-8")]
    Utf16,
    #[error("the input's lines end with CR alone; convert them, for example with tr '\\r' '\\n'")]
    BareReturns,
    #[error("the input ends within an item")]
    CutOff,
    #[error(transparent)]
    Table(#[from] table::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Splitter {
    delimiter: Delimiter,
    /// Lines or items seen, empty ones included.
    seen: u64,
    /// So many bytes of the buffer are known to hold no delimiter.
    searched: usize,
    table: Table,
    only_checks: bool,
}

impl Splitter {
    pub fn new(delimiter: Delimiter) -> Self {
        let table = Table::new(if let Delimiter::Csv(quoting) = delimiter { quoting } else { None });
        Self { delimiter, seen: 0, searched: 0, table, only_checks: false }
    }

    /// Finds the same faults, and saves the work of making items of a table's rows.
    pub fn checking(delimiter: Delimiter) -> Self {
        Self { only_checks: true, ..Self::new(delimiter) }
    }

    pub(super) fn delay(&self) -> Option<Delay> {
        self.table.delay()
    }

    pub(super) fn end_preview(&mut self) {
        self.table.end_preview();
    }

    fn too_long(&self, start: &[u8]) -> Error {
        let is_line = self.delimiter == Delimiter::Line;
        let error = Error::TooLong(format!("{} {}", if is_line { "line" } else { "item" }, self.seen + 1));
        let is_array = is_line && start.strip_prefix(UTF8_BOM).unwrap_or(start).starts_with(b"[");
        if is_array { Error::LongArray(error.into()) } else { error }
    }

    /// `None` if nothing is left of the piece.
    fn clean(&mut self, mut piece: BytesMut) -> Result<Option<Bytes>, Error> {
        if self.delimiter == Delimiter::Line {
            if piece.ends_with(b"\r") {
                piece.truncate(piece.len() - 1);
            }
            // A byte-order mark may start any line, since each of several concatenated files can have one.
            if piece.starts_with(UTF8_BOM) {
                piece.advance(UTF8_BOM.len());
            }
        }
        if piece.len() > MAX_ITEM_BYTES {
            return Err(self.too_long(&piece));
        }
        self.seen += 1;
        self.searched = 0;
        Ok((!piece.is_empty()).then(|| piece.freeze()))
    }

    fn decode_row(&mut self, buffer: &mut BytesMut, is_all: bool) -> Result<Option<Bytes>, Error> {
        if self.table.is_at_start() {
            refuse_utf16(buffer, Delimiter::Line)?;
        }
        Ok(self.table.next_item(buffer, is_all, self.only_checks)?)
    }

    fn decode_prefixed(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        let Some(length) = buffer.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize) else {
            return Ok(None);
        };
        if length > MAX_ITEM_BYTES {
            return Err(self.too_long(buffer));
        }
        if buffer.len() < 4 + length {
            return Ok(None);
        }
        self.seen += 1;
        buffer.advance(4);
        Ok(Some(buffer.split_to(length).freeze()))
    }
}

impl Decoder for Splitter {
    type Item = Bytes;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        let end = match self.delimiter {
            Delimiter::Line => b'\n',
            Delimiter::Nul => 0,
            Delimiter::Csv(_) => return self.decode_row(buffer, false),
            Delimiter::Length => return self.decode_prefixed(buffer),
        };
        if self.seen == 0 {
            refuse_utf16(buffer, self.delimiter)?;
        }
        while let Some(at) = buffer[self.searched..].iter().position(|byte| *byte == end) {
            let piece = buffer.split_to(self.searched + at);
            buffer.advance(1);
            if let Some(item) = self.clean(piece)? {
                return Ok(Some(item));
            }
        }
        self.searched = buffer.len();
        if buffer.len() > MAX_ITEM_BYTES + UTF8_BOM.len() + 1 { Err(self.too_long(buffer)) } else { Ok(None) }
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        match self.decode(buffer)? {
            Some(item) => Ok(Some(item)),
            None if buffer.is_empty() => Ok(None),
            None if matches!(self.delimiter, Delimiter::Csv(_)) => self.decode_row(buffer, true),
            None if self.delimiter == Delimiter::Length => Err(Error::CutOff),
            // A CR within a line is data, unless the whole input reads as lines that end so.
            None if self.delimiter == Delimiter::Line && self.seen == 0 && ends_lines_with_cr(buffer) => {
                Err(Error::BareReturns)
            }
            None => self.clean(buffer.split()),
        }
    }
}

fn ends_lines_with_cr(input: &[u8]) -> bool {
    input.iter().filter(|byte| **byte == b'\r').count() > 1
}

/// Fails if the input starts with a UTF-16 byte-order mark, or is lines whose first bytes look like UTF-16.
pub fn refuse_utf16(start: &[u8], delimiter: Delimiter) -> Result<(), Error> {
    let unmarked =
        delimiter == Delimiter::Line && matches!(start, [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..]);
    if unmarked || UTF16_BOMS.iter().any(|bom| start.starts_with(bom)) { Err(Error::Utf16) } else { Ok(()) }
}

/// Appends an item as [`Delimiter::Length`] reads it.
pub fn put_prefixed(buffer: &mut impl BufMut, item: &[u8]) {
    buffer.put_u32(item.len() as u32);
    buffer.put_slice(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(delimiter: Delimiter, input: &[u8]) -> Result<Vec<Bytes>, Error> {
        let (mut splitter, mut input) = (Splitter::new(delimiter), BytesMut::from(input));
        std::iter::from_fn(|| splitter.decode_eof(&mut input).transpose()).collect()
    }

    #[test]
    fn files_as_people_save_them_give_the_same_items() {
        for input in
            ["a b\nñ\n", "a b\r\nñ\r\n", "\u{feff}a b\n\u{feff}ñ", "\n\r\na b\n\n\nñ\n\n", "\u{feff}\r\na b\r\nñ\r"]
        {
            assert_eq!(split(Delimiter::Line, input.as_bytes()).unwrap(), ["a b", "ñ"], "{input:?}");
        }
    }

    #[test]
    fn items_between_nuls_keep_their_line_ends() {
        assert_eq!(split(Delimiter::Nul, b"a\r\n\0\0b\r").unwrap(), ["a\r\n", "b\r"]);
    }

    #[test]
    fn prefixed_items_keep_every_byte() {
        let mut input = Vec::new();
        let items: [&[u8]; 3] = [b"\xFF\xFE\n\0", b"", b"x"];
        items.iter().for_each(|item| put_prefixed(&mut input, item));
        assert_eq!(split(Delimiter::Length, &input).unwrap(), items);
        std::assert_matches!(split(Delimiter::Length, &input[..input.len() - 1]), Err(Error::CutOff));
    }

    #[test]
    fn lines_that_end_with_cr_alone_are_named_and_a_cr_within_a_line_is_kept() {
        std::assert_matches!(split(Delimiter::Line, b"a\rb\r"), Err(Error::BareReturns));
        assert_eq!(split(Delimiter::Line, b"a\rb\rc\n").unwrap(), ["a\rb\rc"]);
    }

    #[test]
    fn utf16_is_named() {
        for input in [&b"\xFF\xFEa\0\n\0"[..], b"a\0\n\0", b"\0a\0b\0\n"] {
            assert!(matches!(split(Delimiter::Line, input), Err(Error::Utf16)), "{input:?}");
        }
        assert_eq!(split(Delimiter::Nul, b"a\0b\0").unwrap(), ["a", "b"]);
    }

    #[test]
    fn the_limit_is_on_the_item_and_not_its_line_end() {
        let longest = "x".repeat(MAX_ITEM_BYTES);
        assert_eq!(split(Delimiter::Line, format!("\u{feff}{longest}\r\n").as_bytes()).unwrap(), [longest.as_str()]);
        let error = split(Delimiter::Line, format!("a\n\n{longest}x\n").as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "line 3 is longer than the limit of 256 KiB for an item");
        let error = split(Delimiter::Line, format!("[\"{longest}\"]").as_bytes()).unwrap_err();
        assert!(error.to_string().ends_with("jq -c '.[]'"), "{error}");
    }

    #[test]
    fn an_endless_line_is_refused_before_its_end() {
        let mut buffer = BytesMut::from(&vec![b'x'; MAX_ITEM_BYTES + 5][..]);
        std::assert_matches!(Splitter::new(Delimiter::Line).decode(&mut buffer), Err(Error::TooLong(_)));
    }
}

//! A table's rows and cells, and the lines that they are on.
//!
//! The `csv` crates cannot do this: they accept a stray quote, which pulls the following rows into one cell, and take a
//! quote after a space for text.

use std::borrow::Cow;

use super::{Fault, Quoting};
use crate::api::items::UTF8_BOM;
use crate::job::MAX_ITEM_BYTES;

pub const DELIMITERS: [u8; 3] = *b",;\t";
/// DOS ends a file with it.
const CONTROL_Z: u8 = 0x1a;
/// No item has room for more.
const MAX_CELLS: usize = MAX_ITEM_BYTES / r#""a":"","#.len();

/// Where the input that is left begins.
#[derive(Clone, Copy, Default)]
pub struct Position {
    lines_before: u64,
    follows_cr: bool,
    /// A byte-order mark has come since the last row, as it does where a file begins.
    pub follows_mark: bool,
}

impl Position {
    pub fn line(&self) -> u64 {
        self.lines_before + 1
    }

    pub fn consume(&mut self, input: &mut &[u8], length: usize) {
        for &byte in &input[..length] {
            self.lines_before += u64::from(byte == b'\r' || byte == b'\n' && !self.follows_cr);
            self.follows_cr = byte == b'\r';
        }
        *input = &input[length..];
    }

    pub fn skip_empty_lines(&mut self, input: &mut &[u8], is_all: bool, delimiters: &[u8]) {
        let length = empty_lines(input, is_all, delimiters);
        self.follows_mark |= input[..length].contains(&UTF8_BOM[0]);
        self.consume(input, length);
    }
}

/// The length of the first lines that hold nothing but spaces and these delimiters, and of byte-order marks.
pub fn empty_lines(input: &[u8], is_all: bool, delimiters: &[u8]) -> usize {
    let mut length = 0;
    loop {
        while input[length..].starts_with(UTF8_BOM) {
            length += UTF8_BOM.len();
        }
        let rest = &input[length..];
        match rest.iter().position(|byte| !delimiters.contains(byte) && ![b' ', CONTROL_Z].contains(byte)) {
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

pub fn shape(input: &[u8], is_all: bool, quoting: Quoting) -> Result<Option<Shape>, Fault> {
    let (mut delimiters, mut is_quoted, mut may_open) = ([0; 3], false, true);
    for (at, byte) in input.iter().enumerate() {
        let kind = DELIMITERS.iter().position(|delimiter| delimiter == byte).filter(|_| !is_quoted);
        match (byte, kind) {
            _ if at > MAX_ITEM_BYTES => return Err(Fault::TooLong),
            (b'\r' | b'\n', _) if !is_quoted => return Ok(Some(Shape { length: at + 1, delimiters })),
            (b'"', _) if quoting == Quoting::Standard && (is_quoted || may_open) => {
                (is_quoted, may_open) = (!is_quoted, true);
            }
            (b' ', _) => {}
            (_, Some(kind)) => (delimiters[kind], may_open) = (delimiters[kind] + 1, true),
            _ => may_open = false,
        }
    }
    Ok((is_all && !input.is_empty()).then_some(Shape { length: input.len(), delimiters }))
}

/// The delimiter that a line such as `sep=;` names.
pub fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let (start, [delimiter, rest @ ..]) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)? else {
        return None;
    };
    let is_declaration = start.eq_ignore_ascii_case(b"sep=")
        && (delimiter.is_ascii_punctuation() || *delimiter == b'\t')
        && rest.iter().all(|byte| matches!(byte, b'"' | b'\r' | b'\n') || byte == delimiter);
    is_declaration.then_some(*delimiter)
}

pub struct Cell<'a> {
    /// Line ends within it are LF.
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
    /// A space comes first, before any quote.
    pub is_spaced: bool,
}

impl Cell<'_> {
    pub fn is_filled(&self) -> bool {
        !self.text.trim().is_empty()
    }

    pub fn opens_with_quote(&self) -> bool {
        self.text.trim_start_matches(' ').starts_with('"')
    }

    /// Not a number, an address or the like.
    pub fn is_word(&self) -> bool {
        self.text.chars().all(|it| it.is_alphabetic() || " _-".contains(it))
    }

    /// A date or an amount of money counts too.
    pub fn is_number(&self) -> bool {
        !self.text.contains(char::is_alphabetic) && self.text.contains(|it: char| it.is_ascii_digit())
    }
}

pub struct Row<'a> {
    /// At least one.
    pub cells: Vec<Cell<'a>>,
    /// As it is in the input, with its line end.
    pub raw: &'a [u8],
}

impl<'a> Row<'a> {
    /// The row with which `input` begins, once all of that is there.
    pub fn parse(input: &'a [u8], is_all: bool, delimiter: u8, quoting: Quoting) -> Result<Option<Self>, Fault> {
        let is_cut = input.len() > MAX_ITEM_BYTES;
        let (input, is_all) = (&input[..input.len().min(MAX_ITEM_BYTES + 1)], is_all && !is_cut && !input.is_empty());
        let (mut cells, mut rest) = (Vec::new(), input);
        while cells.len() < MAX_CELLS {
            let opened = without_spaces(rest).strip_prefix(b"\"").filter(|_| quoting == Quoting::Standard);
            let (text, after) = match opened.map(split_at_closing_quote) {
                Some(Some((text, after))) => (text, without_spaces(after)),
                Some(None) if is_all => return Err(Fault::Quote),
                Some(None) => (rest, &[][..]),
                None => {
                    let end = rest.iter().position(|byte| [delimiter, b'\r', b'\n'].contains(byte));
                    rest.split_at(end.unwrap_or(rest.len()))
                }
            };
            let (is_last, next) = match after {
                [] | [b'\r'] if !is_all => return if is_cut { Err(Fault::TooLong) } else { Ok(None) },
                [] => (true, after),
                [b'\r', b'\n', next @ ..] | [b'\r' | b'\n', next @ ..] => (true, next),
                [byte, next @ ..] if *byte == delimiter => (false, next),
                _ => return Err(Fault::Quote),
            };
            let text = str::from_utf8(text).map_err(|_| Fault::Encoding)?;
            let text = match opened.is_some() && text.contains(['"', '\r']) {
                true => text.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into(),
                false => text.into(),
            };
            cells.push(Cell { text, is_quoted: opened.is_some(), is_spaced: rest.starts_with(b" ") });
            rest = next;
            if is_last {
                return Ok(Some(Self { cells, raw: &input[..input.len() - rest.len()] }));
            }
        }
        Err(Fault::TooLong)
    }

    pub fn filled(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.cells.iter().filter(|cell| cell.is_filled())
    }

    pub fn is_empty(&self) -> bool {
        self.filled().next().is_none()
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(Cell::is_number)
    }

    /// Columns are named by words or by years.
    pub fn could_be_header(&self) -> bool {
        let is_year = |cell: &Cell| cell.text.trim().parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
        self.cells.iter().all(|cell| !cell.is_number() || is_year(cell))
    }

    /// The number of cells up to the last that is filled.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(Cell::is_filled).map_or(0, |last| last + 1)
    }

    /// Whether it was typed with a space after each delimiter.
    pub fn is_spaced(&self) -> bool {
        let telling =
            || self.cells[1..].iter().filter(|cell| cell.is_spaced || !cell.is_quoted && !cell.text.is_empty());
        telling().next().is_some() && telling().all(|cell| cell.is_spaced)
    }

    pub fn ends_with_bare_return(&self) -> bool {
        self.raw.ends_with(b"\r")
    }
}

fn without_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| **byte == b' ').count()..]
}

/// What comes before and after the first quote that is not doubled.
fn split_at_closing_quote(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut end = 0;
    loop {
        end += text[end..].iter().position(|byte| *byte == b'"')?;
        if text.get(end + 1) != Some(&b'"') {
            return Some((&text[..end], &text[end + 1..]));
        }
        end += 2;
    }
}

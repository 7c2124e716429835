//! Reads a table as spreadsheets save it, and makes a JSON object of each row.
//!
//! Whatever could be read in two ways is refused with its line. A first line such as `sep=;`, which Excel knows too,
//! names the delimiter, and the header is then taken as it is.

mod rows;
#[cfg(test)]
mod tests;

use bytes::{Bytes, BytesMut};

use crate::command::column_key;
use crate::job::MAX_ITEM_BYTES;
use rows::{DELIMITERS, Parser, Row, Unread};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} of the table {fault}")]
pub struct Error {
    line: u64,
    fault: Fault,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error(
        "is not UTF-8 text; save the file as \"CSV UTF-8\", or convert it, for example with iconv -f WINDOWS-1252 -t UTF-8"
    )]
    Encoding,
    #[error("begins a row that is longer than the limit of 256 KiB for an item, or opens a quote that is never closed")]
    TooLong,
    #[error(
        "has a quote that is not closed at the end of its cell; put the whole cell in quotes, and double those in it"
    )]
    Quote,
    #[error(
        "can be split at more than one of comma, semicolon and tab; name the right one in a first line such as sep=;"
    )]
    Delimiter,
    #[error(
        "begins with a number or a |, so it looks like no header; add one, or confirm it with a first line such as sep=,"
    )]
    NoHeader,
    #[error("names the column {0:?} twice")]
    NamedTwice(String),
    #[error(
        "has more cells than line {0}, which was taken for the header; remove any title above the header, and put \
         quotes around a cell that holds a delimiter"
    )]
    MoreCells(u64),
    #[error(
        "has a cell in column {column}, which has no name in line {header}; remove any title above the header, or name it"
    )]
    Unnamed { column: usize, header: u64 },
    #[error("has one cell, and the header has {0}; remove it if it is a note, or else add the missing delimiters")]
    OneCell(usize),
}

#[derive(Default)]
pub struct Table {
    unread: Unread,
    /// `None` until the delimiter is known.
    parser: Option<Box<Parser>>,
    /// A `sep=` line has named the delimiter.
    is_declared: bool,
    header: Option<Header>,
}

struct Header {
    line: u64,
    /// Empty for a column that has none.
    names: Vec<String>,
    /// It was typed with a space after each delimiter.
    is_spaced: bool,
}

impl Table {
    pub fn is_at_start(&self) -> bool {
        self.parser.is_none()
    }

    /// `None` until more input has come, or with `is_all` at its end.
    pub fn next_item(&mut self, input: &mut BytesMut, is_all: bool) -> Result<Option<Bytes>, Error> {
        loop {
            self.unread.skip_empty_lines(input, is_all);
            let line = self.unread.line();
            let at_line = |fault| Error { line, fault };
            let Some(parser) = &mut self.parser else {
                if self.choose_delimiter(input, is_all).map_err(at_line)? { continue } else { return Ok(None) }
            };
            let Some(row) = parser.row(input, is_all).map_err(at_line)? else { return Ok(None) };
            let is_bare = !self.is_declared && row.is_split_by_others;
            self.unread.consume(input, row.length);
            match &self.header {
                _ if row.cells.iter().all(|cell| cell.trim().is_empty()) => {}
                None => self.header = Some(Header::new(line, &row, self.is_declared).map_err(at_line)?),
                Some(header) if header.names.len() == 1 && is_bare => {
                    return Err(at_line(Fault::MoreCells(header.line)));
                }
                // The header comes again where several files were concatenated.
                Some(header) if header.names.len() > 1 && header.is_repeated_by(&row) => {}
                Some(header) => return header.item(&row).map(Some).map_err(at_line),
            }
        }
    }

    /// Finds the delimiter from the header or, if that has several candidates, the next row. False if it needs more
    /// input.
    fn choose_delimiter(&mut self, input: &mut BytesMut, is_all: bool) -> Result<bool, Fault> {
        let Some(header) = rows::shape(input, is_all)? else { return Ok(false) };
        if let Some(delimiter) = rows::declared_delimiter(&input[..header.length]) {
            self.unread.consume(input, header.length);
            (self.parser, self.is_declared) = (Some(Parser::new(delimiter).into()), true);
            return Ok(true);
        }
        let mut kinds: Vec<usize> = (0..DELIMITERS.len()).filter(|kind| header.delimiters[*kind] > 0).collect();
        if kinds.len() > 1 {
            let rest = &input[header.length..];
            match rows::shape(&rest[rows::empty_lines(rest, is_all)..], is_all)? {
                Some(row) => kinds.retain(|kind| row.delimiters[*kind] == header.delimiters[*kind]),
                None if is_all => kinds.truncate(1),
                None if input.len() > 2 * MAX_ITEM_BYTES => return Err(Fault::TooLong),
                None => return Ok(false),
            }
            let most = kinds.iter().map(|kind| header.delimiters[*kind]).max();
            kinds.retain(|kind| Some(header.delimiters[*kind]) == most);
            if kinds.len() != 1 {
                return Err(Fault::Delimiter);
            }
        }
        self.parser = Some(Parser::new(DELIMITERS[kinds.first().copied().unwrap_or(0)]).into());
        Ok(true)
    }
}

fn is_spaced(row: &Row) -> bool {
    let bare = || row.cells.iter().zip(&row.quoted).skip(1).filter(|(cell, quoted)| !cell.is_empty() && !**quoted);
    bare().count() > 0 && bare().all(|(cell, _)| cell.starts_with(' '))
}

impl Header {
    fn new(line: u64, row: &Row, is_declared: bool) -> Result<Self, Fault> {
        let mut names: Vec<String> = row.cells.iter().map(|cell| column_key(cell)).collect();
        let is_data =
            names[0].starts_with(|first: char| first.is_ascii_digit()) && !names[0].contains(char::is_alphabetic);
        if !is_declared && (is_data || names.len() == 1 && names[0].contains('|')) {
            return Err(Fault::NoHeader);
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(Fault::NamedTwice(name.clone()));
        }
        // pandas and R leave the column of row labels without a name.
        if names[0].is_empty() && names[1..].iter().all(|name| !name.is_empty()) {
            names[0] = "column 1".into();
        }
        Ok(Self { line, names, is_spaced: is_spaced(row) })
    }

    fn is_repeated_by(&self, row: &Row) -> bool {
        row.cells.len() == self.names.len()
            && row.cells.iter().zip(&self.names).all(|(cell, name)| column_key(cell) == *name)
    }

    fn item(&self, row: &Row) -> Result<Bytes, Fault> {
        let named = || self.names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let lacks_name = |(column, cell): &(usize, &String)| {
            !cell.trim().is_empty() && self.names.get(*column).is_none_or(String::is_empty)
        };
        match row.cells.iter().enumerate().find(lacks_name) {
            Some((column, _)) if column >= self.names.len() => return Err(Fault::MoreCells(self.line)),
            Some((column, _)) => return Err(Fault::Unnamed { column: column + 1, header: self.line }),
            None if row.cells.len() == 1 && named().count() > 1 => return Err(Fault::OneCell(named().count())),
            None => {}
        }
        let is_spaced = self.is_spaced && is_spaced(row);
        let mut fields = Vec::new();
        for (column, name) in named() {
            // Spreadsheets leave out empty cells at the end of a row.
            let cell = row.cells.get(column).map_or("", String::as_str);
            let drops_space = is_spaced && column > 0 && row.quoted.get(column) == Some(&false);
            let cell = cell.strip_prefix(' ').filter(|_| drops_space).unwrap_or(cell);
            if drops_space && cell.starts_with('"') {
                return Err(Fault::Quote);
            }
            fields.push(format!("{}:{}", serde_json::Value::from(name.as_str()), serde_json::Value::from(cell)));
        }
        let item = format!("{{{}}}", fields.join(","));
        if item.len() > MAX_ITEM_BYTES { Err(Fault::TooLong) } else { Ok(item.into()) }
    }
}

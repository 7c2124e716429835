//! The names of a table's columns, and the item that they make of a row.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::Fault;
use super::rows::{Cell, DELIMITERS, Row};
use crate::command::column_key;
use crate::job::MAX_ITEM_BYTES;
use crate::line;

/// No byte of a cell takes more in JSON.
const LONGEST_ESCAPE: usize = r"\u0000".len();

pub struct Header {
    pub line: u64,
    /// A `sep=` line has confirmed it.
    is_declared: bool,
    /// For each column, its name as it was written, or an empty one.
    pub written: Vec<String>,
    /// Those that are not empty, sorted.
    keys: Vec<String>,
    longest_key: usize,
    /// In the order of an item. Columns with no name at the end are left out until one has a value.
    fields: Vec<Field>,
    /// Names for those, the next one last.
    spare_names: Vec<String>,
    /// The length of an item whose cells are empty.
    empty_length: usize,
    is_spaced: bool,
    ends_with_bare_return: bool,
}

struct Field {
    /// In JSON.
    name: String,
    column: usize,
}

impl Header {
    pub fn new(line: u64, row: &Row, is_declared: bool) -> Self {
        let written: Vec<String> = row.cells.iter().map(|cell| column_key(bare(cell))).collect();
        let mut keys: Vec<String> = written.iter().filter(|key| !key.is_empty()).cloned().collect();
        keys.sort();
        let mut header = Self {
            line,
            is_declared,
            written,
            longest_key: keys.iter().map(String::len).max().unwrap_or(0),
            keys,
            fields: Vec::new(),
            spare_names: unique_names(row).into_iter().rev().collect(),
            empty_length: 1,
            is_spaced: row.is_spaced(),
            ends_with_bare_return: row.ends_with_bare_return(),
        };
        header.use_columns(row.filled_width());
        header
    }

    /// Makes equal rows of two tables equal items.
    pub fn order_like(&mut self, earlier: &Self) {
        let places: HashMap<&str, usize> = earlier.fields.iter().map(|field| field.name.as_str()).zip(0..).collect();
        self.fields.sort_by_key(|field| places.get(field.name.as_str()).copied().unwrap_or(usize::MAX));
    }

    /// Gives the first `count` columns a field, and says whether any lacked one.
    pub fn use_columns(&mut self, count: usize) -> bool {
        let before = self.fields.len();
        while self.fields.len() < count
            && let Some(name) = self.spare_names.pop()
        {
            let name = json(&name);
            self.empty_length += name.len() + r#":"","#.len();
            self.fields.push(Field { name, column: self.fields.len() });
        }
        self.fields.len() > before
    }

    pub fn name_count(&self) -> usize {
        self.keys.len()
    }

    /// The cell as one of the columns' names, if it is one.
    pub fn name_in(&self, cell: &Cell) -> Option<&str> {
        // Spaces and letter case make a name longer, but not by so much.
        let key = (1..=4 * self.longest_key).contains(&bare(cell).len()).then(|| column_key(bare(cell)))?;
        self.keys.binary_search(&key).ok().map(|at| self.keys[at].as_str())
    }

    /// Whether the row has the same names, in any order.
    pub fn is_repeated_by(&self, row: &Row) -> bool {
        let cells = row.cells.iter().filter(|cell| !bare(cell).is_empty());
        let names: Option<Vec<&str>> = cells.map(|cell| self.name_in(cell)).collect();
        names.is_some_and(|mut names| {
            names.sort_unstable();
            !names.is_empty() && names == self.keys
        })
    }

    /// Spreadsheets leave out empty cells at the end of a row.
    pub fn is_wider_than(&self, row: &Row) -> bool {
        row.cells.len() < self.fields.len()
    }

    pub fn check_width(&self, row: &Row) -> Result<(), Fault> {
        let (width, names) = (self.written.len(), self.name_count());
        let has_other_delimiter = |cell: &Cell| !cell.is_quoted && cell.text.contains(DELIMITERS.map(char::from));
        match &row.cells[..] {
            _ if row.filled_width() > width => Err(Fault::MoreCells(self.line)),
            [cell] if width == 1 && !self.is_declared && has_other_delimiter(cell) => Err(Fault::MoreCells(self.line)),
            [_] if names > 1 => Err(Fault::OneCell(names)),
            _ if row.ends_with_bare_return()
                && !self.ends_with_bare_return
                && (width == 1 || self.is_wider_than(row)) =>
            {
                Err(Fault::BareReturn)
            }
            _ => Ok(()),
        }
    }

    /// Takes time by the length of the row, which can be far less than that of its item.
    pub fn check_length(&self, row: &Row) -> Result<(), Fault> {
        let fits = |cells: usize| self.empty_length + cells <= MAX_ITEM_BYTES;
        let exact = || self.values(row).take(self.fields.len()).map(|value| json(value).len() - 2).sum();
        if fits(LONGEST_ESCAPE * row.raw.len()) || fits(exact()) { Ok(()) } else { Err(Fault::TooLong) }
    }

    pub fn item(&self, row: &Row) -> Bytes {
        let values: Vec<&str> = self.values(row).collect();
        let mut item = String::with_capacity(self.empty_length + row.raw.len());
        for Field { name, column } in &self.fields {
            let value = json(values.get(*column).unwrap_or(&""));
            item.extend([if item.is_empty() { "{" } else { "," }, name, ":", &value]);
        }
        item.push('}');
        item.into()
    }

    fn values<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> {
        let quotes_after_space = || row.cells[1..].iter().any(|cell| cell.is_quoted && cell.is_spaced);
        let is_spaced = (self.is_spaced || quotes_after_space()) && row.is_spaced();
        row.cells.iter().enumerate().map(move |(column, cell)| match is_spaced && column > 0 && !cell.is_quoted {
            true => cell.text.trim_start_matches(' '),
            false => &cell.text,
        })
    }
}

/// Without quotes, since one of two joined tables may have quoting and the other none.
fn bare<'a>(cell: &'a Cell) -> &'a str {
    cell.text.trim_matches(|it: char| it == '"' || it.is_whitespace())
}

/// A name that comes again gets a number, as in `comment_2`, and a column with none is called by its place, as in
/// `column_3`. Neither takes a name that the header has.
fn unique_names(row: &Row) -> Vec<String> {
    let written: Vec<String> = row.cells.iter().map(|cell| column_key(&cell.text)).collect();
    let mut taken: HashSet<String> = written.iter().cloned().collect();
    let (mut seen, mut numbers) = (HashSet::new(), HashMap::new());
    let unique = |(column, written): (usize, String)| {
        let is_written = !written.is_empty();
        let base = if is_written { written } else { format!("column_{}", column + 1) };
        if (if is_written { &mut seen } else { &mut taken }).insert(base.clone()) {
            return base;
        }
        let number = numbers.entry(base.clone()).or_insert(1);
        loop {
            *number += 1;
            let name = format!("{base}_{number}");
            if taken.insert(name.clone()) {
                return name;
            }
        }
    };
    written.into_iter().enumerate().map(unique).collect()
}

fn json(text: &str) -> String {
    line::to_json(&text).unwrap_or_default()
}

//! Notices that a row is the header of another table, which was joined to this one.

use std::collections::HashSet;

use super::header::Header;
use super::rows::{Cell, Row};

/// The kinds of values that the rows under a header have had so far.
pub struct Kinds {
    /// For each column, whether all its values were numbers. `None` until it has one.
    is_numeric: Vec<Option<bool>>,
    /// Whether any value of the first column was a plain word.
    has_word: Option<bool>,
    /// Such as years.
    has_numeric_names: bool,
}

impl Kinds {
    pub fn new(header: &Row) -> Self {
        Self { is_numeric: vec![None; header.cells.len()], has_word: None, has_numeric_names: header.has_number() }
    }

    pub fn note(&mut self, row: &Row) {
        for (cell, is_numeric) in row.cells.iter().zip(&mut self.is_numeric).filter(|(cell, _)| cell.is_filled()) {
            *is_numeric = Some(*is_numeric != Some(false) && cell.is_number());
        }
        self.has_word = Some(self.has_word == Some(true) || row.cells[0].is_word());
    }

    /// If so, the name of the first column could be one of its values.
    pub fn may_have_words(&self) -> bool {
        self.has_word != Some(false)
    }

    pub fn is_other_header(&self, header: &Header, row: &Row, begins_file: bool) -> bool {
        if !self.has_numeric_names && row.has_number() {
            return false;
        }
        let names: Vec<Option<&str>> = row.cells.iter().map(|cell| header.name_in(cell)).collect();
        let shared = names.iter().flatten().collect::<HashSet<_>>().len();
        let shares_most = shared >= 2 && 2 * shared >= row.filled().count().min(header.name_count());
        // In a survey, a row begins with who has answered, and a box that is ticked holds its column's name.
        let is_in_place = |(column, name): (usize, &Option<&str>)| {
            name.is_none_or(|name| header.written.get(column).is_some_and(|written| written == name))
        };
        let is_answer = || names[0].is_none() && names.iter().enumerate().all(is_in_place);
        shares_most && !is_answer()
            || (begins_file || shared >= 1 && self.has_text_among_numbers(row)) && row.could_be_header()
    }

    fn has_text_among_numbers(&self, row: &Row) -> bool {
        let is_text = |cell: &Cell| cell.is_filled() && !cell.is_number();
        row.cells.iter().zip(&self.is_numeric).any(|(cell, is_numeric)| *is_numeric == Some(true) && is_text(cell))
    }
}

//! Notices what people put around a table's data: a title, a row of units, or totals.

use super::header::Header;
use super::rows::{Cell, Row};
use super::{Error, Fault};

const UNITS: [&str; 18] =
    ["-", "mg", "g", "kg", "lb", "mm", "cm", "m", "km", "ml", "ms", "s", "min", "h", "pcs", "usd", "eur", "gbp"];
const UNIT_SIGNS: [char; 9] = ['$', '€', '£', '¥', '%', '°', 'µ', '²', '³'];
const TOTALS: [&str; 7] = ["total", "totals", "grand total", "totale", "totaal", "summe", "gesamt"];

/// Fails if the first row is data, a comment, or has a delimiter that only a `sep=` line can name.
pub fn check_header(row: &Row) -> Result<(), Fault> {
    let (first, is_alone) = (row.cells[0].text.trim(), row.filled_width() == 1);
    if is_alone && ["```", "# ", "//"].iter().any(|mark| first.starts_with(mark)) {
        return Err(Fault::Comment);
    }
    let is_data = row.cells[0].is_number() && first.starts_with(|it: char| it.is_ascii_digit());
    if is_data || row.cells.len() == 1 && first.contains('|') { Err(Fault::NoHeader) } else { Ok(()) }
}

/// Whether the row would be one of totals if it were the last.
pub fn is_like_totals(row: &Row) -> bool {
    let mut cells = row.filled();
    let is_label = |cell: &Cell| is_one_of(cell.text.trim().trim_end_matches(':'), &TOTALS);
    cells.next().is_some_and(is_label) && cells.all(Cell::is_number) && row.has_number()
}

/// Follows the first rows under a header that no `sep=` line has confirmed.
pub struct Opening {
    has_rows: bool,
    /// A spreadsheet pads a title to the width of the table, so it looks like a header with columns that have no name.
    /// This holds until a row has filled one of those.
    may_be_padded_title: bool,
    header_has_number: bool,
    /// What the last row may be, and its line. The next row tells.
    suspect: Option<(Suspect, u64)>,
}

enum Suspect {
    /// The real header, under a padded title.
    Header,
    /// The name of the only column, under a title and an empty line.
    Name,
    /// The units of these columns.
    Units(Vec<usize>),
}

impl Opening {
    pub fn new(header: &Row) -> Self {
        // pandas and R leave the column of row labels without a name.
        let may_be_padded_title = !header.cells[1..].iter().all(Cell::is_filled);
        Self { has_rows: false, may_be_padded_title, header_has_number: header.has_number(), suspect: None }
    }

    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub fn check(&mut self, header: &Header, row: &Row, line: u64) -> Result<(), Error> {
        if let Some((suspect, above)) = self.suspect.take()
            && let Some(fault) = suspect.confirmed_by(header, row, line == above + 1)
        {
            return Err(Error { line: above, fault });
        }
        let is_first = !std::mem::replace(&mut self.has_rows, true);
        let mut columns = row.cells.iter().zip(&header.written);
        let suspect = if self.may_be_padded_title && columns.any(|(cell, name)| name.is_empty() && cell.is_filled()) {
            self.may_be_padded_title = false;
            self.judge_padded_title(header, row).map_err(|fault| Error { line, fault })?
        } else if is_first && header.written.len() == 1 {
            (line > header.line + 1 && row.cells[0].is_word()).then_some(Suspect::Name)
        } else if is_first && !row.has_number() && row.cells.iter().any(is_unit) {
            let has_unit = |column: &usize| !["", "-"].contains(&row.cells[*column].text.trim());
            Some(Suspect::Units((0..row.cells.len()).filter(has_unit).collect()))
        } else {
            None
        };
        self.suspect = suspect.map(|suspect| (suspect, line));
        Ok(())
    }

    /// `row` is the first to fill a column that has no name.
    fn judge_padded_title(&self, header: &Header, row: &Row) -> Result<Option<Suspect>, Fault> {
        let (names, filled) = (header.name_count(), row.filled().count());
        let is_lone_name = names == 1 && !header.written[0].is_empty() && header.written.len() > 2;
        let is_like_header = row.could_be_header() && (names == 1 || filled == row.filled_width());
        if is_lone_name || is_like_header && (2 * names <= filled || self.header_has_number) {
            return Err(Fault::Title(header.line));
        }
        Ok(is_like_header.then_some(Suspect::Header))
    }
}

impl Suspect {
    fn confirmed_by(self, header: &Header, row: &Row, is_next_line: bool) -> Option<Fault> {
        let is_number = |column: &usize| row.cells.get(*column).is_some_and(Cell::is_number);
        match self {
            Self::Header if !row.could_be_header() => Some(Fault::Title(header.line)),
            Self::Name if is_next_line && (header.written[0].contains(' ') || !row.cells[0].is_word()) => {
                Some(Fault::Title(header.line))
            }
            Self::Units(columns) if row.has_number() && columns.iter().all(is_number) => Some(Fault::Units),
            _ => None,
        }
    }
}

fn is_unit(cell: &Cell) -> bool {
    let text = cell.text.trim();
    let is_ratio = text.split_once('/').is_some_and(|(unit, _)| is_one_of(unit, &UNITS));
    is_one_of(text, &UNITS) || is_ratio || text.starts_with(['(', '[']) || text.contains(UNIT_SIGNS)
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

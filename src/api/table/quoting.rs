//! Whether the quotes of a table enclose cells or are text. Many tab-separated files have no quoting.

use super::Fault;
use super::header::Header;
use super::rows::{self, Row};

/// If both readings hold for so long, the table is refused.
const MAX_TRIAL_BYTES: usize = 1 << 20;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Quoting {
    /// Quotes can enclose a cell, and are doubled within it
    #[serde(alias = "Standard")]
    Standard,
    /// Quotes are text
    #[serde(alias = "None")]
    None,
}

impl Quoting {
    /// What the header alone shows.
    pub(super) fn of(header: &Row, delimiter: u8) -> Option<Self> {
        let is_standard = matches!(delimiter, b',' | b';') || header.cells.iter().any(|cell| cell.is_quoted);
        is_standard.then_some(Self::Standard)
    }
}

/// Reads on in both ways from the first row in which they differ, until one of them fails.
#[derive(Default)]
pub struct Trial {
    standard: Reading,
    literal: Reading,
}

#[derive(Default)]
struct Reading {
    /// Of the next row, or of the one that has failed.
    offset: usize,
    end: Option<Result<(), Fault>>,
    has_short_row: bool,
    has_short_row_of_several_lines: bool,
}

impl Trial {
    /// `None` until more input has come. A fault comes with the offset of its row.
    pub(super) fn decide(
        &mut self,
        input: &[u8],
        is_all: bool,
        delimiter: u8,
        header: &Header,
    ) -> Result<Option<Quoting>, (usize, Fault)> {
        let Self { standard, literal } = self;
        loop {
            // Where one reading has met the next table, the other may stumble over that one's header.
            if standard.end == Some(Ok(())) && literal.offset == standard.offset {
                literal.end = standard.end;
            }
            let is_same_table = literal.end != Some(Ok(()));
            let (reading, quoting) = match (standard.end, literal.end) {
                (Some(Err(fault)), Some(Err(_))) => return Err((standard.offset, fault)),
                (Some(Err(_)), _) if literal.outlasts(standard) => return Ok(Some(Quoting::None)),
                (_, Some(Err(_))) if standard.outlasts(literal) => return Ok(Some(Quoting::Standard)),
                (Some(_), Some(_)) if standard.has_short_row_of_several_lines && !literal.has_short_row => {
                    return Ok(Some(Quoting::None));
                }
                (Some(_), Some(_)) => return Err((0, Fault::TwoReadings)),
                (None, end) if end.is_some() || standard.offset <= literal.offset => {
                    (&mut *standard, Quoting::Standard)
                }
                _ => (&mut *literal, Quoting::None),
            };
            let skipped = rows::empty_lines(&input[reading.offset..], is_all, &[delimiter]);
            let (offset, rest) = (reading.offset + skipped, &input[reading.offset + skipped..]);
            let row = match Row::parse(rest, is_all, delimiter, quoting) {
                _ if offset > MAX_TRIAL_BYTES => None,
                Ok(None) if !is_all => return Ok(None),
                row => row.transpose(),
            };
            reading.offset = offset;
            match row.map(|row| row.and_then(|row| Ok(belongs(&row, header)?.then_some(row)))) {
                None | Some(Ok(None)) => reading.end = Some(Ok(())),
                Some(Err(fault)) => reading.end = Some(Err(fault)),
                Some(Ok(Some(row))) if is_same_table && proves_quoting(&row, delimiter, header) => {
                    return Ok(Some(Quoting::Standard));
                }
                Some(Ok(Some(row))) => reading.pass(&row, header),
            }
        }
    }
}

impl Reading {
    /// Whether it has got past the row at which the other has failed.
    fn outlasts(&self, failed: &Self) -> bool {
        self.end.is_some() || self.offset > failed.offset
    }

    fn pass(&mut self, row: &Row, header: &Header) {
        self.offset += row.raw.len();
        if header.is_wider_than(row) {
            self.has_short_row = true;
            self.has_short_row_of_several_lines |= row.cells.iter().any(|cell| cell.text.contains('\n'));
        }
    }
}

/// False if another table begins, whose quotes say nothing of this one's.
fn belongs(row: &Row, header: &Header) -> Result<bool, Fault> {
    if rows::declared_delimiter(row.raw).is_some() || header.is_repeated_by(row) {
        return Ok(false);
    }
    if row.is_empty() { Ok(true) } else { header.check_width(row).map(|()| true) }
}

/// Only a program that quotes writes a cell so: with its own quotes doubled, or on lines that are no rows.
fn proves_quoting(row: &Row, delimiter: u8, header: &Header) -> bool {
    let mut quoted = row.cells.iter().filter(|cell| cell.is_quoted && !cell.text.contains(char::from(delimiter)));
    row.cells.len() <= header.written.len()
        && quoted.any(|cell| cell.text.contains(['"', '\n']) && cell.text.contains(|it| it != '"'))
}

//! Goes through a table, or several that were joined, and gives the rows that are data.

use std::cmp::Ordering;

use super::header::Header;
use super::notes::{self, Opening};
use super::other_header::Kinds;
use super::quoting::Trial;
use super::rows::{self, Cell, DELIMITERS, Position, Row, Shape};
use super::{Error, Fault, Quoting};
use crate::job::MAX_ITEM_BYTES;

#[derive(Default)]
pub struct Reader {
    position: Position,
    /// The user's choice.
    quoting: Option<Quoting>,
    delimiter: Option<u8>,
    /// A `sep=` line has named the delimiter.
    is_declared: bool,
    /// `None` until the header has come.
    body: Option<Body>,
    /// The number of the last column that has a value, if no name follows it.
    pub unnamed_until: usize,
}

/// What holds for the rows under one header.
struct Body {
    header: Header,
    kinds: Kinds,
    /// `None` if a `sep=` line has confirmed the table.
    opening: Option<Opening>,
    /// `None` until it makes a difference.
    quoting: Option<Quoting>,
    trial: Option<Trial>,
}

/// What came of the next line.
enum Step<'a> {
    Data(Row<'a>),
    Again,
    NeedsMore,
}

impl Reader {
    pub fn new(quoting: Option<Quoting>) -> Self {
        Self { quoting, ..Self::default() }
    }

    pub fn header(&self) -> Option<&Header> {
        self.body.as_ref().map(|body| &body.header)
    }

    /// The line whose quote is not understood yet.
    pub fn doubtful_line(&self) -> Option<u64> {
        self.body.as_ref()?.trial.as_ref().map(|_| self.position.line())
    }

    /// Advances `input` past what it has read. `None` until more has come, or with `is_all` at its end.
    pub fn next_row<'a>(&mut self, input: &mut &'a [u8], is_all: bool) -> Result<Option<Row<'a>>, Error> {
        loop {
            self.position.skip_empty_lines(
                input,
                is_all,
                self.delimiter.as_ref().map_or(&DELIMITERS, std::slice::from_ref),
            );
            let step = match self.delimiter {
                None => self.choose_delimiter(input, is_all).map_err(|fault| self.here(fault)),
                Some(delimiter) => self.read_row(input, is_all, delimiter),
            };
            match step? {
                Step::Data(row) => return Ok(Some(row)),
                Step::Again => {}
                Step::NeedsMore => return Ok(None),
            }
        }
    }

    fn here(&self, fault: Fault) -> Error {
        Error { line: self.position.line(), fault }
    }

    fn header_quoting(&self) -> Quoting {
        self.quoting.unwrap_or(Quoting::Standard)
    }

    /// Finds the delimiter from the header or, if that has several candidates, the next row.
    fn choose_delimiter<'a>(&mut self, input: &mut &'a [u8], is_all: bool) -> Result<Step<'a>, Fault> {
        let Some(header) = rows::shape(input, is_all, self.header_quoting())? else { return Ok(Step::NeedsMore) };
        if let Some(delimiter) = rows::declared_delimiter(&input[..header.length]) {
            self.position.consume(input, header.length);
            (self.delimiter, self.is_declared) = (Some(delimiter), true);
            return Ok(Step::Again);
        }
        let mut kinds: Vec<usize> = (0..DELIMITERS.len()).filter(|kind| header.delimiters[*kind] > 0).collect();
        if kinds.len() > 1 {
            let rest = &input[header.length..];
            let rest = &rest[rows::empty_lines(rest, is_all, &DELIMITERS)..];
            match rows::shape(rest, is_all, self.header_quoting())? {
                Some(row) => kinds = vec![common_delimiter(&header, &row, &rest[..row.length])?],
                None if is_all => kinds.sort_by_key(|kind| header.delimiters[*kind]),
                None if input.len() > 2 * MAX_ITEM_BYTES => return Err(Fault::TooLong),
                None => return Ok(Step::NeedsMore),
            }
        }
        self.delimiter = Some(DELIMITERS[kinds.last().copied().unwrap_or(0)]);
        Ok(Step::Again)
    }

    fn read_row<'a>(&mut self, input: &mut &'a [u8], is_all: bool, delimiter: u8) -> Result<Step<'a>, Error> {
        let (position, rest, header_quoting) = (self.position, *input, self.header_quoting());
        let here = |fault| Error { line: position.line(), fault };
        let parse = |quoting| Row::parse(rest, is_all, delimiter, quoting).map_err(here);
        let quoting = self.body.as_ref().map_or(header_quoting, |body| body.quoting.unwrap_or(Quoting::None));
        let Some(row) = parse(quoting)? else { return Ok(Step::NeedsMore) };
        if let Some(delimiter) = rows::declared_delimiter(row.raw) {
            (self.delimiter, self.is_declared, self.body) = (Some(delimiter), true, None);
            return Ok(self.skip(input, &row));
        }
        match &mut self.body {
            _ if row.is_empty() => Ok(self.skip(input, &row)),
            None if !self.is_declared
                && let Err(fault) = notes::check_header(&row) =>
            {
                Err(here(fault))
            }
            None => Ok(self.begin_body(input, &row, delimiter)),
            // The header comes again where several files were joined.
            Some(Body { header, kinds, .. }) if header.is_repeated_by(&row) => {
                let is_one_word = header.name_count() == 1 && row.filled_width() == 1;
                if is_one_word && !position.follows_mark && kinds.may_have_words() {
                    return Err(here(Fault::RepeatedName(header.line)));
                }
                match parse(header_quoting)? {
                    Some(row) if header.is_repeated_by(&row) => Ok(self.begin_body(input, &row, delimiter)),
                    Some(_) => Err(here(Fault::OtherHeader(header.line))),
                    None => Ok(Step::NeedsMore),
                }
            }
            Some(body) if body.quoting.is_none() && row.cells.iter().any(Cell::opens_with_quote) => {
                let decision = body.trial.get_or_insert_default().decide(rest, is_all, delimiter, &body.header);
                body.quoting = decision.map_err(|(offset, fault)| {
                    self.position.consume(input, offset);
                    Error { line: self.position.line(), fault }
                })?;
                body.trial.take_if(|_| body.quoting.is_some());
                Ok(if body.quoting.is_some() { Step::Again } else { Step::NeedsMore })
            }
            Some(body) => {
                if body.opening.as_ref().is_some_and(Opening::has_rows) && notes::is_like_totals(&row) {
                    match ends_table(&rest[row.raw.len()..], is_all, delimiter) {
                        Some(true) => return Err(here(Fault::Totals)),
                        Some(false) => {}
                        None => return Ok(Step::NeedsMore),
                    }
                }
                body.check(&row, position)?;
                if body.header.use_columns(row.filled_width()) {
                    self.unnamed_until = row.filled_width();
                }
                body.header.check_length(&row).map_err(here)?;
                self.skip(input, &row);
                Ok(Step::Data(row))
            }
        }
    }

    fn skip<'a>(&mut self, input: &mut &'a [u8], row: &Row) -> Step<'a> {
        self.position.consume(input, row.raw.len());
        self.position.follows_mark &= row.is_empty();
        Step::Again
    }

    fn begin_body<'a>(&mut self, input: &mut &'a [u8], row: &Row, delimiter: u8) -> Step<'a> {
        let mut header = Header::new(self.position.line(), row, self.is_declared);
        header.use_columns(self.unnamed_until);
        if let Some(earlier) = self.header() {
            header.order_like(earlier);
        }
        let (opening, quoting) =
            ((!self.is_declared).then(|| Opening::new(row)), self.quoting.or(Quoting::of(row, delimiter)));
        self.body = Some(Body { header, kinds: Kinds::new(row), opening, quoting, trial: None });
        self.skip(input, row)
    }
}

/// Whether only empty lines are left. `None` until that is known.
fn ends_table(rest: &[u8], is_all: bool, delimiter: u8) -> Option<bool> {
    let is_empty = rows::empty_lines(rest, true, &[delimiter]) == rest.len();
    (!is_empty || is_all || rest.len() > MAX_ITEM_BYTES).then_some(is_empty)
}

/// Which of [`DELIMITERS`] gives the header and the first row the same, and the largest, number of cells.
fn common_delimiter(header: &Shape, row: &Shape, raw: &[u8]) -> Result<usize, Fault> {
    let (kinds, count) = (0..DELIMITERS.len(), |kind: &usize| header.delimiters[*kind]);
    let agrees = |kind: &usize| count(kind) > 0 && row.delimiters[*kind] == count(kind);
    let best = kinds.clone().filter(agrees).max_by_key(count).ok_or(Fault::Delimiter)?;
    // A row may lack its last cells, so a delimiter that the header has more of need not agree.
    let is_rival = |kind: usize| match count(&kind).cmp(&count(&best)) {
        Ordering::Greater => raw.contains(&DELIMITERS[kind]),
        Ordering::Equal => kind != best && agrees(&kind),
        Ordering::Less => false,
    };
    if kinds.into_iter().any(is_rival) { Err(Fault::Delimiter) } else { Ok(best) }
}

impl Body {
    fn check(&mut self, row: &Row, position: Position) -> Result<(), Error> {
        let (header, line) = (&self.header, position.line());
        if self.kinds.is_other_header(header, row, position.follows_mark) {
            return Err(Error { line, fault: Fault::OtherHeader(header.line) });
        }
        header.check_width(row).map_err(|fault| Error { line, fault })?;
        self.kinds.note(row);
        self.opening.as_mut().map_or(Ok(()), |opening| opening.check(header, row, line))
    }
}

//! Writes random tables in every supported form, joins some of them, and reads them again.

use rand::prelude::*;
use serde_json::{Map, Value};

use super::read_with;
use crate::api::items::Quoting;
use crate::line::line_break;

/// As they are written, and as an item has them.
const NAMES: [(&str, &str); 6] = [
    ("id", "id"),
    ("Name", "name"),
    ("first  name", "first name"),
    ("NOTE", "note"),
    ("größe", "größe"),
    ("x;y", "x;y"),
];
const PIECES: [&str; 20] = [
    "a", "Zoë", "007", "1.5", "2026", "name", "id", "\"", "\"q\"", "7\"", ",", ";", "\t", "|", " ", "\n", "\\",
    "\u{2028}", "\u{85}", "\x0b",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quotes {
    WhereNeeded,
    Everywhere,
    Nowhere,
}

#[derive(Clone, Copy, Debug)]
struct Form {
    delimiter: char,
    line_end: &'static str,
    quotes: Quotes,
    has_mark: bool,
    is_declared: bool,
    is_spaced: bool,
    has_empty_rows: bool,
    /// Rows end with a delimiter, or else with their last filled cell, or else neither.
    is_padded: Option<bool>,
}

impl Form {
    fn random(rng: &mut StdRng, delimiter: char) -> Self {
        let may_lack_quotes = usize::from(['\t', '|'].contains(&delimiter));
        let quotes =
            [Quotes::WhereNeeded, Quotes::Everywhere, Quotes::Nowhere][rng.random_range(..2 + may_lack_quotes)];
        Self {
            delimiter,
            line_end: ["\n", "\r\n", "\r"][rng.random_range(..3_usize)],
            quotes,
            has_mark: rng.random_bool(0.3),
            is_declared: delimiter == '|' || rng.random_bool(0.1),
            is_spaced: delimiter != '\t' && quotes != Quotes::Nowhere && rng.random_bool(0.2),
            has_empty_rows: rng.random_bool(0.2),
            is_padded: rng.random_bool(0.3).then(|| rng.random()),
        }
    }

    fn random_cell(&self, rng: &mut StdRng) -> String {
        let cell: String = (0..rng.random_range(0..4)).map(|_| *PIECES.choose(rng).unwrap()).collect();
        // Doubled quotes are taken for the work of a program that quotes.
        let cannot_be_bare = cell.contains([self.delimiter, '\n']) || cell.contains("\"\"");
        // Two short rows can be the very bytes of one row with a cell of two lines.
        let could_close_cell = self.is_padded == Some(false) && cell.trim_end().ends_with('"');
        if self.quotes == Quotes::Nowhere && (cannot_be_bare || could_close_cell) {
            self.random_cell(rng)
        } else {
            cell
        }
    }

    fn line(&self, cells: &[impl AsRef<str>]) -> String {
        let write = |cell: &str| {
            let needs_quotes = cell.contains([self.delimiter, '"', '\n']) || self.is_spaced && cell.starts_with(' ');
            match self.quotes == Quotes::Everywhere || self.quotes == Quotes::WhereNeeded && needs_quotes {
                true => format!("\"{}\"", cell.replace('"', "\"\"").replace('\n', self.line_end)),
                false => cell.to_owned(),
            }
        };
        let mut cells: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
        match self.is_padded {
            Some(true) => cells.push(""),
            Some(false) => while cells.len() > 2 && cells.pop_if(|cell| cell.is_empty()).is_some() {},
            None => {}
        }
        let delimiter = format!("{}{}", self.delimiter, if self.is_spaced { " " } else { "" });
        let gap = if self.has_empty_rows { format!("{0}{1}{0}", self.line_end, self.delimiter) } else { String::new() };
        gap + &cells.into_iter().map(write).collect::<Vec<_>>().join(&delimiter) + self.line_end
    }

    /// A table with these columns, and its rows.
    fn random_table(&self, rng: &mut StdRng, columns: &[(&str, &str)]) -> (String, Vec<Value>) {
        let mut file = if self.has_mark { "\u{feff}" } else { "" }.to_owned();
        if self.is_declared {
            file += &format!("sep={}{}", self.delimiter, self.line_end);
        }
        file += &self.line(&columns.iter().map(|(written, _)| written).collect::<Vec<_>>());
        let mut rows = Vec::new();
        let count = rng.random_range(1..5);
        while rows.len() < count {
            let cells: Vec<String> = columns.iter().map(|_| self.random_cell(rng)).collect();
            // Nothing tells a row of the columns' names from a header.
            let mut words = cells.iter().map(|cell| cell.trim_matches(|it: char| it == '"' || it.is_whitespace()));
            if words.all(|word| ["", "id", "name"].contains(&word)) {
                continue;
            }
            file += &self.line(&cells);
            let fields = columns.iter().zip(cells).map(|((_, name), cell)| (name.to_string(), cell.into()));
            rows.push(fields.collect::<Map<_, _>>().into());
        }
        (file, rows)
    }
}

/// The file, its rows, and the quoting of its tables if they agree on one.
fn random_file(rng: &mut StdRng) -> (String, Vec<Value>, Option<Quoting>) {
    let random_delimiter = |rng: &mut StdRng| *[',', ';', '\t', '\t', '|'].choose(rng).unwrap();
    let (mut names, width, usual) = (NAMES, rng.random_range(1..5), random_delimiter(rng));
    names.shuffle(rng);
    // With one column, only a `sep=` line could show that its name has a semicolon as text.
    let semicolon = names.iter().position(|name| *name == NAMES[5]).unwrap();
    let mixes_delimiters = width > 1 && rng.random_bool(0.1);
    if width == 1 || mixes_delimiters {
        names[semicolon] = ("Price", "price");
    }
    let (mut file, mut rows, mut quotings) = (String::new(), Vec::new(), Vec::new());
    for part in 0..*[1, 1, 2, 3].choose(rng).unwrap() {
        let delimiter = if mixes_delimiters { random_delimiter(rng) } else { usual };
        let form = Form::random(rng, if width == 1 { ',' } else { delimiter });
        let mut columns = names[..width].to_vec();
        if part > 0 && width > 2 && rng.random_bool(0.2) {
            columns.splice(..rng.random_range(..2_usize), names[width..].iter().copied().take(rng.random_range(..2)));
        }
        columns.shuffle(rng);
        // A header that only renames the first column is just like a row of a survey.
        if let Some(kept) = columns.iter().position(|column| *column == names[width - 1])
            && !names[..width].contains(&columns[0])
        {
            columns.swap(0, kept);
        }
        let (table, more_rows) = form.random_table(rng, &columns);
        let may_run_on = !form.is_declared && !form.has_empty_rows;
        let lacks_line_end = part > 0 && width > 1 && !mixes_delimiters && may_run_on && rng.random_bool(0.1);
        if lacks_line_end {
            file.truncate(file.trim_end_matches(['\r', '\n']).len());
        }
        file += &table;
        rows.extend(more_rows);
        quotings.push(if form.quotes == Quotes::Nowhere { Quoting::None } else { Quoting::Standard });
    }
    if rng.random_bool(0.3) {
        file.truncate(file.trim_end_matches(['\r', '\n']).len());
    }
    quotings.dedup();
    (file, rows, (quotings.len() == 1).then(|| quotings[0]))
}

#[test]
fn random_tables_alone_or_joined_give_the_same_rows_or_a_refusal() {
    const FILES: usize = 2000;
    let (mut rng, mut refused) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..FILES {
        let (file, rows, quoting) = random_file(&mut rng);
        let quoting = quoting.filter(|_| rng.random_bool(0.3));
        match read_with(&file, quoting) {
            Ok(items) => {
                assert!(items.iter().all(|item| line_break(item.as_bytes()).is_none()), "{items:?}");
                let items: Vec<Value> = items.iter().map(|item| serde_json::from_str(item).unwrap()).collect();
                assert_eq!(items, rows, "{file:?} with {quoting:?}");
            }
            Err(error) => {
                assert!(error.starts_with("line ") && (quoting.is_none() || !error.contains("two ways")), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused < FILES / 4, "{refused} of {FILES} were refused");
}

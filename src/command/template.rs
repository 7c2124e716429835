//! Puts an item into a command's arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::fields;
use super::judge::Outline;
use super::word::{Piece, Word, pieces};
use crate::line::LineBreak;

/// Why an item cannot be given to the command. No later attempt would fare better.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnsafeItem {
    #[error(
        "the item starts with -, so the command would read it as an option. Put -- before {{}} or write ./{{}}, or set \
         consumers.allowOptions"
    )]
    Option,
    #[error(
        "perl would open this item as a pipe or a redirection, and not as a file. Read it with <<>> in place of -n or -p"
    )]
    PerlOpen,
    #[error("the item holds {0}, so it is not one line of a batch's standard input; pass the items as {{}}")]
    SeveralLines(LineBreak),
    #[error(
        "the item is no JSON object, which consumers.columns needs; remove any comments and code fences from JSON \
         Lines, and put a table with --csv or delimiter: Csv"
    )]
    NoObject,
    #[error(
        "the item is a JSON array or one line of a longer document, and consumers.columns needs one object per line; \
         convert an array with jq -c '.[]' FILE, and objects of several lines with jq -c . FILE"
    )]
    PartOfDocument,
    #[error("the item is not one valid JSON object, which consumers.columns needs: {0}")]
    BrokenObject(String),
    #[error("the item lacks the column {name:?}; it has {present:?}")]
    MissingColumn { name: String, present: Vec<String> },
    #[error("the item has the column {0:?} twice or in several spellings, with different values")]
    AmbiguousColumn(String),
    #[error("the item's value for the column {name:?} cannot be read: {cause}")]
    BadValue { name: String, cause: String },
}

/// A command, parsed once and filled for each attempt.
#[derive(Clone, Debug)]
pub struct Template {
    arguments: Vec<Argument>,
    columns: Vec<String>,
}

#[derive(Clone, Debug)]
struct Argument {
    pieces: Vec<Piece>,
    refuses_options: bool,
    opened_by_perl: bool,
}

/// What one item makes of each word that has a placeholder.
#[derive(Debug, PartialEq, Eq)]
pub struct Values(Vec<Option<OsString>>);

impl Template {
    pub fn new(command: &[impl AsRef<OsStr>], columns: &[String], allow_options: bool) -> Self {
        let parsed: Vec<Vec<Piece>> = command.iter().map(|word| pieces(word.as_ref().as_bytes(), columns)).collect();
        let words: Vec<Word> = parsed.iter().enumerate().map(|(index, pieces)| Word::new(index, pieces)).collect();
        let outline = Outline::of(&words);
        let argument = |(index, pieces): (usize, Vec<Piece>)| Argument {
            refuses_options: !allow_options && outline.may_be_option(&words, index),
            opened_by_perl: outline.is_opened_by_perl(&words, index),
            pieces,
        };
        Self { arguments: parsed.into_iter().enumerate().map(argument).collect(), columns: columns.to_vec() }
    }

    /// If not, the item belongs on standard input.
    pub fn has_item(&self) -> bool {
        self.arguments.iter().any(Argument::has_item)
    }

    /// `None` for a blank line among objects, which is skipped as an empty row of a table is.
    pub fn values(&self, item: &[u8]) -> Result<Option<Values>, UnsafeItem> {
        let fields = if self.columns.is_empty() { Some(Vec::new()) } else { fields::values(item, &self.columns)? };
        let Some(fields) = fields else { return Ok(None) };
        let value = |argument: &Argument| argument.has_item().then(|| argument.fill(item, &fields)).transpose();
        self.arguments.iter().map(value).collect::<Result<_, _>>().map(|values| Some(Values(values)))
    }

    /// The program and its arguments. A word with a placeholder comes once for each item.
    pub fn fill(&self, items: &[&Values]) -> Vec<OsString> {
        let words = self.arguments.iter().enumerate().map(|(index, argument)| match &argument.pieces[..] {
            [] => vec![OsString::new()],
            [Piece::Text(text)] => vec![OsString::from_vec(text.clone())],
            _ => items.iter().filter_map(|values| values.0[index].clone()).collect(),
        });
        words.flatten().collect()
    }
}

impl Argument {
    fn has_item(&self) -> bool {
        self.pieces.iter().any(Piece::is_placeholder)
    }

    fn fill(&self, item: &[u8], fields: &[String]) -> Result<OsString, UnsafeItem> {
        let join = |pieces: &[Piece]| {
            let parts = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => &text[..],
                Piece::Item => item,
                Piece::Column(index) => fields[*index].as_bytes(),
            });
            parts.collect::<Vec<_>>().concat()
        };
        let (leading, filled) =
            (self.pieces.iter().take_while(|piece| piece.is_placeholder()).count(), join(&self.pieces));
        // An empty value leaves the beginning to what follows it.
        if self.refuses_options && leading > 0 && filled.starts_with(b"-") && !is_number(&join(&self.pieces[..leading]))
        {
            return Err(UnsafeItem::Option);
        }
        if self.opened_by_perl
            && matches!(filled.trim_ascii(), [b'|' | b'<' | b'>', ..] | [b'+', b'<' | b'>', ..] | [.., b'|'])
        {
            return Err(UnsafeItem::PerlOpen);
        }
        Ok(OsString::from_vec(filled))
    }
}

/// Rust also parses `-inf` and `-nan`, which are clusters of options to most programs.
fn is_number(item: &[u8]) -> bool {
    item.iter().any(u8::is_ascii_digit) && str::from_utf8(item).is_ok_and(|text| text.parse::<f64>().is_ok())
}

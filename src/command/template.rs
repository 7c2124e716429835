//! Puts an item into a command's arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::judge::Outline;
use super::word::{Piece, Word, pieces};

/// Why an item cannot be given to the command. No later attempt would fare better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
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
}

/// A command, parsed once and filled for each item.
#[derive(Clone, Debug)]
pub struct Template {
    arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
struct Argument {
    pieces: Vec<Piece>,
    refuses_options: bool,
    opened_by_perl: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Filled {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// If not, the item belongs on standard input.
    pub has_item: bool,
}

impl Template {
    pub fn new(command: &[impl AsRef<OsStr>], allow_options: bool) -> Self {
        let parsed: Vec<Vec<Piece>> = command.iter().map(|word| pieces(word.as_ref().as_bytes())).collect();
        let words: Vec<Word> = parsed.iter().enumerate().map(|(index, pieces)| Word::new(index, pieces)).collect();
        let outline = Outline::of(&words);
        let argument = |(index, pieces): (usize, Vec<Piece>)| Argument {
            refuses_options: !allow_options
                && pieces.first() == Some(&Piece::Item)
                && outline.may_be_option(&words, index),
            opened_by_perl: pieces.contains(&Piece::Item) && outline.is_opened_by_perl(&words, index),
            pieces,
        };
        Self { arguments: parsed.into_iter().enumerate().map(argument).collect() }
    }

    pub fn fill(&self, item: &[u8]) -> Result<Filled, UnsafeItem> {
        Ok(Filled {
            words: self.arguments.iter().map(|argument| argument.fill(item)).collect::<Result<_, _>>()?,
            has_item: self.arguments.iter().any(|argument| argument.pieces.contains(&Piece::Item)),
        })
    }
}

impl Argument {
    fn fill(&self, item: &[u8]) -> Result<OsString, UnsafeItem> {
        if self.refuses_options && item.starts_with(b"-") && !is_number(item) {
            return Err(UnsafeItem::Option);
        }
        let mut filled = Vec::new();
        for piece in &self.pieces {
            filled.extend_from_slice(match piece {
                Piece::Text(text) => text,
                Piece::Item => item,
            });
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

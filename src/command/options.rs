//! Reads one option of a known program. An option that is not known gets every reading that it could have.

use super::programs::{Operands, Program, lists};
use super::word::{ITEM, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Data,
    /// It holds or names code, or the item would choose the option.
    Code,
    /// It gives the program's script, which is then not an operand.
    Script,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The words that it takes, its own included.
    pub length: usize,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Flag,
    Attached,
    Value(Meaning),
    Pair,
}

/// `next` is the word after the option.
pub fn readings(program: &Program, option: &str, next: Option<&Word>) -> Vec<Reading> {
    let (name, has_value) = option.split_once('=').map_or((option, false), |(name, _)| (name, true));
    let is_long = option.starts_with("--") || !program.clusters || (name.len() > 2 && kind(program, name).is_some());
    if !is_long {
        return cluster(program, option, next);
    }
    match kind(program, name).or_else(|| abbreviated_code(program, name)) {
        _ if name.contains(ITEM) => vec![unknown(program)],
        Some(Kind::Value(meaning)) => vec![Reading { length: if has_value { 1 } else { 2 }, meaning }],
        Some(Kind::Pair) => vec![data(3)],
        Some(Kind::Attached) => vec![data(1)],
        Some(Kind::Flag) => vec![unknown(program)],
        None if has_value && matches!(program.operands, Operands::Script) => vec![unknown(program)],
        None if has_value || name.starts_with("--no-") => vec![data(1)],
        None => vec![data(1), data(2)],
    }
}

/// Letters after one dash, as in `-xvf FILE`.
fn cluster(program: &Program, option: &str, next: Option<&Word>) -> Vec<Reading> {
    let mut readings = Vec::new();
    for (at, letter) in option.char_indices().skip(1) {
        let is_last = at + letter.len_utf8() == option.len();
        let length = if is_last { 2 } else { 1 };
        match kind(program, &format!("-{letter}")) {
            _ if letter == ITEM => readings.push(unknown(program)),
            Some(Kind::Flag) => continue,
            Some(Kind::Value(meaning)) => readings.push(Reading { length, meaning }),
            // BSD's `sed -i` takes as a word of its own what GNU's wants attached.
            Some(Kind::Attached) if is_last && next.is_some_and(is_suffix) => readings.extend([data(1), data(2)]),
            Some(Kind::Attached) => readings.push(data(1)),
            Some(Kind::Pair) | None => {
                readings.push(data(length));
                continue;
            }
        }
        return readings;
    }
    readings.push(data(1));
    readings
}

fn kind(program: &Program, name: &str) -> Option<Kind> {
    let kinds = [
        (program.flags, Kind::Flag),
        (program.attached, Kind::Attached),
        (program.values, Kind::Value(Meaning::Data)),
        (program.pairs, Kind::Pair),
        (program.code, Kind::Value(Meaning::Code)),
        (program.script, Kind::Value(Meaning::Script)),
    ];
    kinds.into_iter().find(|(list, _)| lists(list, name)).map(|(_, kind)| kind)
}

/// getopt takes any beginning of a long option for the whole.
fn abbreviated_code(program: &Program, name: &str) -> Option<Kind> {
    let mut options = program.code.split_whitespace().chain(program.script.split_whitespace());
    (name.starts_with("--") && options.any(|option| option.starts_with(name))).then_some(Kind::Value(Meaning::Code))
}

fn is_suffix(word: &Word) -> bool {
    word.text.is_empty() || word.text.strip_prefix('.').is_some_and(|rest| rest.chars().all(char::is_alphanumeric))
}

fn data(length: usize) -> Reading {
    Reading { length, meaning: Meaning::Data }
}

/// One word that may hold an item only if the program runs no code of its caller's.
fn unknown(program: &Program) -> Reading {
    match program.operands {
        Operands::Data => data(1),
        _ => Reading { length: 1, meaning: Meaning::Code },
    }
}

//! Tells script text from names and prose, in the arguments of a program that is not known.

use super::programs::{self, lists};
use super::word::ITEM;

/// Their value is code, whatever it looks like.
const CODE_OPTIONS: &str = "--command --cmd --eval --exec --execute --sql -command -cmd -eval -exec";
/// Their value is code if it has more than one word.
const LIKELY_CODE_OPTIONS: &str = "-c -e -x --run --script --expr --expression eval exec";
const PROSE_OPTIONS: &str = "-m -am --message --title --subject --body --text --comment --description --label --name \
    --prompt --caption -metadata -H --header -o --output";
const SQL_VERBS: &str = "select insert update delete drop create alter call copy with truncate merge";

/// `before` is the word before `argument`, which holds an item.
pub fn looks_like_code(before: &str, argument: &str) -> bool {
    let (option, text) = match argument.split_once('=') {
        Some((option, value)) if option.starts_with('-') && !option.contains([' ', ITEM]) => (option, value),
        _ => (before, argument),
    };
    if lists(CODE_OPTIONS, option) || is_enclosed(text) {
        return true;
    }
    let words: Vec<&str> = text.split_whitespace().collect();
    let [first, rest @ ..] = words.as_slice() else { return false };
    if rest.is_empty() || lists(PROSE_OPTIONS, option) {
        return false;
    }
    let has_operator = text.contains([';', '|', '`', '<', '>', '$']) || text.contains("&&");
    let could_be_program = first.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "./_-".contains(c));
    let is_argument = |word: &&str| *word == ITEM.to_string() || (word.len() > 1 && word.starts_with(['-', '/', '.']));
    let has_own_argument = rest.iter().any(is_argument);
    has_operator
        || lists(LIKELY_CODE_OPTIONS, option)
        || lists(SQL_VERBS, &first.to_lowercase())
        || (could_be_program && (has_own_argument || (!first.contains('/') && programs::is_known(first))))
}

/// Whether an item stands in a string, a block or a call, which it could close.
fn is_enclosed(text: &str) -> bool {
    let opens_call = |before: &str| {
        let call = before.rsplit_once('(').filter(|(_, arguments)| !arguments.contains(')'));
        call.is_some_and(|(name, _)| {
            name.is_empty() || name.ends_with(|c: char| c.is_alphanumeric() || "$(_".contains(c))
        })
    };
    text.match_indices(ITEM).any(|(at, _)| {
        let (before, after) = text.split_at(at);
        let pairs = [('"', '"'), ('\'', '\''), ('`', '`'), ('{', '}')];
        pairs.iter().any(|&(open, close)| before.contains(open) && after.contains(close))
            || (opens_call(before) && after.contains(')'))
    })
}

//! Puts an item into a command's arguments.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The command's words with `item` for each `{}` and `{}` for each `{{}}`, and whether the item was used.
pub fn fill(command: &[OsString], item: &[u8]) -> (Vec<OsString>, bool) {
    let mut used = false;
    let fill_word = |word: &OsString| {
        let (mut rest, mut filled) = (word.as_bytes(), Vec::with_capacity(word.len()));
        while let Some((&first, after_first)) = rest.split_first() {
            rest = if let Some(after) = rest.strip_prefix(b"{{}}") {
                filled.extend_from_slice(b"{}");
                after
            } else if let Some(after) = rest.strip_prefix(b"{}") {
                filled.extend_from_slice(item);
                used = true;
                after
            } else {
                filled.push(first);
                after_first
            };
        }
        OsString::from_vec(filled)
    };
    (command.iter().map(fill_word).collect(), used)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[&str]) -> Vec<OsString> {
        words.iter().map(OsString::from).collect()
    }

    #[test]
    fn the_item_replaces_each_pair_of_braces_and_is_not_searched_itself() {
        let (filled, used) = fill(&words(&["cp", "{}", "out/{}.{}", "{{}}"]), b"a {} $b");
        assert_eq!(filled, words(&["cp", "a {} $b", "out/a {} $b.a {} $b", "{}"]));
        assert!(used);
    }

    #[test]
    fn a_literal_pair_does_not_use_the_item() {
        assert_eq!(fill(&words(&["jq", "{{}}", "{a}"]), b"x"), (words(&["jq", "{}", "{a}"]), false));
    }
}

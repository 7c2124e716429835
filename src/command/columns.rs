//! Finds a column that a command does not use, and a name in braces that was meant to be one.

use super::word::{Piece, column_key, pieces};

/// Shorter names differ by one letter all too often.
const SHORTEST_MISSPELLING: usize = 4;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ColumnMistake {
    #[error(
        "no argument of the command uses the column {column:?}; write {{{column}}} in one, or take it off the list"
    )]
    Unused { column: String },
    #[error("no argument of the command uses the column {column:?}; did you mean {{{column}}} for {written}?")]
    NearMiss { column: String, written: String },
    #[error("the command has {written}, which is no column and would stay as it is; did you mean {{{column}}}?")]
    Misspelled { column: String, written: String },
}

pub fn check_columns(command: &[impl AsRef<str>], columns: &[String]) -> Result<(), ColumnMistake> {
    let pieces: Vec<Piece> = command.iter().flat_map(|word| pieces(word.as_ref().as_bytes(), columns)).collect();
    let keys: Vec<String> = columns.iter().map(|column| column_key(column)).collect();
    let is_used = |key: &String| pieces.iter().any(|piece| matches!(piece, Piece::Column(at) if keys[*at] == *key));
    let distance = |name: &str, key: &str| strsim::osa_distance(&column_key(name), key);

    if let Some((column, key)) = columns.iter().zip(&keys).find(|(_, key)| !is_used(key)) {
        let names = command.iter().flat_map(|word| in_braces(word.as_ref()));
        let candidates = names.filter(|(name, _)| column_key(name) == *key || !keys.contains(&column_key(name)));
        let nearest = candidates.map(|(name, written)| (distance(name, key), written)).min();
        return Err(match nearest.filter(|(distance, _)| *distance <= key.chars().count().div_ceil(2)) {
            Some((_, written)) => ColumnMistake::NearMiss { column: column.clone(), written: written.into() },
            None => ColumnMistake::Unused { column: column.clone() },
        });
    }
    // In a script, a format or a URL's template, braces may be the program's own.
    let plain = command.iter().map(AsRef::as_ref).filter(|word| !word.contains(['$', '%', '(', '"', '\'', '\n']));
    for (name, written) in plain.flat_map(in_braces).filter(|(name, _)| !keys.contains(&column_key(name))) {
        let is_near = |key: &String| key.chars().count() >= SHORTEST_MISSPELLING && distance(name, key) == 1;
        if let Some(at) = keys.iter().position(is_near).filter(|_| !written.starts_with("{{")) {
            return Err(ColumnMistake::Misspelled { column: columns[at].clone(), written: written.into() });
        }
    }
    Ok(())
}

/// Each name in braces, bare and with its braces, which may be doubled.
fn in_braces(word: &str) -> impl Iterator<Item = (&str, &str)> {
    word.match_indices('{').filter_map(|(start, _)| {
        let end = start + 1 + word[start + 1..].find(['{', '}'])?;
        let doubled = usize::from(word[..start].ends_with('{') && word[end..].starts_with("}}"));
        (end > start + 1 && word[end..].starts_with('}'))
            .then(|| (&word[start + 1..end], &word[start - doubled..=end + doubled]))
    })
}

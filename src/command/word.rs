//! The placeholders in a command's words.

/// Stands for an item in a [`Word`]. No real argument can hold it.
pub const ITEM: char = '\0';

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Vec<u8>),
    Item,
}

/// `{}` is the item, and `{{}}` is a literal `{}`.
pub fn pieces(mut rest: &[u8]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix(b"{}") {
            pieces.push(Piece::Item);
            rest = after;
            continue;
        }
        let (text, after) = rest.strip_prefix(b"{{}}").map_or(rest.split_at(1), |after| (b"{}", after));
        match pieces.last_mut() {
            Some(Piece::Text(before)) => before.extend_from_slice(text),
            _ => pieces.push(Piece::Text(text.to_vec())),
        }
        rest = after;
    }
    pieces
}

/// A word as its program will see it, with [`ITEM`] for whatever an item supplies.
#[derive(Clone, Debug)]
pub struct Word {
    /// Its position in the command.
    pub index: usize,
    pub text: String,
}

impl Word {
    pub fn new(index: usize, pieces: &[Piece]) -> Self {
        let text = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => String::from_utf8_lossy(text).into_owned(),
            Piece::Item => ITEM.to_string(),
        });
        Self { index, text: text.collect() }
    }

    pub fn has_item(&self) -> bool {
        self.text.contains(ITEM)
    }

    /// For a program that fills a placeholder of its own with something that the item decides.
    pub fn with_item_for(&self, placeholder: &str) -> Self {
        Self { index: self.index, text: self.text.replace(placeholder, &ITEM.to_string()) }
    }
}

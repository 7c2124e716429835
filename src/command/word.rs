//! The placeholders in a command's words.

/// Stands for an item in a [`Word`]. No real argument can hold it.
pub const ITEM: char = '\0';

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Vec<u8>),
    Item,
    /// The item's field for the column with this number.
    Column(usize),
}

impl Piece {
    pub fn is_placeholder(&self) -> bool {
        !matches!(self, Self::Text(_))
    }
}

/// `{}` is the item, and `{NAME}` one of the `columns`. Doubled braces make either of them plain text.
pub fn pieces(mut rest: &[u8], columns: &[String]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        if let Some((piece, length)) = placeholder(rest, columns) {
            pieces.push(piece);
            rest = &rest[length..];
            continue;
        }
        let doubled = rest.strip_prefix(b"{").and_then(|inner| placeholder(inner, columns));
        let (text, after) = match doubled.map(|(_, length)| length) {
            Some(length) if rest.get(length + 1) == Some(&b'}') => (&rest[1..=length], &rest[length + 2..]),
            _ => rest.split_at(1),
        };
        match pieces.last_mut() {
            Some(Piece::Text(before)) => before.extend_from_slice(text),
            _ => pieces.push(Piece::Text(text.to_vec())),
        }
        rest = after;
    }
    pieces
}

/// The placeholder with which `text` begins, and its length.
fn placeholder(text: &[u8], columns: &[String]) -> Option<(Piece, usize)> {
    let inner = text.strip_prefix(b"{")?;
    let end = inner.iter().position(|byte| matches!(byte, b'{' | b'}')).filter(|end| inner[*end] == b'}')?;
    let piece = match str::from_utf8(&inner[..end]).ok()? {
        "" => Piece::Item,
        name => Piece::Column(columns.iter().position(|column| column_key(column) == column_key(name))?),
    };
    Some((piece, end + 2))
}

/// A column's name without what does not tell it from another: letter case, and spaces but one between words.
pub fn column_key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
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
            Piece::Item | Piece::Column(_) => ITEM.to_string(),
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

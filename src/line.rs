//! What it takes to be one line for the usual readers of Python, Node and Java.

use std::borrow::Cow;

/// Python's `splitlines` ends a line at each of these. Node's `readline` and Java's `Scanner` know some of them.
const LINE_BREAKS: [LineBreak; 10] = [
    LineBreak("\n", "a newline"),
    LineBreak("\r", "a carriage return (CR)"),
    LineBreak("\x0b", "a vertical tab (U+000B)"),
    LineBreak("\x0c", "a form feed (U+000C)"),
    LineBreak("\x1c", "a file separator (U+001C)"),
    LineBreak("\x1d", "a group separator (U+001D)"),
    LineBreak("\x1e", "a record separator (U+001E)"),
    LineBreak("\u{85}", "a next-line character (U+0085)"),
    LineBreak("\u{2028}", "a line separator (U+2028)"),
    LineBreak("\u{2029}", "a paragraph separator (U+2029)"),
];

/// A character that ends a line. It displays as its name, such as "a newline".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{1}")]
pub struct LineBreak(&'static str, &'static str);

/// The first character that keeps `item` from being one line.
pub fn line_break(item: &[u8]) -> Option<LineBreak> {
    let mut candidates = item.iter().enumerate().filter(|(_, byte)| matches!(byte, ..0x20 | 0xc2 | 0xe2));
    candidates.find_map(|(at, _)| LINE_BREAKS.into_iter().find(|end| item[at..].starts_with(end.0.as_bytes())))
}

/// Escapes the line breaks that JSON allows in a string. All JSON that prodcon writes for others passes through here.
pub fn escape_in_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() {
        return json.into();
    }
    ['\u{85}', '\u{2028}', '\u{2029}'].into_iter().fold(json.into(), |json, end| match json.contains(end) {
        true => json.replace(end, &format!("\\u{:04x}", u32::from(end))).into(),
        false => json,
    })
}

/// JSON on one line, with no line end.
pub fn to_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(if let Cow::Owned(escaped) = escape_in_json(&json) { escaped } else { json })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_break_is_found_and_none_is_left_in_json() {
        for end in LINE_BREAKS {
            let text = format!("é\\{}…\n", end.0);
            assert_eq!(line_break(text.as_bytes()), Some(end));
            let json = to_json(&text).unwrap();
            assert_eq!((line_break(json.as_bytes()), serde_json::from_str(&json).ok()), (None, Some(text)));
        }
        assert_eq!(line_break("a\tÅ…\u{a0}\u{2027}\0\x1f".as_bytes()), None);
        assert_eq!(line_break(b"\xff\xe2\x80"), None);
    }
}

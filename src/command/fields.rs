//! The values that an item, a JSON object, has for a command's columns.
//!
//! Only the fields that are used must be valid JSON. Python writes `NaN` for a missing number, which is none.

use super::UnsafeItem;
use super::word::column_key;

/// A field's name, and its value as it is written.
type Field<'a> = (String, &'a [u8]);

/// `None` for a blank line. A value that is no string stays as it was written, and null is empty.
pub fn values(item: &[u8], columns: &[String]) -> Result<Option<Vec<String>>, UnsafeItem> {
    let item = item.strip_prefix("\u{feff}".as_bytes()).unwrap_or(item).trim_ascii();
    if str::from_utf8(item).is_ok_and(|text| text.chars().all(|it| it.is_whitespace() || it == '\x1a')) {
        return Ok(None);
    }
    let fields = split_object(item).ok_or_else(|| why_no_object(item))?;
    let keys: Vec<String> = fields.iter().map(|(name, _)| column_key(name)).collect();
    let value = |column: &String| {
        let wanted = column_key(column);
        let mut alike: Vec<&Field> =
            fields.iter().zip(&keys).filter(|(_, key)| **key == wanted).map(|it| it.0).collect();
        if alike.iter().any(|(name, _)| name == column) {
            alike.retain(|(name, _)| name == column);
        }
        match alike[..] {
            [] => {
                let present = fields.iter().map(|(name, _)| name.clone()).collect();
                Err(UnsafeItem::MissingColumn { name: column.clone(), present })
            }
            [(_, value), ref others @ ..] if others.iter().all(|(_, other)| other == value) => {
                decode(value).map_err(|cause| UnsafeItem::BadValue { name: column.clone(), cause })
            }
            _ => Err(UnsafeItem::AmbiguousColumn(column.clone())),
        }
    };
    columns.iter().map(value).collect::<Result<_, _>>().map(Some)
}

fn decode(value: &[u8]) -> Result<String, String> {
    let text = str::from_utf8(value).map_err(|_| "it is not UTF-8; convert the file, for example with iconv")?;
    match (text, serde_json::from_str::<serde::de::IgnoredAny>(text)) {
        ("null", _) => Ok(String::new()),
        ("NaN" | "Infinity" | "-Infinity", _) => Err(format!("{text} is not JSON; write null or a string")),
        (_, Err(error)) => Err(error.to_string()),
        _ if text.starts_with('"') => serde_json::from_str(text)
            .map_err(|_| r"it has half of a surrogate pair, such as \ud83d, as text does that was cut short".into()),
        _ => Ok(text.into()),
    }
}

fn why_no_object(item: &[u8]) -> UnsafeItem {
    let is_member = item.starts_with(b"\"") && split_value(item).is_some_and(|(_, rest)| rest.starts_with(b":"));
    match item {
        [b'[' | b']' | b'}', ..] | [b'{'] | [b'{', .., b',' | b']'] => UnsafeItem::PartOfDocument,
        [b',', rest @ ..] if rest.trim_ascii().starts_with(b"{") => UnsafeItem::PartOfDocument,
        _ if is_member => UnsafeItem::PartOfDocument,
        [b'{', ..] => match serde_json::from_slice::<serde::de::IgnoredAny>(item) {
            Err(error) => UnsafeItem::BrokenObject(error.to_string()),
            Ok(_) => UnsafeItem::NoObject,
        },
        _ => UnsafeItem::NoObject,
    }
}

fn split_object(item: &[u8]) -> Option<Vec<Field<'_>>> {
    let (mut fields, mut rest) = (Vec::new(), item.strip_prefix(b"{")?.strip_suffix(b"}")?.trim_ascii());
    while !rest.is_empty() {
        let (name, after) = split_value(rest).filter(|(name, _)| name.starts_with(b"\""))?;
        let (value, after) = split_value(after.strip_prefix(b":")?.trim_ascii_start())?;
        // A name that is no text equals that of no column.
        fields.push((serde_json::from_slice(name).unwrap_or_else(|_| char::REPLACEMENT_CHARACTER.into()), value));
        rest = if after.is_empty() { after } else { after.strip_prefix(b",")?.trim_ascii_start() };
    }
    Some(fields)
}

/// The string, word or pair of brackets with which `text` begins, and what follows after any spaces.
fn split_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match *text.get(at)? {
            b'"' => {
                at += 1;
                while *text.get(at)? != b'"' {
                    at += if text[at] == b'\\' { 2 } else { 1 };
                }
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.checked_sub(1)?,
            _ if depth > 0 => {}
            _ => {
                at = text
                    .iter()
                    .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
                    .count()
                    .checked_sub(1)?
            }
        }
        at += 1;
        if depth == 0 {
            return Some((&text[..at], text[at..].trim_ascii_start()));
        }
    }
}

//! Records as bytes: a format byte, and then the record in CBOR, as an array of its fields by number.

use minicbor::{Decode, Encode};

use super::format1;
use super::records::{Key, Ledger, Node};
use super::writers::WRITER;

pub const FORMAT: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format {0}, and this prodcon reads formats up to {FORMAT}; use a newer prodcon")]
    Unknown(u8),
    #[error(
        "it holds what a newer prodcon has stored, and this one would drop that; use the operator's version of prodcon"
    )]
    NewerWriter,
    #[error("it is damaged")]
    Damaged,
}

pub fn encode(record: &impl Encode<()>) -> Vec<u8> {
    let mut data = Vec::with_capacity(256);
    data.push(FORMAT);
    // Writing to a vector cannot fail.
    let _ = minicbor::encode(record, &mut data);
    data
}

fn decode<'b, T: Decode<'b, ()>>(data: &'b [u8]) -> Result<T, FormatError> {
    match data.split_first() {
        Some((&FORMAT, body)) => minicbor::decode(body).map_err(|_| FormatError::Damaged),
        Some((&other, _)) => Err(FormatError::Unknown(other)),
        None => Err(FormatError::Damaged),
    }
}

impl Ledger {
    /// A ledger of format 1 can be looked at, and must be migrated before it is changed.
    pub fn decode(data: &[u8]) -> Result<Self, FormatError> {
        let ledger: Self = match data {
            [1, body @ ..] => format1::ledger(body).ok_or(FormatError::Damaged)?,
            _ => decode(data)?,
        };
        if ledger.oldest_writer > WRITER { Err(FormatError::NewerWriter) } else { Ok(ledger) }
    }

    pub fn needs_migration(&self) -> bool {
        self.oldest_writer == format1::WRITER
    }
}

impl Node {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Chunk(chunk) => encode(&**chunk),
            Self::Page(lengths) => encode(lengths),
            Self::Bucket(keys) => encode(keys),
            Self::Dead(item) => encode(item),
            Self::Segment(segment) => encode(&**segment),
            Self::Member(member) => encode(member),
            Self::Report(report) => encode(report),
            Self::Cursor(cursor) => encode(cursor),
            Self::Journal(journal) => encode(journal),
            Self::Upstream(ledger) => encode(&**ledger),
            Self::Marker => Vec::new(),
        }
    }

    pub fn decode(key: &Key, data: &[u8]) -> Result<Self, FormatError> {
        if let ([1, body @ ..], false) = (data, matches!(key, Key::Upstream(_))) {
            return format1::node(key, body).ok_or(FormatError::Damaged);
        }
        Ok(match key {
            Key::Chunk(_) => Self::Chunk(std::sync::Arc::new(decode(data)?)),
            Key::Page(_) => Self::Page(decode(data)?),
            Key::Segment(_) | Key::Part(..) => Self::Segment(std::sync::Arc::new(decode(data)?)),
            Key::Bucket(_) => Self::Bucket(decode(data)?),
            Key::Dead(_) => Self::Dead(decode(data)?),
            Key::Member(_) | Key::Lost(_) => Self::Member(decode(data)?),
            Key::Report(_) => Self::Report(decode(data)?),
            Key::Cursor(_) => Self::Cursor(decode(data)?),
            Key::Journal => Self::Journal(decode(data)?),
            Key::Upstream(_) => Self::Upstream(Box::new(Ledger::decode(data)?)),
            Key::Alive(_) | Key::Barrier => Self::Marker,
        })
    }
}

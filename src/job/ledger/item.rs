//! Items as they are stored, and where.

use std::fmt;

use bytes::Bytes;
use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lane::Lane;
use super::member_id::MemberId;

/// An item in its envelope.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Item {
    /// From 1, in the order accepted.
    #[n(0)]
    pub id: u64,
    #[cbor(n(1), with = "byte_string")]
    pub data: Bytes,
    /// It came as a line, and `data` lacks the line end.
    #[n(2)]
    pub is_line: bool,
    /// `None` until an attempt fails or is cut off.
    #[n(3)]
    pub history: Option<Box<History>>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct History {
    #[n(0)]
    pub failures: u32,
    #[n(1)]
    pub crashes: Vec<Charge>,
    /// It must not start before this time.
    #[n(2)]
    pub due: u64,
    /// The index of the consumer on which its last attempt failed.
    #[n(3)]
    pub failed_on: Option<u32>,
    /// Kept only for a dead item.
    #[n(4)]
    pub last_failure: Option<Failure>,
    /// It was in a batch that failed, and joins no larger one than this.
    #[n(5)]
    pub batch_limit: Option<u32>,
    /// How often its command has said "not now".
    #[cbor(n(6), default)]
    pub postponements: u32,
}

impl Item {
    pub fn failures(&self) -> u32 {
        self.history.as_ref().map_or(0, |history| history.failures)
    }

    pub fn batch_limit(&self) -> Option<u32> {
        self.history.as_ref()?.batch_limit
    }

    pub fn due(&self) -> u64 {
        self.history.as_ref().map_or(0, |history| history.due)
    }

    pub(super) fn history(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }

    /// Its size in the store, at most.
    pub(super) fn stored_bytes(&self) -> usize {
        let of_history =
            |history: &History| 44 + 20 * history.crashes.len() + history.last_failure.as_ref().map_or(0, Failure::len);
        20 + self.data.len() + self.history.as_deref().map_or(0, of_history)
    }
}

/// Items that joined a lane together, stored as one znode that never changes.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Chunk {
    #[n(0)]
    pub items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct ChunkId {
    #[n(0)]
    pub lane: Lane,
    #[n(1)]
    pub number: u64,
}

/// Where an item stays until it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Place {
    #[n(0)]
    pub chunk: ChunkId,
    #[n(1)]
    pub offset: u16,
}

impl Place {
    pub fn is_redelivery(self) -> bool {
        self.chunk.lane.has_started_items()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Charge {
    /// The worker died, and its sidecar saw it.
    #[n(0)]
    Worker,
    /// The sidecar's session ended. If the member joins again, it was only cut off, and this charge no longer counts.
    #[n(1)]
    Session {
        #[n(0)]
        member: MemberId,
        #[n(1)]
        life: u32,
    },
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Failure {
    #[n(0)]
    pub reason: String,
    #[n(1)]
    pub exit_code: Option<i32>,
    /// The tail of the command's standard error, or of its standard output if that is all that it has printed.
    #[n(2)]
    pub stderr: String,
}

impl Failure {
    const MAX_REASON: usize = 512;
    pub const MAX_STDERR: usize = 1024;

    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub fn timed_out(limit: std::time::Duration) -> Self {
        Self::new(format!("timed out after {}", humantime::format_duration(limit)))
    }

    pub fn stopped() -> Self {
        Self::new("stopped on request")
    }

    pub fn result_too_large() -> Self {
        Self::new(
            "its result is larger than the limit of 256 KiB; write large output to a file or a bucket, and print its name",
        )
    }

    /// Some programs print their errors on standard output, and then that is all there is to go by.
    pub fn or_output(self, stdout: &[u8]) -> Self {
        let tail = String::from_utf8_lossy(&stdout[stdout.len().saturating_sub(Self::MAX_STDERR)..]);
        if self.stderr.trim().is_empty() { Self { stderr: tail.into_owned(), ..self } } else { self }
    }

    /// The same, cut to the size that is stored.
    pub fn shortened(&self) -> Self {
        let stderr = self.stderr.trim_end();
        let from = stderr.ceil_char_boundary(stderr.len().saturating_sub(Self::MAX_STDERR));
        Self {
            reason: self.reason[..self.reason.floor_char_boundary(Self::MAX_REASON)].to_owned(),
            exit_code: self.exit_code,
            stderr: stderr[from..].to_owned(),
        }
    }

    pub(super) fn len(&self) -> usize {
        12 + self.reason.len() + self.stderr.len()
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        if self.stderr.is_empty() { Ok(()) } else { write!(f, ": {}", self.stderr) }
    }
}

pub(super) mod byte_string {
    use bytes::Bytes;
    use minicbor::{Decoder, Encoder};

    pub fn encode<C, W: minicbor::encode::Write>(
        data: &Bytes,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        encoder.bytes(data)?.ok()
    }

    pub fn decode<C>(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Bytes, minicbor::decode::Error> {
        decoder.bytes().map(Bytes::copy_from_slice)
    }
}

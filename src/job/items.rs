//! Some of a job's items with their text, for observers.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{ChunkId, Failure, Item, Key, MemberId, Node, Place, View};
use super::{Job, MAX_REQUEST_BYTES, Result};

/// So many items of each kind are shown where nobody has asked for more, each with so many bytes.
pub const SAMPLE: Listing = Listing { items: 12, bytes_each: 200 };
pub const NONE: Listing = Listing { items: 0, bytes_each: 0 };
pub const WHOLE: Listing = Listing { items: 10_000, bytes_each: usize::MAX };

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub items: usize,
    pub bytes_each: usize,
}

/// An item's bytes in JSON: as text if they are UTF-8, and otherwise in base 64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum Payload {
    #[serde(rename = "item")]
    Text(String),
    #[serde(rename = "itemBase64")]
    Base64(String),
}

impl From<&[u8]> for Payload {
    fn from(data: &[u8]) -> Self {
        str::from_utf8(data).map_or_else(|_| Self::Base64(BASE64_STANDARD.encode(data)), |text| Self::Text(text.into()))
    }
}

impl Payload {
    fn shortened(self, bytes: usize) -> Self {
        let cut = |text: String| {
            if text.len() > bytes { text[..text.floor_char_boundary(bytes)].to_owned() + "…" } else { text }
        };
        match self {
            Self::Text(text) => Self::Text(cut(text)),
            Self::Base64(text) => Self::Base64(cut(text)),
        }
    }
}

impl std::fmt::Display for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Base64(text) => write!(f, "(base 64) {text}"),
        }
    }
}

/// An item in work or in backoff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenItem {
    pub id: u64,
    #[serde(flatten)]
    pub payload: Payload,
    /// `None` in backoff.
    pub pod: Option<String>,
    /// The one in work, or the next.
    pub attempt: u32,
    /// Since its attempt started.
    pub age_seconds: Option<u64>,
    /// Until its backoff ends.
    pub due_in_seconds: Option<u64>,
}

/// A dead item, with its text cut short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DeadSample {
    /// From 1, in the order accepted.
    pub id: u64,
    /// Its first 200 bytes.
    pub item: String,
    /// Why its last attempt failed.
    pub reason: String,
    /// The last that its command printed.
    pub output: String,
}

/// An attempt at an item, as its member's records show it.
struct Attempt {
    member: MemberId,
    serial: u64,
    place: Place,
    pod: String,
    since: Option<u64>,
}

/// The attempts in work, oldest first.
fn attempts(view: &View) -> Vec<Attempt> {
    let members = view.consumers.iter().filter_map(|id| view.member(*id).zip(view.report(*id)));
    let of_members = members.flat_map(|(member, report)| {
        let started = member.claims.range(..=member.started.max(report.started));
        let open =
            started.filter(|(serial, _)| !report.acked.contains(serial) && !report.setbacks.contains_key(serial));
        open.map(|(&serial, claim)| {
            let since = report.start_times.range(..=serial).next_back().map(|(_, at)| *at);
            Attempt { member: member.identity.id, serial, place: claim.place, pod: member.identity.pod.clone(), since }
        })
    });
    let mut attempts: Vec<Attempt> = of_members.collect();
    attempts.sort_by_key(|attempt| (attempt.since, attempt.place));
    attempts
}

/// Reads items by their places, and keeps the last chunk. One that has gone meanwhile has been answered.
struct Reader<'j> {
    job: &'j Job,
    last: Option<(ChunkId, Option<Node>)>,
}

impl<'j> Reader<'j> {
    fn new(job: &'j Job) -> Self {
        Self { job, last: None }
    }

    async fn chunk(&mut self, id: ChunkId) -> Result<&[Item]> {
        if self.last.as_ref().is_none_or(|(last, _)| *last != id) {
            self.last = Some((id, self.job.store.load_one(&Key::Chunk(id)).await?));
        }
        Ok(if let Some((_, Some(Node::Chunk(chunk)))) = &self.last { &chunk.items } else { &[] })
    }

    async fn item(&mut self, place: Place) -> Result<Option<&Item>> {
        Ok(self.chunk(place.chunk).await?.get(usize::from(place.offset)))
    }
}

impl Job {
    /// Those in work, oldest first, and then those in backoff. Each kind ends with a reply's worth of bytes.
    pub(super) async fn open_items(&self, view: &View, listing: Listing) -> Result<Vec<OpenItem>> {
        let (mut reader, now) = (Reader::new(self), self.store.now());
        let open = |item: &Item| OpenItem {
            id: item.id,
            payload: Payload::from(&item.data[..]).shortened(listing.bytes_each),
            pod: None,
            attempt: item.failures() + 1,
            age_seconds: None,
            due_in_seconds: None,
        };
        let (mut in_work, mut bytes) = (Vec::new(), 0);
        for Attempt { place, pod, since, .. } in attempts(view).into_iter().take(listing.items) {
            let Some(item) = reader.item(place).await? else { continue };
            bytes += item.data.len();
            let age_seconds = since.map(|since| now.saturating_sub(since) / 1000);
            in_work.push(OpenItem { pod: Some(pod), age_seconds, ..open(item) });
            if bytes >= MAX_REQUEST_BYTES {
                break;
            }
        }

        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for (&lane, queue) in
            view.ledger.lanes.iter().filter(|(lane, queue)| lane.has_started_items() && queue.items > 0)
        {
            for number in queue.head..queue.tail {
                if waiting.len() >= listing.items || bytes >= MAX_REQUEST_BYTES {
                    break;
                }
                let skipped = if number == queue.head { queue.offset.into() } else { 0 };
                for item in reader.chunk(ChunkId { lane, number }).await?.iter().skip(skipped) {
                    bytes += item.data.len();
                    waiting.push(OpenItem {
                        due_in_seconds: Some(item.due().saturating_sub(now).div_ceil(1000)),
                        ..open(item)
                    });
                }
            }
        }
        waiting.sort_by_key(|item| item.id);
        waiting.truncate(listing.items);
        Ok([in_work, waiting].concat())
    }

    pub(super) async fn dead_sample(&self) -> Result<Vec<DeadSample>> {
        let ids = self.dead_ids().await?;
        let sample = self.dead_items(&ids[..ids.len().min(SAMPLE.items)]).await?.into_iter().map(|dead| {
            let Failure { reason, stderr, .. } = dead.failure;
            let item = Payload::from(&dead.data[..]).shortened(SAMPLE.bytes_each).to_string();
            DeadSample { id: dead.id, item, reason, output: stderr }
        });
        Ok(sample.collect())
    }

    /// The member that works on this item, and its claim's serial.
    pub async fn attempt_at(&self, id: u64) -> Result<Option<(MemberId, u64)>> {
        let (mut reader, mut attempts) = (Reader::new(self), attempts(&self.read_members().await?.0));
        attempts.sort_by_key(|attempt| attempt.place);
        for attempt in attempts {
            if reader.item(attempt.place).await?.is_some_and(|item| item.id == id) {
                return Ok(Some((attempt.member, attempt.serial)));
            }
        }
        Ok(None)
    }
}

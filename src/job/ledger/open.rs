//! Items and results that a commit has taken in and not yet written as a node.

use std::collections::BTreeMap;

use super::item::{Chunk, Item};
use super::lane::Lane;
use super::results::{Entry, Part, Segment};

/// A consumer that is granted one item of a chunk reads all of it, so chunks are small.
pub const CHUNK_BYTES: usize = 8 * 1024;
/// A reader holds a few segments with their parts at once, and one commit deletes a segment with all its parts.
const SEGMENT_BYTES: u64 = 128 * 1024;

/// At most one for each lane, with its bytes.
#[derive(Default)]
pub struct OpenChunks(BTreeMap<Lane, (Chunk, usize)>);

impl OpenChunks {
    pub fn bytes(&self) -> usize {
        self.0.values().map(|(_, bytes)| bytes).sum()
    }

    /// Where in the lane's open chunk the item would go. `None` if it does not fit there.
    pub fn offset_for(&self, lane: Lane, item: &Item) -> Option<u16> {
        let Some((chunk, bytes)) = self.0.get(&lane) else { return Some(0) };
        (bytes + item.stored_bytes() <= CHUNK_BYTES).then_some(chunk.items.len() as u16)
    }

    pub fn push(&mut self, lane: Lane, item: Item) {
        let (chunk, bytes) = self.0.entry(lane).or_default();
        *bytes += item.stored_bytes();
        chunk.items.push(item);
    }

    pub fn first_lane(&self) -> Option<Lane> {
        self.0.keys().next().copied()
    }

    pub fn take(&mut self, lane: Lane) -> Option<Chunk> {
        self.0.remove(&lane).map(|(chunk, _)| chunk)
    }
}

#[derive(Default)]
pub struct OpenSegment {
    segment: Segment,
    inline_bytes: u64,
    part_bytes: u64,
}

impl OpenSegment {
    /// Without its parts, which are stored already.
    pub fn inline_bytes(&self) -> usize {
        self.inline_bytes as usize
    }

    pub fn is_full(&self) -> bool {
        self.inline_bytes + self.part_bytes >= SEGMENT_BYTES
    }

    pub fn push_entry(&mut self, entry: Entry) {
        self.inline_bytes += entry.bytes();
        self.segment.entries.push(entry);
    }

    pub fn push_part(&mut self, part: Part) {
        self.part_bytes += part.bytes;
        self.segment.parts.push(part);
    }

    pub fn take(&mut self) -> Option<Segment> {
        Some(std::mem::take(self).segment).filter(|segment| *segment != Segment::default())
    }
}

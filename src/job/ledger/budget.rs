//! How much one commit may do. ZooKeeper limits its bytes, and those who wait for the mutex limit its round trips.
//!
//! Each stage has its own bound, above that of the stage before, so that none crowds out the next. What does not fit is
//! left for the next commit.

use std::cell::Cell;

use super::item::Item;
use super::records::Node;
use super::results::Entry;
use crate::job::COMMIT_ITEM_BYTES;

/// The path, ACL and framing of one operation, at most.
const OPERATION_BYTES: usize = 400;
/// One entry that names an item or a chunk, at most.
const REFERENCE_BYTES: usize = 24;
/// The same with a start time.
const CLAIM_BYTES: usize = REFERENCE_BYTES + 10;
const KEY_BYTES: usize = 32;

/// A stage stops once the commit has so many bytes, or has used a record of so late a round of reads.
#[derive(Clone, Copy)]
pub struct Bound {
    bytes: usize,
    round: u8,
}

pub const SETTLING: Bound = Bound { bytes: 256 * 1024, round: 5 };
pub const STORING: Bound = Bound { bytes: COMMIT_ITEM_BYTES, round: 9 };
/// One more member's record and a full journal then still fit ZooKeeper's request of 1 MiB.
pub const GRANTING: Bound = Bound { bytes: 780 * 1024, round: 13 };

#[derive(Default)]
pub struct Budget {
    written: usize,
    round: Cell<u8>,
}

impl Budget {
    /// Counts a write, or a delete, in place of an `earlier` one of the same record.
    pub fn count_write(&mut self, node: Option<&Node>, earlier: Option<Option<&Node>>) {
        self.written = self.written + bytes_of(node) - earlier.map_or(0, bytes_of);
    }

    pub fn count_read(&self, round: u8) {
        self.round.update(|latest| latest.max(round));
    }

    /// `more` are the bytes that no write has yet.
    pub fn bytes_left(&self, bound: Bound, more: usize) -> usize {
        if self.round.get() < bound.round { bound.bytes.saturating_sub(self.written + more) } else { 0 }
    }
}

pub fn bytes_of_references(count: usize) -> usize {
    REFERENCE_BYTES * count
}

/// Each may pin a chunk.
pub fn claims_in(bytes: usize) -> usize {
    bytes / (CLAIM_BYTES + REFERENCE_BYTES)
}

fn bytes_of(node: Option<&Node>) -> usize {
    OPERATION_BYTES
        + match node {
            Some(Node::Chunk(chunk)) => chunk.items.iter().map(Item::stored_bytes).sum(),
            Some(Node::Page(lengths)) => 3 * lengths.len(),
            Some(Node::Segment(segment)) => {
                2 * REFERENCE_BYTES * segment.parts.len()
                    + segment.entries.iter().map(Entry::bytes).sum::<u64>() as usize
            }
            Some(Node::Dead(item)) => item.stored_bytes(),
            Some(Node::Bucket(keys)) => KEY_BYTES * keys.len(),
            Some(Node::Member(member)) => CLAIM_BYTES * member.claims.len(),
            Some(Node::Cursor(cursor)) => 20 * cursor.marks.len(),
            Some(Node::Report(_) | Node::Journal(_) | Node::Upstream(_) | Node::Marker) | None => 0,
        }
}

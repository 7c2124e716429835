//! Items joining a lane, leaving it, and leaving the store.

use std::sync::Arc;

use super::open::CHUNK_BYTES;
use super::txn::Txn;
use super::*;

/// When one of several items has to be read, so many of their chunks are read with it.
const CHUNKS_READ_TOGETHER: usize = 64;

impl Txn<'_> {
    /// Where [`Self::enqueue`] will put this item.
    pub fn next_place(&self, lane: Lane, item: &Item) -> Place {
        let tail = self.ledger.lane(lane).tail;
        let (number, offset) = self.open_chunks.offset_for(lane, item).map_or((tail + 1, 0), |offset| (tail, offset));
        Place { chunk: ChunkId { lane, number }, offset }
    }

    /// Adds an item to a lane. It can be granted once [`Self::seal_chunks`] has been called.
    pub fn enqueue(&mut self, lane: Lane, item: Item) {
        if self.open_chunks.offset_for(lane, &item).is_none() {
            self.seal(lane);
        }
        self.open_chunks.push(lane, item);
        self.ledger.counts.buffered += 1;
    }

    pub fn seal_chunks(&mut self) {
        while let Some(lane) = self.open_chunks.first_lane() {
            self.seal(lane);
        }
    }

    fn seal(&mut self, lane: Lane) {
        let Some(chunk) = self.open_chunks.take(lane) else { return };
        let queue = self.ledger.lanes.entry(lane).or_default();
        let (number, length) = (queue.tail, chunk.items.len());
        if queue.items == 0 {
            queue.due = match self.ledger.settings.batch {
                Some(batch) if lane == Lane::Fresh => self.now + batch.wait.as_millis() as u64,
                _ => chunk.items.first().map_or(0, Item::due),
            };
        }
        queue.tail += 1;
        queue.items += length as u64;
        self.write(Key::Chunk(ChunkId { lane, number }), Node::Chunk(Arc::new(chunk)));
        if lane.is_indexed() {
            self.ledger.open_page.push(length as u16);
            if (number + 1).is_multiple_of(PAGE_CHUNKS) {
                let page = std::mem::take(&mut self.ledger.open_page);
                self.write(Key::Page(number / PAGE_CHUNKS), Node::Page(page));
            }
        }
    }

    /// Where a lane's next item is.
    pub fn head(&self, lane: Lane) -> Option<Place> {
        let queue = self.ledger.lane(lane);
        (queue.items > 0).then_some(Place { chunk: ChunkId { lane, number: queue.head }, offset: queue.offset })
    }

    /// Takes the item at a lane's [`head`](Self::head) out of the lane. Its chunk stays until it is vacated.
    pub fn dequeue(&mut self, place: Place) -> Result<(), Gap> {
        let (length, ChunkId { lane, number }) = (self.length_of(place.chunk)?, place.chunk);
        *self.ledger.pins.entry(place.chunk).or_default() += 1;
        let queue = self.ledger.lanes.entry(lane).or_default();
        queue.items -= 1;
        queue.offset += 1;
        if usize::from(queue.offset) >= length {
            (queue.head, queue.offset) = (number + 1, 0);
            if lane.is_indexed() && (number + 1).is_multiple_of(PAGE_CHUNKS) {
                self.delete(Key::Page(number / PAGE_CHUNKS));
            }
        }
        Ok(())
    }

    /// Lets go of a dequeued item's place. The chunk goes with its last item.
    pub fn vacate(&mut self, place: Place) {
        let pins = self.ledger.pins.entry(place.chunk).or_insert(1);
        *pins -= 1;
        if *pins == 0 {
            self.ledger.pins.remove(&place.chunk);
            if place.chunk.number < self.ledger.lane(place.chunk.lane).head {
                self.delete(Key::Chunk(place.chunk));
            }
        }
    }

    fn length_of(&self, id: ChunkId) -> Result<usize, Gap> {
        if !id.lane.is_indexed() {
            return Ok(self.chunk(id)?.items.len());
        }
        let page = id.number / PAGE_CHUNKS;
        let lengths = if page == self.ledger.lane(Lane::Fresh).tail / PAGE_CHUNKS {
            Some(&self.ledger.open_page)
        } else if let Some(Node::Page(lengths)) = self.get(Key::Page(page))? {
            Some(lengths)
        } else {
            None
        };
        let length = lengths.and_then(|lengths| lengths.get((id.number % PAGE_CHUNKS) as usize));
        length.map(|length| usize::from(*length)).ok_or(Gap::Absent(Key::Page(page)))
    }

    fn chunk(&self, id: ChunkId) -> Result<&Chunk, Gap> {
        if let Some(Node::Chunk(chunk)) = self.get(Key::Chunk(id))? {
            Ok(chunk)
        } else {
            Err(Gap::Absent(Key::Chunk(id)))
        }
    }

    pub fn item_at(&self, place: Place) -> Result<&Item, Gap> {
        self.chunk(place.chunk)?.items.get(usize::from(place.offset)).ok_or(Gap::Absent(Key::Chunk(place.chunk)))
    }

    /// Asks for a chunk, and if it has to be read, for some that are needed after it.
    pub fn require_chunk(&self, first: ChunkId, later: impl Iterator<Item = ChunkId>) -> Result<(), Gap> {
        if self.is_read(&Key::Chunk(first)) {
            return Ok(());
        }
        let counts = self.ledger.counts;
        let usual_item = (self.ledger.bytes / (counts.depth() + counts.dead).max(1)) as usize;
        let most = (CHUNKS_READ_TOGETHER * CHUNK_BYTES / usual_item.max(CHUNK_BYTES)).max(3);
        let mut keys = vec![Key::Chunk(first)];
        let mut later = later.map(Key::Chunk).filter(|key| !self.is_read(key));
        while keys.len() < most
            && let Some(key) = later.next()
        {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        Err(Gap::Unread(keys))
    }
}

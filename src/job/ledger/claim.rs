//! Items going out: retries that are due, then the rest in the order accepted.

use bytes::Bytes;

use super::txn::Txn;
use super::*;
use crate::job::{MAX_BACKOFF, MAX_CLAIMS, MAX_REQUEST_BYTES};

/// Bounds the ledger's size, since each pinned chunk has an entry there.
const MAX_PINS: usize = 8192;
const MAX_CHUNKS_READ_AHEAD: u64 = 64;

/// Where the next item would come from.
#[derive(Clone, Copy)]
enum Next {
    Lane(Lane, u64),
    Fresh,
}

impl Txn<'_> {
    pub fn claim(&mut self, max: usize) -> Result<Reply, Gap> {
        if self.ledger.outcome.is_some() {
            return Ok(Reply::Refused(Refusal::Over));
        }
        if self.ledger.gate.is_some() || self.ledger.settings.suspended {
            return Ok(Reply::Wait);
        }
        let (mut claims, mut bytes) = (Vec::new(), 0);
        while claims.len() < max && bytes < MAX_REQUEST_BYTES {
            let Some(next) = self.next_item()? else { break };
            let permitted = self.permitted();
            if permitted == 0 {
                // A suspect runs alone, so it needs no more than one permit.
                let wanted = if matches!(next, Next::Lane(Lane::SUSPECT, _)) { 0 } else { self.ledger.counts.buffered };
                self.starved = (self.starved + max - claims.len()).min(wanted.max(1) as usize);
                break;
            }
            let claimed = match next {
                Next::Lane(lane, position) => self.take_parked(lane, position)?,
                Next::Fresh => self.take_fresh(permitted.min(max - claims.len()))?,
            };
            bytes += claimed.data.len();
            claims.push(claimed);
        }
        Ok(if claims.is_empty() { Reply::Wait } else { Reply::Claims(claims) })
    }

    /// How many more items the permits allow this member.
    fn permitted(&mut self) -> usize {
        let holding = self.me.as_ref().map_or(0, |me| me.claims.len());
        let carried = *self.carried.get_or_insert(holding);
        // Items that are still running count against the retiring permits first.
        let by_leases = self.actor.and_then(|actor| actor.permits).map_or(usize::MAX, |permits| {
            permits.held.saturating_sub(carried.max(permits.retiring) + holding - carried)
        });
        // The leases alone would not count the items that began before there was a limit.
        let in_flight = self.ledger.counts.in_flight;
        let by_ledger =
            self.ledger.settings.permits.map_or(u64::MAX, |limit| u64::from(limit).saturating_sub(in_flight));
        by_leases.min(usize::try_from(by_ledger).unwrap_or(usize::MAX))
    }

    fn next_item(&mut self) -> Result<Option<Next>, Gap> {
        let Some(me) = &self.me else { return Ok(None) };
        // A member with a suspect holds nothing else, so its first claim tells.
        let with_suspect =
            me.claims.values().next().is_some_and(|claim| matches!(claim.place, Place::Lane(Lane::SUSPECT, _)));
        if with_suspect || me.claims.len() >= MAX_CLAIMS {
            return Ok(None);
        }
        let waiting = || self.ledger.lanes.iter().filter(|(_, span)| span.head < span.tail);
        if let Some((_, span)) = waiting().find(|(lane, _)| **lane == Lane::SUSPECT) {
            // Busy members take nothing new, so that one of them soon has its pod to spare.
            return Ok(me.claims.is_empty().then_some(Next::Lane(Lane::SUSPECT, span.head)));
        }
        self.require(waiting().map(|(lane, span)| Key::Retry(*lane, span.head)))?;
        let mut next_due = self.next_due;
        for (&lane, span) in waiting() {
            let key = Key::Retry(lane, span.head);
            let due = self.parked(key.clone())?.ok_or(Gap::Absent(key))?.due;
            // A time beyond the longest backoff comes from a wrong clock.
            if due <= self.now || due > self.now + 2 * MAX_BACKOFF.as_millis() as u64 {
                return Ok(Some(Next::Lane(lane, span.head)));
            }
            next_due = Some(next_due.map_or(due, |other| other.min(due)));
        }
        self.next_due = next_due;
        Ok((self.ledger.fresh > 0 && self.ledger.pins.len() < MAX_PINS).then_some(Next::Fresh))
    }

    fn take_parked(&mut self, lane: Lane, position: u64) -> Result<Claimed, Gap> {
        let place = Place::Lane(lane, position);
        let item = self.item_at(place)?;
        self.ledger.lanes.entry(lane).or_default().head += 1;
        self.ledger.counts.redelivered += 1;
        Ok(self.hold(place, item.id, item.failures + 1, item.data))
    }

    fn take_fresh(&mut self, wanted: usize) -> Result<Claimed, Gap> {
        let head = self.ledger.head;
        if !self.is_read(&Key::Chunk(head.chunk)) {
            self.require((head.chunk..head.chunk + self.chunks_for(wanted as u64)).map(Key::Chunk))?;
        }
        let chunk = self.chunk(head.chunk)?;
        let data = chunk.items.get(head.offset as usize).ok_or(Gap::Absent(Key::Chunk(head.chunk)))?.clone();
        self.ledger.head = if head.offset as usize + 1 == chunk.items.len() {
            Position { chunk: head.chunk + 1, offset: 0 }
        } else {
            Position { offset: head.offset + 1, ..head }
        };
        self.ledger.fresh -= 1;
        *self.ledger.pins.entry(head.chunk).or_default() += 1;
        Ok(self.hold(Place::Chunk(head), chunk.first_id + u64::from(head.offset), 1, data))
    }

    /// Guesses from the averages how many chunks hold the next `items`.
    fn chunks_for(&self, items: u64) -> u64 {
        let ledger = &self.ledger;
        let chunks = (ledger.next_chunk - ledger.head.chunk).max(1);
        let by_bytes = MAX_REQUEST_BYTES as u64 * chunks / ledger.bytes.max(1);
        (items * chunks).div_ceil(ledger.fresh).min(by_bytes).clamp(1, chunks.min(MAX_CHUNKS_READ_AHEAD))
    }

    fn hold(&mut self, place: Place, id: u64, attempt: u32, data: Bytes) -> Claimed {
        self.ledger.counts.buffered -= 1;
        self.ledger.counts.in_flight += 1;
        let serial = self.me.as_mut().map_or(0, |me| {
            me.next_serial += 1;
            me.claims.insert(me.next_serial, Claim { place, bytes: data.len() as u32 });
            me.next_serial
        });
        Claimed { serial, id, attempt, data }
    }

    pub fn item_at(&self, place: Place) -> Result<Parked, Gap> {
        let item = match place {
            Place::Lane(..) => self.parked(place.key())?.cloned(),
            Place::Chunk(Position { chunk, offset }) => {
                let chunk = self.chunk(chunk)?;
                let id = chunk.first_id + u64::from(offset);
                chunk.items.get(offset as usize).map(|data| Parked { id, data: data.clone(), ..Parked::default() })
            }
        };
        item.ok_or(Gap::Absent(place.key()))
    }
}

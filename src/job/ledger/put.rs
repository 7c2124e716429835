//! Items going in, and the cursors that keep a restarted writer from repeating them.

use bytes::Bytes;

use super::txn::Txn;
use super::*;
use crate::job::{Deduplicate, FailureReason, NoticeKind};
use crate::words;

/// Cursors of unfinished puts that are kept, so that those can be resumed.
const MAX_UNFINISHED_PUTS: usize = 1000;

impl Txn<'_> {
    pub fn put(&mut self, put: &Put) -> Result<Option<Reply>, Gap> {
        if self.puts_blocked {
            return Ok(None);
        }
        let mut cursor = put.writer.as_ref().map(|writer| self.cursor(&writer.source)).transpose()?;
        let mut repeats = 0;
        if let (Some(writer), Some(cursor)) = (&put.writer, &cursor) {
            let next = cursor.last().count;
            match put.sequence {
                _ if cursor.epoch != writer.epoch => return Ok(Some(Reply::Refused(Refusal::Superseded))),
                Some(first) if first > next => return Ok(Some(Reply::Refused(Refusal::SequenceGap { next }))),
                Some(first) => repeats = (next - first).min(put.items.len() as u64) as usize,
                None => {}
            }
        }
        if repeats == put.items.len() {
            return Ok(Some(Reply::Stored(Stored { count: repeats, duplicates: 0 })));
        }
        if let Some(refusal) = self.refuse_items(put.writer.as_ref().map(|writer| &writer.source)) {
            return Ok(Some(Reply::Refused(refusal)));
        }

        let Stored { count: stored, duplicates } = self.store(put.items.range(repeats..), put.lines)?;
        if let (Some(writer), Some(mut cursor), 1..) = (&put.writer, cursor.take(), stored) {
            // A writer that never takes its cursor never finishes it either.
            if self.get(Key::Cursor(writer.source.clone()))?.is_none() {
                self.list_put(&writer.source, true)?;
            }
            put.items.range(repeats..repeats + stored).for_each(|item| cursor.advance(item));
            self.write(Key::Cursor(writer.source.clone()), Node::Cursor(cursor));
        }
        self.puts_blocked = repeats + stored < put.items.len();
        if let Some(next) = put.items.get(repeats + stored) {
            self.fail_if_dead_items_leave_no_room(next)?;
            if repeats + stored == 0 && !self.has_space_for(next) {
                self.ledger.stop_gathering(self.now);
            }
        }
        Ok((repeats + stored > 0).then_some(Reply::Stored(Stored { count: repeats + stored, duplicates })))
    }

    pub fn put_dead(&mut self, put: &DeadPut) -> Result<Option<Reply>, Gap> {
        let (source, data) = (&put.writer.source, &put.data);
        let cursor = self.cursor(source)?;
        if cursor.epoch != put.writer.epoch {
            return Ok(Some(Reply::Refused(Refusal::Superseded)));
        }
        if cursor.last().count >= put.next {
            return Ok(Some(Reply::Done));
        }
        if let Some(refusal) = self.refuse_items(Some(source)) {
            return Ok(Some(Reply::Refused(refusal)));
        }
        // Its entry in the results must not come before those of older items that cannot start once the results are full.
        let would_overtake = self.ledger.settings.results.is_some() && self.ledger.lane(Lane::Fresh).items > 0;
        self.puts_blocked |= would_overtake || !self.has_bytes_for(data) || !self.has_room_for_items();
        if self.puts_blocked {
            return self.fail_if_dead_items_leave_no_room(data).map(|()| None);
        }
        let item = Item { id: self.ledger.counts.produced + 1, data: data.clone(), is_line: false, history: None };
        self.ledger.counts.produced += 1;
        self.ledger.bytes += data.len() as u64;
        self.mark_dead(self.actor.map_or("", |actor| &actor.identity.pod), item, put.failure.shortened())?;
        self.write(Key::Cursor(source.clone()), Node::Cursor(cursor.skipped_to(put.next)));
        Ok(Some(Reply::Done))
    }

    fn fail_if_dead_items_leave_no_room(&mut self, next: &Bytes) -> Result<(), Gap> {
        if self.ledger.counts.depth() > 0 || self.has_bytes_for(next) {
            return Ok(());
        }
        let message = format!("buffer.maxBytes is used up by {}", words::count(self.ledger.counts.dead, "dead item"));
        self.fail_of_dead_items(FailureReason::TooManyDead, message)
    }

    fn refuse_items(&self, source: Option<&Source>) -> Option<Refusal> {
        let ledger = &self.ledger;
        match source {
            Some(Source::Producer(index)) if ledger.finished.contains(index) => Some(Refusal::Finished),
            Some(Source::Producer(_)) => ledger.outcome.as_ref().map(|_| Refusal::Over),
            _ if ledger.settings.producers.is_some() => Some(Refusal::NotStanding),
            _ if ledger.closed => Some(Refusal::Closed),
            _ => ledger.outcome.as_ref().map(|_| Refusal::Over),
        }
    }

    /// An empty buffer takes any one item, or an item larger than maxBytes would wait for ever.
    fn has_bytes_for(&self, data: &Bytes) -> bool {
        self.ledger.bytes == 0 || self.ledger.bytes + data.len() as u64 <= self.ledger.settings.max_bytes
    }

    fn has_space_for(&self, data: &Bytes) -> bool {
        let ledger = &self.ledger;
        ledger.counts.depth() < ledger.settings.capacity && self.has_bytes_for(data) && !ledger.lacks_room_for_keys()
    }

    /// Stores or skips as many of the first items as the buffer and the commit have room for.
    fn store<'i>(&mut self, mut items: impl Iterator<Item = &'i Bytes> + Clone, is_line: bool) -> Result<Stored, Gap> {
        let mut stored = Stored::default();
        while let Some(data) = items.next() {
            let slots = self.ledger.settings.capacity.saturating_sub(self.ledger.counts.depth()) as usize;
            if !self.has_space_for(data) || !self.has_room_for_items() {
                break;
            }
            stored.count += 1;
            let item = Item { id: self.ledger.counts.produced + 1, data: data.clone(), is_line, history: None };
            // Duplicates take no slot, so with many of them this commit gets through more items, and needs their
            // buckets too.
            if !self.record_key(&item, items.clone().take(slots + stored.duplicates))? {
                stored.duplicates += 1;
                continue;
            }
            self.ledger.counts.produced += 1;
            self.ledger.bytes += data.len() as u64;
            self.enqueue(Lane::Fresh, item);
        }
        self.split_buckets()?;
        self.ledger.counts.duplicates += stored.duplicates as u64;
        if let (Some(mut me), produced @ 1..) = (self.actor_record()?.cloned(), stored.count - stored.duplicates) {
            me.produced += produced as u64;
            self.write_member(me);
        }
        Ok(stored)
    }

    /// Keeps the list of unfinished puts, and drops the cursor of the oldest when there are too many.
    fn list_put(&mut self, source: &Source, unfinished: bool) -> Result<(), Gap> {
        let Source::Put(hash) = *source else { return Ok(()) };
        let (puts, halves) = (&mut self.journal_mut()?.puts, ((hash >> 64) as u64, hash as u64));
        puts.retain(|other| *other != halves);
        puts.extend(unfinished.then_some(halves));
        if puts.len() > MAX_UNFINISHED_PUTS
            && let Some((high, low)) = puts.pop_front()
        {
            self.delete(Key::Cursor(Source::Put(u128::from(high) << 64 | u128::from(low))));
        }
        Ok(())
    }

    fn cursor(&self, source: &Source) -> Result<Cursor, Gap> {
        Ok(match self.get(Key::Cursor(source.clone()))? {
            Some(Node::Cursor(cursor)) => cursor.clone(),
            _ => Cursor::default(),
        })
    }

    pub fn move_cursor(&mut self, writer: &Writer, action: &CursorAction) -> Result<Option<Reply>, Gap> {
        let key = Key::Cursor(writer.source.clone());
        let mut cursor = self.cursor(&writer.source)?;
        match action {
            CursorAction::Read => return Ok(Some(Reply::Cursor(cursor))),
            _ if self.puts_blocked && *action == CursorAction::Finish => return Ok(None),
            CursorAction::Take => {
                if let Some(refusal) = self.refuse_items(Some(&writer.source)) {
                    return Ok(Some(Reply::Refused(refusal)));
                }
                self.list_put(&writer.source, true)?;
                cursor.epoch = writer.epoch;
            }
            // A finish whose reply was lost finds no cursor when it is sent again.
            CursorAction::Finish if self.get(key.clone())?.is_none() => return Ok(Some(Reply::Done)),
            _ if cursor.epoch != writer.epoch => return Ok(Some(Reply::Refused(Refusal::Superseded))),
            CursorAction::Rewind(count) => {
                let before = cursor.last().count;
                cursor.marks.retain(|mark| mark.count <= *count);
                let repeats_items = !matches!(self.ledger.settings.deduplicate, Some(Deduplicate::Always { .. }));
                if before > *count && repeats_items {
                    let message = format!(
                        "the input differs from that of the earlier run, which stored {before} items; \
                         all after the first {count} are stored again"
                    );
                    self.notice(NoticeKind::ProducerOutputChanged, message)?;
                }
            }
            CursorAction::Recovered(count) => {
                let message = format!(
                    "storing last what a failed run printed and no later run did: {}",
                    words::count(*count, "item")
                );
                self.notice(NoticeKind::ProducerOutputChanged, message)?;
            }
            CursorAction::Finish if self.open_upstream()?.is_some() => {
                return Ok(Some(Reply::Refused(Refusal::UpstreamReopened)));
            }
            CursorAction::Finish => {
                self.list_put(&writer.source, false)?;
                if let Source::Producer(index) = writer.source {
                    self.ledger.finished.insert(index);
                }
                self.delete(key);
                return Ok(Some(Reply::Done));
            }
        }
        self.write(key, Node::Cursor(cursor.clone()));
        Ok(Some(Reply::Cursor(cursor)))
    }
}

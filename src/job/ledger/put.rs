//! Items going in, and the cursors that keep a restarted writer from repeating them.

use std::sync::Arc;

use bytes::Bytes;

use super::txn::Txn;
use super::*;
use crate::job::{FailureReason, NoticeKind};

/// Every consumer that takes one item of a chunk reads all of it, so chunks are small.
const CHUNK_BYTES: usize = 16 * 1024;
const CHUNK_ITEMS: usize = 256;

impl Txn<'_> {
    pub fn put(&mut self, put: &Put) -> Result<Reply, Gap> {
        if self.puts_blocked {
            return Ok(Reply::Wait);
        }
        let mut cursor = put.writer.as_ref().map(|writer| self.cursor(&writer.source)).transpose()?;
        let mut repeats = 0;
        if let (Some(writer), Some(cursor)) = (&put.writer, &cursor) {
            let next = cursor.last().count;
            match put.sequence {
                _ if cursor.epoch != writer.epoch => return Ok(Reply::Refused(Refusal::Superseded)),
                Some(first) if first > next => return Ok(Reply::Refused(Refusal::SequenceGap { next })),
                Some(first) => repeats = (next - first).min(put.items.len() as u64) as usize,
                None => {}
            }
        }
        if repeats == put.items.len() {
            return Ok(Reply::Stored(repeats));
        }
        if let Some(refusal) = self.refuse_items(put.writer.as_ref().map(|writer| &writer.source)) {
            return Ok(Reply::Refused(refusal));
        }

        let stored = self.store(put.items.range(repeats..));
        if let (Some(writer), Some(mut cursor), 1..) = (&put.writer, cursor.take(), stored) {
            put.items.range(repeats..repeats + stored).for_each(|item| cursor.advance(item));
            self.write(Key::Cursor(writer.source.clone()), Node::Cursor(cursor));
        }
        self.puts_blocked = repeats + stored < put.items.len();
        if self.puts_blocked && self.ledger.counts.depth() == 0 && self.room() > 0 {
            let message = format!("{} dead items leave no room under buffer.maxBytes", self.ledger.counts.dead);
            self.fail_of_dead_items(FailureReason::TooManyDead, message)?;
        }
        Ok(if repeats + stored == 0 { Reply::Wait } else { Reply::Stored(repeats + stored) })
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

    /// Stores as many of the first items as the buffer and the commit have room for, and counts them.
    fn store<'i>(&mut self, items: impl Iterator<Item = &'i Bytes>) -> usize {
        let (mut chunk, mut chunk_bytes, mut stored) = (Vec::new(), 0, 0);
        for item in items {
            if !chunk.is_empty() && (chunk_bytes + item.len() > CHUNK_BYTES || chunk.len() == CHUNK_ITEMS) {
                self.append(std::mem::take(&mut chunk));
                chunk_bytes = 0;
            }
            let ledger = &self.ledger;
            // An empty buffer takes any one item, or an item larger than maxBytes would wait for ever.
            let fits = ledger.bytes == 0 || ledger.bytes + item.len() as u64 <= ledger.settings.max_bytes;
            if !fits || ledger.counts.depth() >= ledger.settings.capacity || self.room() == 0 {
                break;
            }
            self.ledger.counts.buffered += 1;
            self.ledger.bytes += item.len() as u64;
            chunk_bytes += item.len();
            chunk.push(item.clone());
            stored += 1;
        }
        if !chunk.is_empty() {
            self.append(chunk);
        }
        stored
    }

    fn append(&mut self, items: Vec<Bytes>) {
        let count = items.len() as u64;
        let chunk = Chunk { first_id: self.ledger.counts.produced + 1, items };
        self.write(Key::Chunk(self.ledger.next_chunk), Node::Chunk(Arc::new(chunk)));
        self.ledger.next_chunk += 1;
        self.ledger.counts.produced += count;
        self.ledger.fresh += count;
        if let Some(me) = &mut self.me {
            me.produced += count;
        }
    }

    fn cursor(&self, source: &Source) -> Result<Cursor, Gap> {
        Ok(match self.get(Key::Cursor(source.clone()))? {
            Some(Node::Cursor(cursor)) => cursor.clone(),
            _ => Cursor::default(),
        })
    }

    pub fn move_cursor(&mut self, writer: &Writer, action: &CursorAction) -> Result<Reply, Gap> {
        let key = Key::Cursor(writer.source.clone());
        let mut cursor = self.cursor(&writer.source)?;
        match action {
            CursorAction::Read => return Ok(Reply::Cursor(cursor)),
            _ if self.puts_blocked && *action == CursorAction::Finish => return Ok(Reply::Wait),
            CursorAction::Take => {
                if let Some(refusal) = self.refuse_items(Some(&writer.source)) {
                    return Ok(Reply::Refused(refusal));
                }
                cursor.epoch = writer.epoch;
            }
            // A finish whose reply was lost finds no cursor when it is sent again.
            CursorAction::Finish if self.get(key.clone())?.is_none() => return Ok(Reply::Done),
            _ if cursor.epoch != writer.epoch => return Ok(Reply::Refused(Refusal::Superseded)),
            CursorAction::Rewind(count) => {
                let before = cursor.last().count;
                cursor.marks.retain(|mark| mark.count <= *count);
                if before > *count {
                    let message = format!(
                        "the input differs from that of the earlier run, which stored {before} items; \
                         all after the first {count} are stored again"
                    );
                    self.notice(NoticeKind::ProducerOutputChanged, message)?;
                }
            }
            CursorAction::Finish => {
                if let Source::Producer(index) = writer.source {
                    self.ledger.finished.insert(index);
                }
                self.delete(key);
                return Ok(Reply::Done);
            }
        }
        self.write(key, Node::Cursor(cursor.clone()));
        Ok(Reply::Cursor(cursor))
    }
}

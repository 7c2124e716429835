//! Results joining the log, and leaving it.

use std::sync::Arc;

use bytes::Bytes;

use super::open::OpenSegment;
use super::txn::Txn;
use super::*;

/// So many segments are read together in order to be freed.
const FREED_TOGETHER: u64 = 32;

impl Txn<'_> {
    /// Logs all of a report's results at once, so that none is behind its acknowledgement.
    pub fn log_results(&mut self, member: &mut MemberRecord, report: &Report) {
        let mut new = report.results.clone();
        let Some(count @ 1..) = new.count.checked_sub(member.results_logged) else { return };
        new.drop_logged(member.results_logged);
        self.ledger.results.usual_bytes = new.bytes.saturating_sub(member.result_bytes) / count;
        (member.results_logged, member.result_bytes) = (new.count, new.bytes);
        for part in new.parts {
            self.segment_with_room().push_part(part);
        }
        new.entries.into_iter().for_each(|entry| self.log(entry));
    }

    /// Lets a reader in item order pass an item that has no result.
    pub fn log_no_result(&mut self, id: u64, fate: Fate) {
        if self.ledger.settings.results.is_some() {
            self.log(Entry { id, fate, item: Bytes::new(), result: Bytes::new() });
        }
    }

    fn log(&mut self, entry: Entry) {
        self.segment_with_room().push_entry(entry);
    }

    fn segment_with_room(&mut self) -> &mut OpenSegment {
        if self.open_segment.is_full() {
            self.seal_segment();
        }
        &mut self.open_segment
    }

    pub fn seal_segment(&mut self) {
        let Some(segment) = self.open_segment.take() else { return };
        let log = &mut self.ledger.results;
        let key = Key::Segment(log.tail);
        log.tail += 1;
        log.count += segment.results();
        log.bytes += segment.bytes();
        self.write(key, Node::Segment(Arc::new(segment)));
    }

    /// `gone` is the UID of a reading job that no longer exists.
    pub fn become_reader(&mut self, reader: &Reader, gone: Option<&str>) -> Reply {
        let log = &mut self.ledger.results;
        let refusal = match (&log.reader, reader) {
            _ if self.ledger.settings.results.is_none() => Refusal::NoResults,
            (Some(present), _) if present == reader => return Reply::Done,
            (Some(Reader::Job(other)), _) if Some(other.uid.as_str()) != gone => Refusal::HasReader(other.name.clone()),
            (_, Reader::Job(_)) if log.taken.id > 0 => Refusal::ResultsTaken,
            _ => {
                if matches!(reader, Reader::Job(_)) {
                    // A reader that took nothing may have looked past segments, which the job has to read.
                    log.taken = Taken { segment: log.head, ..Taken::default() };
                }
                log.reader = Some(reader.clone());
                return Reply::Done;
            }
        };
        Reply::Refused(refusal)
    }

    pub fn free_results(&mut self, reader: &Reader, advance: Advance) -> Result<Option<Reply>, Gap> {
        let log = &mut self.ledger.results;
        if log.reader.as_ref() != Some(reader) {
            return Ok(Some(Reply::Refused(Refusal::OtherReader)));
        }
        if (advance.taken.segment, advance.taken.id) >= (log.taken.segment, log.taken.id) {
            log.taken = advance.taken;
        }
        let end = advance.free_before.min(log.tail);
        for number in log.head..end {
            if !self.has_room_for_items() {
                return Ok(None);
            }
            if !self.is_read(&Key::Segment(number)) {
                self.require((number..end.min(number + FREED_TOGETHER)).map(Key::Segment))?;
            }
            let Some(Node::Segment(segment)) = self.get(Key::Segment(number))?.cloned() else {
                return Err(Gap::Absent(Key::Segment(number)));
            };
            segment.parts.iter().for_each(|part| self.delete(Key::Part(part.member, part.first)));
            self.delete(Key::Segment(number));
            let log = &mut self.ledger.results;
            log.head = number + 1;
            self.underflow.subtract(&mut log.count, segment.results());
            self.underflow.subtract(&mut log.bytes, segment.bytes());
        }
        Ok(Some(Reply::Done))
    }
}

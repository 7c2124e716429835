//! Puts results into the order of their items. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Finished, Page};
use crate::job::ledger::{Advance, ResultLog, Taken};

/// It holds the results that are ahead of an unfinished item, which `results.maxBytes` bounds.
pub struct InOrder {
    /// What an earlier reader has taken.
    before: Taken,
    /// Every item up to this one has been passed.
    passed: u64,
    next_segment: u64,
    early: BTreeMap<u64, Finished>,
    /// The segments that are still needed, each with its highest id.
    needed: VecDeque<(u64, u64)>,
    failures_given: BTreeSet<u64>,
}

impl InOrder {
    pub fn new(log: &ResultLog) -> Self {
        let (early, needed, failures_given) = Default::default();
        Self { before: log.taken, passed: log.taken.id, next_segment: log.head, early, needed, failures_given }
    }

    pub fn next_segment(&self) -> u64 {
        self.next_segment
    }

    /// Takes in the next page, and returns what may be written now. An item that was passed as dead and has since been
    /// retried comes at once.
    pub fn push(&mut self, page: Page) -> Vec<Finished> {
        // Somebody else has freed what was to come next, so there is no order left to wait for.
        let mut ready = if page.first > self.next_segment { self.skip_gaps(u64::MAX) } else { Vec::new() };
        self.next_segment = page.first;
        for entries in page.segments {
            let is_old = self.next_segment < self.before.segment;
            self.needed.push_back((self.next_segment, entries.iter().map(|entry| entry.id).max().unwrap_or(0)));
            self.next_segment += 1;
            for entry in entries.into_iter().filter(|entry| !is_old || entry.id > self.before.id) {
                if entry.id > self.passed {
                    self.early.insert(entry.id, entry);
                } else {
                    ready.push(entry);
                }
            }
            while let Some(next) = self.early.first_entry().filter(|next| *next.key() == self.passed + 1) {
                self.passed += 1;
                ready.push(next.remove());
            }
        }
        ready.retain(|entry| entry.result.is_ok() || self.failures_given.insert(entry.id));
        ready
    }

    /// The rest, in order, for when the items before it will not finish.
    pub fn finish(&mut self) -> Vec<Finished> {
        self.skip_gaps(self.early.last_key_value().map_or(self.passed, |(id, _)| *id))
    }

    fn skip_gaps(&mut self, passed: u64) -> Vec<Finished> {
        self.passed = passed;
        std::mem::take(&mut self.early).into_values().collect()
    }

    /// What may be freed once all that was returned has been written.
    pub fn advance(&mut self) -> Advance {
        while self.needed.pop_front_if(|(_, highest)| *highest <= self.passed).is_some() {}
        Advance {
            taken: Taken { id: self.passed, segment: self.next_segment.max(self.before.segment), items: 0 },
            free_before: self.needed.front().map_or(self.next_segment, |(number, _)| *number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::ledger::Failure;

    /// A negative id is a dead item.
    fn page(first: u64, segments: &[&[i64]]) -> Page {
        let entry = |id: &i64| {
            let result = if *id < 0 { Err(Failure::new("dead")) } else { Ok("result".into()) };
            Finished { id: id.unsigned_abs(), item: "item".into(), result }
        };
        Page {
            first,
            segments: segments.iter().map(|ids| ids.iter().map(entry).collect()).collect(),
            ..Page::default()
        }
    }

    fn ids(entries: Vec<Finished>) -> Vec<i64> {
        entries.iter().map(|entry| if entry.result.is_ok() { entry.id as i64 } else { -(entry.id as i64) }).collect()
    }

    #[test]
    fn results_wait_for_earlier_items_and_keep_their_segments() {
        let mut order = InOrder::new(&ResultLog::default());
        assert_eq!(ids(order.push(page(0, &[&[1], &[5, 2], &[-3]]))), [1, 2, -3]);
        assert_eq!(order.advance().free_before, 1);
        assert_eq!(ids(order.push(page(3, &[&[4, 7]]))), [4, 5]);
        assert_eq!((order.advance().free_before, ids(order.finish()), order.advance().free_before), (3, vec![7], 4));
    }

    #[test]
    fn the_next_reader_repeats_nothing_and_gets_an_item_that_was_retried() {
        let mut first = InOrder::new(&ResultLog::default());
        assert_eq!(ids(first.push(page(0, &[&[-1, 2, 4]]))), [-1, 2]);
        let Advance { taken, free_before: head } = first.advance();
        let mut second = InOrder::new(&ResultLog { taken, head, ..ResultLog::default() });
        assert_eq!(ids(second.push(page(0, &[&[2, 4], &[1, 3]]))), [1, 3, 4]);
    }

    #[test]
    fn an_item_that_died_twice_is_told_once_and_one_that_was_mended_not_at_all() {
        let mut order = InOrder::new(&ResultLog::default());
        assert_eq!(ids(order.push(page(0, &[&[-1, -3], &[-1, 3], &[2]]))), [-1, 2, 3]);
    }
}

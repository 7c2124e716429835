//! The items of a request's body or of a result, a few at a time.
//!
//! Items can take far more memory than their input: each row of a table repeats the names of all columns.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use tokio_util::codec::Decoder;

use super::items::{Delimiter, Error, Splitter};

/// More than a commit carries, so that portions cost no further commits.
const PORTION_BYTES: usize = 1 << 20;
/// A tiny item costs far more memory than its bytes.
const PORTION_ITEMS: usize = 8192;
/// Other tasks, such as the one that keeps the session, get a turn after this much input.
const STEP_BYTES: usize = 64 << 10;

/// The items of input that is complete.
pub struct Items {
    splitter: Splitter,
    buffer: BytesMut,
    unread: BytesMut,
}

impl Items {
    /// Checks all of the input first, so that nothing is stored of one that has a fault.
    pub async fn of(delimiter: Delimiter, input: Bytes) -> Result<Self, Error> {
        let mut check = Self::new(Splitter::checking(delimiter), input[..].into());
        while check.next().await?.is_some() {}
        Ok(Self::new(Splitter::new(delimiter), input.into()))
    }

    fn new(splitter: Splitter, unread: BytesMut) -> Self {
        Self { splitter, buffer: BytesMut::new(), unread }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while !self.unread.is_empty() {
            if let Some(item) = self.splitter.decode(&mut self.buffer)? {
                return Ok(Some(item));
            }
            self.buffer.unsplit(self.unread.split_to(self.unread.len().min(STEP_BYTES)));
            if !self.unread.is_empty() {
                tokio::task::yield_now().await;
            }
        }
        self.splitter.decode_eof(&mut self.buffer)
    }
}

/// Items for one put.
#[derive(Default)]
pub struct Portion {
    items: VecDeque<Bytes>,
    bytes: usize,
}

impl Portion {
    /// About the most memory that a portion of such input takes beside the input.
    pub fn memory(delimiter: Delimiter, input_bytes: usize) -> usize {
        let handles = (input_bytes / 2).min(PORTION_ITEMS) * size_of::<Bytes>();
        match delimiter {
            Delimiter::Csv(_) => handles + input_bytes.saturating_pow(2).min(PORTION_BYTES),
            _ => handles,
        }
    }

    /// Adds items until they end, or until it is full, in which case it returns true.
    pub async fn fill(&mut self, items: &mut Items) -> bool {
        while self.items.len() < PORTION_ITEMS && self.bytes < PORTION_BYTES {
            let Ok(Some(item)) = items.next().await else { return false };
            self.push(item);
        }
        true
    }

    pub fn push(&mut self, item: Bytes) {
        self.bytes += item.len();
        self.items.push_back(item);
    }

    pub fn take(&mut self) -> VecDeque<Bytes> {
        std::mem::take(self).items
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::job::MAX_ITEM_BYTES;

    #[tokio::test]
    async fn short_rows_under_a_wide_header_come_in_small_portions() {
        let header: Vec<String> = (0..20).map(|column| format!("{}{column}", "c".repeat(500))).collect();
        let table = header.join(",") + &"\n1,2".repeat(500);
        let mut items = Items::of(Delimiter::Csv(None), table.into()).await.unwrap();
        let (mut portion, mut count, mut has_more) = (Portion::default(), 0, true);
        while has_more {
            has_more = portion.fill(&mut items).await;
            let part = portion.take();
            assert!(part.iter().map(Bytes::len).sum::<usize>() < PORTION_BYTES + MAX_ITEM_BYTES);
            count += part.len();
        }
        assert_eq!(count, 500);
    }

    #[tokio::test]
    async fn a_long_check_gives_other_tasks_a_turn_and_finds_a_fault_at_the_end() {
        let table = format!("a,b\n{}1,2,3\n", "\n".repeat(2 * STEP_BYTES));
        let mut check = std::pin::pin!(Items::of(Delimiter::Csv(None), table.into()));
        assert!(check.as_mut().now_or_never().is_none());
        assert!(check.await.is_err());
    }
}

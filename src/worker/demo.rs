//! The built-in workload: made-up items, and sleeping as work.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::time::sleep;

use crate::job::ledger::Cursor;

#[derive(Clone, Copy, Debug)]
pub struct ProducerDemo {
    pub index: u32,
    /// 0 never ends.
    pub items: u64,
    pub interval: Duration,
    pub item_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct ConsumerDemo {
    pub duration: Duration,
    /// Fail the first attempt of every item whose id is a multiple of this. 0 fails none.
    pub fail_every: u64,
}

impl ProducerDemo {
    /// The items after those that `cursor` counts. They are the same in every run, so none needs to be checked.
    pub fn items_after<E>(self, cursor: &Cursor) -> impl Stream<Item = Result<Bytes, E>> + use<E> {
        let last = if self.items == 0 { u64::MAX } else { self.items };
        stream::iter(cursor.last().count + 1..=last).then(move |number| async move {
            pause(self.interval).await;
            let mut item = format!("{}-{number}", self.index).into_bytes();
            item.resize(self.item_bytes, b' ');
            Ok(item.into())
        })
    }
}

/// A sleep of zero would still wait for the timer's next tick.
pub async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}

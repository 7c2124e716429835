//! The built-in workload: made-up items, and sleeping as work.

use std::cell::RefCell;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::time::sleep;

use super::Worker;
use super::dispatch::{Outcome, Setback};
use super::output::Stalls;
use crate::job::ledger::{Claimed, Cursor, Failure};
use crate::job::{MAX_ITEM_BYTES, Throttle};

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

/// One attempt, which takes the same time for a batch as for one item.
pub(super) async fn work_on(worker: &Worker, items: &[Claimed], log: &RefCell<Throttle>) -> Vec<Outcome> {
    let (options, ConsumerDemo { duration, fail_every }) = (&worker.options, worker.options.consumer_demo);
    let fails = |item: &Claimed| item.attempt == 1 && item.id.checked_rem(fail_every) == Some(0);
    let failure = tokio::select! {
        biased;
        () = pause(duration) => items.iter().any(fails).then(|| Failure::new("failed on purpose (consumers.demo.failEvery)")),
        failure = async { worker.cut_short(items, options.timeout, &Stalls::default()).await } => Some(failure),
    };
    let outcome = |item: &Claimed| {
        failure.clone().map_or(Ok(()), |failure| Err(Setback::Failed(failure)))?;
        if log.borrow_mut().allows() {
            tracing::info!("consumed item {}", item.id);
        }
        Ok(if options.results { result_of(item) } else { Bytes::new() })
    };
    items.iter().map(outcome).collect()
}

/// The item as a line, so that a next stage gets the same items.
fn result_of(item: &Claimed) -> Bytes {
    [&item.data[..item.data.len().min(MAX_ITEM_BYTES - 1)], b"\n"].concat().into()
}

/// A sleep of zero would still wait for the timer's next tick.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}

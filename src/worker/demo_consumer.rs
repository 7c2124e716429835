//! The demo's consumer, whose work is to sleep.

use super::Worker;
use super::demo::{ConsumerDemo, pause};
use super::dispatch::{Outcome, Setback};
use super::output::Stalls;
use crate::job::ledger::{Claimed, Failure};
use crate::job::{MAX_ITEM_BYTES, Throttle};
use bytes::Bytes;
use std::cell::RefCell;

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

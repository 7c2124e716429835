//! Keeps a pod's workers supplied. Answers that are ready together go in one call, which also asks for their next items.

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use crate::api::{self, Answer, Client, CommandFailure, RawBatch};
use crate::job::MAX_REQUEST_BYTES;
use crate::job::ledger::{Claimed, Failure, Verdict};

/// A call takes no more answers once their results have so many bytes.
const CALL_BYTES: usize = MAX_REQUEST_BYTES / 4;

pub enum Setback {
    /// The attempt failed.
    Failed(Failure),
    /// No attempt at this item can succeed.
    BadItem(Failure),
    /// No attempt at any item can succeed.
    BadCommand(Failure),
    /// The attempt could not be completed, through no fault of the item or the command.
    Interrupted,
}

/// Works on up to `workers` items at once, until the sidecar says stop and all are answered. `work` gives
/// an item's result.
pub async fn dispatch(
    client: &Client,
    workers: usize,
    work: impl AsyncFn(Claimed) -> Result<Bytes, Setback>,
) -> Result<(), api::Error> {
    let exchange = async |answers: Vec<Answer>, wanted: usize| (wanted, client.exchange(&answers, wanted).await);
    let attempt = async |(claim, item): (String, Claimed)| {
        let result = work(item).await;
        if let Err(Setback::BadCommand(failure)) = &result {
            // This fails the job, so the reply is a refusal, and the next claim is told to stop.
            let _ = client.report_failure(&CommandFailure { failure: failure.clone(), fatal: true }).await;
        }
        (claim, result)
    };

    let (mut running, mut calls) = (FuturesUnordered::new(), FuturesUnordered::new());
    let (mut answers, mut free, mut open) = (Vec::new(), workers, true);
    let mut bytes = 0;
    loop {
        let next = async {
            tokio::select! {
                biased;
                Some((wanted, batch)) = calls.next() => Some(Event::Replied(wanted, batch)),
                Some((claim, result)) = running.next() => Some(Event::Done(claim, result)),
                else => None,
            }
        };
        let has_call_to_make = !answers.is_empty() || (open && free > 0);
        let event = match has_call_to_make {
            true if bytes >= CALL_BYTES => None,
            true => next.now_or_never().flatten(),
            false => next.await,
        };
        match event {
            Some(Event::Replied(wanted, batch)) => {
                let batch = batch?;
                open &= !batch.stop;
                free += wanted.saturating_sub(batch.claims.len());
                running.extend(batch.claims.into_iter().map(&attempt));
            }
            Some(Event::Done(claim, result)) => {
                free += 1;
                let (verdict, result) = match result {
                    Ok(result) => (Verdict::Ack, result),
                    Err(Setback::Failed(failure)) => (Verdict::Nack(failure.shortened()), Bytes::new()),
                    Err(Setback::BadItem(failure)) => (Verdict::Reject(failure.shortened()), Bytes::new()),
                    Err(Setback::BadCommand(_) | Setback::Interrupted) => (Verdict::Release, Bytes::new()),
                };
                bytes += result.len();
                answers.push(Answer { claim, verdict, result });
            }
            None if has_call_to_make => {
                let wanted = if open { std::mem::take(&mut free) } else { 0 };
                calls.push(exchange(std::mem::take(&mut answers), wanted));
                bytes = 0;
            }
            None => return Ok(()),
        }
    }
}

enum Event {
    Replied(usize, Result<RawBatch, api::Error>),
    Done(String, Result<Bytes, Setback>),
}

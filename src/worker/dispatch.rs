//! Keeps a pod's workers supplied. Answers that are ready together go in one call, which also asks for their next items.

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use crate::api::{self, Answers, Client, CommandFailure, Nack, RawBatch};
use crate::job::ledger::{Claimed, Failure};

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

/// Works on up to `workers` items at once, until the sidecar says stop and all are answered.
pub async fn dispatch(
    client: &Client,
    workers: usize,
    work: impl AsyncFn(Claimed) -> Result<(), Setback>,
) -> Result<(), api::Error> {
    let exchange = async |answers: Answers, wanted: usize| (wanted, client.exchange(&answers, wanted).await);
    let attempt = async |(claim, item): (String, Claimed)| {
        let result = work(item).await;
        if let Err(Setback::BadCommand(failure)) = &result {
            // This fails the job, so the reply is a refusal, and the next claim is told to stop.
            let _ = client.report_failure(&CommandFailure { failure: failure.clone(), fatal: true }).await;
        }
        (claim, result)
    };

    let (mut running, mut calls) = (FuturesUnordered::new(), FuturesUnordered::new());
    let (mut answers, mut free, mut open) = (Answers::default(), workers, true);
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
        let event = if has_call_to_make { next.now_or_never().flatten() } else { next.await };
        match event {
            Some(Event::Replied(wanted, batch)) => {
                let batch = batch?;
                open &= !batch.stop;
                free += wanted.saturating_sub(batch.claims.len());
                running.extend(batch.claims.into_iter().map(&attempt));
            }
            Some(Event::Done(claim, result)) => {
                free += 1;
                match result {
                    Ok(()) => answers.ack.push(claim),
                    Err(Setback::Failed(failure)) => answers.nack.push(Nack { claim, failure, fatal: false }),
                    Err(Setback::BadItem(failure)) => answers.nack.push(Nack { claim, failure, fatal: true }),
                    Err(Setback::BadCommand(_) | Setback::Interrupted) => answers.release.push(claim),
                }
            }
            None if has_call_to_make => {
                let wanted = if open { std::mem::take(&mut free) } else { 0 };
                calls.push(exchange(std::mem::take(&mut answers), wanted));
            }
            None => return Ok(()),
        }
    }
}

enum Event {
    Replied(usize, Result<RawBatch, api::Error>),
    Done(String, Result<(), Setback>),
}

//! Keeps a pod's workers supplied. Answers that are ready together go in one call, which also asks for their next
//! items.

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::Options;
use crate::api::{self, Answer, CommandFailure, RawBatch};
use crate::job::MAX_REQUEST_BYTES;
use crate::job::ledger::{Claimed, Failure, Verdict};

/// A call takes no more answers once they have so many bytes.
const CALL_BYTES: usize = MAX_REQUEST_BYTES / 4;

#[derive(Clone)]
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

/// An item's result.
pub type Outcome = Result<Bytes, Setback>;

/// Makes as many attempts at once as there are workers, until the sidecar says stop and all are answered. `work` gets
/// a worker's number and one item or a batch, and gives an outcome for each item. Before each attempt, `prepare` gets
/// that number, and the worker asks for nothing until it is done.
pub async fn dispatch(
    options: &Options,
    prepare: impl AsyncFn(usize),
    work: impl AsyncFn(usize, Vec<Claimed>) -> Vec<Outcome>,
) -> Result<(), api::Error> {
    let (client, size) = (&options.client, options.batch.unwrap_or(1));
    let exchange =
        async |answers: Vec<Answer>, workers: usize| (workers, client.exchange(&answers, workers * size).await);
    let attempt = async |slot: usize, claims: Vec<(String, Claimed)>| {
        let (claims, items): (Vec<String>, Vec<Claimed>) = claims.into_iter().unzip();
        let outcomes = work(slot, items).await;
        if let Some(Err(Setback::BadCommand(failure))) =
            outcomes.iter().find(|it| matches!(it, Err(Setback::BadCommand(_))))
        {
            // This fails the job, so the reply is a refusal, and the next claim is told to stop.
            let _ = client.report_failure(&CommandFailure { failure: failure.clone(), fatal: true }).await;
        }
        let mut answers: Vec<Answer> = claims.into_iter().zip(outcomes).map(answer).collect();
        // Acknowledgements in a row are stored together.
        answers.sort_by_key(|answer| answer.verdict == Verdict::Ack);
        (slot, answers)
    };

    let (mut running, mut calls) = (FuturesUnordered::new(), FuturesUnordered::new());
    let prepared = async |slot: usize| {
        prepare(slot).await;
        slot
    };
    let mut preparing: FuturesUnordered<_> = (0..options.workers).map(|slot| Box::pin(prepared(slot))).collect();
    let mut idle = Vec::new();
    // The idle workers for which no call is under way.
    let (mut answers, mut free, mut open) = (Vec::new(), 0, true);
    let mut bytes = 0;
    loop {
        let next = async {
            tokio::select! {
                biased;
                Some((workers, reply)) = calls.next() => Some(Event::Replied(workers, reply)),
                Some((slot, answers)) = running.next() => Some(Event::Done(slot, answers)),
                Some(slot) = preparing.next(), if open => Some(Event::Prepared(slot)),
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
            Some(Event::Replied(workers, reply)) => {
                let reply = reply?;
                open &= !reply.stop;
                free += workers.saturating_sub(reply.claims.len().div_ceil(size));
                let mut claims = reply.claims.into_iter().peekable();
                while let Some(slot) = idle.pop_if(|_| claims.peek().is_some()) {
                    running.push(attempt(slot, claims.by_ref().take(size).collect()));
                }
            }
            Some(Event::Prepared(slot)) => {
                idle.push(slot);
                free += 1;
            }
            Some(Event::Done(slot, done)) => {
                // A worker that is ready at once asks for more in the call that has its answers.
                let mut preparation = Box::pin(prepared(slot));
                if open && preparation.as_mut().now_or_never().is_some() {
                    idle.push(slot);
                    free += 1;
                } else {
                    preparing.push(preparation);
                }
                bytes += done.iter().map(|answer| answer.result.len() + answer.verdict.stored_bytes()).sum::<usize>();
                answers.extend(done);
            }
            None if has_call_to_make => {
                // The sidecar takes a call's claim for one batch.
                let workers = if open { free.min(options.batch.map_or(free, |_| 1)) } else { 0 };
                calls.push(exchange(std::mem::take(&mut answers), workers));
                (free, bytes) = (free - workers, 0);
            }
            None => return Ok(()),
        }
    }
}

fn answer((claim, outcome): (String, Outcome)) -> Answer {
    let (verdict, result) = match outcome {
        Ok(result) => (Verdict::Ack, result),
        Err(Setback::Failed(failure)) => (Verdict::Nack(failure.shortened()), Bytes::new()),
        Err(Setback::BadItem(failure)) => (Verdict::Reject(failure.shortened()), Bytes::new()),
        Err(Setback::BadCommand(_) | Setback::Interrupted) => (Verdict::Release, Bytes::new()),
    };
    Answer { claim, verdict, result }
}

enum Event {
    Replied(usize, Result<RawBatch, api::Error>),
    Prepared(usize),
    Done(usize, Vec<Answer>),
}

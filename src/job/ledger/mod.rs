//! The job as a pure state machine.
//!
//! [`plan`] takes a [`View`] of the stored job and what one pod has waiting, and returns the writes of one commit with
//! a reply for each request. It does no I/O: when it needs a record that the view lacks, it names the record, and the
//! caller loads it and plans again.

mod answer;
mod barrier;
mod claim;
mod ending;
mod members;
mod put;
mod records;
mod request;
mod txn;

#[cfg(test)]
mod tests;

pub use records::*;
pub use request::*;
pub use txn::{Gap, View, Write};

use super::Notice;
use txn::Txn;

/// Who commits, and when.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    /// `None` for the operator and the local runner, which hold nothing and so keep no record.
    pub actor: Option<Actor<'a>>,
    /// Milliseconds since the Unix epoch.
    pub now: u64,
}

#[derive(Clone, Debug)]
pub struct Actor<'a> {
    pub identity: &'a Identity,
    pub standing: Standing,
    /// Whether its worker is up and would start at the barrier.
    pub present: bool,
    /// `None` if the job has no semaphore.
    pub permits: Option<Allowance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has never joined.
    New,
    /// It joined on a session that is gone.
    Returning,
    Joined,
}

/// The permits that a member holds, of which `retiring` may not be used for another item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub held: usize,
    pub retiring: usize,
}

#[derive(Debug)]
pub struct Plan {
    pub ledger: Ledger,
    pub writes: Vec<Write>,
    /// One per request, in the requests' order.
    pub replies: Vec<Reply>,
    pub notices: Vec<Notice>,
    /// Whether there is anything to store.
    pub changed: bool,
    /// The actor's commit number once this plan is stored.
    pub commit: u64,
    /// The claims that the actor holds once this plan is stored.
    pub claims: usize,
    /// Items that the actor asks for, that are there, and that it may not take for want of permits.
    pub starved: usize,
    /// When the first retry that the actor waits for falls due.
    pub next_due: Option<u64>,
}

pub fn plan(view: &View, context: &Context, requests: &[&Request]) -> Result<Plan, Gap> {
    let mut txn = Txn::new(view, context);
    txn.join()?;
    txn.require_answered_items(requests)?;

    let mut order: Vec<usize> = (0..requests.len()).collect();
    order.sort_by_key(|&index| requests[index].stage());
    let (early, late) = order.split_at(order.partition_point(|&index| requests[index].stage() < Stage::Take));
    let mut replies = vec![Reply::Wait; requests.len()];
    for &index in early {
        replies[index] = serve(&mut txn, requests[index])?;
    }
    // Claims must see the barrier and the end as the answers have left them.
    txn.attend_barrier()?;
    txn.decide_outcome()?;
    for &index in late {
        replies[index] = serve(&mut txn, requests[index])?;
    }
    Ok(txn.finish(replies))
}

fn serve(txn: &mut Txn, request: &Request) -> Result<Reply, Gap> {
    match request {
        Request::Configure(settings) => txn.configure(settings),
        Request::Answer { serial, verdict } => txn.answer(*serial, verdict),
        Request::Reap(member) => txn.reap(*member),
        Request::Claim { max } => txn.claim(*max),
        Request::Put(put) => txn.put(put),
        Request::Cursor { writer, action } => txn.move_cursor(writer, action),
        Request::CommandFailed { failure, fatal } => txn.command_failed(failure, *fatal),
        Request::Close => Ok(txn.close()),
        Request::Dead { action, id } => txn.settle_dead(*action, *id),
        Request::Reopen(action) => txn.reopen(*action),
        Request::Leave => Ok(txn.leave()),
    }
}

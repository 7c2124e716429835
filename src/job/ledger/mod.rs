//! The job as a pure state machine.
//!
//! [`plan`] takes a [`View`] of the stored job and the requests of the member that holds the mutex, and returns the
//! writes of one commit. It does no I/O: when it needs a record that the view lacks, it names the record, and the
//! caller loads it and plans again.
//!
//! ```text
//!          put            grant             report             settle
//! producer ──▶ fresh lane ──▶ member record ──▶ started, answered ──▶ consumed
//!                 retry lanes ─┘ ▲    │ revoke                      ├─▶ retry lanes
//!                                └────┘                             └─▶ dead
//! ```
//!
//! Every commit settles the reports of all consumers and grants them more items, whoever makes it.

mod barrier;
mod budget;
mod deduplicate;
mod ending;
mod format;
mod format1;
mod grant;
mod item;
mod keys;
mod lane;
mod lanes;
mod member;
mod member_id;
mod membership;
mod open;
mod put;
mod rate;
mod records;
mod request;
mod result_log;
mod results;
mod retry;
mod revoke;
mod settle;
mod streaks;
mod supply;
mod txn;
mod upstream;
mod view;
mod writers;

#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;

pub use format::{FORMAT, FormatError, encode};
pub use item::*;
pub use keys::{BYTES_PER_KEY, ItemKey, KeyTable};
pub use lane::Lane;
pub use member::*;
pub use member_id::MemberId;
pub use records::*;
pub use request::*;
pub use results::*;
pub use settle::count_unsettled;
use txn::Txn;
pub use view::{Gap, View, Write};
pub use writers::{FIRST_WRITER, WRITER};

/// Plans one commit. Requests that free room are served first, and the others in the order of their ids.
pub fn plan(view: &View, context: &Context, requests: &[(RequestId, &Request)]) -> Result<Plan, Gap> {
    let mut txn = Txn::new(view, context);
    txn.join()?;
    txn.settle_all()?;

    let mut requests = requests.to_vec();
    requests.sort_by_key(|(id, request)| (request.stage(), *id));
    txn.require(requests.iter().flat_map(|(_, request)| request.keys()))?;
    let mut replies = BTreeMap::new();
    for (id, request) in requests {
        replies.extend(serve(&mut txn, request)?.map(|reply| (id, reply)));
    }
    txn.seal_chunks();
    txn.seal_segment();

    txn.attend_barrier()?;
    txn.decide_outcome()?;
    txn.revoke()?;
    txn.grant()?;
    txn.finish(replies)
}

/// `None` if the request has to wait for a later commit.
fn serve(txn: &mut Txn, request: &Request) -> Result<Option<Reply>, Gap> {
    match request {
        Request::Configure(settings) => txn.configure(settings).map(Some),
        Request::Settle => Ok(Some(Reply::Done)),
        Request::Reap(member) => txn.reap(*member),
        Request::Stop(member, serial) => txn.stop_attempt(*member, *serial),
        Request::Put(put) => txn.put(put),
        Request::PutDead(put) => txn.put_dead(put),
        Request::FollowUpstream => txn.follow_upstream().map(Some),
        Request::Cursor { writer, action } => txn.move_cursor(writer, action),
        Request::CommandFailed { failure, fatal } => txn.command_failed(failure, *fatal).map(Some),
        Request::NoAnswer(message) => txn.note_no_answer(message).map(Some),
        Request::Close => Ok(txn.close()),
        Request::Dead { action, id } => txn.settle_dead(*action, *id),
        Request::Reopen(action) => txn.reopen(*action).map(Some),
        Request::BecomeReader { reader, gone } => Ok(Some(txn.become_reader(reader, gone.as_deref()))),
        Request::FreeResults { reader, advance } => txn.free_results(reader, *advance),
        Request::Leave => txn.leave(),
    }
}

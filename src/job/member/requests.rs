//! The requests that wait for a commit to serve them.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::job::ledger::{Reply, Request, RequestId, Stored};

pub struct Pending {
    request: Request,
    deadline: Option<Instant>,
    stored: Stored,
    caller: oneshot::Sender<Outcome>,
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if the deadline passed.
    pub reply: Option<Reply>,
    pub stored: Stored,
}

impl Pending {
    pub fn new(request: Request, wait: Option<Duration>) -> (Self, oneshot::Receiver<Outcome>) {
        let (caller, outcome) = oneshot::channel();
        let deadline = wait.and_then(|wait| Instant::now().checked_add(wait));
        (Self { request, deadline, stored: Stored::default(), caller }, outcome)
    }

    fn finish(self, reply: Option<Reply>) {
        let _ = self.caller.send(Outcome { reply, stored: self.stored });
    }
}

#[derive(Default)]
pub struct Requests {
    pending: BTreeMap<RequestId, Pending>,
    next: RequestId,
    /// The requests before this one are part of a commit whose fate is not known, and must stay as they are.
    frozen_before: RequestId,
}

impl Requests {
    /// Takes in new requests, and drops those whose callers have gone.
    pub fn collect(&mut self, new: Vec<Pending>) {
        for pending in new {
            self.pending.insert(self.next, pending);
            self.next.0 += 1;
        }
        self.pending.extract_if(self.frozen_before.., |_, pending| pending.caller.is_closed()).for_each(drop);
    }

    pub fn list(&self) -> Vec<(RequestId, &Request)> {
        self.pending.iter().map(|(id, pending)| (*id, &pending.request)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.pending.values().map(|pending| &pending.request)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// How many items a put with no deadline has left.
    pub fn unhurried_items(&self, id: RequestId) -> Option<usize> {
        match self.pending.get(&id)? {
            Pending { request: Request::Put(put), deadline: None, .. } => Some(put.items.len()),
            _ => None,
        }
    }

    pub fn first_deadline(&self) -> Option<Instant> {
        self.pending.values().filter_map(|pending| pending.deadline).min()
    }

    /// Keeps all requests so far as they are until the next [`Self::deliver`].
    pub fn freeze(&mut self) {
        self.frozen_before = self.next;
    }

    pub fn deliver(&mut self, replies: BTreeMap<RequestId, Reply>) {
        self.frozen_before = RequestId::default();
        for (id, reply) in replies {
            let Some(mut pending) = self.pending.remove(&id) else { continue };
            if let (Reply::Stored(stored), Request::Put(put)) = (&reply, &mut pending.request) {
                put.advance(stored.count);
                pending.stored += *stored;
                if !put.items.is_empty() {
                    self.pending.insert(id, pending);
                    continue;
                }
            }
            pending.finish(Some(reply));
        }
    }

    /// Says whether any request has expired.
    pub fn expire(&mut self, now: Instant) -> bool {
        let before = self.pending.len();
        let is_due = |_: &RequestId, pending: &mut Pending| pending.deadline.is_some_and(|deadline| deadline <= now);
        self.pending.extract_if(self.frozen_before.., is_due).for_each(|(_, pending)| pending.finish(None));
        self.pending.len() < before
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::ledger::tests::world::{put, stored};

    #[test]
    fn a_put_in_doubt_outlasts_its_deadline_and_then_counts_what_landed() {
        let (mut requests, (pending, mut outcome)) =
            (Requests::default(), Pending::new(put(["a", "b"]), Some(Duration::ZERO)));
        requests.collect(vec![pending]);
        requests.freeze();
        requests.expire(Instant::now());
        requests.deliver([(RequestId(0), stored(1))].into());
        assert!(outcome.try_recv().is_err());
        requests.expire(Instant::now());
        std::assert_matches!(outcome.try_recv(), Ok(Outcome { reply: None, stored: Stored { count: 1, .. } }));
    }

    #[test]
    fn a_reply_finds_its_request_when_an_earlier_one_has_gone() {
        let mut requests = Requests::default();
        let ((first, _), (second, mut outcome)) =
            (Pending::new(Request::Settle, None), Pending::new(Request::Close, None));
        requests.collect(vec![first, second]);
        let [(id, Request::Close)] = requests.list()[..] else { panic!() };
        requests.deliver([(id, Reply::Done)].into());
        assert_eq!(outcome.try_recv().unwrap().reply, Some(Reply::Done));
    }
}

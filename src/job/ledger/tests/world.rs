//! A job whose records are in a map, for driving the state machine by hand.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use crate::job::ledger::*;
use crate::job::{Gang, Retry, Role, Seat, Settings};

pub struct World {
    pub ledger: Ledger,
    /// Encoded, so that every record passes through its stored form.
    pub nodes: BTreeMap<Key, Vec<u8>>,
    pub now: u64,
    pub largest_commit: usize,
}

#[derive(Clone)]
pub struct Pod {
    pub identity: Identity,
    pub standing: Standing,
    pub present: bool,
    pub permits: Option<Allowance>,
}

pub fn settings() -> Settings {
    Settings {
        producers: None,
        consumers: 1,
        capacity: 1000,
        max_bytes: 16 << 20,
        permits: None,
        semaphore: None,
        gang: Gang { producers: 0, consumers: 1, timeout: None },
        retry: Retry { max_attempts: 3, max_crashes: 5, backoff: Duration::from_secs(1), max_dead: 1000 },
        suspended: false,
    }
}

pub fn pod(id: u64, role: Role, index: u32) -> Pod {
    let identity = Identity { id: MemberId(id), pod: format!("pod-{id}"), seat: Some(Seat { role, index }) };
    Pod { identity, standing: Standing::New, present: true, permits: None }
}

pub fn put(items: impl IntoIterator<Item = impl Into<Bytes>>) -> Request {
    Request::Put(Put { items: items.into_iter().map(Into::into).collect(), writer: None, sequence: None })
}

impl World {
    pub fn new(settings: Settings) -> Self {
        let nodes = BTreeMap::from([(Key::Barrier, Vec::new())]);
        Self { ledger: Ledger::new(settings, 0), nodes, now: 0, largest_commit: 0 }
    }

    pub fn node(&self, key: &Key) -> Option<Node> {
        self.nodes.get(key).map(|data| Node::decode(key, data).unwrap())
    }

    pub fn commit(&mut self, pod: Option<&mut Pod>, requests: &[Request]) -> Plan {
        let actor = pod.as_deref().map(|pod| Actor {
            identity: &pod.identity,
            standing: pod.standing,
            present: pod.present,
            permits: pod.permits,
        });
        let (context, mut view) =
            (Context { actor, now: self.now }, View { ledger: self.ledger.clone(), nodes: Default::default() });
        let plan = loop {
            match plan(&view, &context, &requests.iter().collect::<Vec<_>>()) {
                Ok(plan) => break plan,
                Err(Gap::Unread(keys)) => view.nodes.extend(keys.into_iter().map(|key| (key.clone(), self.node(&key)))),
                Err(gap) => panic!("{gap:?}"),
            }
        };
        let ledger = encode(&plan.ledger).unwrap();
        let mut size = ledger.len();
        for write in &plan.writes {
            size += 250;
            // As in ZooKeeper, a create needs the node to be absent, and the others need it to be there.
            let (existed, must_exist) = match write {
                Write::Create(key, node) | Write::Set(key, node) => {
                    let data = node.encode().unwrap();
                    size += data.len();
                    (self.nodes.insert(key.clone(), data).is_some(), matches!(write, Write::Set(..)))
                }
                Write::Delete(key) => (self.nodes.remove(key).is_some(), true),
            };
            assert_eq!(existed, must_exist, "{write:?}");
        }
        self.largest_commit = self.largest_commit.max(size);
        self.ledger = decode(&ledger).unwrap();
        if let Some(pod) = pod {
            pod.standing = Standing::Joined;
        }
        plan
    }

    pub fn ask(&mut self, pod: &mut Pod, request: Request) -> Reply {
        self.commit(Some(pod), &[request]).replies.remove(0)
    }

    pub fn manage(&mut self, request: Request) -> Reply {
        self.commit(None, &[request]).replies.remove(0)
    }

    pub fn claim(&mut self, pod: &mut Pod, max: usize) -> Vec<Claimed> {
        if let Reply::Claims(claims) = self.ask(pod, Request::Claim { max }) { claims } else { Vec::new() }
    }

    pub fn answer(&mut self, pod: &mut Pod, claim: &Claimed, verdict: Verdict) -> Reply {
        self.ask(pod, Request::Answer { serial: claim.serial, verdict })
    }

    /// Ends the pod's session, and has the operator take back its items.
    pub fn lose(&mut self, pod: &mut Pod) {
        self.nodes.remove(&Key::Alive(pod.identity.id));
        if pod.standing == Standing::Joined {
            pod.standing = Standing::Returning;
        }
        while self.manage(Request::Reap(pod.identity.id)) == Reply::Wait {}
    }
}

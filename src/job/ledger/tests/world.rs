//! A job whose records are in a map, for driving the state machine by hand.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use crate::job::ledger::*;
use crate::job::{Gang, ReplicaId, Retry, Role, Settings};

pub struct World {
    pub ledger: Ledger,
    /// The versions of the `alive` nodes.
    fences: BTreeMap<MemberId, i32>,
    pub stalled: Vec<MemberId>,
    /// Encoded, so that every record passes through its stored form.
    pub nodes: BTreeMap<Key, Vec<u8>>,
    pub now: u64,
    pub largest_commit: usize,
}

#[derive(Clone)]
pub struct Pod {
    pub identity: Identity,
    pub participation: Participation,
    pub present: bool,
    pub report: Report,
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
        retry: Retry {
            max_attempts: 3,
            max_crashes: 5,
            backoff: Duration::from_secs(1),
            max_dead: 1000,
            tolerate_dead: 0,
        },
        suspended: false,
        results: None,
        upstream: None,
        rate_limit: None,
        batch: None,
        exit_codes: Default::default(),
        deduplicate: None,
    }
}

pub fn pod(id: u64, role: Role, index: u32) -> Pod {
    let identity = Identity { id: MemberId(id), pod: format!("pod-{id}"), replica: Some(ReplicaId { role, index }) };
    Pod { identity, participation: Participation::New, present: true, report: Report::default() }
}

pub fn put(items: impl IntoIterator<Item = impl Into<Bytes>>) -> Request {
    Request::Put(Put { items: items.into_iter().map(Into::into).collect(), lines: true, writer: None, sequence: None })
}

pub fn stored(count: usize) -> Reply {
    Reply::Stored(Stored { count, duplicates: 0 })
}

impl World {
    pub fn new(settings: Settings) -> Self {
        let nodes = BTreeMap::from([(Key::Barrier, Vec::new())]);
        let ledger = Ledger::new(settings, 0);
        Self { ledger, fences: BTreeMap::new(), stalled: Vec::new(), nodes, now: 0, largest_commit: 0 }
    }

    pub fn node(&self, key: &Key) -> Option<Node> {
        self.nodes.get(key).map(|data| Node::decode(key, data).unwrap())
    }

    pub fn record(&self, id: MemberId) -> Option<MemberRecord> {
        if let Some(Node::Member(record)) = self.node(&Key::Member(id)) { Some(record) } else { None }
    }

    /// What the holder of the mutex reads first.
    pub fn view(&self) -> View {
        let consumers: Vec<MemberId> =
            self.nodes.keys().filter_map(|key| if let Key::Report(id) = key { Some(*id) } else { None }).collect();
        let keys = consumers.iter().flat_map(|id| [Key::Alive(*id), Key::Member(*id), Key::Report(*id)]);
        let mut view = View::of(self.ledger.clone());
        view.nodes = keys.map(|key| (key.clone(), self.node(&key))).collect();
        view.consumers = consumers;
        view
    }

    pub fn plan(&self, pod: Option<&Pod>, requests: &[Request]) -> Plan {
        let actor =
            pod.map(|pod| Actor { identity: &pod.identity, participation: pod.participation, present: pod.present });
        let (context, mut view) =
            (Context { actor, stalled: self.stalled.clone(), ..Context::at(self.now) }, self.view());
        loop {
            match plan(&view, &context, &(0..).map(RequestId).zip(requests).collect::<Vec<_>>()) {
                Ok(plan) => return plan,
                Err(Gap::Unread(keys)) => view.add_round(keys.into_iter().map(|key| (key.clone(), self.node(&key)))),
                Err(gap) => panic!("{gap:?}"),
            }
        }
    }

    /// Says whether it landed, which it does not if it names an `alive` node that has gone since it was planned.
    pub fn store(&mut self, plan: &Plan) -> bool {
        assert!(!plan.is_miscounted);
        let is_gone = |write: &Write| matches!(write, Write::Set(key @ Key::Alive(_), _) | Write::Delete(key @ Key::Alive(_)) if !self.nodes.contains_key(key));
        if plan.writes.iter().any(is_gone) {
            return false;
        }
        let ledger = encode(&plan.ledger);
        let mut size = ledger.len();
        for write in &plan.writes {
            size += 250;
            match write {
                Write::Create(Key::Alive(id), _) => drop(self.fences.insert(*id, 0)),
                Write::Set(Key::Alive(id), _) => *self.fences.entry(*id).or_default() += 1,
                _ => {}
            }
            // As in ZooKeeper, a create needs the node to be absent, and the others need it to be there.
            let (existed, must_exist) = match write {
                Write::Create(key, node) | Write::Set(key, node) => {
                    let data = node.encode();
                    size += data.len();
                    (self.nodes.insert(key.clone(), data).is_some(), matches!(write, Write::Set(..)))
                }
                Write::Delete(key) => (self.nodes.remove(key).is_some(), true),
            };
            assert_eq!(existed, must_exist, "{write:?}");
        }
        self.largest_commit = self.largest_commit.max(size);
        self.ledger = Ledger::decode(&ledger).unwrap();
        true
    }

    pub fn commit(&mut self, pod: Option<&mut Pod>, requests: &[Request]) -> Plan {
        let plan = self.plan(pod.as_deref(), requests);
        assert!(self.store(&plan));
        if let Some(pod) = pod {
            pod.participation = Participation::Joined;
        }
        plan
    }

    pub fn manage(&mut self, request: Request) -> Option<Reply> {
        self.commit(None, &[request]).replies.into_values().next()
    }

    /// Says whether it landed.
    pub fn write_report(&mut self, id: MemberId, report: &Report, fence: i32) -> bool {
        let lands = self.nodes.contains_key(&Key::Alive(id)) && self.fences[&id] == fence;
        if lands {
            assert!(self.nodes.insert(Key::Report(id), encode(report)).is_some());
        }
        lands
    }

    /// Joins if need be, and writes the pod's report with a change.
    pub fn report(&mut self, pod: &mut Pod, change: impl FnOnce(&mut Report)) {
        if pod.participation != Participation::Joined {
            self.commit(Some(pod), &[]);
        }
        let record = self.record(pod.identity.id).unwrap();
        pod.report.acked.retain(|serial| record.claims.contains_key(serial));
        pod.report.setbacks.retain(|serial, _| record.claims.contains_key(serial));
        pod.report.number += 1;
        change(&mut pod.report);
        assert!(self.write_report(pod.identity.id, &pod.report, record.fence));
    }

    pub fn ask_for(&mut self, pod: &mut Pod, free: u32, ahead: u32) {
        self.report(pod, |report| report.demand = Demand { waiting: free > 0, free, ahead, ..report.demand });
    }

    /// The items that the pod was granted and has not started.
    pub fn prefetch(&self, pod: &Pod) -> Vec<Claimed> {
        let record = self.record(pod.identity.id).unwrap();
        let read = |(&serial, claim): (&u64, &Claim)| {
            let Some(Node::Chunk(chunk)) = self.node(&Key::Chunk(claim.place.chunk)) else { panic!("{claim:?}") };
            let item = &chunk.items[usize::from(claim.place.offset)];
            Claimed {
                serial,
                id: item.id,
                attempt: item.failures() + 1,
                data: item.data.clone(),
                is_line: item.is_line,
            }
        };
        record.unstarted().filter(|(serial, _)| **serial > pod.report.started).map(read).collect()
    }

    /// Asks for items, commits, starts what was granted, and commits again.
    pub fn claim(&mut self, pod: &mut Pod, max: u32) -> Vec<Claimed> {
        self.ask_for(pod, max, 0);
        self.commit(Some(pod), &[]);
        let claims = self.prefetch(pod);
        self.report(pod, |report| {
            report.started = claims.last().map_or(report.started, |claim| claim.serial);
            report.demand = Demand::default();
        });
        self.commit(Some(pod), &[]);
        claims
    }

    /// Reports an answer, and has it settled.
    pub fn answer(&mut self, pod: &mut Pod, claim: &Claimed, verdict: Verdict) {
        self.report(pod, |report| {
            if verdict == Verdict::Ack {
                report.acked.insert(claim.serial);
                report.consumed_bytes += claim.data.len() as u64;
            } else {
                report.setbacks.insert(claim.serial, verdict);
            }
        });
        self.commit(Some(pod), &[]);
    }

    pub fn end_session(&mut self, pod: &mut Pod) {
        self.nodes.remove(&Key::Alive(pod.identity.id));
        if pod.participation == Participation::Joined {
            pod.participation = Participation::Returning;
        }
    }

    /// Ends the pod's session, and has the operator take back its items.
    pub fn lose(&mut self, pod: &mut Pod) {
        self.end_session(pod);
        while self.manage(Request::Reap(pod.identity.id)).is_none() {}
    }
}

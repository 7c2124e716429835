//! Any order of puts, claims, answers, losses and changed settings keeps the promises, and can be finished.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::world::{Pod, World, pod, put, settings};
use crate::job::ledger::*;
use crate::job::{Outcome, Role, Settings};

const PODS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Put {
        count: usize,
        bytes: usize,
    },
    /// One commit: answers to the pod's oldest claims, and a claim.
    Work {
        pod: usize,
        verdicts: Vec<Verdict>,
        max: usize,
    },
    Lose {
        pod: usize,
        survives: bool,
    },
    Configure {
        capacity: u64,
        permits: Option<u32>,
    },
    SettleDead(DeadAction),
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let verdict = prop_oneof![
        6 => Just(Verdict::Ack),
        3 => Just(Verdict::Nack(Failure::new("no"))),
        1 => Just(Verdict::Reject(Failure::new("never"))),
        1 => Just(Verdict::Release),
        1 => any::<bool>().prop_map(|alone| Verdict::Crash { alone, exit: None }),
    ];
    prop_oneof![
        4 => (1..12usize, prop_oneof![8 => 8..40usize, 2 => Just(9000), 1 => Just(200_000)]).prop_map(|(count, bytes)| Step::Put { count, bytes }),
        10 => (0..PODS, prop::collection::vec(verdict, 0..6), 1..6usize).prop_map(|(pod, verdicts, max)| Step::Work { pod, verdicts, max }),
        1 => (0..PODS, any::<bool>()).prop_map(|(pod, survives)| Step::Lose { pod, survives }),
        1 => (1..40u64, prop::option::of(0..6u32)).prop_map(|(capacity, permits)| Step::Configure { capacity, permits }),
        1 => prop_oneof![Just(DeadAction::Retry), Just(DeadAction::Drop)].prop_map(Step::SettleDead),
        1 => (0..3000u64).prop_map(Step::Wait),
    ]
}

/// The job, beside an account of it that is kept from the replies alone.
struct Run {
    world: World,
    pods: Vec<(Pod, Vec<Claimed>)>,
    next_member: u64,
    accepted: BTreeMap<u64, Bytes>,
    ended: BTreeSet<u64>,
    newest_handed_out: u64,
}

impl Run {
    fn new() -> Self {
        let pods = (0..PODS).map(|index| (pod(index as u64, Role::Consumer, index as u32), Vec::new())).collect();
        let world = World::new(Settings { capacity: 20, ..settings() });
        Self {
            world,
            pods,
            next_member: PODS as u64,
            accepted: BTreeMap::new(),
            ended: BTreeSet::new(),
            newest_handed_out: 0,
        }
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Put { count, bytes } => self.put(count, bytes),
            Step::Work { pod, verdicts, max } => self.work(pod, verdicts, max),
            Step::Lose { pod: index, survives } => {
                self.world.lose(&mut self.pods[index].0);
                if !survives {
                    self.next_member += 1;
                    self.pods[index] = (pod(self.next_member, Role::Consumer, index as u32), Vec::new());
                }
            }
            Step::Configure { capacity, permits } => {
                drop(self.world.manage(Request::Configure(Settings { capacity, permits, ..settings() })))
            }
            Step::SettleDead(action) => {
                for id in self.dead() {
                    assert_eq!(self.world.manage(Request::Dead { action, id }), Reply::Done);
                    assert!(action == DeadAction::Retry || self.ended.insert(id));
                }
                self.world.manage(Request::Reopen(action));
            }
            Step::Wait(ms) => self.world.now += ms,
        }
        self.check_counts();
    }

    fn put(&mut self, count: usize, bytes: usize) {
        let first = self.accepted.len() as u64 + 1;
        let items: Vec<Bytes> = (first..).take(count).map(|id| id.to_be_bytes().repeat(bytes / 8).into()).collect();
        if let Reply::Stored(stored) = self.world.manage(put(items.clone())) {
            self.accepted.extend((first..).zip(items).take(stored));
            assert!(self.world.ledger.counts.depth() <= self.world.ledger.settings.capacity);
        }
    }

    fn work(&mut self, index: usize, verdicts: Vec<Verdict>, max: usize) {
        let (pod, held) = &mut self.pods[index];
        let answered: Vec<(Claimed, Verdict)> = held.drain(..verdicts.len().min(held.len())).zip(verdicts).collect();
        let answers =
            answered.iter().map(|(claim, verdict)| Request::Answer { serial: claim.serial, verdict: verdict.clone() });
        let mut replies =
            self.world.commit(Some(pod), &answers.chain([Request::Claim { max }]).collect::<Vec<_>>()).replies;
        if let Some(Reply::Claims(claims)) = replies.pop() {
            let permits = self.world.ledger.settings.permits;
            assert!(
                claims.len() <= max && permits.is_none_or(|limit| self.world.ledger.counts.in_flight <= limit.into())
            );
            for claim in &claims {
                assert_eq!(claim.data, self.accepted[&claim.id]);
                assert!(!self.ended.contains(&claim.id), "item {} ran again after its end", claim.id);
                assert!(claim.id <= self.newest_handed_out + 1, "item {} jumped the queue", claim.id);
                self.newest_handed_out = self.newest_handed_out.max(claim.id);
            }
            held.extend(claims);
        }
        for ((claim, verdict), reply) in answered.into_iter().zip(replies) {
            match reply {
                Reply::Done if verdict == Verdict::Ack => {
                    assert!(self.ended.insert(claim.id), "item {} counted twice", claim.id)
                }
                Reply::Wait => held.push(claim),
                _ => {}
            }
        }
    }

    fn dead(&self) -> Vec<u64> {
        self.world.nodes.keys().filter_map(|key| if let Key::Dead(id) = key { Some(*id) } else { None }).collect()
    }

    fn check_counts(&self) {
        let counts = self.world.ledger.counts;
        assert_eq!(
            counts.produced,
            counts.consumed + counts.buffered + counts.in_flight + counts.dead + counts.dropped
        );
        assert_eq!(counts.produced, self.accepted.len() as u64);
        assert_eq!(counts.consumed + counts.dropped, self.ended.len() as u64);
        assert_eq!(counts.dead, self.dead().len() as u64);
        let unended = self.accepted.iter().filter(|(id, _)| !self.ended.contains(id));
        assert_eq!(self.world.ledger.bytes, unended.map(|(_, data)| data.len() as u64).sum::<u64>());
    }

    fn finish(mut self) {
        self.apply(Step::Configure { capacity: 20, permits: None });
        self.world.manage(Request::Close);
        for _ in 0..1000 {
            self.apply(Step::SettleDead(DeadAction::Retry));
            self.apply(Step::Wait(10_000));
            (0..PODS).for_each(|pod| self.apply(Step::Work { pod, verdicts: vec![Verdict::Ack; 99], max: 9 }));
            if self.world.ledger.outcome == Some(Outcome::Succeeded) {
                let items =
                    self.world.nodes.keys().filter(|key| matches!(key, Key::Chunk(_) | Key::Retry(..) | Key::Dead(_)));
                assert_eq!(items.count(), 0, "a finished job left items in the store");
                assert!(self.world.largest_commit < 1_000_000);
                return assert_eq!(self.ended.len(), self.accepted.len());
            }
        }
        panic!("the job did not end: {:?}", self.world.ledger);
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_history_keeps_the_promises(steps in prop::collection::vec(step(), 0..80)) {
        let mut run = Run::new();
        steps.into_iter().for_each(|step| run.apply(step));
        run.finish();
    }
}

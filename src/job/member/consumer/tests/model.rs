//! Real consumers against the real ledger, with every step of theirs in any order.
//!
//! A commit is planned in one step and stored in another, and a report is sent, lands and is confirmed in three. So
//! pods report while a commit for all of them is on its way, act on old records, and lose their sessions at any point.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::job::ledger::tests::world::{self, World, put};
use crate::job::ledger::*;
use crate::job::{Batch, Outcome, RateLimit, Role, Settings};

const PODS: usize = 3;
const READER: Reader = Reader::Command(1);

fn settings() -> Settings {
    Settings { results: Some(20_000), ..world::settings() }
}

fn result_of(id: u64) -> Bytes {
    id.to_be_bytes().repeat(id as usize % 7 * 30).into()
}

#[derive(Clone, Debug)]
enum Step {
    Ask(usize, usize),
    Answer(usize, Vec<Verdict>),
    /// Moves the pod's report on by one stage.
    Report(usize),
    /// Reads its record, the ledger and its items.
    Read(usize),
    /// Stores the commit that was planned, or else plans one: the pod's, or for `PODS` the operator's.
    Commit {
        by: usize,
        request: Box<Request>,
        stalled: Option<usize>,
    },
    Put {
        count: usize,
        bytes: usize,
    },
    Lose {
        pod: usize,
        survives: bool,
    },
    SettleDead(DeadAction),
    TakeResults,
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let verdict = prop_oneof![
        12 => Just(Verdict::Ack),
        3 => Just(Verdict::Nack(Failure::new("no"))),
        1 => Just(Verdict::Reject(Failure::new("never"))),
        1 => Just(Verdict::Release),
        1 => prop::option::of(0..900u64).prop_map(|ms| Verdict::Later { delay: ms.map(Duration::from_millis) }),
        1 => any::<bool>().prop_map(|alone| Verdict::Crash { alone, exit: None }),
    ];
    let rate_limit = (20..200u32).prop_map(|items| RateLimit { items, per: Duration::from_secs(1) });
    let batch = (2..6u32).prop_map(|size| Batch { size, wait: Duration::from_millis(100) });
    let limits = (prop::option::of(1..9u32), prop::option::weighted(0.3, rate_limit), prop::option::of(batch));
    let configure = (10..60u64, prop::bool::weighted(0.1), limits).prop_map(
        |(capacity, suspended, (permits, rate_limit, batch))| {
            Request::Configure(Settings { capacity, permits, suspended, rate_limit, batch, ..settings() })
        },
    );
    let request = prop_oneof![12 => Just(Request::Settle), 1 => configure];
    let bytes = prop_oneof![30 => 8..40usize, 4 => Just(5000), 1 => Just(200_000)];
    prop_oneof![
        20 => (0..PODS, 1..6usize).prop_map(|(pod, max)| Step::Ask(pod, max)),
        20 => (0..PODS, prop::collection::vec(verdict, 1..6)).prop_map(|(pod, verdicts)| Step::Answer(pod, verdicts)),
        90 => (0..PODS).prop_map(Step::Report),
        30 => (0..PODS).prop_map(Step::Read),
        35 => (0..=PODS, request, prop::option::weighted(0.15, 0..PODS)).prop_map(|(by, request, stalled)| Step::Commit { by, request: Box::new(request), stalled }),
        8 => (1..20usize, bytes).prop_map(|(count, bytes)| Step::Put { count, bytes }),
        2 => (0..PODS, any::<bool>()).prop_map(|(pod, survives)| Step::Lose { pod, survives }),
        1 => prop_oneof![Just(DeadAction::Retry), Just(DeadAction::Drop)].prop_map(Step::SettleDead),
        4 => Just(Step::TakeResults),
        4 => prop_oneof![0..60u64, 0..1500u64].prop_map(Step::Wait),
    ]
}

enum Wire {
    Sent(Box<Outgoing>),
    Landed,
    Refused,
}

struct Pod {
    member: world::Pod,
    consumer: Consumer,
    wire: Option<Wire>,
    claims: Vec<oneshot::Receiver<ClaimReply>>,
    in_work: Vec<Claimed>,
    answers: Vec<(Claimed, Verdict, oneshot::Receiver<bool>)>,
}

impl Pod {
    fn new(id: u64, index: usize) -> Self {
        let (member, mut consumer) = (world::pod(id, Role::Consumer, index as u32), Consumer::new(0.5));
        // Half of the pods prefetch from the start.
        (0..8 * (id % 2)).for_each(|_| consumer.pace.worked(Duration::from_millis(40)));
        consumer.set_batch_size((index == 0).then_some(4));
        Self { member, consumer, wire: None, claims: Vec::new(), in_work: Vec::new(), answers: Vec::new() }
    }
}

/// The job, beside an account of it that is kept from what callers were told.
struct Run {
    world: World,
    began: Instant,
    pods: Vec<Pod>,
    planned: Option<(usize, Plan)>,
    next_member: u64,
    accepted: BTreeMap<u64, Bytes>,
    /// Confirmed as consumed, or dropped.
    ended: BTreeSet<u64>,
    /// Acknowledged by a pod that died before it heard back.
    perhaps_ended: BTreeSet<u64>,
    newest_granted: (u64, u16),
    with_result: BTreeSet<u64>,
}

impl Run {
    fn new() -> Self {
        let mut run = Self {
            world: World::new(Settings { capacity: 40, ..settings() }),
            began: Instant::now(),
            pods: (0..PODS).map(|index| Pod::new(index as u64, index)).collect(),
            planned: None,
            next_member: PODS as u64,
            accepted: BTreeMap::new(),
            ended: BTreeSet::new(),
            perhaps_ended: BTreeSet::new(),
            newest_granted: (0, 0),
            with_result: BTreeSet::new(),
        };
        (0..PODS).for_each(|pod| run.commit(pod, Request::Settle));
        run.commit(PODS, Request::BecomeReader { reader: READER, gone: None });
        run.put(30, 8);
        run
    }

    fn now(&self) -> Instant {
        self.began + Duration::from_millis(self.world.now)
    }

    fn apply(&mut self, step: Step) {
        let now = self.now();
        match step {
            Step::Ask(pod, max) => {
                let pod = &mut self.pods[pod];
                pod.claims.push(pod.consumer.claim(max, now + Duration::from_secs(2)));
            }
            Step::Answer(pod, verdicts) => {
                let Pod { consumer, in_work, answers, .. } = &mut self.pods[pod];
                for (item, verdict) in in_work.drain(..verdicts.len().min(in_work.len())).zip(verdicts) {
                    let reply = consumer.answer(item.serial, verdict.clone(), result_of(item.id), now);
                    answers.push((item, verdict, reply));
                }
            }
            Step::Report(pod) => self.report(pod),
            Step::Read(pod) => self.read(pod),
            Step::Commit { .. } if self.planned.is_some() => self.store(),
            Step::Commit { by, request, stalled } => {
                self.world.stalled = stalled.iter().map(|pod| self.pods[*pod].member.identity.id).collect();
                self.planned = Some((by, self.world.plan(self.pods.get(by).map(|pod| &pod.member), &[*request])));
                self.world.stalled.clear();
            }
            Step::Put { count, bytes } => self.put(count, bytes),
            Step::Lose { pod, survives } => self.lose(pod, survives),
            Step::SettleDead(action) => {
                self.store();
                for id in self.dead() {
                    while self.world.manage(Request::Dead { action, id }).is_none() {}
                    assert!(action == DeadAction::Retry || self.ended.insert(id));
                }
                self.world.manage(Request::Reopen(action));
            }
            Step::TakeResults => self.take_results(),
            Step::Wait(ms) => self.world.now += ms,
        }
        (0..PODS).for_each(|pod| self.hear_replies(pod));
        self.check_counts();
    }

    fn report(&mut self, pod: usize) {
        let now = self.now();
        let Pod { member, consumer, wire, .. } = &mut self.pods[pod];
        match wire.take() {
            None => *wire = consumer.next_report(None, now, self.world.now).map(|next| Wire::Sent(next.clone().into())),
            Some(Wire::Sent(outgoing)) => {
                let Outgoing { report, part, fence } = *outgoing;
                let landed = self.world.write_report(member.identity.id, &report, fence);
                if let (true, Some((part, results))) = (landed, part) {
                    assert!(self.world.nodes.insert(Key::Part(part.member, part.first), encode(&results)).is_none());
                }
                *wire = Some(if landed { Wire::Landed } else { Wire::Refused });
            }
            Some(Wire::Landed) => drop(consumer.report_landed(now, |_| true)),
            Some(Wire::Refused) => consumer.report_refused(),
        }
    }

    fn read(&mut self, pod: usize) {
        let (now, world) = (self.now(), &self.world);
        let Pod { member, consumer, .. } = &mut self.pods[pod];
        let epoch = world.ledger.lets_items_start().then_some(world.ledger.epoch);
        consumer.take_summary(
            LedgerSummary {
                epoch,
                is_current: true,
                rate_limit: world.ledger.settings.rate_limit,
                ..LedgerSummary::default()
            },
            now,
        );
        world.record(member.identity.id).into_iter().for_each(|record| consumer.take_record(record, now));
        for id in consumer.unread_chunks() {
            let Some(Node::Chunk(chunk)) = world.node(&Key::Chunk(id)) else { panic!("{id:?} is granted and gone") };
            consumer.take_chunk(id, chunk);
        }
    }

    fn store(&mut self) {
        let (now, Some((by, plan))) = (self.now(), self.planned.take()) else { return };
        if self.world.store(&plan)
            && let Some(pod) = self.pods.get_mut(by)
            && std::mem::replace(&mut pod.member.participation, Participation::Joined) != Participation::Joined
        {
            pod.consumer.joined(plan.record.unwrap(), now);
        }
    }

    fn commit(&mut self, by: usize, request: Request) {
        self.store();
        self.apply(Step::Commit { by, request: Box::new(request), stalled: None });
        self.store();
    }

    fn put(&mut self, count: usize, bytes: usize) {
        self.store();
        let first = self.accepted.len() as u64 + 1;
        let items: Vec<Bytes> = (first..).take(count).map(|id| id.to_be_bytes().repeat(bytes / 8).into()).collect();
        if let Some(Reply::Stored(Stored { count: stored, .. })) = self.world.manage(put(items.clone())) {
            self.accepted.extend((first..).zip(items).take(stored));
            assert!(self.world.ledger.counts.depth() <= self.world.ledger.settings.capacity);
        }
    }

    /// Its work has stopped by then, and a survivor's worker says so.
    fn lose(&mut self, index: usize, survives: bool) {
        self.planned.take_if(|(by, _)| *by == index);
        self.apply(Step::Answer(index, vec![Verdict::Release; 9999]));
        let pod = &mut self.pods[index];
        self.world.end_session(&mut pod.member);
        pod.wire = None;
        pod.consumer.lose_session();
        if !survives {
            self.perhaps_ended.extend(
                pod.answers.iter().filter(|(_, verdict, _)| *verdict == Verdict::Ack).map(|(item, ..)| item.id),
            );
            self.next_member += 1;
            *pod = Pod::new(self.next_member, index);
        }
    }

    fn take_results(&mut self) {
        self.store();
        let ResultLog { head, tail, .. } = self.world.ledger.results;
        let load = |key| {
            if let Some(Node::Segment(segment)) = self.world.node(&key) { Segment::clone(&segment) } else { panic!() }
        };
        for Segment { parts, entries } in (head..tail).map(|number| load(Key::Segment(number))) {
            let of_part = |part: &Part| load(Key::Part(part.member, part.first)).entries.split_off(part.skip as usize);
            for entry in parts.iter().flat_map(of_part).chain(entries).filter(|entry| entry.fate == Fate::Consumed) {
                assert_eq!((&entry.item, entry.result), (&self.accepted[&entry.id], result_of(entry.id)));
                assert!(self.with_result.insert(entry.id), "item {} has two results", entry.id);
            }
        }
        let advance = Advance { taken: Taken::default(), free_before: tail };
        while self.world.manage(Request::FreeResults { reader: READER, advance }).is_none() {}
    }

    fn hear_replies(&mut self, index: usize) {
        let mut handed_out = Vec::new();
        let pod = &mut self.pods[index];
        pod.claims.retain_mut(|claim| claim.try_recv().map(|items| handed_out.extend(items.unwrap())).is_err());
        pod.answers.retain_mut(|(item, verdict, reply)| {
            let Ok(counted) = reply.try_recv() else { return true };
            assert!(
                !counted || *verdict != Verdict::Ack || self.ended.insert(item.id),
                "item {} counted twice",
                item.id
            );
            false
        });
        for item in handed_out {
            assert_eq!(item.data, self.accepted[&item.id]);
            assert!(!self.ended.contains(&item.id), "item {} ran again after its end", item.id);
            let mut in_work = self.pods.iter().flat_map(|pod| &pod.in_work);
            assert!(in_work.all(|other| other.id != item.id), "item {} is in two places", item.id);
            self.pods[index].in_work.push(item);
        }
    }

    fn dead(&self) -> Vec<u64> {
        self.world.nodes.keys().filter_map(|key| if let Key::Dead(id) = key { Some(*id) } else { None }).collect()
    }

    fn check_counts(&mut self) {
        let view = self.world.view();
        let (ledger, mut counts) = (&view.ledger, view.ledger.counts);
        let members = || view.consumers.iter().map(|id| (view.member(*id).unwrap(), view.report(*id).unwrap()));
        assert_eq!(ledger.granted, members().map(|(member, _)| member.unstarted().count() as u64).sum::<u64>());
        let in_lanes: u64 = ledger.lanes.values().map(|queue| queue.items).sum();
        assert_eq!(counts.buffered, in_lanes + ledger.granted + ledger.revoked.len() as u64);
        let fresh = ledger.lane(Lane::Fresh);
        assert!(std::mem::replace(&mut self.newest_granted, (fresh.head, fresh.offset)) <= (fresh.head, fresh.offset));

        members().for_each(|(member, report)| _ = count_unsettled(&mut counts, member, report));
        assert_eq!(
            counts.produced,
            counts.consumed + counts.buffered + counts.in_flight + counts.dead + counts.dropped
        );
        assert_eq!(counts.produced, self.accepted.len() as u64);
        assert_eq!(counts.dead, self.dead().len() as u64);
        assert!(counts.consumed + counts.dropped >= self.ended.len() as u64);
        assert!(counts.in_flight >= self.pods.iter().map(|pod| pod.in_work.len() as u64).sum());
    }

    fn finish(mut self) {
        self.commit(PODS, Request::Configure(settings()));
        self.commit(PODS, Request::Close);
        for _ in 0..200 {
            self.apply(Step::SettleDead(DeadAction::Retry));
            self.apply(Step::Wait(10_000));
            for pod in 0..PODS {
                self.apply(Step::Answer(pod, vec![Verdict::Ack; 999]));
                self.apply(Step::Ask(pod, 20));
                (0..5).for_each(|_| self.apply(Step::Report(pod)));
                self.commit(pod, Request::Settle);
                self.apply(Step::Read(pod));
                (0..5).for_each(|_| self.apply(Step::Report(pod)));
            }
            let has_succeeded = self.world.ledger.outcome == Some(Outcome::Succeeded);
            self.apply(Step::TakeResults);
            if has_succeeded {
                assert_eq!(self.with_result.len() as u64, self.world.ledger.counts.consumed);
                assert_eq!((self.world.ledger.results.count, self.world.ledger.results.bytes), (0, 0));
                let items = self
                    .world
                    .nodes
                    .keys()
                    .filter(|key| matches!(key, Key::Chunk(_) | Key::Dead(_) | Key::Segment(_) | Key::Part(..)));
                assert_eq!((items.count(), self.world.ledger.bytes), (0, 0), "a finished job left items in the store");
                assert!(self.world.largest_commit < 1_000_000);
                return assert!(self.accepted.keys().eq(self.ended.union(&self.perhaps_ended)), "an item was lost");
            }
        }
        panic!("the job did not end: {:?}", self.world.ledger);
    }
}

#[test]
fn every_history_keeps_the_promises() {
    let cases = std::env::var("PROPTEST_CASES").map_or(25, |cases| cases.parse().unwrap());
    for seed in 1..=4 {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(&prop::collection::vec(step(), 0..500), |steps| {
            let mut run = Run::new();
            steps.into_iter().for_each(|step| run.apply(step));
            run.finish();
            Ok(())
        });
        assert!(result.is_ok(), "seed {seed} fails");
    }
}

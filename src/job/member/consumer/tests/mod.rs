mod batches;
mod model;

use super::*;
use crate::job::ledger::tests::world::{self, World, put, settings};
use crate::job::ledger::{Key, Node};
use crate::job::{Role, Settings};

/// One consumer whose every write lands at once.
struct Rig {
    world: World,
    pod: world::Pod,
    consumer: Consumer,
    permits: Option<PermitCount>,
    now: Instant,
}

impl Rig {
    fn with_items(count: usize) -> Self {
        Self::new(settings(), count)
    }

    fn new(settings: Settings, count: usize) -> Self {
        let mut consumer = Consumer::new(0.0);
        consumer.set_batch_size(settings.batch.map(|batch| batch.size as usize));
        let (mut world, mut pod, now) = (World::new(settings), world::pod(1, Role::Consumer, 0), Instant::now());
        consumer.joined(world.commit(Some(&mut pod), &[put(vec!["x"; count])]).record.unwrap(), now);
        let mut rig = Self { world, pod, consumer, permits: None, now };
        rig.commit();
        rig
    }

    /// Says whether there was anything to write.
    fn report(&mut self) -> bool {
        let next = self.consumer.next_report(self.permits, self.now, self.world.now);
        let wrote = next.is_some_and(|next| self.world.write_report(self.pod.identity.id, &next.report, next.fence));
        self.consumer.report_landed(self.now, |_| true);
        self.consumer.update_need(self.now, 0);
        wrote
    }

    fn commit(&mut self) {
        let plan = self.world.commit(Some(&mut self.pod), &[]);
        let (epoch, available) = (Some(plan.ledger.epoch), plan.ledger.available(self.world.now) as usize);
        let Settings { rate_limit, exit_codes, .. } = plan.ledger.settings;
        let summary =
            LedgerSummary { epoch, available, is_current: true, rate_limit, exit_codes, ..LedgerSummary::default() };
        self.consumer.take_summary(summary, self.now);
        self.consumer.take_record(plan.record.unwrap(), self.now);
        self.consumer.set_record_old(false);
        for id in self.consumer.unread_chunks() {
            let Some(Node::Chunk(chunk)) = self.world.node(&Key::Chunk(id)) else { panic!() };
            self.consumer.take_chunk(id, chunk);
        }
    }

    /// What it gets within one commit.
    fn claim(&mut self, max: usize) -> Vec<Claimed> {
        let mut reply = self.consumer.claim(max, self.now + Duration::from_secs(30));
        self.report();
        if reply.is_empty() {
            self.commit();
            self.report();
        }
        reply.try_recv().ok().flatten().unwrap_or_default()
    }

    /// Does so many items with one worker, and returns the one that it has started last.
    fn work(&mut self, items: usize, each: Duration) -> Claimed {
        (0..items).fold(self.claim(1).remove(0), |item, _| {
            self.now += each;
            self.consumer.answer(item.serial, Verdict::Ack, Bytes::new(), self.now);
            self.claim(1).remove(0)
        })
    }
}

#[test]
fn quick_items_are_prefetched_and_cost_one_write_each_and_slow_ones_are_not_prefetched() {
    let mut rig = Rig::with_items(100);
    let item = rig.work(9, Duration::from_millis(10));
    let (prefetch, writes) = (rig.consumer.prefetch.len(), rig.consumer.report.number);
    assert!((30..=40).contains(&prefetch), "{prefetch}");
    let (mut acked, mut next) =
        (rig.consumer.answer(item.serial, Verdict::Ack, Bytes::new(), rig.now), rig.consumer.claim(1, rig.now));
    assert!(acked.is_empty() && next.is_empty() && rig.report());
    assert_eq!((acked.try_recv(), next.try_recv().unwrap().unwrap()[0].id), (Ok(true), item.id + 1));
    assert_eq!(rig.consumer.report.number, writes + 1);

    let mut rig = Rig::with_items(100);
    rig.work(20, Duration::from_secs(1));
    assert_eq!(rig.consumer.prefetch.len(), 0);
}

#[test]
fn a_long_item_gives_back_those_behind_it_and_the_order_holds() {
    let mut rig = Rig::with_items(100);
    let long = rig.work(9, Duration::from_millis(10));
    rig.commit();
    rig.report();
    rig.now += Duration::from_millis(500);
    assert!(rig.report());
    assert_eq!(rig.consumer.need().settling, Settling::Now);
    rig.commit();
    assert_eq!((rig.world.ledger.granted, rig.world.ledger.counts.redelivered), (0, 0));
    rig.consumer.answer(long.serial, Verdict::Ack, Bytes::new(), rig.now);
    assert_eq!(rig.claim(1)[0].id, long.id + 1);
}

#[test]
fn a_fresh_permit_takes_an_item_while_retiring_ones_are_busy() {
    let mut rig = Rig::with_items(9);
    let permits = |held, retiring| Some(PermitCount { held, retiring, is_sole: false, had_spare: false });
    rig.permits = permits(2, 0);
    assert_eq!(rig.claim(5).len(), 2);
    rig.permits = permits(3, 2);
    let third = rig.claim(5);
    assert_eq!(third.iter().map(|item| item.id).collect::<Vec<_>>(), [3]);
    rig.permits = permits(3, 3);
    rig.consumer.answer(third[0].serial, Verdict::Ack, Bytes::new(), rig.now);
    assert_eq!(rig.claim(5), []);
}

#[test]
fn a_claim_that_does_not_wait_still_gets_an_item_that_is_there() {
    let mut rig = Rig::with_items(1);
    for expected in [1, 0] {
        let mut reply = rig.consumer.claim(1, rig.now);
        assert_eq!(rig.report(), expected == 1);
        rig.commit();
        rig.report();
        assert_eq!(reply.try_recv().unwrap().unwrap().len(), expected);
    }
}

#[test]
fn a_renewed_wait_writes_nothing_and_an_abandoned_one_withdraws_its_demand() {
    let mut rig = Rig::with_items(0);
    let first = rig.consumer.claim(1, rig.now + Duration::from_secs(30));
    assert!(rig.report());
    drop(first);
    assert!(!rig.report());
    let second = rig.consumer.claim(1, rig.now + Duration::from_secs(30));
    assert!(!rig.report());
    drop(second);
    assert!(!rig.report());
    rig.now = rig.consumer.alarm(rig.now, 0).unwrap();
    assert!(rig.report());
    assert_eq!(rig.consumer.report.demand, Demand::default());
}

//! Attempts of several items, exit codes, and start times.

use super::*;
use crate::job::{Batch, Retry};

fn batches(size: u32) -> Settings {
    let retry = Retry { backoff: Duration::ZERO, ..settings().retry };
    Settings { batch: Some(Batch { size, wait: Duration::ZERO }), retry, ..settings() }
}

fn exit(code: i32) -> Verdict {
    Verdict::Nack(Failure { exit_code: Some(code), ..Failure::new("no") })
}

impl Rig {
    fn answer_all(&mut self, items: &[Claimed], verdict: &Verdict) {
        items.iter().for_each(|item| drop(self.consumer.answer(item.serial, verdict.clone(), Bytes::new(), self.now)));
        self.report();
        self.commit();
    }

    fn wait(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.world.now += millis;
    }
}

#[test]
fn a_batch_takes_one_permit() {
    let mut rig = Rig::new(batches(10), 99);
    rig.permits = Some(PermitCount { held: 2, retiring: 0, is_sole: false, had_spare: false });
    assert_eq!([(); 3].map(|()| rig.claim(50).len()), [10, 10, 0]);
    assert_eq!(rig.consumer.use_for_permits(0).0, 2);
}

#[test]
fn a_failed_batch_is_halved_until_only_the_guilty_item_uses_up_attempts() {
    for (code, attempts_alone) in [(1, 3), (65, 1)] {
        let exit_codes = ExitCodes { fatal: vec![65], later: Vec::new() };
        let (mut rig, mut failed) = (Rig::new(Settings { exit_codes, ..batches(16) }, 32), Vec::new());
        while rig.world.ledger.counts.depth() > 0 {
            let items = rig.claim(16);
            let is_guilty = items.iter().any(|item| item.id == 6);
            assert!(!items.is_empty() && items.iter().all(|item| item.attempt == 1 || item.id == 6));
            failed.extend(is_guilty.then_some(items.len()));
            rig.answer_all(&items, &if is_guilty { exit(code) } else { Verdict::Ack });
        }
        assert_eq!(failed, [vec![16, 8, 4, 2], vec![1; attempts_alone]].concat());
        assert_eq!((rig.world.ledger.counts.consumed, rig.world.ledger.counts.dead), (31, 1));
    }
}

#[test]
fn a_batch_that_says_later_comes_back_whole_once_and_then_in_halves() {
    let exit_codes = ExitCodes { fatal: Vec::new(), later: vec![75] };
    let mut rig = Rig::new(Settings { exit_codes, ..batches(8) }, 8);
    for size in [8, 8, 4] {
        let items = rig.claim(8);
        assert_eq!((items.len(), items[0].attempt), (size, 1));
        rig.answer_all(&items, &exit(75));
    }
}

#[test]
fn an_item_starts_at_its_time_and_goes_back_if_it_has_missed_that() {
    let rate_limit = Some(RateLimit { items: 10, per: Duration::from_secs(1) });
    let mut rig = Rig::new(Settings { rate_limit, ..settings() }, 9);
    rig.wait(1000);
    let mut replies = [(); 3].map(|()| rig.consumer.claim(1, rig.now + Duration::from_secs(30)));
    let started = |rig: &mut Rig, replies: &[oneshot::Receiver<ClaimReply>]| {
        rig.report();
        replies.iter().filter(|reply| !reply.is_empty()).count()
    };
    rig.report();
    rig.commit();
    assert_eq!(started(&mut rig, &replies), 1);
    assert_eq!(rig.consumer.alarm(rig.now, rig.world.now), Some(rig.now + Duration::from_millis(106)));
    rig.wait(105);
    assert_eq!(started(&mut rig, &replies), 1);
    rig.wait(1);
    assert_eq!(started(&mut rig, &replies), 2);
    rig.wait(300);
    assert_eq!(started(&mut rig, &replies), 2);
    rig.commit();
    // A pod that was late asks for its next time further ahead.
    assert_eq!(started(&mut rig, &replies), 2);
    rig.wait(35);
    assert_eq!(started(&mut rig, &replies), 3);
    assert_eq!((replies[2].try_recv().unwrap().unwrap()[0].id, rig.world.ledger.counts.redelivered), (3, 0));
}

#[test]
fn the_halves_of_a_batch_need_a_start_time_each() {
    let rate_limit = Some(RateLimit { items: 1, per: Duration::from_secs(1) });
    let mut rig = Rig::new(Settings { rate_limit, ..batches(4) }, 4);
    rig.wait(1000);
    let items = rig.claim(4);
    rig.answer_all(&items, &exit(1));
    rig.wait(1060);
    assert_eq!([rig.claim(4).len(), rig.claim(4).len()], [2, 0]);
}

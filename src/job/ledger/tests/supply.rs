//! What holds items back: the rate limit, batches that are not full, and delays.

use super::*;
use crate::job::{Batch, RateLimit};

const SECOND: Duration = Duration::from_secs(1);

fn limited(items: u32, per: Duration) -> Settings {
    Settings { rate_limit: Some(RateLimit { items, per }), ..settings() }
}

fn start_times(world: &World, pod: &Pod) -> Vec<u64> {
    world.record(pod.identity.id).unwrap().claims.values().map(|claim| claim.start_at.unwrap() / 1000).collect()
}

#[test]
fn start_times_are_evenly_spaced_over_all_pods_and_a_pause_earns_no_burst() {
    let (mut world, mut first, mut second) = (with_items(limited(10, SECOND), 99), consumer(1), consumer(2));
    world.claim(&mut first, 2);
    world.claim(&mut second, 50);
    assert_eq!([start_times(&world, &first), start_times(&world, &second)], [vec![0, 106], vec![212]]);
    assert_eq!((world.ledger.available(0), world.ledger.next_due(0)), (0, Some(193)));
    assert_eq!(world.ledger.available(193), 1);
    world.now = 60_000;
    world.claim(&mut second, 50);
    assert_eq!(start_times(&world, &second)[1..], [60_000, 60_106, 60_212]);
}

#[test]
fn a_new_rate_holds_at_once() {
    let (mut world, mut pod) = (with_items(limited(1, 3600 * SECOND), 99), consumer(1));
    assert_eq!(world.claim(&mut pod, 9).len(), 1);
    world.now = 1_800_000;
    assert_eq!(world.claim(&mut pod, 9), []);
    world.manage(Request::Configure(limited(1, 60 * SECOND)));
    assert_eq!(world.claim(&mut pod, 9).len(), 1);
}

#[test]
fn times_that_were_stored_from_a_clock_far_ahead_stop_nothing() {
    let (mut world, mut pod) = (with_items(limited(1, SECOND), 1), consumer(1));
    world.now = 3_600_000;
    let claim = world.claim(&mut pod, 1).remove(0);
    world.answer(&mut pod, &claim, Verdict::Nack(Failure::new("bad")));
    world.now = 0;
    assert_eq!(ids(&world.claim(&mut pod, 1)), [1]);
}

#[test]
fn items_go_out_in_whole_batches_until_the_wait_is_over_or_no_more_can_come() {
    let batches = Settings { batch: Some(Batch { size: 10, wait: 2 * SECOND }), ..settings() };
    let (mut world, mut first, mut second) = (with_items(batches, 13), consumer(1), consumer(2));
    world.ask_for(&mut second, 10, 0);
    assert_eq!((world.claim(&mut first, 10).len(), world.prefetch(&second).len()), (0, 10));
    assert_eq!(world.ledger.next_due(0), Some(2000));
    world.ask_for(&mut second, 0, 0);
    world.now = 2000;
    assert_eq!(ids(&world.claim(&mut first, 10)), [11, 12, 13]);
    world.manage(put(["late"]));
    assert_eq!(world.claim(&mut first, 10), []);
    world.manage(Request::Close);
    assert_eq!(ids(&world.claim(&mut first, 10)), [14]);
}

#[test]
fn a_postponed_item_keeps_its_attempts_and_a_long_delay_holds_up_no_short_one() {
    let (mut world, mut pod) = (with_items(settings(), 2), consumer(1));
    let claims = world.claim(&mut pod, 2);
    world.answer(&mut pod, &claims[0], Verdict::Later { delay: Some(Duration::MAX) });
    let mut item = claims[1].clone();
    for backoff in [1000, 2000, 4000, 8000, 16_000] {
        world.answer(&mut pod, &item, Verdict::Later { delay: None });
        let due = world.ledger.next_due(world.now).unwrap();
        assert!((backoff..backoff * 3 / 2).contains(&(due - world.now)));
        world.now = due;
        item = world.claim(&mut pod, 2).remove(0);
        assert_eq!((item.id, item.attempt), (2, 1));
    }
    assert_eq!(world.ledger.next_due(world.now), Some(300_000));
}

#[test]
fn with_full_results_an_item_that_was_given_back_starts_if_the_reader_waits_for_it_and_not_for_one_in_backoff() {
    let mut world = with_items(Settings { results: Some(100), ..settings() }, 4);
    let (mut stalled, mut pod) = (consumer(1), consumer(2));
    world.ask_for(&mut stalled, 1, 0);
    let postponed = world.claim(&mut pod, 1).remove(0);
    world.answer(&mut pod, &postponed, Verdict::Later { delay: Some(60 * SECOND) });
    world.ask_for(&mut stalled, 2, 0);
    world.commit(None, &[]);
    assert_eq!((ids(&world.prefetch(&stalled)), postponed.id), (vec![1, 3], 2));
    world.lose(&mut stalled);
    (world.ledger.results.bytes, world.ledger.results.reader) = (100, Some(Reader::Command(7)));

    let awaited = world.claim(&mut pod, 9);
    assert_eq!(ids(&awaited), [1]);
    world.answer(&mut pod, &awaited[0], Verdict::Ack);
    world.ledger.results.taken.id = 1;
    assert_eq!(world.claim(&mut pod, 9), []);
}

#[test]
fn a_job_succeeds_with_the_dead_items_that_it_tolerates_and_goes_on_when_they_are_retried() {
    let tolerating = |tolerate_dead| Settings { retry: Retry { tolerate_dead, ..settings().retry }, ..settings() };
    let (mut world, mut pod) = (with_items(tolerating(1), 2), consumer(1));
    world.manage(Request::Close);
    for claim in world.claim(&mut pod, 2) {
        world.answer(&mut pod, &claim, Verdict::Reject(Failure::new("bad")));
    }
    assert_eq!(failure_reason(&world), Some(FailureReason::DeadItems));
    world.manage(Request::Configure(tolerating(2)));
    assert_eq!((&world.ledger.outcome, world.ledger.counts.dead), (&Some(Outcome::Succeeded), 2));
    world.manage(Request::Dead { action: DeadAction::Retry, id: 2 });
    assert_eq!((&world.ledger.outcome.clone(), ids(&world.claim(&mut pod, 2))), (&None, vec![2]));
}

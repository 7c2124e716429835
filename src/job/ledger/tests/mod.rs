mod formats;
mod grants;
mod keys;
mod supply;
mod upstream;
pub mod world;

use std::time::Duration;

use super::*;
use crate::job::{FailureReason, Gang, JobRef, MAX_ITEM_BYTES, NoticeKind, Outcome, Retry, Role, Settings};
use world::{Pod, World, pod, put, settings, stored};

fn consumer(id: u64) -> Pod {
    pod(id, Role::Consumer, 0)
}

fn ids(claims: &[Claimed]) -> Vec<u64> {
    claims.iter().map(|claim| claim.id).collect()
}

fn failure_reason(world: &World) -> Option<FailureReason> {
    if let Some(Outcome::Failed { reason, .. }) = world.ledger.outcome { Some(reason) } else { None }
}

fn with_items(settings: Settings, count: usize) -> World {
    let mut world = World::new(settings);
    assert_eq!(world.manage(put(vec!["item"; count])), Some(stored(count)));
    world
}

#[test]
fn the_barrier_opens_on_answers_and_not_on_a_pod_that_only_seems_present() {
    let mut world = with_items(Settings { gang: Gang { producers: 0, consumers: 3, timeout: None }, ..settings() }, 1);
    let [mut killed, mut second, mut third] = [0, 1, 2].map(|index| pod(1 + u64::from(index), Role::Consumer, index));
    for _ in 0..2 {
        world.commit(Some(&mut killed), &[]);
    }
    for _ in 0..3 {
        world.commit(Some(&mut second), &[]);
        assert_eq!(world.claim(&mut third, 1), []);
    }
    let mut successor = pod(4, Role::Consumer, 0);
    world.commit(Some(&mut successor), &[]);
    world.commit(Some(&mut second), &[]);
    assert!(world.ledger.barrier.is_some(), "an answer from before the successor came is void");
    assert_eq!(ids(&world.claim(&mut third, 1)), [1]);
    assert_eq!(world.node(&Key::Barrier), None);
}

#[test]
fn the_barrier_times_out_but_not_while_suspended() {
    let waiting =
        Settings { gang: Gang { producers: 0, consumers: 1, timeout: Some(Duration::from_secs(5)) }, ..settings() };
    let mut world = World::new(Settings { suspended: true, ..waiting.clone() });
    world.now = 60_000;
    world.manage(Request::Configure(waiting));
    world.now += 4999;
    assert!(!world.commit(None, &[]).changed);
    world.now += 1;
    world.commit(None, &[]);
    assert_eq!(failure_reason(&world), Some(FailureReason::BarrierTimeout));
}

#[test]
fn backoff_doubles_and_blocks_no_other_item() {
    let (mut world, mut pod) = (with_items(settings(), 3), consumer(1));
    let nack = || Verdict::Nack(Failure::new("no"));
    let first = world.claim(&mut pod, 1);
    world.answer(&mut pod, &first[0], nack());
    assert_eq!(ids(&world.claim(&mut pod, 9)), [2, 3]);
    for (attempt, delay) in [(2, 1000), (3, 2000)] {
        let due = world.ledger.next_due(world.now).unwrap();
        assert!((delay..delay * 3 / 2).contains(&(due - world.now)));
        world.now = due - 1;
        assert_eq!(world.claim(&mut pod, 1), []);
        world.now = due;
        let again = world.claim(&mut pod, 1);
        assert_eq!((again[0].id, again[0].attempt), (1, attempt));
        world.answer(&mut pod, &again[0], nack());
    }
    assert_eq!((world.ledger.counts.dead, world.ledger.counts.redelivered), (1, 2));
    assert_eq!(settings().retry.delay(u32::MAX), Duration::from_secs(300));
}

#[test]
fn a_poison_item_dies_and_those_that_shared_its_pods_do_not() {
    for max_crashes in 1..=6 {
        let mut world = with_items(Settings { retry: Retry { max_crashes, ..settings().retry }, ..settings() }, 20);
        world.manage(Request::Close);
        let mut crashes = 0;
        while world.ledger.outcome.is_none() {
            let mut pod = consumer(u64::from(crashes) + 1);
            let claims = world.claim(&mut pod, 8);
            if ids(&claims).contains(&3) {
                world.lose(&mut pod);
                crashes += 1;
            } else {
                claims.iter().for_each(|claim| world.answer(&mut pod, claim, Verdict::Ack));
            }
        }
        assert_eq!((world.ledger.counts.consumed, crashes), (19, max_crashes.max(2)));
        assert!(world.node(&Key::Dead(3)).is_some());
    }
}

#[test]
fn a_survivor_refunds_its_crash_even_one_that_was_fatal() {
    for max_crashes in [1, 5] {
        let mut world = with_items(Settings { retry: Retry { max_crashes, ..settings().retry }, ..settings() }, 1);
        let mut pod = consumer(1);
        world.manage(Request::Close);
        for _ in 0..20 {
            let claims = world.claim(&mut pod, 1);
            assert_eq!((claims[0].id, claims[0].attempt), (1, 1));
            world.lose(&mut pod);
            assert!(world.commit(Some(&mut pod), &[]).record.unwrap().claims.is_empty());
        }
        assert_eq!((world.ledger.counts.dead, &world.ledger.outcome), (0, &None));
    }
}

#[test]
fn the_largest_items_move_in_commits_that_zookeeper_accepts() {
    let (mut world, mut pod) = (World::new(settings()), consumer(1));
    while world.ledger.counts.produced < 40 {
        world.manage(put(vec![vec![7; MAX_ITEM_BYTES]; 40 - world.ledger.counts.produced as usize]));
    }
    while !world.claim(&mut pod, 40).is_empty() {}
    world.lose(&mut pod);
    assert_eq!(world.ledger.counts.buffered, 40);
    assert!(world.largest_commit < 1_000_000, "{}", world.largest_commit);
}

#[test]
fn the_ledger_does_not_grow_with_the_buffer() {
    let mut world = World::new(Settings { capacity: 1_000_000, ..settings() });
    for _ in 0..100 {
        world.manage(put(vec!["x"; 1000]));
    }
    assert_eq!(world.ledger.counts.buffered, 100_000);
    assert!(encode(&world.ledger).len() < 1000);
}

#[test]
fn a_new_limit_counts_the_items_that_began_without_one() {
    let (mut world, mut early, mut late) = (with_items(settings(), 9), consumer(1), consumer(2));
    assert_eq!(world.claim(&mut early, 3).len(), 3);
    world.manage(Request::Configure(Settings { permits: Some(4), ..settings() }));
    assert_eq!(world.claim(&mut late, 4).len(), 1);
}

#[test]
fn a_cursor_skips_repeats_and_refuses_gaps_and_older_writers() {
    let mut world = World::new(Settings { producers: Some(1), ..settings() });
    let writer = |epoch| Writer { source: Source::Producer(0), epoch };
    let numbered = |epoch, first, count| {
        Request::Put(Put {
            items: vec!["x".into(); count].into(),
            lines: true,
            writer: Some(writer(epoch)),
            sequence: Some(first),
        })
    };
    world.manage(Request::Cursor { writer: writer(1), action: CursorAction::Take });
    assert_eq!(world.manage(numbered(1, 0, 3)), Some(stored(3)));
    assert_eq!(world.manage(numbered(1, 1, 5)), Some(stored(5)));
    assert_eq!(world.manage(numbered(1, 7, 1)), Some(Reply::Refused(Refusal::SequenceGap { next: 6 })));
    let Some(Reply::Cursor(cursor)) = world.manage(Request::Cursor { writer: writer(2), action: CursorAction::Take })
    else {
        panic!()
    };
    assert_eq!(cursor.marks.iter().map(|mark| mark.count).collect::<Vec<_>>(), [1, 2, 4, 6]);
    assert_eq!(world.manage(numbered(1, 6, 1)), Some(Reply::Refused(Refusal::Superseded)));
    assert_eq!(world.manage(put(["x"])), Some(Reply::Refused(Refusal::NotStanding)));
    assert_eq!(world.ledger.counts.produced, 6);
}

#[test]
fn scaling_producers_to_zero_ends_nothing_and_names_the_unfinished() {
    let producers = |replicas| Request::Configure(Settings { producers: Some(replicas), ..settings() });
    let mut world = World::new(Settings { producers: Some(2), ..settings() });
    for action in [CursorAction::Take, CursorAction::Finish] {
        world.manage(Request::Cursor { writer: Writer { source: Source::Producer(0), epoch: 1 }, action });
    }
    let notices = world.commit(None, &[producers(0)]).notices;
    assert_eq!((notices[0].kind, &world.ledger.outcome), (NoticeKind::ProducerRemoved, &None));
    assert!(notices[0].message.starts_with("producer index 1 was"));
    world.manage(producers(1));
    assert_eq!(world.ledger.outcome, Some(Outcome::Succeeded));
}

#[test]
fn dead_items_that_leave_no_room_fail_the_job_until_they_are_dropped() {
    let (mut world, mut pod) = (with_items(Settings { max_bytes: 5, ..settings() }, 1), consumer(1));
    let claims = world.claim(&mut pod, 1);
    world.answer(&mut pod, &claims[0], Verdict::Reject(Failure::new("bad")));
    assert_eq!(world.manage(put(["more"])), None);
    assert_eq!(failure_reason(&world), Some(FailureReason::TooManyDead));
    world.commit(None, &[Request::Dead { action: DeadAction::Drop, id: 1 }, Request::Reopen(DeadAction::Drop)]);
    assert_eq!(world.manage(put(["more"])), Some(stored(1)));
}

#[test]
fn items_that_fail_together_are_due_apart() {
    let (mut world, mut pod) = (with_items(settings(), 8), consumer(1));
    let claims = world.claim(&mut pod, 8);
    let nacks = claims.iter().map(|claim| (claim.serial, Verdict::Nack(Failure::new("no"))));
    world.report(&mut pod, |report| report.setbacks.extend(nacks));
    world.commit(None, &[]);
    for _ in 0..8 {
        world.now = world.ledger.next_due(world.now).unwrap();
        assert_eq!(world.claim(&mut pod, 8).len(), 1);
    }
    assert!(world.now < 1500);
}

#[test]
fn items_that_fail_together_wait_in_few_nodes() {
    let (mut world, mut pod) = (with_items(settings(), 1000), consumer(1));
    let claims = world.claim(&mut pod, 1000);
    let nacks = claims.iter().map(|claim| (claim.serial, Verdict::Nack(Failure::new("no"))));
    world.report(&mut pod, |report| report.setbacks.extend(nacks));
    world.commit(None, &[]);
    assert_eq!(world.ledger.counts.buffered, 1000);
    let chunks = world.nodes.keys().filter(|key| matches!(key, Key::Chunk(_))).count();
    assert_eq!(chunks, 2 * usize::from(Lane::JITTER_STEPS));
}

#[test]
fn sources_that_only_put_keep_no_more_cursors_than_those_that_take_theirs() {
    let mut world = World::new(Settings { capacity: 2000, ..settings() });
    for hash in 0..1500 {
        let writer = Some(Writer { source: Source::Put(hash), epoch: 0 });
        let put = Put { items: ["a".into()].into(), lines: true, writer, sequence: Some(0) };
        assert_eq!(world.manage(Request::Put(put)), Some(stored(1)));
    }
    assert_eq!(world.nodes.keys().filter(|key| matches!(key, Key::Cursor(_))).count(), 1000);
}

#[test]
fn only_the_latest_unfinished_puts_keep_their_cursors() {
    let mut world = World::new(settings());
    let mut act =
        |hash, action| world.manage(Request::Cursor { writer: Writer { source: Source::Put(hash), epoch: 1 }, action });
    (0..1005).for_each(|hash| drop(act(hash, CursorAction::Take)));
    act(1004, CursorAction::Finish);
    let kept =
        world.nodes.keys().filter_map(|key| if let Key::Cursor(Source::Put(hash)) = key { Some(*hash) } else { None });
    assert!(kept.eq(5..1004));
}

#[test]
fn a_reading_job_starts_at_the_first_result_though_a_command_has_looked_further() {
    let mut world = World::new(Settings { results: Some(1 << 20), ..settings() });
    let (command, job) = (Reader::Command(1), Reader::Job(JobRef { name: "next".into(), uid: "a".into() }));
    world.manage(Request::BecomeReader { reader: command.clone(), gone: None });
    let advance = Advance { taken: Taken { segment: 5, ..Taken::default() }, free_before: 0 };
    world.manage(Request::FreeResults { reader: command, advance });
    assert_eq!(world.manage(Request::BecomeReader { reader: job, gone: None }), Some(Reply::Done));
    assert_eq!(world.ledger.results.taken, Taken::default());
}

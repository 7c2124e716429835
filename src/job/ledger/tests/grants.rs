//! Who gets which items, and how they are taken back.

use super::*;

fn pods<const N: usize>() -> [Pod; N] {
    std::array::from_fn(|index| pod(1 + index as u64, Role::Consumer, index as u32))
}

fn nack() -> Verdict {
    Verdict::Nack(Failure::new("no"))
}

#[test]
fn one_commit_serves_all_free_workers_before_anybody_prefetches_and_reads_no_item() {
    let (mut world, [mut greedy, mut second, mut third]) = (World::new(settings()), pods());
    world.ask_for(&mut greedy, 1, 100);
    world.ask_for(&mut second, 2, 0);
    world.ask_for(&mut third, 1, 100);
    world.manage(put(vec!["x"; 6]));
    assert_eq!([&greedy, &second, &third].map(|pod| ids(&world.prefetch(pod))), [vec![1, 5], vec![2, 3], vec![4, 6]]);
    assert_eq!((world.ledger.counts.buffered, world.ledger.counts.in_flight), (6, 0));

    let mut world = World::new(settings());
    (0..600).for_each(|_| drop(world.manage(put(["x"]))));
    let mut pod = consumer(9);
    world.ask_for(&mut pod, 600, 0);
    world.nodes.retain(|key, _| !matches!(key, Key::Chunk(_)));
    assert_eq!(world.commit(Some(&mut pod), &[]).record.unwrap().claims.len(), 600);
    assert!(!world.nodes.keys().any(|key| matches!(key, Key::Page(_))));
}

#[test]
fn a_stalled_pod_keeps_only_what_it_started_before_its_fence_moved() {
    let (mut world, [mut stalled, mut other]) = (with_items(settings(), 3), pods());
    world.ask_for(&mut stalled, 3, 0);
    world.commit(None, &[]);
    world.stalled = vec![stalled.identity.id];
    let revocation = world.plan(None, &[]);
    world.report(&mut stalled, |report| report.started = 1);
    assert!(revocation.unfinished && world.store(&revocation));
    assert!(!world.write_report(stalled.identity.id, &Report { started: 2, ..stalled.report.clone() }, 0));
    world.stalled.clear();
    world.report(&mut stalled, |report| report.demand = Demand::default());
    assert_eq!(ids(&world.claim(&mut other, 9)), [2, 3]);
    assert_eq!((world.ledger.counts.in_flight, world.ledger.counts.redelivered), (3, 0));
}

#[test]
fn a_silent_pod_gets_nothing_more_and_its_loss_blames_only_what_it_started() {
    let (mut world, [mut dead, mut other]) = (with_items(settings(), 4), pods());
    world.ask_for(&mut dead, 1, 3);
    world.commit(None, &[]);
    world.report(&mut dead, |report| report.started = 1);
    world.stalled = vec![dead.identity.id];
    (0..3).for_each(|_| drop(world.commit(None, &[])));
    assert_eq!(world.prefetch(&dead), []);
    world.lose(&mut dead);
    assert_eq!(ids(&world.claim(&mut other, 9)), [1, 2, 3, 4]);
    assert_eq!(world.ledger.counts.redelivered, 1);
}

#[test]
fn nothing_granted_starts_once_the_job_is_suspended_or_has_a_new_limit() {
    for change in [Settings { suspended: true, ..settings() }, Settings { permits: Some(1), ..settings() }] {
        let (mut world, mut pod) = (with_items(settings(), 3), consumer(1));
        world.ask_for(&mut pod, 3, 0);
        world.commit(None, &[]);
        world.manage(Request::Configure(change));
        assert!(!world.write_report(pod.identity.id, &Report { started: 1, ..pod.report.clone() }, 0));
    }
}

#[test]
fn the_only_permit_gets_no_item_while_an_earlier_one_may_come_back() {
    let (mut world, [mut before, mut after]) = (with_items(settings(), 9), pods());
    world.ask_for(&mut before, 1, 1);
    world.commit(None, &[]);
    after.report.demand.in_order = true;
    world.ask_for(&mut after, 1, 0);
    world.commit(None, &[]);
    assert_eq!(world.prefetch(&after), []);
    world.report(&mut before, |report| (report.gave_back, report.demand) = (report.number, Demand::default()));
    world.commit(None, &[]);
    assert_eq!(ids(&world.prefetch(&after)), [1]);
}

#[test]
fn two_pods_that_both_report_the_only_permit_do_not_both_get_items() {
    let (mut world, mut pods) = (World::new(settings()), pods::<2>());
    for pod in &mut pods {
        pod.report.demand.in_order = true;
        world.ask_for(pod, 1, 0);
    }
    world.manage(put(["a", "b"]));
    assert_eq!(pods.iter().flat_map(|pod| ids(&world.prefetch(pod))).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_retry_goes_to_another_pod_that_asks_and_else_to_the_same() {
    let quick =
        Settings { retry: Retry { backoff: Duration::ZERO, max_attempts: 9, ..settings().retry }, ..settings() };
    let (mut world, [mut first, mut second]) = (with_items(quick, 1), pods());
    for _ in 0..2 {
        let claims = world.claim(&mut first, 1);
        world.answer(&mut first, &claims[0], nack());
    }
    world.commit(Some(&mut second), &[]);
    world.ask_for(&mut first, 1, 0);
    world.ask_for(&mut second, 1, 0);
    world.commit(None, &[]);
    assert_eq!((world.prefetch(&first).len(), world.prefetch(&second).len()), (0, 1));
}

#[test]
fn a_broken_pod_kills_no_item_and_is_slowed_and_named_until_it_succeeds() {
    let (mut world, [mut broken, mut sound]) = (with_items(settings(), 30), pods());
    let (mut in_work, mut attempts, mut named) = (world.claim(&mut sound, 1), 0, 0);
    while world.ledger.counts.consumed < 29 {
        world.now += 100;
        for claim in world.claim(&mut broken, 9) {
            world.answer(&mut broken, &claim, nack());
            attempts += 1;
        }
        if world.now.is_multiple_of(500) {
            world.ask_for(&mut sound, 1, 0);
            in_work.iter().for_each(|claim| world.answer(&mut sound, claim, Verdict::Ack));
            in_work = world.claim(&mut sound, 1);
            if in_work.is_empty() {
                world.ask_for(&mut sound, 1, 0);
            }
        }
        let Some(Node::Journal(journal)) = world.node(&Key::Journal) else { panic!() };
        named = journal.notices.iter().filter(|it| it.kind == NoticeKind::PodFailing && it.pod == "pod-1").count();
        assert_eq!(world.ledger.counts.dead, 0);
    }
    assert!(attempts < 40 && named == 1, "{attempts} {named}");

    world.now += 30_000;
    world.manage(put(["one", "two", "three", "four", "five"]));
    let claims = world.claim(&mut broken, 9);
    assert_eq!(claims.len(), 1);
    world.answer(&mut broken, &claims[0], Verdict::Ack);
    assert!(world.claim(&mut broken, 9).len() > 1);
}

#[test]
fn pods_that_all_fail_are_not_slowed() {
    let (mut world, mut all) = (with_items(settings(), 12), pods::<2>());
    while world.ledger.counts.dead < 12 {
        world.now += 1000;
        let claims = all.each_mut().map(|pod| world.claim(pod, 3));
        for (pod, claims) in all.iter_mut().zip(claims) {
            claims.iter().for_each(|claim| world.answer(pod, claim, nack()));
        }
        assert!(world.now < 20_000);
    }
}

#[test]
fn a_thousand_pods_are_served_in_commits_that_zookeeper_accepts() {
    let mut world = World::new(Settings { capacity: 1_000_000, ..settings() });
    let mut pod = consumer(0);
    world.ask_for(&mut pod, 0, 0);
    for id in 1..=1000 {
        let identity = Identity { pod: "p".repeat(63), ..consumer(id).identity };
        let demand = Demand { waiting: true, free: 1024, ahead: 1024, in_order: false };
        world.nodes.insert(Key::Report(identity.id), encode(&Report { number: 1, demand, ..Report::default() }));
        world.nodes.insert(Key::Alive(identity.id), Vec::new());
        world.nodes.insert(Key::Member(identity.id), encode(&MemberRecord::new(identity)));
    }
    world.manage(put(vec!["x"; 20_000]));
    world.manage(put(vec![vec![7; MAX_ITEM_BYTES]; 5]));
    assert!(world.ledger.granted > 5000);
    let mut plan = world.commit(None, &[Request::Configure(Settings { suspended: true, ..settings() })]);
    while plan.unfinished {
        plan = world.commit(None, &[]);
    }
    assert_eq!(world.ledger.granted, 0);
    assert!(world.largest_commit < 1_000_000, "{}", world.largest_commit);
}

#[test]
fn pods_with_many_claims_are_slowed_in_commits_that_zookeeper_accepts() {
    let (mut world, mut sound) = (with_items(Settings { capacity: 2000, ..settings() }, 1001), consumer(0));
    world.claim(&mut sound, 1);
    let mut model = consumer(1);
    assert_eq!(world.claim(&mut model, 1000).len(), 1000);
    world.ask_for(&mut model, 1, 0);
    let streak = Some(Streak { failures: 9, since: 0, slowed_until: None });
    let record = MemberRecord { streak, ..world.record(model.identity.id).unwrap() };
    let ids = (1..=80).map(MemberId);
    for id in ids.clone() {
        let identity = Identity { id, ..record.identity.clone() };
        world.nodes.insert(Key::Report(id), encode(&model.report));
        world.nodes.insert(Key::Alive(id), Vec::new());
        world.nodes.insert(Key::Member(id), encode(&MemberRecord { identity, ..record.clone() }));
    }
    (world.now, world.largest_commit) = (1000, 0);
    for _ in 0..10 {
        world.commit(None, &[]);
    }
    assert!(ids.into_iter().all(|id| world.record(id).unwrap().streak.unwrap().slowed_until.is_some()));
    assert!(world.largest_commit < 1_000_000, "{}", world.largest_commit);
}

//! Deduplication.

use super::*;
use crate::job::Deduplicate;

fn world(mode: Deduplicate) -> World {
    World::new(Settings { deduplicate: Some(mode), capacity: 1_000_000, ..settings() })
}

/// Puts all the items, and counts the duplicates among them.
fn put_all(world: &mut World, items: impl IntoIterator<Item = impl ToString>) -> usize {
    let (mut items, mut duplicates): (Vec<String>, _) = (items.into_iter().map(|it| it.to_string()).collect(), 0);
    while !items.is_empty() {
        let Some(Reply::Stored(stored)) = world.manage(put(items.iter().take(1000).cloned())) else { panic!() };
        items.drain(..stored.count);
        duplicates += stored.duplicates;
    }
    duplicates
}

fn bucket_sizes(world: &World) -> Vec<usize> {
    let size = |key| if let Some(Node::Bucket(keys)) = world.node(key) { Some(keys.len()) } else { None };
    world.nodes.keys().filter_map(size).collect()
}

#[test]
fn every_key_is_found_however_the_table_has_grown_and_no_bucket_is_large() {
    let mut world = world(Deduplicate::Always { max_keys: 1_000_000 });
    for end in [1, 24, 25, 49, 700, 12_000] {
        let before = world.ledger.counts.produced as usize;
        assert_eq!(put_all(&mut world, (0..end).rev()), before);
        assert_eq!(world.ledger.counts.produced, end);
    }
    let sizes = bucket_sizes(&world);
    assert_eq!((sizes.iter().sum::<usize>(), sizes.len(), world.ledger.keys.count), (12_000, 500, 12_000));
    assert!(sizes.iter().all(|size| *size < 100) && world.largest_commit < 1_000_000);
    let buckets = world.nodes.iter().filter(|(key, _)| matches!(key, Key::Bucket(_)));
    assert!(buckets.map(|(_, data)| data.len() as u64 + NODE_BYTES).sum::<u64>() < 12_000 * BYTES_PER_KEY);
}

#[test]
fn an_item_is_pending_until_a_pod_has_it_and_again_when_that_gives_it_back() {
    let (mut world, mut pod) = (world(Deduplicate::WhilePending), consumer(1));
    assert_eq!(put_all(&mut world, ["a", "b", "a", "c"]), 1);
    assert_eq!(ids(&world.claim(&mut pod, 1)), [1]);
    assert_eq!(put_all(&mut world, ["a", "b", "a"]), 2);
    world.ask_for(&mut pod, 1, 0);
    world.commit(None, &[]);
    world.report(&mut pod, |report| (report.gave_back, report.demand) = (report.number, Demand::default()));
    assert_eq!(put_all(&mut world, ["b"]), 1);
    assert_eq!((world.ledger.counts.produced, world.ledger.counts.duplicates), (4, 4));
}

#[test]
fn the_keys_of_items_that_have_started_do_not_pile_up() {
    let (mut world, mut pod) = (world(Deduplicate::WhilePending), consumer(1));
    for round in 0..40 {
        assert_eq!(put_all(&mut world, (0..100).chain(0..100).map(|item| format!("{round}-{item:0200}"))), 100);
        let claims = world.claim(&mut pod, 100);
        world.report(&mut pod, |report| report.acked.extend(claims.iter().map(|claim| claim.serial)));
    }
    assert_eq!(bucket_sizes(&world).iter().sum::<usize>(), 100);
}

#[test]
fn puts_wait_at_the_limit_on_keys_until_that_is_raised() {
    let (mut world, mut pod) = (world(Deduplicate::Always { max_keys: 1 }), consumer(1));
    assert_eq!(world.manage(put(["a", "b"])), Some(stored(1)));
    let claims = world.claim(&mut pod, 1);
    world.answer(&mut pod, &claims[0], Verdict::Ack);
    assert_eq!((world.manage(put(["b"])), &world.ledger.outcome), (None, &None));
    world.ledger.settings.deduplicate = Some(Deduplicate::Always { max_keys: 9 });
    assert_eq!(put_all(&mut world, ["a", "b"]), 1);
}

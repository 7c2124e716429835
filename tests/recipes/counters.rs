//! The shared count and the atomic long.

use futures::future::try_join_all;
use prodcon::recipes::{AtomicLong, Error, SharedCount};

use crate::fixture::Fixture;
use crate::support::soon;

#[tokio::test]
async fn rival_adds_each_get_a_sum_of_their_own() {
    let fixture = Fixture::new().await;
    let counter = AtomicLong::new(&fixture.observer, "/new/counter").unwrap();
    assert_eq!(counter.get().await, Ok(0));
    let mut sums = soon("the adds", try_join_all((0..50).map(|_| counter.add(1)))).await.unwrap();
    sums.sort_unstable();
    assert_eq!(sums, (1..=50).collect::<Vec<_>>());
    assert_eq!(counter.compare_and_set(49, 0).await, Ok(false));
    assert_eq!(counter.compare_and_set(50, i64::MAX).await, Ok(true));
    std::assert_matches!(counter.add(1).await, Err(Error::Overflow { .. }));
    assert_eq!(counter.get().await, Ok(i64::MAX));
}

#[tokio::test]
async fn a_stale_version_sets_nothing() {
    let fixture = Fixture::new().await;
    let count = SharedCount::new(&fixture.observer, "/count").unwrap();
    let (missing, created) = count.watch().await.unwrap();
    assert_eq!(missing, None);
    count.create_if_missing(1).await.unwrap();
    count.create_if_missing(2).await.unwrap();
    soon("the watch", created).await;

    let seen = count.get().await.unwrap();
    assert_eq!(seen.value, 1);
    assert_eq!(count.compare_and_set(&seen, 1).await, Ok(true));
    assert_eq!(count.compare_and_set(&seen, 9).await, Ok(false));
}

#[tokio::test]
async fn neither_counter_takes_the_others_bytes() {
    let fixture = Fixture::new().await;
    let session = &fixture.observer;
    SharedCount::new(session, "/count").unwrap().set(1).await.unwrap();
    AtomicLong::new(session, "/long").unwrap().set(1).await.unwrap();
    std::assert_matches!(AtomicLong::new(session, "/count").unwrap().add(1).await, Err(Error::Malformed { .. }));
    std::assert_matches!(SharedCount::new(session, "/long").unwrap().get().await, Err(Error::Malformed { .. }));
}

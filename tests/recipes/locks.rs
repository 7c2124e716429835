//! The mutex and the semaphore.

use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use prodcon::recipes::zookeeper_client::{self as zk, CreateMode};
use prodcon::recipes::{Error, Limit, Mutex, Semaphore, SharedCount, Transaction};

use crate::fixture::{BRIEF, Fixture, STEADY};
use crate::support::proxy::{Fault, Harm, opcode};
use crate::support::{eventually, soon};

const A_MOMENT: Duration = Duration::from_millis(50);

#[tokio::test]
async fn the_mutex_serves_in_order_of_arrival_past_those_who_gave_up() {
    let fixture = Fixture::new().await;
    let mutex = Mutex::new(&fixture.session("a").await, "/deep/down/lock").unwrap();
    let mut guard = mutex.acquire().await.unwrap();
    assert!(mutex.acquire_timeout(A_MOMENT).await.unwrap().is_none());
    fixture.await_children("/deep/down/lock", 1).await;

    let mut waiters = Vec::new();
    for place in 2..=5 {
        let mutex = mutex.clone();
        waiters.push(tokio::spawn(async move { mutex.acquire().await.unwrap() }));
        fixture.await_children("/deep/down/lock", place).await;
    }
    waiters.remove(1).abort();
    for waiter in waiters {
        assert!(!waiter.is_finished());
        let token = guard.token();
        guard.release().await.unwrap();
        guard = soon("the next in line", waiter).await.unwrap();
        assert!(guard.token() > token);
    }
}

#[tokio::test]
async fn a_holder_that_rejoins_goes_to_the_back_in_one_write() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(10 * STEADY).await;
    let first = Mutex::new(&session, "/lock").unwrap().acquire().await.unwrap();
    let rival = Mutex::new(&fixture.observer, "/lock").unwrap();
    let writes = proxy.writes();
    let (second, waiter) = tokio::join!(rival.acquire(), async {
        fixture.await_children("/lock", 2).await;
        first.commit_and_rejoin(Transaction::new()).await.unwrap()
    });
    let second = second.unwrap();
    let token = second.token();
    let (third, written) = tokio::join!(
        waiter.acquire_and_read("/value"),
        second.commit_and_release(Transaction::new().create("/value", "theirs", CreateMode::Persistent))
    );
    let ((third, value), ()) = (third.unwrap(), written.unwrap());
    assert!(third.token() > token);
    assert_eq!((value.unwrap(), proxy.writes() - writes), (b"theirs".to_vec(), 1));
}

#[tokio::test]
async fn a_drop_and_the_next_acquire_share_a_write() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(10 * STEADY).await;
    let mutex = Mutex::new(&session, "/lock").unwrap();
    let first = mutex.acquire().await.unwrap();
    let (token, writes) = (first.token(), proxy.writes());
    drop(first);
    let second = mutex.acquire().await.unwrap();
    assert!(second.token() > token);
    assert_eq!(proxy.writes() - writes, 1);

    fixture.observer.client().delete(second.node(), None).await.unwrap();
    drop(second);
    drop(mutex.acquire().await.unwrap());
    fixture.await_children("/lock", 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_overtakes_the_release_of_a_dropped_guard() {
    let fixture = Fixture::new().await;
    let mutex = Mutex::new(&fixture.observer, "/lock").unwrap();
    for _ in 0..200 {
        drop(mutex.try_acquire().await.unwrap().expect("a free mutex"));
    }
    assert_eq!(mutex.holder().await.unwrap(), None);
}

#[tokio::test]
async fn a_holder_that_rejoins_waits_for_all_ahead_of_it_and_for_no_stranger() {
    let fixture = Fixture::new().await;
    let mutex = Mutex::new(&fixture.session("a").await, "/lock").unwrap();
    let (first, mut waiters) = (mutex.acquire().await.unwrap(), Vec::new());
    for place in 2..=4 {
        let mutex = mutex.clone();
        waiters.push(tokio::spawn(async move { mutex.acquire().await.unwrap() }));
        fixture.await_children("/lock", place).await;
    }
    let [second, third, fourth] = waiters.try_into().unwrap();
    drop(first);
    let second = soon("the second", second).await.unwrap();
    let mut rejoined = Box::pin(second.commit_and_rejoin(Transaction::new()).await.unwrap().acquire());
    let mut third = soon("the third", third).await.unwrap();
    fourth.abort();
    fixture.await_children("/lock", 2).await;
    assert!(tokio::time::timeout(A_MOMENT, &mut rejoined).await.is_err());

    third.commit(Transaction::new().create("/lock/stranger", [], CreateMode::Persistent)).await.unwrap();
    drop(third);
    let alone = soon("its turn", rejoined).await.unwrap().commit_and_rejoin(Transaction::new()).await.unwrap();
    drop(soon("its next turn", alone.acquire()).await.unwrap());
}

#[tokio::test]
async fn a_commit_needs_the_lock() {
    let fixture = Fixture::new().await;
    let mut guard = Mutex::new(&fixture.session("a").await, "/lock").unwrap().acquire().await.unwrap();
    let create = |path: &str| Transaction::new().create(path, "x", CreateMode::Persistent);
    let node = format!("/lock/{}", fixture.children("/lock").await[0]);

    let rejected = guard.commit(create("/never").delete("/missing")).await;
    assert_eq!(rejected, Err(Error::Rejected { index: 1, cause: zk::Error::NoNode }));
    guard.commit(create("/first")).await.unwrap();
    fixture.observer.client().set_data(&node, b"__REVOKE__", None).await.unwrap();
    guard.commit(create("/second")).await.unwrap();

    let mut lost = Box::pin(guard.lost());
    assert!(tokio::time::timeout(A_MOMENT, &mut lost).await.is_err());
    fixture.observer.client().delete(&node, None).await.unwrap();
    soon("the loss to be noticed", lost).await;
    std::assert_matches!(guard.commit(create("/late")).await, Err(Error::NotHeld { .. }));
    std::assert_matches!(guard.commit_and_release(create("/late")).await, Err(Error::NotHeld { .. }));
    let mut written = fixture.children("/").await;
    written.retain(|name| name != "lock");
    written.sort();
    assert_eq!(written, ["first", "second"]);
}

#[tokio::test]
async fn bad_input_is_refused_and_disturbs_nothing() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(STEADY).await;
    std::assert_matches!(Mutex::new(&session, "lock"), Err(Error::InvalidPath { .. }));
    std::assert_matches!(Semaphore::new(&session, "/s", Limit::Shared("/a/".into())), Err(Error::InvalidPath { .. }));

    let mut guard = Mutex::new(&session, "/lock").unwrap().acquire().await.unwrap();
    let sent = proxy.inject(Fault::Request(Harm::Drop), |request| request.mentions("/big"));
    let too_large = guard.commit(Transaction::new().set("/big", vec![0; 2 << 20])).await;
    std::assert_matches!(too_large, Err(Error::TooLarge { .. }));
    std::assert_matches!(guard.commit(Transaction::new().delete("/big/")).await, Err(Error::InvalidPath { .. }));
    assert!(!sent.has_fired());
    proxy.disarm();
    guard.commit(Transaction::new().create("/big", vec![0; 999_000], CreateMode::Ephemeral)).await.unwrap();
}

#[tokio::test]
async fn a_hold_that_follows_a_long_wait_starts_out_trusted() {
    let fixture = Fixture::new().await;
    let first = Mutex::new(&fixture.observer, "/lock").unwrap().acquire().await.unwrap();
    let (session, _proxy) = fixture.proxied_session(BRIEF).await;
    let (mutex, trust) = (Mutex::new(&session, "/lock").unwrap(), session.trust());
    let (guard, ()) = tokio::join!(mutex.acquire(), async {
        fixture.await_children("/lock", 2).await;
        eventually("the waiter's trust to run out", async || *trust.borrow() < tokio::time::Instant::now()).await;
        drop(first);
    });
    assert!(guard.unwrap().lost().now_or_never().is_none());
}

#[tokio::test]
async fn a_silent_holder_is_warned_before_its_permit_passes_on() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(BRIEF).await;
    let permit = Semaphore::new(&session, "/s", Limit::Fixed(1)).unwrap().acquire().await.unwrap();
    proxy.blackhole();
    let rival = Semaphore::new(&fixture.observer, "/s", Limit::Fixed(1)).unwrap();
    let next = soon("the permit to pass on", rival.acquire()).await.unwrap();
    assert!(permit.lost().now_or_never().is_some());
    assert!(next.token() > permit.token());
}

#[tokio::test]
async fn many_permits_take_as_few_writes_as_one() {
    let fixture = Fixture::new().await;
    let _directories = Semaphore::new(&fixture.observer, "/s", Limit::Fixed(65)).unwrap().acquire().await.unwrap();
    let (session, proxy) = fixture.proxied_session(10 * STEADY).await;
    let semaphore = Semaphore::new(&session, "/s", Limit::Fixed(65)).unwrap();
    let permits = semaphore.acquire_up_to(100).await.unwrap();
    assert_eq!(permits.len(), 64);
    Semaphore::release_all(permits).await.unwrap();
    assert_eq!((proxy.writes(), fixture.children("/s/leases").await.len()), (3, 1));
}

#[tokio::test]
async fn a_permit_is_traded_for_the_next_also_after_the_empty_line_was_removed() {
    let fixture = Fixture::new().await;
    let semaphore = Semaphore::new(&fixture.observer, "/s", Limit::Fixed(1)).unwrap();
    let first = semaphore.acquire().await.unwrap();
    let token = first.token();
    let second = semaphore.release_and_acquire(first).await.unwrap();
    assert!(second.token() > token);
    fixture.observer.client().delete("/s/locks", None).await.unwrap();
    let _third = soon("the next permit", semaphore.release_and_acquire(second)).await.unwrap();
    assert_eq!(fixture.children("/s/leases").await.len(), 1);
}

#[tokio::test]
async fn the_semaphore_serves_in_order_and_follows_its_limit() {
    let fixture = Fixture::new().await;
    let limit = SharedCount::new(&fixture.observer, "/s/limit").unwrap();
    let semaphore = async |owner| Semaphore::new(&fixture.session(owner).await, "/s", Limit::Shared("/s/limit".into()));
    let semaphores = try_join_all(["a", "b", "c"].map(semaphore)).await.unwrap();
    let mut waiters = Vec::new();
    for semaphore in semaphores.clone() {
        waiters.push(tokio::spawn(async move { semaphore.acquire().await.unwrap() }));
        fixture.await_children("/s/locks", waiters.len()).await;
    }
    let ((others, line_changed), (permits, limit_changed)) =
        tokio::try_join!(semaphores[0].watch_line(), semaphores[0].watch_limit()).unwrap();
    assert_eq!((others, permits), (2, 0));

    limit.set(2).await.unwrap();
    soon("the watches", async { tokio::join!(line_changed, limit_changed) }).await;
    let last = waiters.pop().unwrap();
    let mut permits = soon("the first two", try_join_all(waiters)).await.unwrap();
    limit.set(1).await.unwrap();
    permits.pop().unwrap().release().await.unwrap();
    assert!(semaphores[1].try_acquire().await.unwrap().is_none());
    let seen = semaphores[0].inspect().await.unwrap();
    assert_eq!((seen.limit, seen.holders, seen.waiters), (1, vec!["a".into()], vec!["c".into()]));

    drop(permits);
    assert_eq!(soon("the last", last).await.unwrap().limit(), 1);
}

#[tokio::test]
async fn a_grant_in_flight_does_not_outrun_a_lowered_limit() {
    let fixture = Fixture::new().await;
    let limit = SharedCount::new(&fixture.observer, "/limit").unwrap();
    limit.set(5).await.unwrap();
    let (session, proxy) = fixture.proxied_session(STEADY).await;
    let semaphore = Semaphore::new(&session, "/s", Limit::Shared("/limit".into())).unwrap();
    let stalled = proxy.inject(Fault::Request(Harm::Blackhole), |request| {
        request.opcode == opcode::MULTI && request.mentions("lease-")
    });
    let (permits, ()) = tokio::join!(semaphore.acquire_up_to(5), async {
        stalled.fired().await;
        limit.set(2).await.unwrap();
        proxy.heal();
    });
    assert_eq!(permits.unwrap().len(), 2);
}

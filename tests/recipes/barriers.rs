//! The barrier and the double barrier.

use std::time::Duration;

use futures::future::join_all;
use prodcon::recipes::zookeeper_client::{Acls, CreateMode};
use prodcon::recipes::{Barrier, DoubleBarrier, Session};

use crate::fixture::{Fixture, STEADY};
use crate::support::proxy::{Fault, Harm, Proxy};
use crate::support::{eventually, soon};

/// Long enough to pass by mistake. A slow machine only makes the test more lenient.
const A_WHILE: Duration = Duration::from_millis(300);

async fn disconnect(session: &Session, proxy: &Proxy) {
    // Behind a reply, every earlier request of the session has had its own.
    session.client().sync("/").await.unwrap();
    proxy.refuse();
    eventually("the disconnect", async || !session.is_connected()).await;
}

#[tokio::test]
async fn a_reconnect_opens_neither_barrier() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(STEADY).await;
    let (barrier, pair) = (Barrier::new(&session, "/gate").unwrap(), DoubleBarrier::new(&session, "/pair", 2).unwrap());
    barrier.set().await.unwrap();
    let reconnect = async {
        fixture.await_children("/pair", 1).await;
        disconnect(&session, &proxy).await;
        proxy.heal();
        eventually("the reconnect", async || session.is_connected()).await;
        tokio::time::sleep(A_WHILE).await;
    };
    tokio::select! {
        passed = barrier.wait() => panic!("{passed:?}"),
        entered = pair.enter() => panic!("{entered:?}"),
        () = reconnect => {}
    }
}

#[tokio::test]
async fn a_brief_removal_releases_even_a_disconnected_waiter() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(STEADY).await;
    let (waiter, keeper) =
        (Barrier::new(&session, "/gate").unwrap(), Barrier::new(&fixture.observer, "/gate").unwrap());
    keeper.set().await.unwrap();
    let watching = proxy.inject(Fault::Reply(Harm::Delay(Duration::ZERO)), |request| request.mentions("/gate"));
    let flicker = async {
        watching.fired().await;
        disconnect(&session, &proxy).await;
        keeper.remove().await.unwrap();
        keeper.set().await.unwrap();
        proxy.heal();
    };
    tokio::join!(soon("the waiter", waiter.wait()), flicker).0.unwrap();
    assert!(!waiter.wait_timeout(Duration::ZERO).await.unwrap());
}

#[tokio::test]
async fn a_member_that_gave_up_or_fell_silent_is_not_counted() {
    let fixture = Fixture::new().await;
    let pair = DoubleBarrier::new(&fixture.observer, "/pair", 2).unwrap();
    assert!(pair.enter_timeout(A_WHILE).await.unwrap().is_none());
    fixture.await_children("/pair", 0).await;

    let (session, proxy) = fixture.proxied_session(STEADY).await;
    let silent = DoubleBarrier::new(&session, "/pair", 2).unwrap();
    let silent = tokio::spawn(async move { silent.enter().await });
    fixture.await_children("/pair", 1).await;
    proxy.blackhole();
    assert!(pair.enter_timeout(A_WHILE).await.unwrap().is_none());

    proxy.heal();
    let (ours, theirs) = soon("the pair", async { tokio::join!(pair.enter(), silent) }).await;
    assert!(!ours.unwrap().leave_timeout(A_WHILE).await.unwrap());
    theirs.unwrap().unwrap().leave().await.unwrap();
    fixture.await_children("/pair", 0).await;
}

#[tokio::test]
async fn a_crashed_round_does_not_open_the_next() {
    let fixture = Fixture::new().await;
    let persistent = CreateMode::Persistent.with_acls(Acls::anyone_all());
    fixture.observer.client().mkdir("/pair/ready", &persistent).await.unwrap();
    let pair = DoubleBarrier::new(&fixture.observer, "/pair", 2).unwrap();
    assert!(pair.enter_timeout(A_WHILE).await.unwrap().is_none());
}

#[tokio::test]
async fn one_path_serves_round_after_round() {
    let fixture = Fixture::new().await;
    let steps = std::cell::RefCell::new(Vec::new());
    let member = async |_| {
        let barrier = DoubleBarrier::new(&fixture.session("member").await, "/group", 5).unwrap();
        for round in 0..15 {
            let membership = barrier.enter().await.unwrap();
            steps.borrow_mut().push(round);
            membership.leave().await.unwrap();
            assert!(steps.borrow().len() >= 5 * (round + 1));
        }
    };
    soon("every round", join_all((0..5).map(member))).await;
    assert!(steps.borrow().is_sorted());
    assert!(fixture.children("/group").await.is_empty());
}

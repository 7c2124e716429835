//! Outages, expiry and closing.

use std::time::Duration;

use futures::FutureExt;
use prodcon::recipes::{Config, Connection, Error, Limit, Mutex, Semaphore, Session, Transaction};
use tokio::time::Instant;

use crate::fixture::{BRIEF, Fixture, STEADY, connect};
use crate::support::zookeeper::Port;
use crate::support::{eventually, soon};

#[tokio::test]
async fn an_unreachable_server_is_a_typed_error() {
    let port = Port::reserve();
    let config = Config::new(format!("127.0.0.1:{}", port.number)).connect_timeout(Duration::from_millis(300));
    let error = soon("the connect to fail", Session::connect(&config)).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
    assert!(error.to_string().contains(&port.number.to_string()));
}

#[tokio::test]
async fn bad_options_name_their_cause() {
    let config = || Config::new("127.0.0.1:1");
    for (config, cause) in [
        (Config::new(""), "hosts"),
        (Config::new("127.0.0.1:port"), "hosts"),
        (Config::new("127.0.0.1:1/a//b"), "doubled"),
        (config().digest("no colon"), "user:password"),
        (config().session_timeout(Duration::ZERO), "session timeout"),
        (config().acl(Vec::new()), "ACL"),
    ] {
        let error = Session::connect(&config).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn only_a_holder_writes_heartbeats() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(BRIEF).await;
    let trust = session.trust();
    eventually("an idle session's trust to run out", async || *trust.borrow() < Instant::now()).await;
    assert_eq!(proxy.writes(), 0);

    let _heartbeat = session.keep_heartbeat();
    let later = Instant::now() + session.trust_window() + session.timeout() / 5;
    eventually("heartbeats to extend the trust", async || *trust.borrow() > later).await;
}

#[tokio::test]
async fn closing_frees_the_holds_of_every_clone() {
    let fixture = Fixture::new().await;
    let session = fixture.session("leaver").await;
    let mutex = Mutex::new(&session, "/lock").unwrap();
    let guard = mutex.acquire().await.unwrap();
    let waiter = tokio::spawn(async move { mutex.acquire().await });
    fixture.await_children("/lock", 2).await;

    session.close().await;
    assert_eq!(waiter.await.unwrap().unwrap_err(), Error::SessionLost);
    fixture.await_children("/lock", 0).await;
    assert!(guard.lost().now_or_never().is_some());
}

#[tokio::test]
async fn a_restart_within_the_timeout_keeps_the_hold() {
    let (fixture, ensemble) = Fixture::private(1).await;
    let mut guard = Mutex::new(&fixture.session("holder").await, "/lock").unwrap().acquire().await.unwrap();
    ensemble.stop_all();
    ensemble.start_all().await;
    soon("the commit", guard.commit(Transaction::new())).await.unwrap();
    assert_eq!(fixture.children("/lock").await.len(), 1);
}

#[tokio::test]
async fn a_new_session_first_ends_the_abandoned_one() {
    let (fixture, ensemble) = Fixture::private(1).await;
    let connection = Connection::new(fixture.config_via(&ensemble.hosts()).session_timeout(2 * BRIEF));
    let first = connection.session().await.unwrap();
    let _guard = Mutex::new(&first, "/lock").unwrap().acquire().await.unwrap();
    ensemble.stop_all();
    soon("the client to give up", first.lost()).await;
    ensemble.start_all().await;

    let second = connection.session().await.unwrap();
    assert!(Mutex::new(&second, "/lock").unwrap().try_acquire().await.unwrap().is_some());
    connection.close().await;
    assert_eq!(connection.session().await.unwrap_err(), Error::SessionLost);
}

#[tokio::test]
async fn a_holder_on_an_isolated_server_is_warned_before_the_lock_passes_on() {
    let (fixture, ensemble) = Fixture::private(3).await;
    let (leader, follower) = (ensemble.leader().await, ensemble.follower().await);
    let holder = connect(fixture.config_via(&ensemble.host(follower)).session_timeout(BRIEF)).await;
    let rival = connect(fixture.config_via(&ensemble.host(leader)).session_timeout(STEADY)).await;
    let guard = Mutex::new(&holder, "/lock").unwrap().acquire().await.unwrap();

    ensemble.isolate(follower);
    let next = soon("the lock to pass on", Mutex::new(&rival, "/lock").unwrap().acquire()).await.unwrap();
    assert!(guard.lost().now_or_never().is_some());
    assert!(next.token() > guard.token());
    ensemble.heal();
    let refused = soon("the stale commit", guard.commit_and_release(Transaction::new())).await.unwrap_err();
    assert!(refused.is_session_lost(), "{refused}");
}

#[tokio::test]
async fn lines_outlive_their_sequence_numbers() {
    let (fixture, ensemble) = Fixture::private(1).await;
    let mutex = Mutex::new(&fixture.observer, "/lock").unwrap();
    let semaphore = Semaphore::new(&fixture.observer, "/semaphore", Limit::Fixed(2)).unwrap();
    let (guard, permit) = (mutex.acquire().await.unwrap(), semaphore.acquire().await.unwrap());
    let dirs = ["/lock", "/semaphore/locks", "/semaphore/leases"].map(|dir| fixture.absolute(dir));
    ensemble.set_sequence(&dirs.each_ref().map(String::as_str), i32::MAX).await;

    let holders = tokio::sync::Mutex::new(guard.token());
    let contenders = futures::future::join_all((0..4).map(async |_| {
        let guard = mutex.acquire().await.unwrap();
        let mut last_token = holders.try_lock().expect("one holder at a time");
        assert!(guard.token() > std::mem::replace(&mut last_token, guard.token()));
        assert!(semaphore.acquire().await.unwrap().token() > permit.token());
    }));
    let first_holder = async {
        let _holding = holders.lock().await;
        drop(semaphore.acquire().await.unwrap());
        drop(guard.commit_and_rejoin(Transaction::new()).await.unwrap());
    };
    soon("every contender", async { tokio::join!(biased; first_holder, contenders) }).await;
    let _guard = mutex.acquire().await.unwrap();
    assert!(fixture.children("/lock").await[0].contains("-lock-00000000"));
}

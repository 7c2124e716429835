//! Recipes whose paths lie within each other.

use prodcon::recipes::{AtomicLong, Barrier, DoubleBarrier, Mutex, Queue, Session, SharedCount};

use crate::fixture::{Fixture, config, connect};
use crate::support::zookeeper::{Ensemble, Options};
use crate::support::{eventually, soon};

async fn exists(session: &Session, path: &str) -> bool {
    session.client().check_stat(path).await.unwrap().is_some()
}

#[tokio::test]
async fn a_value_lasts_in_a_node_that_began_as_another_recipes_ancestor() {
    let jvm_flags = vec!["-Dznode.container.checkIntervalMs=50".into()];
    let server = Ensemble::with(1, Options { jvm_flags, ..Options::default() }).await;
    let session = &connect(config(&server.hosts())).await;
    let mut guards = Vec::new();
    for path in ["/long", "/set", "/seeded", "/barrier", "/queue", "/witness/deeper/still"] {
        guards.push(Mutex::new(session, format!("{path}/lock")).unwrap().acquire().await.unwrap());
    }
    let (long, barrier) = (AtomicLong::new(session, "/long").unwrap(), Barrier::new(session, "/barrier").unwrap());
    let [set, seeded] = ["/set", "/seeded"].map(|path| SharedCount::new(session, path).unwrap());
    let queue = Queue::new(session, "/queue", "/claims").unwrap();
    long.add(41).await.unwrap();
    set.set(1).await.unwrap();
    seeded.create_if_missing(2).await.unwrap();
    barrier.set().await.unwrap();
    queue.put("item").await.unwrap();

    drop(guards);
    eventually("the server to remove the containers", async || !exists(session, "/witness").await).await;
    assert_eq!(long.get().await, Ok(41));
    assert_eq!((set.get().await.unwrap().value, seeded.get().await.unwrap().value), (1, 2));
    assert_eq!(soon("the item", queue.take()).await.unwrap().items(), [b"item"]);
    assert_eq!(barrier.is_set().await, Ok(true));
    barrier.remove().await.unwrap();
    assert_eq!(barrier.is_set().await, Ok(false));
}

#[tokio::test]
async fn another_recipes_node_is_neither_a_waiter_nor_a_member() {
    let fixture = Fixture::new().await;
    let session = &fixture.observer;
    for path in ["/app/0", "/app/lock-0"] {
        AtomicLong::new(session, path).unwrap().add(1).await.unwrap();
    }
    assert!(Mutex::new(session, "/app").unwrap().try_acquire().await.unwrap().is_some());

    let barrier = DoubleBarrier::new(session, "/app", 2).unwrap();
    assert!(barrier.enter_timeout(std::time::Duration::from_millis(300)).await.unwrap().is_none());
    let pass = async || barrier.enter().await?.leave().await;
    soon("both members", futures::future::try_join(pass(), pass())).await.unwrap();
}

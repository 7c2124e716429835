//! The queue.

use std::cell::RefCell;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use prodcon::recipes::zookeeper_client::{Acls, CreateMode};
use prodcon::recipes::{Claim, Error, Queue, Session};

use crate::fixture::{BRIEF, Fixture};
use crate::support::soon;

fn queue(session: &Session) -> Queue {
    Queue::new(session, "/q", "/claims").unwrap()
}

fn text(claim: &Claim) -> String {
    String::from_utf8(claim.items().concat()).unwrap()
}

#[tokio::test]
async fn the_oldest_unclaimed_item_comes_first() {
    let fixture = Fixture::new().await;
    let queue = queue(&fixture.observer).bounded(40);
    assert!(queue.try_take().await.unwrap().is_none());
    for number in 0..40 {
        assert!(queue.try_put(number.to_string()).await.unwrap());
    }
    let mut claims = Vec::new();
    for number in 0..30 {
        claims.push(queue.take().await.unwrap());
        assert_eq!(text(&claims[number]), number.to_string());
    }
    assert!(!queue.try_put("claimed items keep their slots").await.unwrap());
    assert!(!queue.put_timeout("too late", Duration::from_millis(50)).await.unwrap());

    drop(claims.remove(3));
    // Each claim has a receipt, and the producers have their line.
    fixture.await_children("/claims", 2 * 29 + 1).await;
    assert_eq!(text(&queue.take().await.unwrap()), "3");
    assert_eq!(queue.depth().await, Ok(40));
}

#[tokio::test]
async fn a_waiting_put_notices_an_entry_that_was_removed_without_a_claim() {
    let fixture = Fixture::new().await;
    let queue = queue(&fixture.session("producer").await).bounded(1);
    queue.put("first").await.unwrap();
    let mut second = Box::pin(queue.put("second"));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut second).await.is_err());
    let entry = format!("/q/{}", fixture.children("/q").await[0]);
    fixture.observer.client().delete(&entry, None).await.unwrap();
    soon("room", second).await.unwrap();
    assert_eq!(text(&queue.take().await.unwrap()), "second");
}

#[tokio::test]
async fn rival_producers_never_exceed_the_bound() {
    let fixture = Fixture::new().await;
    let (taken, depths) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let produce = async |producer| {
        let queue = queue(&fixture.session("producer").await).bounded(3);
        for number in 0..20 {
            queue.put(format!("{producer} {number:02}")).await.unwrap();
            let depth = queue.depth().await.unwrap();
            depths.borrow_mut().push(depth);
        }
    };
    let consume = async |_| {
        let queue = queue(&fixture.session("consumer").await);
        for _ in 0..40 {
            let claim = queue.take().await.unwrap();
            taken.borrow_mut().push(text(&claim));
            claim.ack().await.unwrap();
        }
    };
    soon("every item", async { tokio::join!(join_all((0..6).map(produce)), join_all((0..3).map(consume))) }).await;
    assert!(depths.take().into_iter().all(|depth| depth <= 3));
    assert_eq!(std::collections::HashSet::<_>::from_iter(taken.take()).len(), 120);
}

#[tokio::test]
async fn a_dead_consumers_item_goes_to_one_that_waits() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(BRIEF).await;
    queue(&session).put("item").await.unwrap();
    let abandoned = queue(&session).take().await.unwrap();
    proxy.blackhole();

    let claim = soon("the redelivery", queue(&fixture.observer).take()).await.unwrap();
    assert!(abandoned.lost().now_or_never().is_some());
    proxy.heal();
    assert!(soon("the stale ack", abandoned.ack()).await.unwrap_err().is_session_lost());
    assert_eq!(text(&claim), "item");
    claim.ack().await.unwrap();
}

#[tokio::test]
async fn bad_items_block_nothing() {
    let fixture = Fixture::new().await;
    let queue = queue(&fixture.observer);
    std::assert_matches!(Queue::new(&fixture.observer, "/q", "/q/claims"), Err(Error::InvalidArgument { .. }));
    std::assert_matches!(queue.put(vec![0; 1 << 20]).await, Err(Error::TooLarge { .. }));
    assert!(queue.try_take().await.unwrap().is_none());
    let sequential = CreateMode::PersistentSequential.with_acls(Acls::anyone_all());
    fixture.observer.client().create("/q/queue-", b"not an entry", &sequential).await.unwrap();

    let largest = vec![7; 960 * 1024 - 10];
    queue.put(&largest).await.unwrap();
    let claim = queue.take().await.unwrap();
    assert!(claim.items() == [largest]);
    claim.ack().await.unwrap();
    assert!(queue.try_take().await.unwrap().is_none());
    assert_eq!(queue.depth().await, Ok(1));
}

#[tokio::test]
async fn the_order_outlives_the_sequence_numbers() {
    let (fixture, ensemble) = Fixture::private(1).await;
    let queue = queue(&fixture.observer);
    queue.put("0").await.unwrap();
    ensemble.set_sequence(&[&fixture.absolute("/q"), &fixture.absolute("/claims/producers")], i32::MAX).await;
    assert!(!queue.try_put("the queue has to drain first").await.unwrap());

    let produce = async {
        for number in 1..5 {
            queue.put(number.to_string()).await.unwrap();
        }
    };
    let consume = async {
        for number in 0..5 {
            let claim = queue.take().await.unwrap();
            assert_eq!(text(&claim), number.to_string());
            claim.ack().await.unwrap();
        }
    };
    soon("every item", async { tokio::join!(produce, consume) }).await;
}

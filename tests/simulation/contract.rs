//! One set of requests, with the answers that both real ZooKeeper and the simulated servers must give.

use std::time::Duration;

use futures::FutureExt;
use prodcon::recipes::backend::{Backend, Kind, Machine as _, Operation, Read};
use prodcon::recipes::zookeeper_client::CreateMode::{Ephemeral, EphemeralSequential, Persistent};
use prodcon::recipes::zookeeper_client::{Acls, Client, Error, EventType, MultiReadResult, MultiWriteError};

use crate::machine::Machine;
use crate::servers::{MAX_REQUEST_BYTES, Network, Servers};
use crate::support::zookeeper::Ensemble;

fn operation(path: &str, kind: Kind) -> Operation {
    Operation { path: path.into(), data: b"new".into(), kind }
}

async fn check(first: Box<dyn Backend>, second: Box<dyn Backend>) {
    let acls = Acls::anyone_all();
    let create = async |path, mode| first.create(path, b"old", mode, acls).await;
    assert_eq!(create("/a/b", Persistent).await, Err(Error::NoNode));
    first.mkdir("/a/b", Persistent, acls).await.unwrap();
    first.mkdir("/a/b", Persistent, acls).await.unwrap();
    assert_eq!(create("/a/b", Persistent).await, Err(Error::NodeExists));
    assert_eq!(first.delete("/a").await, Err(Error::NotEmpty));

    // Numbers count every create under the parent, and none that was taken back.
    let failing = [
        operation("/a/c", Kind::Create(Persistent)),
        operation("/a/b", Kind::Set(None)),
        operation("/a/b", Kind::Check(0)),
    ];
    assert_eq!(
        first.write(&failing, acls).await,
        Err(MultiWriteError::OperationFailed { index: 2, source: Error::BadVersion })
    );
    assert_eq!(first.list_children("/a").await.unwrap(), ["b"]);
    let (stat, number) = create("/a/lock-", EphemeralSequential).await.unwrap();
    assert_eq!((number.as_str(), stat.ephemeral_owner, stat.version), ("0000000001", first.session_id().0, 0));
    assert_eq!(create("/a/lock-0000000001/child", Persistent).await, Err(Error::NoChildrenForEphemerals));

    // A request is queued at its call, so a read sees a write whose reply has not come.
    let (set, read) = (
        first.set_data("/a/b", b"new", Some(0)),
        first.read(&[Read::Data("/a/b"), Read::Data("/none"), Read::Children("/a/b")]),
    );
    std::assert_matches!(&read.await.unwrap()[..], [
        MultiReadResult::Data { data, stat: written },
        MultiReadResult::Error { err: Error::NoNode },
        MultiReadResult::Children { children },
    ] if data == b"new" && written.version == 1 && written.mtime >= stat.ctime && children.is_empty());
    assert_eq!((set.await.unwrap().version, first.set_data("/a/b", b"", Some(0)).await), (1, Err(Error::BadVersion)));

    // A node that is deleted and created in one write starts again, under its new owner.
    let anew = [operation("/a/b", Kind::Delete), operation("/a/b", Kind::Create(Ephemeral))];
    let (.., replaced) = second.get_and_watch_data("/a/b").await.unwrap();
    let (absent, created) = second.check_and_watch_stat("/a/d").await.unwrap();
    first.write(&anew, acls).await.unwrap();
    create("/a/d", Persistent).await.unwrap();
    let stat = second.check_stat("/a/b").await.unwrap().unwrap();
    assert_eq!((absent, stat.version, stat.ephemeral_owner), (None, 0, first.session_id().0));
    // An event comes before any reply that shows its change.
    assert_eq!(
        (replaced.now_or_never(), created.now_or_never()),
        (Some(EventType::NodeDeleted), Some(EventType::NodeCreated))
    );
    assert!(second.get_and_watch_data("/none").await.is_err_and(|error| error == Error::NoNode));

    // A request past the limit looks like a lost connection, and changes nothing.
    first.set_data("/a/d", &vec![0; MAX_REQUEST_BYTES - 100], None).await.unwrap();
    let too_large = first.set_data("/a/d", &vec![0; MAX_REQUEST_BYTES], None).await;
    std::assert_matches!(too_large, Err(Error::ConnectionLoss | Error::Custom(_)));
    assert_eq!(first.get_data("/a/d").await.unwrap().1.version, 1);
    // A reply may be larger.
    assert_eq!(first.read(&[Read::Data("/a/d"); 3]).await.unwrap().len(), 3);

    let (_, changed) = second.list_and_watch_children("/a").await.unwrap();
    drop(first);
    assert_eq!(changed.await, EventType::NodeChildrenChanged);
    second.sync("/").await.unwrap();
    assert_eq!(second.list_children("/a").await.unwrap(), ["d"]);
}

#[tokio::test]
async fn real_zookeeper_keeps_it() {
    let server = Ensemble::new(1).await;
    let connect = async || {
        Client::connector().with_session_timeout(Duration::from_secs(60)).connect(&server.hosts()).await.unwrap()
    };
    crate::support::soon("the requests", check(Box::new(connect().await), Box::new(connect().await))).await;
}

#[tokio::test(start_paused = true)]
async fn the_simulated_servers_keep_it() {
    let servers = Servers::start(Network { round_trip: Duration::from_millis(2), flush: Duration::from_millis(1) }, 0);
    let connect = async || Machine::new(&servers, 0).connect(Duration::from_secs(60)).await.0;
    check(connect().await, connect().await).await;
}

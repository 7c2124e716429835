//! What the recipes and the job need of ZooKeeper, so that a simulation can take its place.
//!
//! The methods are those of the ZooKeeper client, with the same meaning. Each request is queued at the call, and a
//! session's requests run in that order.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use zookeeper_client::{
    self as zk, Acls, CreateMode, EventType, MultiReadResult, MultiWriteError, MultiWriteResult, SessionId,
    SessionState, Stat,
};

pub type Reply<'a, T, E = zk::Error> = BoxFuture<'a, Result<T, E>>;
/// Resolves once, at the next change or at the session's end.
pub type Watcher = BoxFuture<'static, EventType>;

#[derive(Clone, Copy, Debug)]
pub enum Read<'a> {
    Data(&'a str),
    Children(&'a str),
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub path: String,
    pub data: Vec<u8>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Create(CreateMode),
    Set(Option<i32>),
    Delete,
    Check(i32),
}

/// A machine that is not this one: its way to the servers, and its wall clock.
pub trait Machine: Send + Sync {
    /// Resolves with a new session, and with what resolves at that session's end.
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, (Box<dyn Backend>, BoxFuture<'static, ()>)>;
    /// Milliseconds since the Unix epoch.
    fn wall_clock(&self) -> u64;
}

/// One session. Dropping it closes that.
pub trait Backend: Send + Sync {
    fn session_id(&self) -> SessionId;
    fn session_timeout(&self) -> Duration;
    fn state(&self) -> SessionState;

    fn read(&self, reads: &[Read<'_>]) -> Reply<'_, Vec<MultiReadResult>>;
    fn get_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat)>;
    fn check_stat(&self, path: &str) -> Reply<'_, Option<Stat>>;
    fn list_children(&self, path: &str) -> Reply<'_, Vec<String>>;
    fn sync(&self, path: &str) -> Reply<'_, ()>;

    fn get_and_watch_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat, Watcher)>;
    fn check_and_watch_stat(&self, path: &str) -> Reply<'_, (Option<Stat>, Watcher)>;
    fn list_and_watch_children(&self, path: &str) -> Reply<'_, (Vec<String>, Watcher)>;

    fn write(&self, operations: &[Operation], acls: Acls<'_>) -> Reply<'_, Vec<MultiWriteResult>, MultiWriteError>;
    /// Also gives the number that a sequential node's name ends with.
    fn create<'a>(&'a self, path: &'a str, data: &[u8], mode: CreateMode, acls: Acls<'_>) -> Reply<'a, (Stat, String)>;
    fn set_data(&self, path: &str, data: &[u8], version: Option<i32>) -> Reply<'_, Stat>;
    fn delete(&self, path: &str) -> Reply<'static, ()>;
    /// Creates a node and its ancestors, unless they exist. It may take several requests.
    fn mkdir<'a>(&'a self, path: &'a str, mode: CreateMode, acls: Acls<'a>) -> Reply<'a, ()>;
}

pub(super) fn watcher(watcher: zk::OneshotWatcher) -> Watcher {
    watcher.changed().map(|event| event.event_type).boxed()
}

impl Backend for zk::Client {
    fn session_id(&self) -> SessionId {
        self.session_id()
    }

    fn session_timeout(&self) -> Duration {
        self.session_timeout()
    }

    fn state(&self) -> SessionState {
        self.state()
    }

    fn read(&self, reads: &[Read<'_>]) -> Reply<'_, Vec<MultiReadResult>> {
        let mut multi = self.new_multi_reader();
        let added = reads.iter().try_for_each(|read| match read {
            Read::Data(path) => multi.add_get_data(path),
            Read::Children(path) => multi.add_get_children(path),
        });
        let reply = added.map(|()| multi.commit());
        async move { reply?.await }.boxed()
    }

    fn get_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat)> {
        self.get_data(path).boxed()
    }

    fn check_stat(&self, path: &str) -> Reply<'_, Option<Stat>> {
        self.check_stat(path).boxed()
    }

    fn list_children(&self, path: &str) -> Reply<'_, Vec<String>> {
        self.list_children(path).boxed()
    }

    fn sync(&self, path: &str) -> Reply<'_, ()> {
        self.sync(path).boxed()
    }

    fn get_and_watch_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat, Watcher)> {
        self.get_and_watch_data(path).map_ok(|(data, stat, watch)| (data, stat, watcher(watch))).boxed()
    }

    fn check_and_watch_stat(&self, path: &str) -> Reply<'_, (Option<Stat>, Watcher)> {
        self.check_and_watch_stat(path).map_ok(|(stat, watch)| (stat, watcher(watch))).boxed()
    }

    fn list_and_watch_children(&self, path: &str) -> Reply<'_, (Vec<String>, Watcher)> {
        self.list_and_watch_children(path).map_ok(|(names, watch)| (names, watcher(watch))).boxed()
    }

    fn write(&self, operations: &[Operation], acls: Acls<'_>) -> Reply<'_, Vec<MultiWriteResult>, MultiWriteError> {
        let mut multi = self.new_multi_writer();
        let added = operations.iter().try_for_each(|Operation { path, data, kind }| match *kind {
            Kind::Create(mode) => multi.add_create(path, data, &mode.with_acls(acls)),
            Kind::Set(version) => multi.add_set_data(path, data, version),
            Kind::Delete => multi.add_delete(path, None),
            Kind::Check(version) => multi.add_check_version(path, version),
        });
        let reply = added.map(|()| multi.commit());
        async move { reply?.await }.boxed()
    }

    fn create<'a>(&'a self, path: &'a str, data: &[u8], mode: CreateMode, acls: Acls<'_>) -> Reply<'a, (Stat, String)> {
        self.create(path, data, &mode.with_acls(acls)).map_ok(|(stat, number)| (stat, number.to_string())).boxed()
    }

    fn set_data(&self, path: &str, data: &[u8], version: Option<i32>) -> Reply<'_, Stat> {
        self.set_data(path, data, version).boxed()
    }

    fn delete(&self, path: &str) -> Reply<'static, ()> {
        self.delete(path, None).boxed()
    }

    fn mkdir<'a>(&'a self, path: &'a str, mode: CreateMode, acls: Acls<'a>) -> Reply<'a, ()> {
        async move { self.mkdir(path, &mode.with_acls(acls)).await }.boxed()
    }
}

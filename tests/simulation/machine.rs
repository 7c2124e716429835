//! A simulated machine, and its sessions as the product sees them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use prodcon::recipes::backend::{self, Backend, Kind, Operation, Read, Reply, Watcher};
use prodcon::recipes::zookeeper_client::{
    Acls, CreateMode, Error, MultiReadResult, MultiWriteError, MultiWriteResult, SessionId, SessionState, Stat,
};
use prodcon::recipes::{Config, Connection};
use tokio::sync::oneshot;

use crate::servers::{Host, Request, Servers};
use crate::tree::{Origin, Tree, Watched};

/// Of one operation beyond its path and data, with an ACL.
const FRAMING_BYTES: usize = 48;
const STAT_BYTES: usize = 68;

#[derive(Clone)]
pub struct Machine {
    pub servers: Servers,
    pub host: usize,
}

impl Machine {
    pub fn new(servers: &Servers, clock_offset: i64) -> Self {
        let hosts = &mut servers.lock().hosts;
        hosts.push(Host { clock_offset, ..Host::default() });
        Self { servers: servers.clone(), host: hosts.len() - 1 }
    }

    pub fn connection(&self, owner: &str, timeout: Duration) -> Connection {
        Connection::new(
            Config::new("simulated:1").owner(owner).session_timeout(timeout).on_machine(Arc::new(self.clone())),
        )
    }
}

impl backend::Machine for Machine {
    fn connect(&self, timeout: Duration) -> BoxFuture<'_, (Box<dyn Backend>, BoxFuture<'static, ()>)> {
        Box::pin(async move {
            while !self.servers.lock().is_reachable(self.host) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            let (id, ended) = self.servers.lock().open(self.host, timeout);
            (Box::new(Client { servers: self.servers.clone(), id, timeout }) as _, ended.map(drop).boxed())
        })
    }

    fn wall_clock(&self) -> u64 {
        let state = self.servers.lock();
        state.wall_clock(state.hosts[self.host].clock_offset).cast_unsigned()
    }
}

struct Client {
    servers: Servers,
    id: i64,
    timeout: Duration,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.servers.lock().close(self.id);
    }
}

fn bytes_of(result: &MultiReadResult) -> usize {
    match result {
        MultiReadResult::Data { data, .. } => STAT_BYTES + data.len(),
        MultiReadResult::Children { children } => children.iter().map(|name| 4 + name.len()).sum(),
        _ => 0,
    }
}

fn read(tree: &Tree, path: &str, kind: Watched) -> MultiReadResult {
    let result = match kind {
        Watched::Data => tree.data(path).map(|(data, stat)| MultiReadResult::Data { data, stat }),
        Watched::Children => tree.children(path).map(|children| MultiReadResult::Children { children }),
    };
    result.unwrap_or_else(|err| MultiReadResult::Error { err })
}

impl Client {
    fn ask<T: Send + 'static>(
        &self,
        is_write: bool,
        bytes: usize,
        work: impl FnOnce(&mut Tree, Origin) -> (T, usize) + Send + 'static,
    ) -> Reply<'static, T> {
        let (caller, reply) = oneshot::channel();
        let work = move |tree: &mut Tree, origin| {
            let (answer, bytes) = work(tree, origin);
            (Box::new(answer) as _, bytes)
        };
        self.servers.lock().send(self.id, Request { is_write, bytes, work: Box::new(work) }, caller);
        reply.map(|reply| reply.unwrap_or(Err(Error::SessionExpired)).map(|answer| *answer.downcast().unwrap())).boxed()
    }

    /// Leaves a watch if the node exists and `watches`.
    fn read_one(&self, path: &str, kind: Watched, watches: bool) -> Reply<'static, (MultiReadResult, Option<Watcher>)> {
        let path = path.to_owned();
        self.ask(false, FRAMING_BYTES + path.len(), move |tree, origin| {
            let result = read(tree, &path, kind);
            let (bytes, exists) = (bytes_of(&result), !matches!(result, MultiReadResult::Error { .. }));
            ((result, (watches && exists).then(|| tree.watch(origin, &path, kind))), bytes)
        })
    }

    fn data(&self, path: &str, watches: bool) -> Reply<'static, (Vec<u8>, Stat, Option<Watcher>)> {
        let data = |reply| match reply? {
            (MultiReadResult::Data { data, stat }, watcher) => Ok((data, stat, watcher)),
            _ => Err(Error::NoNode),
        };
        self.read_one(path, Watched::Data, watches).map(data).boxed()
    }

    fn children(&self, path: &str, watches: bool) -> Reply<'static, (Vec<String>, Option<Watcher>)> {
        let children = |reply| match reply? {
            (MultiReadResult::Children { children }, watcher) => Ok((children, watcher)),
            _ => Err(Error::NoNode),
        };
        self.read_one(path, Watched::Children, watches).map(children).boxed()
    }

    fn multi(&self, operations: Vec<Operation>) -> Reply<'static, Vec<MultiWriteResult>, MultiWriteError> {
        let bytes = operations.iter().map(|it| FRAMING_BYTES + it.path.len() + it.data.len()).sum();
        let reply_bytes = STAT_BYTES * operations.len();
        self.ask(true, bytes, move |tree, origin| (tree.write(origin, operations), reply_bytes))
            .map(|reply| reply?)
            .boxed()
    }

    fn write_one(&self, path: &str, data: &[u8], kind: Kind) -> Reply<'static, MultiWriteResult> {
        let operation = Operation { path: path.into(), data: data.into(), kind };
        self.multi(vec![operation]).map(|results| Ok(results?.remove(0))).boxed()
    }
}

impl Backend for Client {
    fn session_id(&self) -> SessionId {
        SessionId(self.id)
    }

    fn session_timeout(&self) -> Duration {
        self.timeout
    }

    fn state(&self) -> SessionState {
        self.servers.lock().state_of(self.id)
    }

    fn read(&self, reads: &[Read<'_>]) -> Reply<'_, Vec<MultiReadResult>> {
        let owned = |read: &Read| match *read {
            Read::Data(path) => (path.to_owned(), Watched::Data),
            Read::Children(path) => (path.to_owned(), Watched::Children),
        };
        let reads: Vec<_> = reads.iter().map(owned).collect();
        self.ask(false, reads.iter().map(|(path, _)| 14 + path.len()).sum(), move |tree, _| {
            let results: Vec<_> = reads.iter().map(|(path, kind)| read(tree, path, *kind)).collect();
            let bytes = results.iter().map(bytes_of).sum();
            (results, bytes)
        })
    }

    fn get_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat)> {
        self.data(path, false).map_ok(|(data, stat, _)| (data, stat)).boxed()
    }

    fn check_stat(&self, path: &str) -> Reply<'_, Option<Stat>> {
        let path = path.to_owned();
        self.ask(false, FRAMING_BYTES + path.len(), move |tree, _| (tree.stat(&path), STAT_BYTES))
    }

    fn list_children(&self, path: &str) -> Reply<'_, Vec<String>> {
        self.children(path, false).map_ok(|(names, _)| names).boxed()
    }

    fn sync(&self, _: &str) -> Reply<'_, ()> {
        self.ask(false, FRAMING_BYTES, |_, _| ((), 0))
    }

    fn get_and_watch_data(&self, path: &str) -> Reply<'_, (Vec<u8>, Stat, Watcher)> {
        self.data(path, true).map_ok(|(data, stat, watcher)| (data, stat, watcher.unwrap())).boxed()
    }

    fn check_and_watch_stat(&self, path: &str) -> Reply<'_, (Option<Stat>, Watcher)> {
        let path = path.to_owned();
        self.ask(false, FRAMING_BYTES + path.len(), move |tree, origin| {
            ((tree.stat(&path), tree.watch(origin, &path, Watched::Data)), STAT_BYTES)
        })
    }

    fn list_and_watch_children(&self, path: &str) -> Reply<'_, (Vec<String>, Watcher)> {
        self.children(path, true).map_ok(|(names, watcher)| (names, watcher.unwrap())).boxed()
    }

    fn write(&self, operations: &[Operation], _: Acls<'_>) -> Reply<'_, Vec<MultiWriteResult>, MultiWriteError> {
        self.multi(operations.to_vec())
    }

    fn create<'a>(&'a self, path: &'a str, data: &[u8], mode: CreateMode, _: Acls<'_>) -> Reply<'a, (Stat, String)> {
        let numbered = |result| match result {
            MultiWriteResult::Create { path: created, stat } => (stat, created[path.len()..].to_owned()),
            other => panic!("{other:?}"),
        };
        self.write_one(path, data, Kind::Create(mode)).map_ok(numbered).boxed()
    }

    fn set_data(&self, path: &str, data: &[u8], version: Option<i32>) -> Reply<'_, Stat> {
        let stat = |result| if let MultiWriteResult::SetData { stat } = result { stat } else { panic!("{result:?}") };
        self.write_one(path, data, Kind::Set(version)).map_ok(stat).boxed()
    }

    fn delete(&self, path: &str) -> Reply<'static, ()> {
        self.write_one(path, &[], Kind::Delete).map_ok(drop).boxed()
    }

    fn mkdir<'a>(&'a self, path: &'a str, mode: CreateMode, acls: Acls<'a>) -> Reply<'a, ()> {
        Box::pin(async move {
            for end in path.match_indices('/').skip(1).map(|(at, _)| at).chain([path.len()]) {
                match self.create(&path[..end], &[], mode, acls).await {
                    Ok(_) | Err(Error::NodeExists) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })
    }
}

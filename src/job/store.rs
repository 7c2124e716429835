//! Reads a job's records into a view, and turns a plan into writes.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use zookeeper_client::{self as zk, CreateMode, MultiReadResult};

use super::clock::{Clock, Stamp};
use super::layout::{self, Layout};
use super::ledger::{self, Context, Gap, Key, Ledger, MemberId, Node, Plan, Request, RequestId, View, Write};
use super::{Error, Result};
use crate::recipes::backend::{Backend, Watcher};
use crate::recipes::error::found;
use crate::recipes::read::{self, Read};
use crate::recipes::{Session, Transaction};

/// Those of about 40 consumers.
const LARGE_QUERY_RECORDS: usize = 80;

#[derive(Clone)]
pub struct Store {
    pub session: Session,
    pub layout: Layout,
    pub clock: Arc<Clock>,
}

/// The ledger and some small records, to be read in one request and so as of one instant.
pub struct Query {
    ledger: String,
    /// The folders that tell who is alive and who is a consumer.
    folders: Vec<String>,
    records: Vec<(Key, String)>,
}

impl Query {
    /// Whether it is worth a round trip to read it only once the mutex is held.
    pub fn is_large(&self) -> bool {
        self.records.len() > LARGE_QUERY_RECORDS
    }

    /// The first of [`Self::reads`].
    pub fn ledger_read(&self) -> Read<'_> {
        Read::Data(&self.ledger)
    }

    pub fn reads(&self) -> Vec<Read<'_>> {
        let folders = self.folders.iter().map(|folder| Read::Children(folder));
        let records = self.records.iter().map(|(_, path)| Read::Data(path));
        std::iter::once(self.ledger_read()).chain(folders).chain(records).collect()
    }
}

/// Turns ZooKeeper's "no such node" into `None`.
pub fn optional<T>(result: Result<T, zk::Error>) -> Result<Option<T>> {
    Ok(found(result.map_err(Into::into))?)
}

impl Store {
    pub fn new(session: Session, layout: Layout) -> Self {
        Self { session, layout, clock: Arc::default() }
    }

    /// The job's time.
    pub fn now(&self) -> u64 {
        self.clock.now().unwrap_or_else(|| self.clock.guess(self.session.config().wall_clock()))
    }

    /// Creates a node, unless it exists.
    pub async fn create(&self, path: &str, data: &[u8]) -> Result<()> {
        match self.backend().create(path, data, CreateMode::Persistent, self.session.acls()).await {
            Ok(_) | Err(zk::Error::NodeExists) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn mkdir(&self, path: &str) -> Result<()> {
        Ok(self.backend().mkdir(path, CreateMode::Persistent, self.session.acls()).await?)
    }

    pub fn backend(&self) -> &dyn Backend {
        self.session.backend()
    }

    /// For the ledger and `keys`.
    pub fn query(&self, keys: impl IntoIterator<Item = Key>) -> Query {
        let with_path = |key: Key| (key.clone(), self.layout.path(&key));
        Query { ledger: self.layout.ledger(), folders: Vec::new(), records: keys.into_iter().map(with_path).collect() }
    }

    /// For all that a commit settles. `consumers` is a guess, and the view names any that it lacks.
    pub fn query_all(&self, consumers: &[MemberId], keys: impl IntoIterator<Item = Key>) -> Query {
        let records = consumers.iter().flat_map(|id| [Key::Member(*id), Key::Report(*id)]);
        let folders = [layout::ALIVE, layout::REPORTS].map(|folder| self.layout.child(folder)).into();
        Query { folders, ..self.query(records.chain(keys)) }
    }

    /// Returns the ledger's version too.
    pub async fn read(&self, query: &Query) -> Result<(View, i32)> {
        self.parse(query, read::all(&self.session, &query.reads()).await?)
    }

    pub fn parse(&self, query: &Query, results: Vec<MultiReadResult>) -> Result<(View, i32)> {
        let mut results = results.into_iter();
        let (ledger, stat) = read::data(results.next())?.ok_or(Error::Missing)?;
        let mut view = self.view_of(&ledger, &stat)?;
        if !query.folders.is_empty() {
            let alive: HashSet<MemberId> = parse_names(&read::children(results.next())?);
            view.consumers = parse_names(&read::children(results.next())?);
            view.consumers.sort_unstable();
            // Before the barrier opens nobody has anything to settle, so a join need not read the others.
            view.consumers.retain(|id| view.ledger.barrier.is_none() || !alive.contains(id));
            view.nodes
                .extend(view.consumers.iter().map(|id| (Key::Alive(*id), alive.contains(id).then_some(Node::Marker))));
        }
        for (key, _) in &query.records {
            view.nodes.insert(key.clone(), self.decode(key, read::data(results.next())?)?);
        }
        Ok((view, stat.version))
    }

    pub async fn read_and_watch(&self) -> Result<(View, Watcher)> {
        let path = self.layout.ledger();
        let (data, stat, watcher) = optional(self.backend().get_and_watch_data(&path).await)?.ok_or(Error::Missing)?;
        Ok((self.view_of(&data, &stat)?, watcher))
    }

    fn view_of(&self, ledger: &[u8], stat: &zk::Stat) -> Result<View> {
        let ledger = Ledger::decode(ledger).map_err(|cause| Error::Format { path: self.layout.ledger(), cause })?;
        let leader_time = stat.mtime.cast_unsigned();
        self.clock.observe(Stamp { job_time: ledger.time.unwrap_or(leader_time), leader_time });
        Ok(View::of(ledger))
    }

    pub fn decode(&self, key: &Key, found: Option<(Vec<u8>, zk::Stat)>) -> Result<Option<Node>> {
        let node = found.map(|(data, _)| Node::decode(key, &data)).transpose();
        node.map_err(|cause| Error::Format { path: self.layout.path(key), cause })
    }

    pub async fn load_one(&self, key: &Key) -> Result<Option<Node>> {
        self.decode(key, optional(self.backend().get_data(&self.layout.path(key)).await)?)
    }

    /// Reads each record with a request of its own, since items together could make a huge reply. Small ones share one.
    pub async fn load(&self, keys: Vec<Key>) -> Result<Vec<(Key, Option<Node>)>> {
        let is_small = |key: &Key| !matches!(key, Key::Chunk(_) | Key::Dead(_) | Key::Segment(_) | Key::Part(..));
        if keys.len() > 1 && keys.iter().all(is_small) {
            return Ok(self.read(&self.query(keys)).await?.0.nodes.into_iter().collect());
        }
        try_join_all(keys.into_iter().map(async |key| self.load_one(&key).await.map(|node| (key, node)))).await
    }

    /// Plans a commit, reading whatever the ledger asks for.
    pub async fn plan(
        &self,
        view: &mut View,
        context: &Context<'_>,
        requests: &[(RequestId, &Request)],
    ) -> Result<Plan> {
        view.restart_rounds();
        loop {
            // The reads take time, and a time that a plan gives out must not have passed already.
            match ledger::plan(view, &context.moved_to(self.now()), requests) {
                Ok(plan) => return Ok(plan),
                Err(Gap::Unread(keys)) => view.add_round(self.load(keys).await?),
                Err(Gap::Absent(key)) => return Err(Error::Absent(self.layout.path(&key))),
                Err(Gap::Forgotten) => return Err(Error::Forgotten),
            }
        }
    }

    /// Plans a commit without the mutex. `None` if it takes the mutex to tell: the view is old, or there are items to
    /// move, which another pod may well do first.
    pub async fn dry_run(
        &self,
        view: &mut View,
        context: &Context<'_>,
        requests: &[(RequestId, &Request)],
    ) -> Result<Option<Plan>> {
        view.restart_rounds();
        loop {
            match ledger::plan(view, context, requests) {
                Ok(plan) => return Ok(Some(plan)),
                Err(Gap::Unread(keys)) if !matches!(keys[..], [Key::Chunk(_) | Key::Bucket(_), ..]) => {
                    view.add_round(self.load(keys).await?)
                }
                Err(_) => return Ok(None),
            }
        }
    }

    /// The ledger at its version, and then `writes` in their order.
    pub fn transaction(&self, ledger: &Ledger, version: i32, writes: &[Write]) -> Transaction {
        let multi = Transaction::new().set_at(self.layout.ledger(), ledger::encode(ledger), version);
        writes.iter().fold(multi, |multi, write| match write {
            Write::Create(key @ Key::Alive(_), _) => multi.create(self.layout.path(key), [], CreateMode::Ephemeral),
            Write::Create(key, node) => multi.create(self.layout.path(key), node.encode(), CreateMode::Persistent),
            Write::Set(key, node) => multi.set(self.layout.path(key), node.encode()),
            Write::Delete(key) => multi.delete(self.layout.path(key)),
        })
    }

    /// The names in one of the job's folders, parsed.
    pub async fn list<T: std::str::FromStr>(&self, folder: &str) -> Result<Vec<T>> {
        let names = optional(self.backend().list_children(&self.layout.child(folder)).await)?.ok_or(Error::Missing)?;
        Ok(parse_names(&names))
    }

    /// How many nodes one of the job's folders has.
    pub async fn count(&self, folder: &str) -> Result<u32> {
        let stat = self.backend().check_stat(&self.layout.child(folder)).await?.ok_or(Error::Missing)?;
        Ok(stat.num_children.cast_unsigned())
    }

    /// The members that seem to have lost their sessions. The commit that reaps one checks again.
    pub async fn lost_members(&self, alive: &[MemberId]) -> Result<Vec<MemberId>> {
        let (mut members, alive): (Vec<MemberId>, HashSet<_>) =
            (self.list(layout::MEMBERS).await?, alive.iter().collect());
        members.retain(|member| !alive.contains(member));
        Ok(members)
    }
}

fn parse_names<T: std::str::FromStr, C: FromIterator<T>>(names: &[String]) -> C {
    names.iter().filter_map(|name| name.parse().ok()).collect()
}

//! Reads a job's records into a view, and writes a plan as one `multi`.

use futures::future::try_join_all;
use zookeeper_client::{self as zk, CreateMode, MultiReadResult, MultiWriter, OneshotWatcher};

use super::layout::{self, Layout};
use super::ledger::{self, Context, FormatError, Gap, Key, Ledger, MemberId, Node, Plan, Request, View, Write};
use super::{Error, Result};
use crate::recipes::Session;
use crate::recipes::error::found;
use crate::recipes::read::data;

#[derive(Clone)]
pub struct Store {
    pub session: Session,
    pub layout: Layout,
}

/// A view, and the version of the ledger that it shows.
pub struct Versioned {
    pub view: View,
    pub version: i32,
}

/// The ledger and some small records, all as of one instant.
pub struct Reading {
    pub ledger: Ledger,
    pub version: i32,
    pub nodes: Vec<(Key, Option<Node>)>,
}

impl From<Reading> for Versioned {
    fn from(reading: Reading) -> Self {
        Self {
            view: View { ledger: reading.ledger, nodes: reading.nodes.into_iter().collect() },
            version: reading.version,
        }
    }
}

impl Versioned {
    /// Moves to a newer reading, keeping the items already read and the records that `keep` names.
    pub fn advance(&mut self, reading: Reading, keep: impl Fn(&Key) -> bool) {
        self.view.advance(reading.ledger, keep);
        self.view.nodes.extend(reading.nodes);
        self.version = reading.version;
    }
}

/// Turns ZooKeeper's "no such node" into `None`.
pub fn optional<T>(result: Result<T, zk::Error>) -> Result<Option<T>> {
    Ok(found(result.map_err(Into::into))?)
}

impl Store {
    pub fn client(&self) -> &zk::Client {
        self.session.client()
    }

    /// Sends one request, at the call, for the mutex's line, the ledger and `keys`. The line is empty if it is gone.
    pub fn read<'a>(&'a self, keys: &'a [Key]) -> impl Future<Output = Result<(Vec<String>, Reading)>> + 'a {
        let mut reader = self.client().new_multi_reader();
        let added = reader
            .add_get_children(&self.layout.child(layout::MUTEX))
            .and_then(|()| reader.add_get_data(&self.layout.ledger()))
            .and_then(|()| keys.iter().try_for_each(|key| reader.add_get_data(&self.layout.path(key))));
        let sent = added.map(|()| reader.commit());
        async move {
            let mut results = sent?.await?.into_iter();
            let line =
                if let Some(MultiReadResult::Children { children }) = results.next() { children } else { vec![] };
            let (ledger, stat) = data(results.next())?.ok_or(Error::Missing)?;
            let mut reading = self.reading(&ledger, stat)?;
            for key in keys {
                reading.nodes.push((key.clone(), self.decode(key, data(results.next())?)?));
            }
            Ok((line, reading))
        }
    }

    pub async fn read_and_watch(&self) -> Result<(Reading, OneshotWatcher)> {
        let path = self.layout.ledger();
        let (data, stat, watcher) = optional(self.client().get_and_watch_data(&path).await)?.ok_or(Error::Missing)?;
        Ok((self.reading(&data, stat)?, watcher))
    }

    fn reading(&self, data: &[u8], stat: zk::Stat) -> Result<Reading> {
        let ledger = ledger::decode(data).map_err(|cause| Error::Format { path: self.layout.ledger(), cause })?;
        Ok(Reading { ledger, version: stat.version, nodes: Vec::new() })
    }

    fn decode(&self, key: &Key, found: Option<(Vec<u8>, zk::Stat)>) -> Result<Option<Node>> {
        found.map(|(data, _)| Node::decode(key, &data)).transpose().map_err(|cause| self.unreadable(key, cause))
    }

    fn unreadable(&self, key: &Key, cause: FormatError) -> Error {
        Error::Format { path: self.layout.path(key), cause }
    }

    /// Reads each record with a request of its own, since items together could exceed the size of a reply.
    pub async fn load(&self, keys: Vec<Key>) -> Result<Vec<(Key, Option<Node>)>> {
        try_join_all(keys.into_iter().map(|key| async move {
            let node = self.decode(&key, optional(self.client().get_data(&self.layout.path(&key)).await)?)?;
            Ok((key, node))
        }))
        .await
    }

    /// Plans a commit, reading whatever the ledger asks for.
    pub async fn plan(&self, view: &mut View, context: &Context<'_>, requests: &[&Request]) -> Result<Plan> {
        loop {
            match ledger::plan(view, context, requests) {
                Ok(plan) => return Ok(plan),
                Err(Gap::Unread(keys)) => view.nodes.extend(self.load(keys).await?),
                Err(Gap::Absent(key)) => return Err(Error::Absent(self.layout.path(&key))),
                Err(Gap::Forgotten) => return Err(Error::Forgotten),
            }
        }
    }

    /// Plans a commit without the mutex. `None` if it takes the mutex to tell: the view is old, or there are items to
    /// read, which another pod may well get first.
    pub async fn rehearse(
        &self,
        view: &mut View,
        context: &Context<'_>,
        requests: &[&Request],
    ) -> Result<Option<Plan>> {
        loop {
            match ledger::plan(view, context, requests) {
                Ok(plan) => return Ok(Some(plan)),
                Err(Gap::Unread(keys)) if !matches!(keys[..], [Key::Chunk(_), ..]) => {
                    view.nodes.extend(self.load(keys).await?)
                }
                Err(_) => return Ok(None),
            }
        }
    }

    /// Adds a plan's writes to a `multi`.
    pub fn stage(&self, multi: &mut MultiWriter<'_>, plan: &Plan, version: i32) -> Result<()> {
        let path = self.layout.ledger();
        let ledger = ledger::encode(&plan.ledger).map_err(|cause| Error::Format { path: path.clone(), cause })?;
        multi.add_set_data(&path, &ledger, Some(version))?;
        for write in &plan.writes {
            let encode = |key, node: &Node| node.encode().map_err(|cause| self.unreadable(key, cause));
            match write {
                Write::Create(key, node) => {
                    let mode =
                        if matches!(key, Key::Alive(_)) { CreateMode::Ephemeral } else { CreateMode::Persistent };
                    multi.add_create(
                        &self.layout.path(key),
                        &encode(key, node)?,
                        &mode.with_acls(self.session.acls()),
                    )?;
                }
                Write::Set(key, node) => multi.add_set_data(&self.layout.path(key), &encode(key, node)?, None)?,
                Write::Delete(key) => multi.add_delete(&self.layout.path(key), None)?,
            }
        }
        Ok(())
    }

    /// The names in one of the job's folders, parsed.
    pub async fn list<T: std::str::FromStr>(&self, folder: &str) -> Result<Vec<T>> {
        let names = optional(self.client().list_children(&self.layout.child(folder)).await)?.ok_or(Error::Missing)?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The members that seem to have lost their sessions. The commit that reaps one checks again.
    pub async fn lost_members(&self, alive: &[MemberId]) -> Result<Vec<MemberId>> {
        let mut members = self.list(layout::MEMBERS).await?;
        members.retain(|member| !alive.contains(member));
        Ok(members)
    }
}

//! A place in line for the job's mutex, in the layout of Curator's InterProcessMutex.
//!
//! A commit deletes its own lock node in the same `multi`, so it lands only if the lock was still held. That makes it
//! safe to throw out a holder that has stalled, and a dead pod costs the others a second, not a session timeout.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use uuid::Uuid;
use zookeeper_client::{self as zk, CreateMode, MultiWriteError, MultiWriteResult};

use super::layout::MUTEX;
use super::ledger::{Key, Plan};
use super::store::{Reading, Store, optional};
use super::{Error, Result};
use crate::recipes::line;

/// A holder that has not moved for this long is thrown out.
pub const STALLED: Duration = Duration::from_millis(750);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct Turn {
    /// Begins the name of each of our lock nodes, in every session.
    prefix: String,
    owner: String,
    node: Option<String>,
    /// The node that is probably just ahead of ours, which saves a read to find out.
    ahead: Option<String>,
}

pub enum Commit {
    Landed {
        version: i32,
    },
    /// We were thrown out, or a session ended meanwhile. Nothing was written.
    Missed,
}

impl Turn {
    pub fn new(owner: &str) -> Self {
        Self { prefix: line::prefix(Uuid::new_v4()), owner: owner.to_owned(), node: None, ahead: None }
    }

    pub fn in_line(&self) -> bool {
        self.node.is_some()
    }

    fn path(store: &Store, name: &str) -> String {
        format!("{}/{MUTEX}/{name}", store.layout.job)
    }

    /// Waits for the mutex, and returns the ledger and `keys` as read while holding it.
    pub async fn take(&mut self, store: &Store, keys: &[Key]) -> Result<Reading> {
        let mut holder: Option<(String, Instant)> = None;
        loop {
            if let Some(ahead) = self.ahead.take() {
                let path = Self::path(store, &ahead);
                if let Some((_, _, watcher)) = optional(store.client().get_and_watch_data(&path).await)? {
                    let _ = timeout(LOOK_AGAIN, watcher.changed()).await;
                }
            }
            let (mut names, reading) =
                if self.in_line() { store.read(keys).await? } else { self.enter(store, keys).await? };
            line::sort(&mut names);
            let place = names.iter().position(|name| Some(name) == self.node.as_ref());
            if self.node.as_deref().is_some_and(line::worn_out) {
                self.leave(store).await?;
                line::renew(&store.session, &store.layout.child(MUTEX)).await?;
                continue;
            }
            match place {
                None => self.node = None,
                Some(0) => {
                    self.ahead = names.pop().filter(|_| !names.is_empty());
                    return Ok(reading);
                }
                Some(place) => {
                    let (name, since) =
                        holder.take_if(|(name, _)| *name == names[0]).unwrap_or((names[0].clone(), Instant::now()));
                    if since.elapsed() >= STALLED {
                        tracing::debug!("removing {name}, which has stalled at the head of the mutex's line");
                        optional(store.client().delete(&Self::path(store, &name), None).await)?;
                    }
                    holder = Some((name, since));
                    self.ahead = Some(names.swap_remove(place - 1));
                }
            }
        }
    }

    /// Creates our node and reads the line in one round trip.
    async fn enter(&mut self, store: &Store, keys: &[Key]) -> Result<(Vec<String>, Reading)> {
        let (client, acls) = (store.client(), store.session.acls());
        let path = Self::path(store, &self.prefix);
        let created = client.create(&path, self.owner.as_bytes(), &CreateMode::EphemeralSequential.with_acls(acls));
        let read = store.read(keys);
        let created = optional(created.await)?;
        let (names, reading) = read.await?;
        match created {
            Some((_, sequence)) => self.node = Some(format!("{}{sequence}", self.prefix)),
            // Whoever renewed the line died before putting it back.
            None => match client.create(&store.layout.child(MUTEX), &[], &CreateMode::Persistent.with_acls(acls)).await
            {
                Ok(_) | Err(zk::Error::NodeExists | zk::Error::NoNode) => {}
                Err(error) => return Err(error.into()),
            },
        }
        Ok((names, reading))
    }

    /// Stores a plan and releases the mutex in one `multi`. With `again`, that also joins the back of the line.
    pub async fn commit(&mut self, store: &Store, plan: &Plan, version: i32, again: bool) -> Result<Commit> {
        let Some(node) = self.node.take() else { return Ok(Commit::Missed) };
        let mut multi = store.client().new_multi_writer();
        multi.add_delete(&Self::path(store, &node), None)?;
        store.stage(&mut multi, plan, version)?;
        if again {
            let options = CreateMode::EphemeralSequential.with_acls(store.session.acls());
            multi.add_create(&Self::path(store, &self.prefix), self.owner.as_bytes(), &options)?;
        }
        let ahead = self.ahead.take();
        let sent = Instant::now();
        match multi.commit().await {
            Ok(results) => {
                store.session.proved(sent);
                if let (true, Some(MultiWriteResult::Create { path, .. })) = (again, results.last()) {
                    self.node = path.rsplit('/').next().map(str::to_owned);
                    self.ahead = ahead;
                }
                match results.get(1) {
                    Some(MultiWriteResult::SetData { stat }) => Ok(Commit::Landed { version: stat.version }),
                    _ => Err(zk::Error::RuntimeInconsistent.into()),
                }
            }
            Err(MultiWriteError::OperationFailed { index: 0, source: zk::Error::NoNode }) => Ok(Commit::Missed),
            Err(MultiWriteError::OperationFailed { index, source }) => Err(Error::Refused { index, cause: source }),
            Err(MultiWriteError::RequestFailed { source }) => Err(source.into()),
        }
    }

    pub async fn leave(&mut self, store: &Store) -> Result<()> {
        self.ahead = None;
        if let Some(node) = self.node.take() {
            optional(store.client().delete(&Self::path(store, &node), None).await)?;
        }
        Ok(())
    }

    /// After an error, removes any node of ours that we lost track of, so that we do not queue behind ourselves.
    pub async fn reset(&mut self, store: &Store) -> Result<()> {
        (self.node, self.ahead) = (None, None);
        store.client().sync(&store.layout.job).await?;
        let names = optional(store.client().list_children(&store.layout.child(MUTEX)).await)?;
        for name in names.iter().flatten().filter(|name| name.starts_with(&self.prefix)) {
            optional(store.client().delete(&Self::path(store, name), None).await)?;
        }
        Ok(())
    }
}

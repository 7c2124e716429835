//! A job as the operator, the local runner and onlookers handle it: from outside, holding nothing.

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use zookeeper_client::{self as zk, CreateMode, MultiWriteError};

use super::layout::{self, Layout};
use super::ledger::{self, Context, Failure, Key, Ledger, MemberId, Node, Reply, Request};
use super::store::{Store, Versioned, optional};
use super::turn::{Commit, Turn};
use super::{Counts, Error, MemberView, PermitsView, Result, Settings, Snapshot, limit, now_ms};
use crate::recipes::{Session, line};

/// How a job's managers appear in the line for its mutex.
const OWNER: &str = "operator";
const DELETES_IN_FLIGHT: usize = 256;

#[derive(Clone)]
pub struct Job {
    store: Store,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadItem {
    pub id: u64,
    pub data: Bytes,
    pub attempts: u32,
    pub crashes: u32,
    pub failure: Failure,
}

impl Job {
    /// `root` is the namespace's node.
    pub fn new(session: Session, root: &str, uid: &str) -> Self {
        Self { store: Store { session, layout: Layout::new(root, uid) } }
    }

    /// The UIDs of a namespace's jobs.
    pub async fn list(session: &Session, root: &str) -> Result<Vec<String>> {
        Ok(optional(session.client().list_children(&Layout::jobs(root)).await)?.unwrap_or_default())
    }

    /// Creates the job's data, unless it exists.
    pub async fn create(&self, settings: &Settings) -> Result<()> {
        let Store { session, layout } = &self.store;
        let options = CreateMode::Persistent.with_acls(session.acls());
        let ledger = ledger::encode(&Ledger::new(settings.clone(), now_ms()))
            .map_err(|cause| Error::Format { path: layout.ledger(), cause })?;
        session.client().mkdir(&layout.job, &options).await?;
        let mut multi = session.client().new_multi_writer();
        multi.add_create(&layout.ledger(), &ledger, &options)?;
        multi.add_create(&layout.path(&Key::Barrier), &[], &options)?;
        for folder in layout::FOLDERS {
            multi.add_create(&layout.child(folder), &[], &options)?;
        }
        match multi.commit().await {
            Ok(_) => self.keep_limit(settings, true).await,
            Err(MultiWriteError::OperationFailed { index: 0, source: zk::Error::NodeExists }) => Ok(()),
            Err(error) => Err(zk::Error::from(error).into()),
        }
    }

    /// Stores the settings, and does what no pod may be there to do: taking back lost members' items, timing out the
    /// barrier, and ending the job. Writes nothing when nothing changes.
    pub async fn configure(&self, settings: &Settings) -> Result<Snapshot> {
        let store = &self.store;
        let mut state = self.read().await?;
        let before = state.view.ledger.settings.clone();
        if before != *settings {
            // The limit comes first, so that no consumer finds a semaphore without one.
            self.keep_limit(settings, state.view.ledger.outcome.is_none()).await?;
            if store.layout.semaphore(&before) != store.layout.semaphore(settings) {
                self.keep_limit(&before, false).await?;
            }
        }

        let lost = store.lost_members(&store.list(layout::ALIVE).await?).await?;
        let requests: Vec<Request> =
            std::iter::once(Request::Configure(settings.clone())).chain(lost.into_iter().map(Request::Reap)).collect();
        let requests: Vec<&Request> = requests.iter().collect();
        let context = Context { actor: None, now: now_ms() };
        if store.rehearse(&mut state.view, &context, &requests).await?.is_none_or(|plan| plan.changed) {
            self.commit(&context, &requests).await?;
        }

        let snapshot = self.snapshot().await?;
        self.keep_limit(settings, snapshot.outcome.is_none()).await?;
        Ok(snapshot)
    }

    async fn read(&self) -> Result<Versioned> {
        match self.store.read(&[]).await {
            // A server that lags must not be taken for one that was wiped.
            Err(Error::Missing) => {
                self.store.client().sync("/").await?;
                Ok(self.store.read(&[]).await?.1.into())
            }
            read => Ok(read?.1.into()),
        }
    }

    /// A lock node that an error leaves behind is thrown out by the next in line, like any stalled one.
    async fn commit(&self, context: &Context<'_>, requests: &[&Request]) -> Result<()> {
        let (store, mut turn) = (&self.store, Turn::new(OWNER));
        loop {
            let mut state = Versioned::from(turn.take(store, &[]).await?);
            let plan = store.plan(&mut state.view, context, requests).await?;
            if !plan.changed {
                return turn.leave(store).await;
            }
            let commit = turn.commit(store, &plan, state.version, false).await?;
            if matches!(commit, Commit::Landed { .. }) && !plan.replies.contains(&Reply::Wait) {
                return Ok(());
            }
        }
    }

    async fn keep_limit(&self, settings: &Settings, unfinished: bool) -> Result<()> {
        let Some(path) = self.store.layout.semaphore(settings) else { return Ok(()) };
        let wish = (unfinished && !settings.suspended).then(|| settings.permits.unwrap_or(limit::UNLIMITED));
        limit::wish(&self.store, &path, wish).await
    }

    /// Records whose job this is, for onlookers of a job that has no resource to say so.
    pub async fn set_owner(&self, owner: &str) -> Result<()> {
        self.store.client().set_data(&self.store.layout.job, owner.as_bytes(), None).await?;
        Ok(())
    }

    pub async fn owner(&self) -> Result<Option<String>> {
        let (owner, _) = optional(self.store.client().get_data(&self.store.layout.job).await)?.ok_or(Error::Missing)?;
        Ok(String::from_utf8(owner).ok().filter(|owner| !owner.is_empty()))
    }

    /// Says, for as long as the session lasts, that somebody waits to see the job's end.
    pub async fn announce_watcher(&self) -> Result<()> {
        let options = CreateMode::EphemeralSequential.with_acls(self.store.session.acls());
        self.store.client().create(&self.store.layout.child(layout::WATCHER), &[], &options).await?;
        Ok(())
    }

    pub async fn until_unwatched(&self) -> Result<()> {
        loop {
            let (names, watcher) = self.store.client().list_and_watch_children(&self.store.layout.job).await?;
            if !names.iter().any(|name| name.starts_with(layout::WATCHER)) {
                return Ok(());
            }
            watcher.changed().await;
        }
    }

    /// Resolves when the ledger next changes.
    pub async fn changed(&self) -> Result<()> {
        self.store.read_and_watch().await?.1.changed().await;
        Ok(())
    }

    /// One small read, where a snapshot takes one for each pod.
    pub async fn counts(&self) -> Result<Counts> {
        Ok(self.read().await?.view.ledger.counts)
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let store = &self.store;
        let (mut names, reading) = store.read(&[Key::Journal]).await?;
        let notices = match reading.nodes.into_iter().next() {
            Some((_, Some(Node::Journal(journal)))) => journal.notices,
            _ => Vec::new(),
        };
        let ledger = reading.ledger;
        line::sort(&mut names);
        let (mutex, members, permits) =
            tokio::try_join!(self.owners(&names), self.members(), self.permits(&ledger.settings))?;
        Ok(Snapshot {
            counts: ledger.counts,
            bytes: ledger.bytes,
            barrier_open: ledger.gate.is_none(),
            arrived: ledger.gate.into_iter().flat_map(|gate| gate.arrived.into_keys()).collect(),
            finished: ledger.finished,
            closed: ledger.closed,
            outcome: ledger.outcome,
            settings: ledger.settings,
            members,
            mutex,
            permits,
            notices,
        })
    }

    /// The owners of the lock nodes that are still there when asked.
    async fn owners(&self, names: &[String]) -> Result<Vec<String>> {
        let folder = self.store.layout.child(layout::MUTEX);
        let paths: Vec<String> = names.iter().map(|name| format!("{folder}/{name}")).collect();
        let nodes =
            try_join_all(paths.iter().map(async |path| optional(self.store.client().get_data(path).await))).await?;
        Ok(nodes.into_iter().flatten().map(|(owner, _)| String::from_utf8_lossy(&owner).into_owned()).collect())
    }

    async fn members(&self) -> Result<Vec<MemberView>> {
        let store = &self.store;
        let (ids, alive) = tokio::try_join!(store.list(layout::MEMBERS), store.list::<MemberId>(layout::ALIVE))?;
        let records = store.load(ids.into_iter().map(Key::Member).collect()).await?;
        let view = |(_, node)| {
            let Some(Node::Member(member)) = node else { return None };
            Some(MemberView {
                seat: member.identity.seat?,
                alive: alive.contains(&member.identity.id),
                pod: member.identity.pod,
                in_flight: member.claims.len() as u64,
                produced: member.produced,
                consumed: member.consumed,
            })
        };
        let mut members: Vec<MemberView> = records.into_iter().filter_map(view).collect();
        members.sort_by_key(|member| (member.seat, member.alive));
        Ok(members)
    }

    async fn permits(&self, settings: &Settings) -> Result<Option<PermitsView>> {
        let Some(path) = self.store.layout.semaphore(settings) else { return Ok(None) };
        let seen = limit::semaphore(&self.store.session, &path)?.inspect().await?;
        Ok(Some(PermitsView { limit: seen.limit, holders: seen.holders, waiters: seen.waiters }))
    }

    /// The ids of the dead items, oldest first.
    pub async fn dead_ids(&self) -> Result<Vec<u64>> {
        let mut ids = self.store.list(layout::DEAD).await?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// Those of the items that are still dead.
    pub async fn dead_items(&self, ids: &[u64]) -> Result<Vec<DeadItem>> {
        let nodes = self.store.load(ids.iter().copied().map(Key::Dead).collect()).await?;
        let dead = |(_, node)| {
            let Some(Node::Parked(item)) = node else { return None };
            let (crashes, failure) = (item.crashes.len() as u32, item.last_failure.unwrap_or_default());
            Some(DeadItem { id: item.id, data: item.data, attempts: item.failures, crashes, failure })
        };
        Ok(nodes.into_iter().filter_map(dead).collect())
    }

    /// Deletes all of the job's data. If that is interrupted, call it again.
    pub async fn remove(&self) -> Result<()> {
        let layout = &self.store.layout;
        match self.read().await {
            Ok(Versioned { view, .. }) => {
                let ledger = view.ledger;
                self.keep_limit(&ledger.settings, false).await?;
                // The ledger names the items, of which there may be too many to list.
                let chunks = (ledger.head.chunk..ledger.next_chunk).map(Key::Chunk);
                let lanes = ledger.lanes.into_iter();
                let retries = lanes.flat_map(|(lane, span)| (span.head..span.tail).map(move |at| Key::Retry(lane, at)));
                delete_each(self.store.client(), chunks.chain(retries).map(|key| layout.path(&key))).await?;
                optional(self.store.client().delete(&layout.ledger(), None).await)?;
            }
            Err(Error::Missing | Error::Format { .. }) => {}
            Err(error) => return Err(error),
        }
        delete_tree(self.store.client(), &layout.job).await
    }
}

/// Deletes a node and all below it.
pub async fn delete_tree(client: &zk::Client, root: &str) -> Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.last().cloned() {
        let children = optional(client.list_children(&folder).await)?.unwrap_or_default();
        let full = delete_each(client, children.into_iter().map(|name| format!("{folder}/{name}"))).await?;
        if full.is_empty() && delete_each(client, std::iter::once(folder)).await?.is_empty() {
            folders.pop();
        }
        folders.extend(full);
    }
    Ok(())
}

/// Deletes nodes, and returns those that have children.
async fn delete_each(client: &zk::Client, paths: impl Iterator<Item = String>) -> Result<Vec<String>> {
    let delete = |path: String| async move {
        match client.delete(&path, None).await {
            Err(zk::Error::NotEmpty) => Ok(Some(path)),
            result => optional(result).map(|_| None),
        }
    };
    let results = stream::iter(paths).map(delete).buffer_unordered(DELETES_IN_FLIGHT);
    results.try_filter_map(|path| std::future::ready(Ok(path))).try_collect().await
}

//! A job as the operator, the local runner and observers handle it: from outside, holding nothing.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use zookeeper_client::{self as zk, CreateMode, MultiWriteResult};

use super::Job;
use super::items::Listing;
use super::layout::{self, Layout};
use super::ledger::{self, ChunkId, Context, Failure, Key, Ledger, MemberId, Node, Reply, Request, RequestId, View};
use super::lock::{Commit, CommitLock, Patience};
use super::store::{Store, optional};
use super::{Counts, Error, MemberView, PermitsView, Result, Settings, Snapshot, limit, migrate, pipeline};
use crate::recipes::backend::Backend;
use crate::recipes::{self, Session, Transaction, line};

const DELETES_IN_FLIGHT: usize = 256;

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
        Self { store: Store::new(session, Layout::new(root, uid)) }
    }

    /// The UIDs of a namespace's jobs.
    pub async fn list(session: &Session, root: &str) -> Result<Vec<String>> {
        Ok(optional(session.backend().list_children(&Layout::jobs(root)).await)?.unwrap_or_default())
    }

    /// Creates the job's data, unless it exists.
    pub async fn create(&self, settings: &Settings) -> Result<()> {
        let Store { session, layout, .. } = &self.store;
        self.store.mkdir(&layout.job).await?;
        let ledger = ledger::encode(&Ledger::new(settings.clone(), self.leader_time().await?));
        let empty = layout::FOLDERS.map(|folder| layout.child(folder)).into_iter().chain([layout.path(&Key::Barrier)]);
        let multi = Transaction::new().create(layout.ledger(), ledger, CreateMode::Persistent);
        match empty.fold(multi, |multi, path| multi.create(path, [], CreateMode::Persistent)).send(session).await {
            Ok(_) => self.keep_limit(settings, true).await,
            Err(recipes::Error::Rejected { index: 0, cause: zk::Error::NodeExists }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The wall clock of ZooKeeper's leader, which only a write tells. This one leaves nothing behind.
    async fn leader_time(&self) -> Result<u64> {
        let path = self.store.layout.child("clock");
        let probe = Transaction::new().create(&path, [], CreateMode::Ephemeral).set(&path, []).delete(&path);
        match probe.send(&self.store.session).await?[..] {
            [_, MultiWriteResult::SetData { stat }, _] => Ok(stat.mtime.cast_unsigned()),
            _ => Err(zk::Error::UnexpectedError("a reply does not match its write".into()).into()),
        }
    }

    /// Stores the settings, and does what no pod may be there to do: migrating the data, taking back lost members'
    /// items, timing out the barrier, following a reopened upstream job, and ending the job. Writes nothing when nothing changes.
    pub async fn configure(&self, settings: &Settings) -> Result<Snapshot> {
        let store = &self.store;
        let mut view = View::of(self.read().await?);
        if view.ledger.needs_migration() {
            view.ledger = migrate::read_current(store).await?;
        }
        let before = view.ledger.settings.clone();
        if let Some(rule) = settings.changes_fixed_field(&before) {
            return Err(Error::FixedField(rule));
        }
        let settings = &Settings { upstream: before.upstream.clone(), ..settings.clone() };
        if before != *settings {
            // The limit comes first, so that no consumer finds a semaphore without one.
            self.keep_limit(settings, view.ledger.outcome.is_none()).await?;
            if store.layout.semaphore(&before) != store.layout.semaphore(settings) {
                self.keep_limit(&before, false).await?;
            }
        }

        let lost = store.lost_members(&store.list(layout::ALIVE).await?).await?;
        let mut requests = vec![Request::Configure(settings.clone()), Request::FollowUpstream];
        requests.extend(lost.into_iter().map(Request::Reap));
        let requests: Vec<(RequestId, &Request)> = (0..).map(RequestId).zip(&requests).collect();
        if store.dry_run(&mut view, &Context::at(store.now()), &requests).await?.is_none_or(|plan| plan.changed) {
            self.commit(&requests).await?;
        }

        let snapshot = self.snapshot().await?;
        self.keep_limit(settings, snapshot.outcome.is_none()).await?;
        Ok(snapshot)
    }

    pub(super) async fn read(&self) -> Result<Ledger> {
        let query = self.store.query([]);
        let read = match self.store.read(&query).await {
            // A server that lags must not be taken for one that was wiped.
            Err(Error::Missing) => {
                self.store.backend().sync("/").await?;
                self.store.read(&query).await
            }
            read => read,
        };
        Ok(read?.0.ledger)
    }

    /// Commits until all requests are served. Each must be safe to serve twice.
    pub(super) async fn commit(&self, requests: &[(RequestId, &Request)]) -> Result<BTreeMap<RequestId, Reply>> {
        let (store, mut patience) = (&self.store, Patience::default());
        loop {
            let query = store.query_all(&store.list(layout::REPORTS).await?, []);
            let (lock, mut view) = CommitLock::acquire(store, None, &query, &mut patience).await?;
            let plan = store.plan(&mut view, &lock.context(), requests).await?;
            let is_last = plan.replies.len() == requests.len() && !plan.unfinished;
            if !plan.changed || matches!(lock.commit(&plan, false).await?, Commit::Landed(_)) && is_last {
                return Ok(plan.replies);
            }
        }
    }

    async fn keep_limit(&self, settings: &Settings, unfinished: bool) -> Result<()> {
        let Some(path) = self.store.layout.semaphore(settings) else { return Ok(()) };
        let wish = (unfinished && !settings.suspended).then(|| settings.permits.unwrap_or(limit::UNLIMITED));
        limit::wish(&self.store, &path, wish).await
    }

    /// Records whose job this is, for observers of a job that has no resource to say so.
    pub async fn set_owner(&self, owner: &str) -> Result<()> {
        self.store.backend().set_data(&self.store.layout.job, owner.as_bytes(), None).await?;
        Ok(())
    }

    pub async fn owner(&self) -> Result<Option<String>> {
        let (owner, _) =
            optional(self.store.backend().get_data(&self.store.layout.job).await)?.ok_or(Error::Missing)?;
        Ok(String::from_utf8(owner).ok().filter(|owner| !owner.is_empty()))
    }

    /// Says, for as long as the session lasts, that somebody waits to see the job's end.
    pub async fn announce_watcher(&self) -> Result<()> {
        let (path, acls) = (self.store.layout.child(layout::WATCHER), self.store.session.acls());
        self.store.backend().create(&path, &[], CreateMode::EphemeralSequential, acls).await?;
        Ok(())
    }

    pub async fn until_unwatched(&self) -> Result<()> {
        loop {
            let (names, watcher) = self.store.backend().list_and_watch_children(&self.store.layout.job).await?;
            if !names.iter().any(|name| name.starts_with(layout::WATCHER)) {
                return Ok(());
            }
            watcher.await;
        }
    }

    /// Resolves when the ledger next changes.
    pub async fn changed(&self) -> Result<()> {
        self.store.read_and_watch().await?.1.await;
        Ok(())
    }

    /// As of the last commit. It is one small read, where a snapshot reads every pod's records.
    pub async fn counts(&self) -> Result<Counts> {
        Ok(self.read().await?.counts)
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_with(None).await
    }

    /// Also reads the items that `listing` asks for.
    pub async fn snapshot_with(&self, listing: Option<Listing>) -> Result<Snapshot> {
        let store = &self.store;
        let (mut view, ids, revision) = self.read_members().await?;
        let notices = match view.nodes.remove(&Key::Journal) {
            Some(Some(Node::Journal(journal))) => journal.notices,
            _ => Vec::new(),
        };
        let (mutex, alive, permits) =
            tokio::try_join!(self.mutex_owners(), store.list(layout::ALIVE), self.permits(&view.ledger.settings))?;
        let (counts, members) = members(&view, &ids, &alive);
        let open_items =
            OptionFuture::from(listing.map(|listing| self.open_items(&view, listing))).await.transpose()?;
        let (ledger, now) = (view.ledger, store.now());
        let shows_dead = counts.dead > 0 && (listing.is_some() || ledger.outcome.is_some() || members.is_empty());
        Ok(Snapshot {
            open_items: open_items.unwrap_or_default(),
            dead_items: if shows_dead { self.dead_sample().await? } else { Vec::new() },
            ready: ledger.ready(now),
            gathering: ledger.gathering(now),
            in_backoff: ledger.in_backoff(),
            failed_replica: ledger.failed_replica,
            results: pipeline::results_view(&ledger, now),
            upstream: self.upstream_view(&ledger.settings).await?,
            oldest_writer: ledger.oldest_writer,
            counts,
            bytes: ledger.bytes,
            keys: ledger.keys.count,
            barrier_open: ledger.barrier.is_none(),
            arrived: ledger.barrier.into_iter().flat_map(|barrier| barrier.arrived.into_keys()).collect(),
            finished: ledger.finished,
            closed: ledger.closed,
            outcome: ledger.outcome,
            settings: ledger.settings,
            members,
            mutex,
            permits,
            notices,
            revision,
        })
    }

    /// The ledger, the journal, and the records of these members, as of one instant, and the ledger's version.
    pub(super) async fn read_members(&self) -> Result<(View, Vec<MemberId>, i32)> {
        loop {
            let mut ids: Vec<MemberId> = self.store.list(layout::MEMBERS).await?;
            ids.sort_unstable();
            let (view, version) = self.store.read(&self.store.query_all(&ids, [Key::Journal])).await?;
            // One that has joined since the listing matters only if it has items.
            if view.ledger.barrier.is_some() || view.consumers.iter().all(|id| ids.binary_search(id).is_ok()) {
                return Ok((view, ids, version));
            }
        }
    }

    /// The owners of the lock nodes that are still there when asked, first in line first.
    async fn mutex_owners(&self) -> Result<Vec<String>> {
        Ok(line::owners(&self.store.session, &self.store.layout.child(layout::MUTEX), usize::MAX).await?)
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
            let Some(Node::Dead(item)) = node else { return None };
            let history = item.history.unwrap_or_default();
            let (crashes, failure) = (history.crashes.len() as u32, history.last_failure.unwrap_or_default());
            Some(DeadItem { id: item.id, data: item.data, attempts: history.failures, crashes, failure })
        };
        Ok(nodes.into_iter().filter_map(dead).collect())
    }

    /// Deletes all of the job's data. If that is interrupted, call it again.
    pub async fn remove(&self) -> Result<()> {
        let layout = &self.store.layout;
        match self.read().await {
            Ok(ledger) => {
                self.keep_limit(&ledger.settings, false).await?;
                // The ledger names the chunks and the buckets, of which there may be too many to list.
                let chunks = (ledger.lanes.into_iter())
                    .flat_map(|(lane, queue)| (queue.head..queue.tail).map(move |number| ChunkId { lane, number }));
                delete_each(self.store.backend(), chunks.map(|id| layout.path(&Key::Chunk(id)))).await?;
                let buckets = (0..=ledger.keys.splits).map(|number| layout.path(&Key::Bucket(number)));
                delete_each(self.store.backend(), buckets).await?;
                optional(self.store.backend().delete(&layout.ledger()).await)?;
            }
            Err(Error::Missing | Error::Format { .. }) => {}
            Err(error) => return Err(error),
        }
        delete_tree(self.store.backend(), &layout.job).await
    }
}

/// The job's counts and its members, with what those have reported since the last commit.
fn members(view: &View, ids: &[MemberId], alive: &[MemberId]) -> (Counts, Vec<MemberView>) {
    let (mut counts, mut members, no_report) = (view.ledger.counts, Vec::new(), ledger::Report::default());
    for member in ids.iter().filter_map(|id| view.member(*id)) {
        let ledger::Identity { id, pod, replica: Some(replica) } = member.identity.clone() else { continue };
        let report = view.report(id).unwrap_or(&no_report);
        let (in_flight, consumed) = ledger::count_unsettled(&mut counts, member, report);
        let granted = member.unstarted().filter(|(serial, _)| **serial > report.started).count() as u64;
        // A worker that has just answered is about to ask again.
        let is_asking = report.demand != ledger::Demand::default() || !report.acked.is_empty();
        let slowed = member.streak.is_some_and(|streak| streak.slowed_until.is_some());
        let (alive, produced) = (alive.contains(&id), member.produced);
        let unanswered = member.unanswered && consumed == member.consumed;
        members.push(MemberView {
            pod,
            replica,
            alive,
            in_flight,
            produced,
            consumed,
            slowed,
            unanswered,
            is_asking,
            granted,
        });
    }
    members.sort_by_key(|member| member.replica);
    (counts, members)
}

/// Deletes a node and all below it.
pub async fn delete_tree(client: &dyn Backend, root: &str) -> Result<()> {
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
async fn delete_each(client: &dyn Backend, paths: impl Iterator<Item = String>) -> Result<Vec<String>> {
    let delete = |path: String| async move {
        match client.delete(&path).await {
            Err(zk::Error::NotEmpty) => Ok(Some(path)),
            result => optional(result).map(|_| None),
        }
    };
    let results = stream::iter(paths).map(delete).buffer_unordered(DELETES_IN_FLIGHT);
    results.try_filter_map(|path| std::future::ready(Ok(path))).try_collect().await
}

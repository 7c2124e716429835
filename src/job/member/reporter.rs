//! A consumer's loop beside the mutex: it writes the reports, follows the member record, and reads the items.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use tokio::time::{Instant, sleep, sleep_until};
use zookeeper_client::CreateMode;

use super::activity_log::ActivityLog;
use super::consumer::{Outgoing, Tally};
use super::permits::Permits;
use super::shared::Shared;
use crate::job::ledger::{self, ChunkId, Key, Node};
use crate::job::store::{Store, optional};
use crate::job::{Error, Result, Throttle};
use crate::recipes::{self, Transaction};
use crate::retry;

/// A read fails now and then when a grant is revoked. So many failures in a row are something else.
const FAILURES_TO_TELL: u32 = 20;
const NO_ALARM: Duration = Duration::from_secs(3600);

/// Runs for one session.
pub async fn run(shared: &Shared, store: &Store) -> ! {
    let (mut permits, mut heartbeat) = (Permits::new(store.clone()), None);
    let (mut write, mut read, mut follow) =
        (pin!(Fuse::terminated()), pin!(Fuse::terminated()), pin!(Fuse::terminated()));
    let (mut alarm, mut read_failures, mut failures_told) = (pin!(sleep(NO_ALARM)), 0, Throttle::default());
    let mut activity_log = ActivityLog::new(&shared.identity);
    loop {
        let (now, now_ms) = (Instant::now(), store.now());
        let due = {
            let mut consumer = shared.consumer.lock();
            let count = permits.count(consumer.semaphore(), consumer.write_time(), now);
            if let Some(outgoing) = consumer.next_report(count, now, now_ms) {
                write.set(
                    write_report(shared, store, transaction(shared, store, outgoing), outgoing.report.number).fuse(),
                );
            }
            if read.is_terminated()
                && let chunks @ [_, ..] = &consumer.unread_chunks()[..]
            {
                read.set(read_chunks(shared, store, chunks.to_vec()).fuse());
            }
            let (in_use, wanted) = consumer.use_for_permits(now_ms);
            permits.rebalance(in_use, wanted, now);
            heartbeat = (in_use > 0).then(|| heartbeat.take().unwrap_or_else(|| store.session.keep_heartbeat()));
            if consumer.update_need(now, now_ms) {
                shared.wake_committer.notify_one();
            }
            if follow.is_terminated() && consumer.wants_record() {
                follow.set(follow_record(shared, store).fuse());
            }
            consumer.alarm(now, now_ms).into_iter().chain(permits.alarm()).min().unwrap_or(now + NO_ALARM)
        };
        let before = std::mem::replace(&mut shared.progress.lock().permits, permits.held());
        activity_log.holds_permits(before, permits.held());
        // An alarm that comes too early does no harm, and setting one for each item would cost more.
        if alarm.is_elapsed() || due < alarm.deadline() {
            alarm.set(sleep_until(due));
        }
        tokio::select! {
            biased;
            tally = &mut write => {
                for (item, failure) in tally.failures.iter().filter(|_| failures_told.allows()) {
                    // Debug formatting keeps a command's escape codes and line ends out of the log.
                    tracing::warn!("item {} failed attempt {}: {}", item.id, item.attempt, failure.to_string().escape_debug());
                }
                let mut progress = shared.progress.lock();
                progress.consumed += tally.consumed;
                progress.redelivered += tally.redelivered;
            }
            result = &mut read => {
                read_failures = if result.is_ok() { 0 } else { read_failures + 1 };
                if let (Err(error), FAILURES_TO_TELL) = (result, read_failures) {
                    tracing::warn!("cannot read the next items, and will keep trying: {error}");
                }
            }
            () = &mut follow => shared.consumer.lock().set_record_old(true),
            () = shared.wake_reporter.notified() => {}
            () = permits.changed() => {}
            () = &mut alarm => {}
        }
    }
}

fn transaction(shared: &Shared, store: &Store, Outgoing { report, part, fence }: &Outgoing) -> Transaction {
    let (id, path) = (shared.identity.id, |key| store.layout.path(&key));
    let multi =
        Transaction::new().check(path(Key::Alive(id)), *fence).set(path(Key::Report(id)), ledger::encode(report));
    part.iter().fold(multi, |multi, (part, results)| {
        multi.create(path(Key::Part(id, part.first)), ledger::encode(results), CreateMode::Persistent)
    })
}

async fn write_report(shared: &Shared, store: &Store, multi: Transaction, number: u64) -> Tally {
    let id = shared.identity.id;
    let mut in_doubt = false;
    let landed = loop {
        match multi.send(&store.session).await {
            Ok(_) => break true,
            Err(recipes::Error::Rejected { .. }) if !in_doubt => break false,
            // An earlier try may have landed before the fence moved.
            Err(recipes::Error::Rejected { .. }) => match store.load_one(&Key::Report(id)).await {
                Ok(Some(Node::Report(stored))) => break stored.number == number,
                _ => retry::pause().await,
            },
            Err(recipes::Error::Interrupted(_)) => in_doubt = true,
            // If the session is lost, the next join shows whether the report was stored.
            Err(_) => {
                in_doubt = true;
                retry::pause().await;
            }
        }
    };
    let mut consumer = shared.consumer.lock();
    if !landed {
        consumer.report_refused();
        return Tally::default();
    }
    let hand_out =
        |items: &[ledger::Claimed]| shared.held.lock().hand_out(items.iter().map(|item| item.serial), &store.session);
    consumer.report_landed(Instant::now(), hand_out)
}

async fn read_chunks(shared: &Shared, store: &Store, chunks: Vec<ChunkId>) -> Result<()> {
    let read = async |id: ChunkId| match store.load_one(&Key::Chunk(id)).await? {
        Some(Node::Chunk(chunk)) => {
            shared.update_consumer(|consumer| consumer.take_chunk(id, chunk));
            Ok(())
        }
        _ => Err(Error::Absent(store.layout.path(&Key::Chunk(id)))),
    };
    let reads: Vec<_> = chunks.into_iter().map(&read).collect();
    let result = futures::future::try_join_all(reads).await.map(drop);
    if result.is_err() {
        retry::pause().await;
    }
    result
}

/// Reads the member's record, and ends when that has changed.
async fn follow_record(shared: &Shared, store: &Store) {
    let key = Key::Member(shared.identity.id);
    let read = async {
        let found = optional(store.backend().get_and_watch_data(&store.layout.path(&key)).await)?;
        let (data, stat, watcher) = found.ok_or(Error::Missing)?;
        if let Some(Node::Member(record)) = store.decode(&key, Some((data, stat)))? {
            shared.update_consumer(|consumer| {
                consumer.take_record(record, Instant::now());
                consumer.set_record_old(false);
            });
        }
        Ok::<_, Error>(watcher)
    };
    match read.await {
        Ok(watcher) => _ = watcher.await,
        // An error that lasts is logged by the committer.
        Err(_) => retry::pause().await,
    }
}

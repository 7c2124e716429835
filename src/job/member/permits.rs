//! The permits that one pod holds.
//!
//! A pod asks for permits only when there are items for them, and keeps them from item to item. A permit retires, and
//! is given up at the next item boundary, when others wait and it has had its turn, or when the limit has been lowered.

use std::time::Duration;

use backon::Retryable;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, select};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::consumer::PermitCount;
use crate::job::layout::SemaphorePath;
use crate::job::store::Store;
use crate::job::{Result, limit};
use crate::recipes::{Permit, Semaphore};
use crate::retry;

/// Handing a permit over takes about ten writes, so a turn lasts many times that, within these bounds.
const WRITES_PER_TURN: u32 = 400;
const SHORTEST_TURN: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_secs(5);
/// How long permits that nobody uses are kept or waited for, since the next item is often a commit away.
const WRITES_SPARE: u32 = 10;
const SHORTEST_SPARE: Duration = Duration::from_millis(10);
const LINE_WATCH_PAUSE: Duration = Duration::from_millis(25);
/// A long line changes with every hand-over, and all that matters is whether it is empty.
const LONG_LINE_PAUSE: Duration = Duration::from_millis(500);

pub struct Permits {
    store: Store,
    path: Option<SemaphorePath>,
    /// Oldest first.
    leases: Vec<Lease>,
    acquiring: Option<BoxFuture<'static, Vec<Permit>>>,
    line_watch: Option<(watch::Receiver<Seen>, BoxFuture<'static, ()>)>,
    spare_since: Option<Instant>,
    /// The last permits that it gave up were spare.
    had_spare: bool,
    write_time: Duration,
}

struct Lease {
    permit: Permit,
    since: Instant,
    /// Never unset, since the items that were granted for this permit may already have been given back.
    retiring: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Seen {
    others_wait: bool,
    limit: u32,
}

const NOTHING_SEEN: Seen = Seen { others_wait: false, limit: u32::MAX };

impl Permits {
    pub fn new(store: Store) -> Self {
        let write_time = Duration::ZERO;
        Self {
            store,
            path: None,
            leases: Vec::new(),
            acquiring: None,
            line_watch: None,
            spare_since: None,
            had_spare: false,
            write_time,
        }
    }

    pub fn held(&self) -> usize {
        self.leases.len()
    }

    /// Resolves when permits have been granted, or the line or the limit has changed. Only this call moves those on.
    pub async fn changed(&mut self) {
        let looked = self.line_watch.as_mut().map(|(seen, watching)| select(watching, Box::pin(seen.changed())));
        tokio::select! {
            biased;
            Some(permits) = OptionFuture::from(self.acquiring.as_mut()) => {
                let lease = |permit| Lease { permit, since: Instant::now(), retiring: false };
                self.leases.extend(permits.into_iter().map(lease));
                (self.acquiring, self.had_spare) = (None, false);
            }
            Some(_) = OptionFuture::from(looked) => {}
            else => std::future::pending().await,
        }
    }

    fn seen(&self) -> Seen {
        self.line_watch.as_ref().map_or(NOTHING_SEEN, |(seen, _)| *seen.borrow())
    }

    fn turn(&self) -> Duration {
        (self.write_time * WRITES_PER_TURN).clamp(SHORTEST_TURN, LONGEST_TURN)
    }

    fn spare(&self) -> Duration {
        (self.write_time * WRITES_SPARE).clamp(SHORTEST_SPARE, LONGEST_TURN)
    }

    /// When there is something to do even if nothing else happens.
    pub fn alarm(&self) -> Option<Instant> {
        let next_to_retire = self.leases.iter().find(|lease| !lease.retiring).filter(|_| self.seen().others_wait);
        let turn_ends = next_to_retire.map(|lease| lease.since + self.turn());
        turn_ends.into_iter().chain(self.spare_since.map(|since| since + self.spare())).min()
    }

    /// `None` if the job has no semaphore.
    pub fn count(&mut self, path: Option<&SemaphorePath>, write_time: Duration, now: Instant) -> Option<PermitCount> {
        self.write_time = write_time;
        let moved = path != self.path.as_ref();
        if moved {
            (self.path, self.acquiring, self.line_watch) = (path.cloned(), None, None);
        }
        let (seen, turn) = (self.seen(), self.turn());
        for lease in &mut self.leases {
            lease.retiring |=
                moved || lease.permit.limit() > seen.limit || seen.others_wait && now >= lease.since + turn;
        }
        let retiring = self.leases.iter().filter(|lease| lease.retiring).count();
        let is_sole = self.leases.last().is_some_and(|lease| lease.permit.limit() == 1);
        path.map(|_| PermitCount { held: self.leases.len(), retiring, is_sole, had_spare: self.had_spare })
    }

    /// Gives up and asks for permits, given the items in work and how many more could start.
    pub fn rebalance(&mut self, in_use: usize, more: usize, now: Instant) {
        let (wanted, unused) = (in_use + more, self.leases.len().saturating_sub(in_use));
        let mut leaving: Vec<Lease> = self.leases.extract_if(.., |lease| lease.retiring).take(unused).collect();
        self.had_spare &= leaving.is_empty();

        let is_spare = self.leases.len() > wanted || self.leases.len() >= wanted && self.acquiring.is_some();
        self.spare_since = is_spare.then(|| self.spare_since.unwrap_or(now));
        if self.spare_since.is_some_and(|since| now >= since + self.spare()) {
            leaving.extend(self.leases.drain(..self.leases.len() - wanted));
            (self.acquiring, self.spare_since, self.had_spare) = (None, None, true);
        }
        if !leaving.is_empty() {
            tokio::spawn(Semaphore::release_all(leaving.into_iter().map(|lease| lease.permit).collect()));
        }

        let Some(path) = &self.path else { return };
        if more > 0 && wanted > self.leases.len() && self.acquiring.is_none() {
            self.acquiring = Some(acquire(self.store.clone(), path.clone(), wanted - self.leases.len()).boxed());
        }
        if self.leases.is_empty() {
            self.line_watch = None;
        } else if self.line_watch.is_none() {
            let (report, seen) = watch::channel(NOTHING_SEEN);
            self.line_watch = Some((seen, watch_line(self.store.clone(), path.clone(), report).boxed()));
        }
    }
}

async fn acquire(store: Store, path: SemaphorePath, count: usize) -> Vec<Permit> {
    let attempt = async || limit::semaphore(&store.session, &path)?.acquire_up_to(count).await;
    let tries = attempt.retry(retry::FOREVER).notify(|error, _| tracing::debug!("asking for permits again: {error}"));
    tries.await.unwrap_or_default()
}

async fn watch_line(store: Store, path: SemaphorePath, report: watch::Sender<Seen>) {
    loop {
        let look = async {
            let semaphore = limit::semaphore(&store.session, &path)?;
            let ((others, line_changed), (limit, limit_changed)) =
                tokio::try_join!(semaphore.watch_line(), semaphore.watch_limit())?;
            report.send_replace(Seen { others_wait: others > 0, limit });
            let may_be_empty = async {
                sleep(if others > 2 { LONG_LINE_PAUSE } else { Duration::ZERO }).await;
                line_changed.await;
            };
            tokio::select! {
                biased;
                () = may_be_empty => Ok(()),
                () = limit_changed => Ok(()),
            }
        };
        let result: Result<()> = look.await;
        match result {
            Ok(()) => sleep(LINE_WATCH_PAUSE).await,
            Err(_) => retry::pause().await,
        }
    }
}

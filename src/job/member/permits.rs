//! The permits that one pod holds.
//!
//! A pod asks for permits only when there are items for them, and keeps them from item to item. A permit retires, and
//! is given up at the next item boundary, when others wait and it has had its turn, or when the limit has been lowered.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::job::layout::SemaphorePath;
use crate::job::ledger::Allowance;
use crate::job::store::Store;
use crate::job::{Result, Settings, limit};
use crate::recipes::{Permit, Semaphore};

/// Long enough that handing over, which takes a few writes, wastes little of a permit's time.
const TURN: Duration = Duration::from_millis(500);
/// How long permits that nobody uses are kept or waited for, since the next claim is often a moment away.
const SPARE: Duration = Duration::from_millis(10);
const LOOKOUT_PAUSE: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Permits {
    store: Store,
    path: Option<SemaphorePath>,
    /// Oldest first.
    leases: Vec<Lease>,
    acquiring: Option<AbortOnDropHandle<Vec<Permit>>>,
    /// Granted, and not yet among `leases`.
    granted: Vec<Permit>,
    lookout: Option<(watch::Receiver<Seen>, AbortOnDropHandle<()>)>,
    spare_since: Option<Instant>,
}

struct Lease {
    permit: Permit,
    first_used: Option<Instant>,
    /// It is of a semaphore that the job no longer names.
    outdated: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Seen {
    others_wait: bool,
    limit: u32,
}

const NOTHING_SEEN: Seen = Seen { others_wait: false, limit: u32::MAX };

impl Lease {
    fn is_retiring(&self, seen: Seen) -> bool {
        let had_its_turn = self.first_used.is_some_and(|since| since.elapsed() >= TURN);
        self.outdated || self.permit.limit() > seen.limit || (seen.others_wait && had_its_turn)
    }
}

impl Permits {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            path: None,
            leases: Vec::new(),
            acquiring: None,
            granted: Vec::new(),
            lookout: None,
            spare_since: None,
        }
    }

    pub fn held(&self) -> usize {
        self.leases.len()
    }

    fn seen(&self) -> Seen {
        self.lookout.as_ref().map_or(NOTHING_SEEN, |(seen, _)| *seen.borrow())
    }

    /// Takes in newly granted permits, and says whether there were any.
    pub fn collect(&mut self) -> bool {
        if self.acquiring.as_ref().is_some_and(AbortOnDropHandle::is_finished) {
            futures::FutureExt::now_or_never(self.receive());
        }
        let any = !self.granted.is_empty();
        self.leases.extend(self.granted.drain(..).map(|permit| Lease { permit, first_used: None, outdated: false }));
        any
    }

    /// Resolves when permits have been granted.
    pub async fn receive(&mut self) {
        let Some(acquiring) = &mut self.acquiring else { return std::future::pending().await };
        self.granted.extend(acquiring.await.into_iter().flatten());
        self.acquiring = None;
    }

    /// When [`Self::rebalance`] has something to do even if nothing else happens.
    pub fn alarm(&self) -> Option<Instant> {
        self.spare_since.map(|since| since + SPARE)
    }

    pub fn allowance(&mut self, settings: &Settings) -> Option<Allowance> {
        let path = self.store.layout.semaphore(settings);
        if path != self.path {
            (self.path, self.acquiring, self.lookout) = (path, None, None);
            self.granted.clear();
            self.leases.iter_mut().for_each(|lease| lease.outdated = true);
        }
        let seen = self.seen();
        let retiring = self.leases.iter().filter(|lease| lease.is_retiring(seen)).count();
        self.path.as_ref().map(|_| Allowance { held: self.leases.len(), retiring })
    }

    /// Gives up and asks for permits, given the items in hand and those that only lack a permit.
    pub fn rebalance(&mut self, claims: usize, starved: usize) {
        let (seen, wanted) = (self.seen(), claims + starved);
        let unused = self.leases.len().saturating_sub(claims);
        let mut leaving: Vec<Lease> =
            self.leases.extract_if(.., |lease| lease.is_retiring(seen)).take(unused).collect();

        let spare = self.leases.len() > wanted || (starved == 0 && self.acquiring.is_some());
        self.spare_since = spare.then(|| self.spare_since.unwrap_or_else(Instant::now));
        if self.spare_since.take_if(|since| since.elapsed() >= SPARE).is_some() {
            leaving.extend(self.leases.drain(..self.leases.len().saturating_sub(wanted)));
            self.acquiring = None;
        }
        if !leaving.is_empty() {
            tokio::spawn(Semaphore::release_all(leaving.into_iter().map(|lease| lease.permit).collect()));
        }
        for lease in self.leases.iter_mut().take(claims) {
            lease.first_used.get_or_insert_with(Instant::now);
        }

        let Some(path) = &self.path else { return };
        if starved > 0 && wanted > self.leases.len() && self.acquiring.is_none() {
            self.acquiring = Some(spawn(acquire(self.store.clone(), path.clone(), wanted - self.leases.len())));
        }
        if self.leases.is_empty() {
            self.lookout = None;
        } else if self.lookout.is_none() {
            let (report, seen) = watch::channel(NOTHING_SEEN);
            self.lookout = Some((seen, spawn(look_out(self.store.clone(), path.clone(), report))));
        }
    }
}

fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(task.in_current_span()))
}

async fn acquire(store: Store, path: SemaphorePath, count: usize) -> Vec<Permit> {
    loop {
        let attempt = async { limit::semaphore(&store.session, &path)?.acquire_up_to(count).await };
        match attempt.await {
            Ok(permits) => return permits,
            Err(error) => tracing::debug!("asking for permits again: {error}"),
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn look_out(store: Store, path: SemaphorePath, report: watch::Sender<Seen>) {
    loop {
        let look = async {
            let semaphore = limit::semaphore(&store.session, &path)?;
            let ((others, line_changed), (limit, limit_changed)) =
                tokio::try_join!(semaphore.watch_line(), semaphore.watch_limit())?;
            report.send_replace(Seen { others_wait: others > 0, limit });
            tokio::select! {
                () = line_changed => Ok(()),
                () = limit_changed => Ok(()),
            }
        };
        let result: Result<()> = look.await;
        sleep(if result.is_ok() { LOOKOUT_PAUSE } else { RETRY_PAUSE }).await;
    }
}

//! Tells in the log what a member does: each change under the mutex, and what it waits for.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

use crate::job::ledger::{Identity, Ledger, Plan};
use crate::job::{Error, NoticeKind, Outcome, Throttle};

const TROUBLE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Barrier,
    Full,
    Empty,
    Permits,
    Results,
}

#[derive(Default)]
pub struct ActivityLog {
    /// A gateway shares the terminal of the command that it serves, and tells only of trouble.
    tells_steps: bool,
    pod: String,
    steps: Throttle,
    notices: Throttle,
    obstacle: Option<Obstacle>,
    troubled: Option<Instant>,
}

impl ActivityLog {
    pub fn new(identity: &Identity) -> Self {
        Self { tells_steps: identity.replica.is_some(), pod: identity.pod.clone(), ..Self::default() }
    }

    pub fn committed(&mut self, before: &Ledger, plan: &Plan) {
        if !self.tells_steps {
            return;
        }
        // A failed attempt is logged by the pod that made it.
        let notices = plan.notices.iter().filter(|notice| notice.kind != NoticeKind::AttemptFailed);
        for notice in notices.filter(|_| self.notices.allows()) {
            // Debug formatting keeps a command's escape codes and line ends out of the log.
            let message = notice.message.escape_debug();
            match notice.kind {
                kind if kind.is_good_news() => info!("{message}"),
                NoticeKind::SessionLost => warn!("lost {}: {message}", notice.pod),
                _ if notice.pod != self.pod => warn!("in {}: {message}", notice.pod),
                _ => warn!("{message}"),
            }
        }
        let (old, new) = (before.counts, plan.ledger.counts);
        if old != new {
            self.obstacle = None;
            if self.steps.allows() {
                let change = |old: u64, new: u64| if old == new { new.to_string() } else { format!("{old} -> {new}") };
                info!(
                    "under the mutex: produced {}, consumed {}, in flight {}, buffered {} (capacity {})",
                    change(old.produced, new.produced),
                    change(old.consumed, new.consumed),
                    change(old.in_flight, new.in_flight),
                    change(old.buffered, new.buffered),
                    plan.ledger.settings.capacity,
                );
            }
        }
        if plan.record.is_none() {
            info!("left the job, holding no item");
        }
        match plan.ledger.outcome.as_ref().filter(|_| before.outcome.is_none()) {
            Some(Outcome::Succeeded) => info!("the job has succeeded"),
            Some(Outcome::Failed { message, .. }) => warn!("the job has failed: {}", message.escape_debug()),
            None => {}
        }
    }

    pub fn holds_permits(&mut self, before: usize, now: usize) {
        if before != now && self.steps.allows() {
            let verb = if now > before { "took" } else { "returned" };
            match before.abs_diff(now) {
                1 => info!("{verb} a permit of the semaphore, and holds {now}"),
                permits => info!("{verb} {permits} permits of the semaphore, and holds {now}"),
            }
        }
    }

    pub fn joined(&self, is_again: bool) {
        if self.tells_steps {
            info!(
                "joined the job {}",
                if is_again { "again, with a new ZooKeeper session" } else { "with a ZooKeeper session" }
            );
        }
    }

    pub fn waits(&mut self, obstacle: Option<Obstacle>, ledger: &Ledger) {
        let obstacle = obstacle.filter(|_| self.tells_steps);
        let before = std::mem::replace(&mut self.obstacle, obstacle);
        if before == Some(Obstacle::Barrier) && obstacle != before {
            info!("the barrier is open");
        }
        let settings = &ledger.settings;
        match obstacle.filter(|_| obstacle != before && self.steps.allows()) {
            Some(Obstacle::Barrier) => {
                let (producers, consumers) = (settings.gang.producers, settings.gang.consumers);
                info!("waiting at the barrier for the other pods (producers: {producers}, consumers: {consumers})");
            }
            Some(Obstacle::Full) => match ledger.counts.depth() {
                depth if depth >= settings.capacity => {
                    info!("waiting: the buffer is full ({depth} of {})", settings.capacity)
                }
                _ if ledger.lacks_room_for_keys() => info!("waiting: the job has buffer.maxKeys keys; raise that"),
                _ => info!("waiting: the buffer is full ({} of {} bytes)", ledger.bytes, settings.max_bytes),
            },
            Some(Obstacle::Empty) => info!("waiting: the buffer is empty"),
            Some(Obstacle::Results) => {
                info!("waiting: the results fill results.maxBytes, until their reader takes some")
            }
            Some(Obstacle::Permits) => info!("waiting for a permit of the semaphore"),
            None => {}
        }
    }

    pub fn trouble(&mut self, error: &Error) {
        if self.troubled.is_none_or(|at| at.elapsed() >= TROUBLE_INTERVAL) {
            self.troubled = Some(Instant::now());
            warn!("cannot commit, and will keep trying: {error}");
        }
    }
}

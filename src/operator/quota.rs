//! The share of ZooKeeper's memory that each job holds, out of its namespace's quota.
//!
//! A job reserves all that its buffer and its results could come to hold before it starts, so no running job is ever
//! cut short.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::error::Trouble;
use crate::crd::{Bytes, NEVER_FITS, Reason};
use crate::job::ledger::BYTES_PER_KEY;
use crate::job::{Deduplicate, Settings, Snapshot};

/// An allowance for what a node costs a server beyond its data: path, metadata and index entries.
const BYTES_PER_ITEM: u64 = 400;

pub fn needed(settings: &Settings) -> u64 {
    let keys = match settings.deduplicate {
        None => 0,
        // These keys also name their items' places.
        Some(Deduplicate::WhilePending) => 2 * settings.capacity,
        Some(Deduplicate::Always { max_keys }) => max_keys,
    };
    let entries = settings.capacity * BYTES_PER_ITEM + keys * BYTES_PER_KEY;
    settings.max_bytes.saturating_add(entries).saturating_add(settings.results.unwrap_or(0))
}

/// `wanted`, with no more room of any kind than `limit` has.
pub fn no_larger_than(wanted: Settings, limit: &Settings) -> Settings {
    Settings {
        capacity: wanted.capacity.min(limit.capacity),
        max_bytes: wanted.max_bytes.min(limit.max_bytes),
        results: wanted.results.min(limit.results),
        deduplicate: wanted.deduplicate.min(limit.deduplicate),
        ..wanted
    }
}

/// What a job that has ended still holds. `None` while it has not.
pub fn left_behind(snapshot: &Snapshot) -> Option<u64> {
    let (counts, results) = (snapshot.counts, snapshot.results.as_ref().map_or(0, |results| results.bytes));
    let entries = (counts.depth() + counts.dead) * BYTES_PER_ITEM + snapshot.keys * BYTES_PER_KEY;
    snapshot.outcome.as_ref().map(|_| results + snapshot.bytes + entries)
}

/// A job of the namespace: its UID, and the reservation that its stored status shows.
pub type Reservation = (String, u64);

pub struct Quota {
    limit: u64,
    /// By UID. These are newer than any status.
    held: Mutex<HashMap<String, u64>>,
}

impl Quota {
    pub fn new(limit: Bytes) -> Self {
        Self { limit: limit.0, held: Mutex::default() }
    }

    /// Sets what a job holds, without asking whether it fits.
    pub fn hold(&self, uid: &str, bytes: u64) {
        self.held.lock().insert(uid.to_owned(), bytes);
    }

    pub fn held(&self, uid: &str) -> Option<u64> {
        self.held.lock().get(uid).copied()
    }

    /// Sets what a job holds, if that is no more than before or fits beside its neighbours.
    pub fn reserve(&self, uid: &str, bytes: u64, neighbours: impl FnOnce() -> Vec<Reservation>) -> Result<(), Trouble> {
        let mut held = self.held.lock();
        if held.get(uid).is_none_or(|before| bytes > *before) {
            let others = neighbours().into_iter().filter(|(other, _)| other != uid);
            let taken: u64 = others.map(|(other, stored)| held.get(&other).copied().unwrap_or(stored)).sum();
            if taken.saturating_add(bytes) > self.limit {
                return Err(self.refusal(bytes));
            }
        }
        held.insert(uid.to_owned(), bytes);
        Ok(())
    }

    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.held.lock().retain(|uid, _| exists(uid));
    }

    /// Leaves out how much is taken: every waiting job's status would change with every other job.
    fn refusal(&self, bytes: u64) -> Trouble {
        let advice = if bytes > self.limit { NEVER_FITS } else { "it waits for other jobs to end or be deleted" };
        let message = format!(
            "the job needs {} of the namespace's quota of {} (buffer.maxBytes, results.maxBytes, and {BYTES_PER_ITEM} \
             bytes for each of buffer.capacity, and any buffer.maxKeys), so {advice}; lower those, or have the chart's namespaceQuota raised",
            Bytes(bytes.div_ceil(1024).saturating_mul(1024)),
            Bytes(self.limit),
        );
        Trouble { reason: Reason::QuotaExceeded, message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{FailureReason, Outcome, ResultsView};
    use crate::operator::fixtures::{job, snapshot};

    #[test]
    fn results_are_reserved_in_full_and_kept_by_their_use() {
        let job = job("{consumers: {demo: {}}, buffer: {capacity: 1, maxBytes: 600}, results: {maxBytes: 5k}}");
        assert_eq!(needed(&job.spec.settings()), 6000);
        let results = Some(ResultsView { count: 2, bytes: 70, max_bytes: 5000, ..ResultsView::default() });
        let left =
            |outcome, bytes| left_behind(&Snapshot { outcome, bytes, results: results.clone(), ..snapshot(&job) });
        assert_eq!(left(None, 0), None);
        assert_eq!(left(Some(Outcome::Succeeded), 0), Some(70));
        assert_eq!(
            left(Some(Outcome::Failed { reason: FailureReason::DeadItems, message: String::new() }), 5),
            Some(75)
        );
    }

    #[test]
    fn keys_are_reserved_in_full_and_kept_by_their_use() {
        let job = job("{consumers: {demo: {}}, buffer: {deduplicate: Always}}");
        assert_eq!(needed(&job.spec.settings()), (16 << 20) + 400_000 + 80_000_000);
        assert_eq!(left_behind(&Snapshot { outcome: Some(Outcome::Succeeded), keys: 3, ..snapshot(&job) }), Some(120));
    }

    #[test]
    fn jobs_wait_for_room_and_stored_reservations_count() {
        let quota = Quota::new(Bytes(100));
        let neighbours = || vec![("old".to_owned(), 50), ("a".to_owned(), 0), ("b".to_owned(), 0)];
        assert!(quota.reserve("a", 40, neighbours).is_ok());
        assert!(quota.reserve("b", 40, neighbours).unwrap_err().message.contains("waits"));
        assert!(quota.reserve("a", 101, neighbours).unwrap_err().message.contains("never"));
        assert_eq!(quota.held("a"), Some(40));
        quota.hold("old", 0);
        assert!(quota.reserve("b", 40, neighbours).is_ok());
    }

    #[test]
    fn a_lowered_quota_takes_nothing_back() {
        let quota = Quota::new(Bytes(10));
        quota.hold("a", 50);
        assert!(quota.reserve("a", 50, Vec::new).is_ok());
    }
}

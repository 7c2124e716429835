//! A consumer's side of the protocol, as a state machine that does no I/O and reads no clock.
//!
//! Calls from the worker, its member record and chunks go in. Reports come out, one at a time: each carries the answers
//! that are waiting, starts the next items of the grant, and says how many more it wants. A caller hears back only once
//! that report is durable.
//!
//! Permits and the rate limit count *attempts*. An attempt is one item, or with batches all the items of one claim.

mod admission;
mod need;
mod pace;
mod prefetch;
mod reports;
mod start_times;
#[cfg(test)]
mod tests;
mod verdicts;
mod waiting;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::job::layout::SemaphorePath;
use crate::job::ledger::{Chunk, ChunkId, Claimed, Demand, Failure, MemberRecord, Part, Report, Segment, Verdict};
use crate::job::{ExitCodes, MAX_ITEM_BYTES, RateLimit};
pub use need::{Need, PrefetchLevel, Settling};
use pace::Pace;
use prefetch::Prefetch;

/// What the ledger shows, as last seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerSummary {
    /// `None` while no item may start.
    pub epoch: Option<u32>,
    pub over: bool,
    pub semaphore: Option<SemaphorePath>,
    pub available: usize,
    /// Commits have passed this consumer over for the items that are available.
    pub refused: bool,
    /// Some consumer has items that it may yet give back.
    pub has_grants: bool,
    pub is_current: bool,
    pub rate_limit: Option<RateLimit>,
    pub exit_codes: ExitCodes,
}

/// The permits that a consumer holds, of which `retiring` may not be used for another item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PermitCount {
    pub held: usize,
    pub retiring: usize,
    /// The semaphore has only one.
    pub is_sole: bool,
    /// It gave up its last for lack of items, and not because others wait.
    pub had_spare: bool,
}

/// `None` if the job is over, and no items if the wait ran out.
pub type ClaimReply = Option<Vec<Claimed>>;

struct WaitingClaim {
    max: usize,
    deadline: Instant,
    caller: oneshot::Sender<ClaimReply>,
}

struct WaitingAnswer {
    serial: u64,
    verdict: Verdict,
    result: Bytes,
    /// Hears whether the answer counted.
    caller: Option<oneshot::Sender<bool>>,
}

struct Running {
    since: Instant,
    item: Claimed,
    /// The serial of its attempt's first item.
    batch: u64,
}

/// What one write stores.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub report: Report,
    pub part: Option<(Part, Segment)>,
    /// The version of the member's `alive` node, which the write must check.
    pub fence: i32,
}

/// A report whose fate is not known yet, with the calls that it serves.
struct Sent {
    outgoing: Outgoing,
    at: Instant,
    answers: Vec<WaitingAnswer>,
    starts: Vec<(WaitingClaim, Vec<Claimed>)>,
    /// Under a rate limit, the items are too late for their start times after this.
    in_time_until: Option<Instant>,
}

/// What a report that has landed adds to the metrics and the log.
#[derive(Default)]
pub struct Tally {
    pub consumed: u64,
    pub redelivered: u64,
    pub failures: Vec<(Claimed, Failure)>,
}

#[derive(Default)]
pub struct Consumer {
    /// `None` until it has joined in the present session.
    record: Option<MemberRecord>,
    /// The stored record has changed since it was read.
    is_record_old: bool,
    wants_record: bool,
    /// The last report that was stored, without the answers that commits have settled since.
    report: Report,
    sent: Option<Sent>,
    /// A report was refused at this fence, so the next must wait for a newer record.
    refused_at: Option<i32>,
    prefetch: Prefetch,
    /// How many items the last commit left it, and the part of that below which it counts as low.
    topped_up_to: usize,
    low_share: f64,
    /// Started, and with no durable answer.
    running: HashMap<u64, Running>,
    claims: VecDeque<WaitingClaim>,
    answers: VecDeque<WaitingAnswer>,
    summary: LedgerSummary,
    /// When the summary was last known to be current.
    current_at: Option<Instant>,
    permits: Option<PermitCount>,
    /// Known from the first grant on, also between sessions.
    keeps_results: bool,
    /// Set if the items of one claim are one attempt.
    batch_size: Option<usize>,
    pace: Pace,
    unsettled_since: Option<Instant>,
    /// Since when it has been asking for more than it wants.
    excess_since: Option<Instant>,
    need: Need,
}

impl Consumer {
    /// `chance` is from 0 to 1. It keeps consumers that were topped up together from running low together.
    pub fn new(chance: f64) -> Self {
        Self { low_share: 0.1 + 0.25 * chance, ..Self::default() }
    }

    pub fn set_batch_size(&mut self, size: Option<usize>) {
        self.batch_size = size.map(|size| size.clamp(1, crate::job::MAX_CLAIMS));
    }

    pub fn claim(&mut self, max: usize, deadline: Instant) -> oneshot::Receiver<ClaimReply> {
        let ((caller, reply), max) = (oneshot::channel(), max.min(self.batch_size.unwrap_or(max)));
        self.claims.push_back(WaitingClaim { max, deadline, caller });
        reply
    }

    /// The answer counts whether or not anyone waits for the reply, which is false if the claim was lost.
    pub fn answer(&mut self, serial: u64, verdict: Verdict, result: Bytes, now: Instant) -> oneshot::Receiver<bool> {
        let (verdict, result) = match verdict {
            Verdict::Ack if self.keeps_results && result.len() > MAX_ITEM_BYTES => {
                (Verdict::Reject(Failure::result_too_large()), Bytes::new())
            }
            Verdict::Ack if self.keeps_results => (Verdict::Ack, result),
            verdict => (verdict.shortened(), Bytes::new()),
        };
        if let (Some(running), Verdict::Ack | Verdict::Nack(_)) = (self.running.get(&serial), &verdict) {
            self.pace.worked(now - running.since);
        }
        let (caller, reply) = oneshot::channel();
        self.answers.push_back(WaitingAnswer { serial, verdict, result, caller: Some(caller) });
        reply
    }

    fn release(&mut self, items: &[Claimed]) {
        let release = |item: &Claimed| WaitingAnswer {
            serial: item.serial,
            verdict: Verdict::Release,
            result: Bytes::new(),
            caller: None,
        };
        self.answers.extend(items.iter().map(release));
    }

    /// Says whether it has changed.
    pub fn take_summary(&mut self, summary: LedgerSummary, now: Instant) -> bool {
        if summary.is_current || self.summary.is_current {
            self.current_at = Some(now);
        }
        let changed = self.summary != summary;
        self.summary = summary;
        changed
    }

    pub fn semaphore(&self) -> Option<&SemaphorePath> {
        self.summary.semaphore.as_ref()
    }

    pub fn lose_session(&mut self) {
        (self.record, self.refused_at, self.summary.is_current) = (None, None, false);
        self.prefetch.clear();
    }

    pub fn set_record_old(&mut self, is_old: bool) {
        self.is_record_old = is_old;
    }

    /// Takes in the member's record after a join. The join has settled the last report that was stored.
    pub fn joined(&mut self, record: MemberRecord, now: Instant) {
        if self.sent.as_ref().is_some_and(|sent| sent.outgoing.report.number <= record.settled) {
            // Items that it started have lost their permits with the session.
            self.report_landed(now, |_| false);
        }
        self.put_back_sent();
        // Its report's node may be a new, empty one.
        self.report.demand = Demand::default();
        (self.record, self.is_record_old) = (Some(record), true);
        self.follow_record(now);
    }

    pub fn take_record(&mut self, record: MemberRecord, now: Instant) {
        let Some(known) = self.record.as_mut().filter(|known| known.revision < record.revision) else { return };
        *known = record;
        self.follow_record(now);
    }

    fn follow_record(&mut self, now: Instant) {
        self.drop_settled();
        let Some(record) = &self.record else { return };
        if self.is_giving_back() {
            self.prefetch.clear();
        } else {
            self.prefetch.follow(record, self.report.started.max(record.started), now);
        }
        self.keeps_results = record.result_limit.is_some();
        self.topped_up_to = self.prefetch.len();
        self.unsettled_since = None;
    }

    fn drop_settled(&mut self) {
        let Some(record) = &self.record else { return };
        self.report.acked.retain(|serial| record.claims.contains_key(serial));
        self.report.setbacks.retain(|serial, _| record.claims.contains_key(serial));
        self.report.missed.retain(|serial| record.claims.contains_key(serial));
        self.report.results.drop_logged(record.results_logged);
    }

    /// Until that is settled, any item in its record may be on its way to another consumer.
    fn is_giving_back(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.revoking || record.settled < self.report.gave_back)
    }

    pub fn take_chunk(&mut self, id: ChunkId, chunk: Arc<Chunk>) {
        self.prefetch.fill(id, chunk);
    }

    pub fn unread_chunks(&self) -> Vec<ChunkId> {
        self.prefetch.unread_chunks(self.waiting() + self.starting())
    }

    fn waiting(&self) -> usize {
        self.claims.iter().map(|claim| claim.max).sum()
    }

    fn starting(&self) -> usize {
        self.sent.iter().flat_map(|sent| &sent.starts).map(|(_, items)| items.len()).sum()
    }

    /// How many attempts a claim of so many items makes.
    fn attempts_of(&self, items: usize) -> usize {
        if self.batch_size.is_some() { items.min(1) } else { items }
    }

    fn attempts_waiting(&self) -> usize {
        self.claims.iter().map(|claim| self.attempts_of(claim.max)).sum()
    }

    fn attempts_starting(&self, starts: &[(WaitingClaim, Vec<Claimed>)]) -> usize {
        starts.iter().map(|(_, items)| self.attempts_of(items.len())).sum()
    }

    /// The attempts that are still in work once these answers are durable.
    fn attempts_running(&self, answers: &[WaitingAnswer]) -> usize {
        if self.batch_size.is_none() {
            return self.running.len().saturating_sub(answers.len());
        }
        let answered: HashSet<u64> = answers.iter().map(|answer| answer.serial).collect();
        let open = self.running.iter().filter(|(serial, _)| !answered.contains(serial));
        open.map(|(_, running)| running.batch).collect::<HashSet<_>>().len()
    }

    /// The granted items that no report starts yet.
    fn unstarted(&self) -> usize {
        self.prefetch.len().saturating_sub(self.starting())
    }

    /// The attempts that need a permit now, and how many more permits it could use.
    pub fn use_for_permits(&self, now_ms: u64) -> (usize, usize) {
        let attempts = |items: usize| items.div_ceil(self.batch_size.unwrap_or(1)).min(self.attempts_waiting());
        let prefetch = self.unstarted();
        let in_work =
            self.attempts_running(&[]) + self.sent.as_ref().map_or(0, |sent| self.attempts_starting(&sent.starts));
        let scheduled = self.summary.rate_limit.map_or(0, |_| attempts(prefetch).min(self.may_start(in_work)));
        // Permits that wait for items which this member is refused are missing where those items could start.
        let claimable = if self.summary.refused && !self.summary.has_grants { 0 } else { self.summary.available };
        let wanted = if self.paused_until(now_ms).is_some() { 0 } else { attempts(prefetch + claimable) };
        (in_work + scheduled, wanted.saturating_sub(scheduled))
    }

    fn paused_until(&self, now_ms: u64) -> Option<u64> {
        self.record.as_ref()?.streak?.paused_until(now_ms)
    }

    /// The claim in work that somebody wants stopped: its serial and its item's id.
    pub fn claim_to_stop(&self) -> Option<(u64, u64)> {
        let serial = self.record.as_ref()?.stop?;
        Some((serial, self.running.get(&serial)?.item.id))
    }

    pub fn write_time(&self) -> Duration {
        self.pace.write_time()
    }

    pub fn need(&self) -> Need {
        self.need
    }
}

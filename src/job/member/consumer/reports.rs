//! Making the next report, and acting on its fate.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

use super::prefetch::Terms;
use super::{Consumer, Outgoing, PermitCount, Running, Sent, Tally, WaitingAnswer, WaitingClaim};
use crate::job::ledger::{Claimed, Demand, Entry, Fate, Report, Verdict};
use crate::job::{MAX_CLAIMS, RateLimit};

/// Granted items that no worker has taken for this long go back, so that a long item holds no others up.
pub(super) const LONGEST_KEPT: Duration = Duration::from_millis(500);
/// How long a consumer goes on asking for items after its workers have stopped, since the next claim is often a moment
/// away.
const DEMAND_LINGER: Duration = Duration::from_millis(50);
/// More failures than fit in here wait until the earlier ones are settled.
const MAX_SETBACK_BYTES: usize = 64 * 1024;
/// A write takes no more answers once their items and results have so many bytes. One more still fits a request.
const MAX_RESULT_BYTES: usize = 320 * 1024;
/// A start time is missed after this and a few writes' time. Late starts would bunch up with those that are on time.
const LATEST_START: Duration = Duration::from_millis(60);

impl Consumer {
    /// What to write now, if anything.
    pub fn next_report(&mut self, permits: Option<PermitCount>, now: Instant, now_ms: u64) -> Option<&Outgoing> {
        self.permits = permits;
        self.expire_claims(now);
        let record =
            self.record.as_ref().filter(|record| self.sent.is_none() && self.refused_at != Some(record.fence))?;
        let (fence, is_thought_silent) = (record.fence, record.silent_after == Some(self.report.number));
        let (member, result_limit) = (record.identity.id, record.result_limit);

        self.judge_failures();
        let answers = self.take_answers();
        let results = self.results_of(&answers);
        let result_bytes = self.report.results.bytes + results.iter().map(Entry::bytes).sum::<u64>();
        let lacks_room = result_limit.is_some_and(|limit| result_bytes >= limit);
        let running = self.attempts_running(&answers);
        // An item that reached no worker goes back with the prefetched ones, which would otherwise overtake it.
        let returns_unseen = answers.iter().any(|answer| answer.caller.is_none());
        // An item starts only once all answers before it are durable.
        let may_start = !lacks_room && !returns_unseen && self.answers.is_empty();
        let starts = self.take_starts(if may_start { self.may_start(running) } else { 0 }, now_ms);
        let started: usize = starts.iter().map(|(_, items)| items.len()).sum();
        let answered = self.attempts_running(&[]) - running;
        let mut demand = self.demand(running, self.attempts_starting(&starts), answered);

        let is_excess = self.asks_too_much(demand);
        self.excess_since = is_excess.then(|| self.excess_since.unwrap_or(now));
        let has_lingered = self.excess_since.is_some_and(|since| now >= since + DEMAND_LINGER);
        let is_idle = has_lingered && demand == Demand::default();
        let is_stale =
            self.prefetch.granted_at(started + demand.free as usize).is_some_and(|at| now >= at + LONGEST_KEPT);
        let is_late = self.prefetch.start_time(started).is_some_and(|at| at < *self.start_times(now_ms).start());
        let lacks_permits = self.may_start(0) == 0;
        let gives_back = self.prefetch.len() > started
            && (is_idle || is_stale || is_late || lacks_permits || lacks_room || returns_unseen);
        self.missed_starts = self.missed_starts.saturating_add(is_late.into());
        if gives_back && (is_idle || is_stale || is_late) {
            self.pace.forget();
            demand.ahead = 0;
        }
        let asks_more = demand.free > self.report.demand.free.max(self.prefetch.len() as u32)
            || demand.waiting && (!self.report.demand.waiting || is_thought_silent);
        if answers.is_empty() && starts.is_empty() && !gives_back && !asks_more && !has_lingered {
            return None;
        }

        let mut report = Report { number: self.report.number + 1, demand, ..self.report.clone() };
        for WaitingAnswer { serial, verdict, .. } in &answers {
            if *verdict == Verdict::Ack {
                report.acked.insert(*serial);
                report.consumed_bytes += self.running.get(serial).map_or(0, |running| running.item.data.len() as u64);
            } else {
                report.setbacks.insert(*serial, verdict.clone());
            }
        }
        self.note_start_times(&mut report, &answers, &starts, now_ms);
        report.started = last_serial(&starts).unwrap_or(report.started);
        report.gave_back = if gives_back { report.number } else { report.gave_back };
        self.excess_since = None;
        let outgoing = Outgoing { part: report.results.extend(member, results), report, fence };
        Some(&self.sent.insert(Sent { outgoing, at: now, answers, starts }).outgoing)
    }

    fn note_start_times(
        &self,
        report: &mut Report,
        answers: &[WaitingAnswer],
        starts: &[(WaitingClaim, Vec<Claimed>)],
        now_ms: u64,
    ) {
        let mut open: BTreeSet<u64> = self.running.keys().copied().collect();
        answers.iter().for_each(|answer| _ = open.remove(&answer.serial));
        let in_use = open.iter().filter_map(|serial| self.report.start_times.range(..=serial).next_back());
        let new = starts.first().and_then(|(_, items)| Some((items.first()?.serial, now_ms)));
        report.start_times = in_use.map(|(first, at)| (*first, *at)).chain(new).collect();
    }

    fn results_of(&self, answers: &[WaitingAnswer]) -> Vec<Entry> {
        let entry = |answer: &WaitingAnswer| {
            let item = &self.running.get(&answer.serial)?.item;
            Some(Entry { id: item.id, fate: Fate::Consumed, item: item.data.clone(), result: answer.result.clone() })
        };
        answers.iter().filter(|answer| self.keeps_results && answer.verdict == Verdict::Ack).filter_map(entry).collect()
    }

    pub(super) fn report_alarms(&self) -> impl Iterator<Item = Instant> {
        let stale = self.prefetch.granted_at(0).map(|at| at + LONGEST_KEPT);
        stale.into_iter().chain(self.excess_since.map(|since| since + DEMAND_LINGER))
    }

    fn setback_bytes(&self) -> usize {
        self.report.setbacks.values().map(Verdict::stored_bytes).sum()
    }

    pub(super) fn is_report_full(&self) -> bool {
        !self.answers.is_empty() && self.setback_bytes() >= MAX_SETBACK_BYTES
    }

    /// As many answers as one report carries. Those whose claims were lost with a session are refused.
    fn take_answers(&mut self) -> Vec<WaitingAnswer> {
        let (mut answers, mut bytes, mut result_bytes) = (Vec::new(), self.setback_bytes(), 0);
        let mut batch = None;
        while let Some(answer) = self.answers.pop_front_if(|answer| {
            let before = std::mem::replace(&mut batch, self.running.get(&answer.serial).map(|running| running.batch));
            // The first item's result may be the output for all, which must not be made again for the rest.
            let completes_batch = answer.verdict == Verdict::Ack && answer.result.is_empty() && before == batch;
            completes_batch || bytes < MAX_SETBACK_BYTES && result_bytes < MAX_RESULT_BYTES
        }) {
            if self.record.as_ref().is_some_and(|record| record.claims.contains_key(&answer.serial)) {
                bytes += if answer.verdict == Verdict::Ack { 0 } else { answer.verdict.stored_bytes() };
                let item = self.running.get(&answer.serial).filter(|_| self.keeps_results);
                result_bytes += answer.result.len() + item.map_or(0, |running| running.item.data.len());
                answers.push(answer);
            } else {
                self.running.remove(&answer.serial);
                answer.caller.map(|caller| caller.send(false));
            }
        }
        answers
    }

    /// For how many more attempts it may ask items, with `running` in work. Those use the permits that are about to be
    /// given up first.
    fn permitted(&self, running: usize) -> usize {
        self.room_beside(running, self.permits.map_or(0, |permits| permits.retiring))
    }

    /// How many more attempts may start. One that has a start time keeps its permit, or that time would go unused.
    pub(super) fn may_start(&self, running: usize) -> usize {
        if self.summary.rate_limit.is_some() { self.room_beside(running, 0) } else { self.permitted(running) }
    }

    fn room_beside(&self, running: usize, retiring: usize) -> usize {
        let by_permits = self.permits.map_or(usize::MAX, |permits| permits.held.saturating_sub(running.max(retiring)));
        by_permits.min((MAX_CLAIMS / self.batch_size.unwrap_or(1)).saturating_sub(running))
    }

    /// A pod whose grants always come late allows more and more, or it would never start anything.
    fn start_times(&self, now_ms: u64) -> RangeInclusive<u64> {
        let latest = (LATEST_START + 4 * self.write_time()) * 2u32.pow(self.missed_starts.saturating_sub(1).min(4));
        (now_ms * 1000).saturating_sub(latest.as_micros() as u64).max(self.last_start + 1)..=now_ms * 1000
    }

    fn take_starts(&mut self, mut attempts: usize, now_ms: u64) -> Vec<(WaitingClaim, Vec<Claimed>)> {
        let (mut starts, is_batch, keeps_results) = (Vec::new(), self.batch_size.is_some(), self.keeps_results);
        while let (Some(claim), Some(epoch), 1..) = (self.claims.front(), self.summary.epoch, attempts)
            && let terms = (Terms { epoch, start_times: self.start_times(now_ms), is_batch, keeps_results })
            && let most = (if is_batch { claim.max } else { claim.max.min(attempts) })
            && let items = self.prefetch.pick(last_serial(&starts).unwrap_or(0), most, &terms)
            && let Some(claim) = self.claims.pop_front_if(|_| !items.is_empty())
        {
            attempts -= self.attempts_of(items.len());
            if let Some(at) = items.last().and_then(|item| self.prefetch.start_time_of(item.serial)) {
                (self.last_start, self.missed_starts) = (at, 0);
            }
            starts.push((claim, items));
        }
        starts
    }

    /// What to ask the next commit for. The three arguments count attempts, not items.
    fn demand(&self, running: usize, started: usize, answered: usize) -> Demand {
        let waiting = self.attempts_waiting();
        let usable = self.permits.map_or(MAX_CLAIMS, |permits| permits.held - permits.retiring);
        // A worker that has just answered is about to ask again.
        let workers = (running + (started + waiting).max(answered)).min(usable);
        let free = waiting.min(self.permitted(running).saturating_sub(started));
        // Prefetched items get consecutive start times, which a pod can meet only if it could reach the whole rate
        // alone.
        let keeps_up = |limit: RateLimit| self.pace.keeps_up(workers, Duration::from_micros(limit.interval()));
        let ahead = if self.summary.rate_limit.is_none_or(keeps_up) { self.pace.ahead(workers) } else { 0 };
        let (free, ahead) = match self.batch_size {
            Some(size) => (self.claims.iter().take(free).map(|claim| claim.max).sum(), ahead * size as u32),
            None => (free, ahead),
        };
        Demand {
            waiting: waiting > 0,
            free: free as u32,
            ahead: ahead.min(MAX_CLAIMS as u32),
            in_order: workers > 0 && self.permits.is_some_and(|permits| permits.is_sole),
        }
    }

    fn asks_too_much(&self, wanted: Demand) -> bool {
        let asked = self.report.demand;
        asked.free > wanted.free
            || asked.waiting && !wanted.waiting
            || asked.ahead > 0 && wanted.ahead == 0
            || wanted == Demand::default() && self.prefetch.len() > 0
    }

    /// Replies to the calls of the report that was sent. `hand_out` says whether it is safe to work on some items.
    pub fn report_landed(&mut self, now: Instant, mut hand_out: impl FnMut(&[Claimed]) -> bool) -> Tally {
        let Some(Sent { outgoing: Outgoing { report, .. }, at, answers, starts }) = self.sent.take() else {
            return Tally::default();
        };
        self.pace.wrote(now - at);
        let mut tally = Tally { redelivered: self.prefetch.remove_started(report.started), ..Tally::default() };
        self.report = report;
        self.drop_settled();
        if self.report.gave_back == self.report.number {
            self.prefetch.clear();
            self.follow_record(now);
        }
        for answer in answers {
            tally.consumed += u64::from(answer.verdict == Verdict::Ack);
            if let (Some(running), Verdict::Nack(failure) | Verdict::Reject(failure)) =
                (self.running.remove(&answer.serial), answer.verdict)
            {
                tally.failures.push((running.item, failure));
            }
            answer.caller.map(|caller| caller.send(true));
        }
        for (claim, items) in starts {
            let first = self.batch_size.and(items.first()).map(|first| first.serial);
            let running =
                |item: &Claimed| Running { since: now, item: item.clone(), batch: first.unwrap_or(item.serial) };
            self.running.extend(items.iter().map(|item| (item.serial, running(item))));
            if claim.caller.is_closed() || !hand_out(&items) {
                self.release(&items);
                self.claims.push_front(claim);
            } else {
                // A caller closes its end only while it has locked this state.
                let _ = claim.caller.send(Some(items));
            }
        }
        tally
    }

    /// The report that was sent has not landed and never will, since its fence has moved.
    pub fn report_refused(&mut self) {
        self.refused_at = self.sent.as_ref().map(|sent| sent.outgoing.fence);
        self.put_back_sent();
    }

    pub(super) fn put_back_sent(&mut self) {
        let Some(sent) = self.sent.take() else { return };
        sent.answers.into_iter().rev().for_each(|answer| self.answers.push_front(answer));
        sent.starts.into_iter().rev().for_each(|(claim, _)| self.claims.push_front(claim));
    }
}

fn last_serial(starts: &[(WaitingClaim, Vec<Claimed>)]) -> Option<u64> {
    Some(starts.last()?.1.last()?.serial)
}

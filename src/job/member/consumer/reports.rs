//! Making the next report, and acting on its fate.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Admission, Conditions, Reason, admit};
use super::prefetch::Terms;
use super::{Consumer, Outgoing, PermitCount, Running, Sent, Tally, WaitingAnswer, WaitingClaim};
use crate::job::ledger::{Claimed, Demand, Entry, Fate, Report, Verdict};
use crate::job::timing::LONGEST_KEPT;
use crate::job::{MAX_CLAIMS, RateLimit};

/// How long a consumer goes on asking for items after its workers have stopped, since the next claim is often a moment
/// away.
const DEMAND_LINGER: Duration = Duration::from_millis(50);
/// More failures than fit in here wait until the earlier ones are settled.
const MAX_SETBACK_BYTES: usize = 64 * 1024;
/// A write takes no more answers once their items and results have so many bytes. One more still fits a request.
const MAX_RESULT_BYTES: usize = 320 * 1024;

impl Consumer {
    /// What to write now, if anything.
    pub fn next_report(&mut self, permits: Option<PermitCount>, now: Instant, now_ms: u64) -> Option<&Outgoing> {
        self.permits = permits;
        self.expire_claims(now);
        let record =
            self.record.as_ref().filter(|record| self.sent.is_none() && self.refused_at != Some(record.fence))?;
        let (fence, is_thought_silent) = (record.fence, record.silent_after == Some(self.report.number));
        let member = record.identity.id;

        self.judge_failures();
        let answers = self.take_answers();
        let (results, running) = (self.results_of(&answers), self.attempts_running(&answers));
        let conditions = self.conditions(&answers, &results, running, now_ms);
        let admission = admit(&conditions);
        let starts = if let Admission::Start(attempts) = admission { self.take_starts(attempts) } else { Vec::new() };
        let (started, attempts) = (starts.iter().map(|(_, items)| items.len()).sum(), self.attempts_starting(&starts));
        let write = self.pace.quickest_write();
        let deadline = conditions.due.and_then(|_| self.prefetch.start_times.take(attempts, write));
        let mut demand = self.demand(running, attempts, self.attempts_running(&[]) - running);

        let has_lingered = self.has_long_asked_too_much(demand, now);
        let give_back = match admission {
            _ if self.prefetch.len() <= started => None,
            Admission::GiveBack(reason) => Some(reason),
            _ => self.is_grant_unwanted(started, demand, has_lingered, now).then_some(Reason::Unwanted),
        };
        if give_back == Some(Reason::Unwanted) {
            self.pace.forget();
            demand.ahead = 0;
        }
        let asks_more = demand.free > self.report.demand.free.max(self.prefetch.len() as u32)
            || demand.waiting && (!self.report.demand.waiting || is_thought_silent);
        if answers.is_empty() && starts.is_empty() && give_back.is_none() && !asks_more && !has_lingered {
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
        report.gave_back = if give_back.is_some() { report.number } else { report.gave_back };
        report.batches = self.batch_size.map(|_| (running + attempts) as u32);
        report.pacing = self.summary.rate_limit.map(|_| self.prefetch.start_times.pacing(write));
        self.excess_since = None;
        let in_time_until = deadline.map(|deadline| now + Duration::from_millis(deadline.saturating_sub(now_ms)));
        let outgoing = Outgoing { part: report.results.extend(member, results), report, fence };
        Some(&self.sent.insert(Sent { outgoing, at: now, answers, starts, in_time_until }).outgoing)
    }

    fn conditions(&mut self, answers: &[WaitingAnswer], results: &[Entry], running: usize, now_ms: u64) -> Conditions {
        let result_bytes = self.report.results.bytes + results.iter().map(Entry::bytes).sum::<u64>();
        let result_limit = self.record.as_ref().and_then(|record| record.result_limit);
        let due = self.prefetch.needs_start_times().then(|| self.prefetch.start_times.count_due(now_ms));
        Conditions {
            permitted: self.may_start(running),
            lacks_permits: self.may_start(0) == 0,
            expects_permits: self.permits.is_some_and(|permits| permits.had_spare),
            due,
            lacks_start_times: due.is_some() && self.prefetch.start_times.is_empty(),
            lacks_room_for_results: result_limit.is_some_and(|limit| result_bytes >= limit),
            returns_unseen_item: answers.iter().any(|answer| answer.caller.is_none()),
            has_later_answers: !self.answers.is_empty(),
        }
    }

    fn has_long_asked_too_much(&mut self, wanted: Demand, now: Instant) -> bool {
        self.excess_since = self.asks_too_much(wanted).then(|| self.excess_since.unwrap_or(now));
        self.excess_since.is_some_and(|since| now >= since + DEMAND_LINGER)
    }

    /// Whether no worker is left for the items after the first `started`, or none has taken them for long.
    fn is_grant_unwanted(&self, started: usize, demand: Demand, has_lingered: bool, now: Instant) -> bool {
        let is_stale =
            self.prefetch.granted_at(started + demand.free as usize).is_some_and(|at| now >= at + LONGEST_KEPT);
        is_stale || has_lingered && demand == Demand::default()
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

    fn take_starts(&mut self, mut attempts: usize) -> Vec<(WaitingClaim, Vec<Claimed>)> {
        let (mut starts, is_batch, keeps_results) = (Vec::new(), self.batch_size.is_some(), self.keeps_results);
        while let (Some(claim), Some(epoch), 1..) = (self.claims.front(), self.summary.epoch, attempts)
            && let terms = (Terms { epoch, is_batch, keeps_results })
            && let most = (if is_batch { claim.max } else { claim.max.min(attempts) })
            && let items = self.prefetch.pick(last_serial(&starts).unwrap_or(0), most, &terms)
            && let Some(claim) = self.claims.pop_front_if(|_| !items.is_empty())
        {
            attempts -= self.attempts_of(items.len());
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
        let can_meet = |limit: RateLimit| self.pace.is_predictable(workers, Duration::from_micros(limit.interval()));
        let ahead = if self.summary.rate_limit.is_none_or(can_meet) { self.pace.ahead(workers) } else { 0 };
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
        let Some(Sent { outgoing: Outgoing { report, .. }, at, answers, starts, in_time_until }) = self.sent.take()
        else {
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
        // Late starts would bunch up with those that are on time.
        let is_late = in_time_until.is_some_and(|until| now > until);
        if in_time_until.is_some() {
            self.prefetch.start_times.note_start(!is_late);
        }
        for (claim, items) in starts {
            let first = self.batch_size.and(items.first()).map(|first| first.serial);
            let running =
                |item: &Claimed| Running { since: now, item: item.clone(), batch: first.unwrap_or(item.serial) };
            self.running.extend(items.iter().map(|item| (item.serial, running(item))));
            self.report.missed.extend(items.iter().filter(|_| is_late).map(|item| item.serial));
            if claim.caller.is_closed() || is_late || !hand_out(&items) {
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

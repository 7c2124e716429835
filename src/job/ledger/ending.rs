//! Settings, and how a job ends and is reopened.

use super::txn::Txn;
use super::*;
use crate::job::{FailureReason, NoticeKind, Outcome, ReplicaId, Role, Settings};
use crate::words;

impl Txn<'_> {
    pub fn configure(&mut self, settings: &Settings) -> Result<Reply, Gap> {
        let before = std::mem::replace(&mut self.ledger.settings, settings.clone());
        if let (Some(barrier), true) = (&mut self.ledger.barrier, before.suspended && !settings.suspended) {
            barrier.since = self.now;
        }
        let has_dead_items =
            matches!(self.ledger.outcome, Some(Outcome::Failed { reason: FailureReason::DeadItems, .. }));
        if has_dead_items && self.ledger.counts.dead <= settings.retry.tolerate_dead.into() {
            self.ledger.outcome = None;
        }
        let removed = settings.producers.unwrap_or(0)..before.producers.unwrap_or(0);
        let unfinished: Vec<String> =
            removed.filter(|index| !self.ledger.finished.contains(index)).map(|index| index.to_string()).collect();
        if !unfinished.is_empty() {
            let message = format!(
                "producer index {} was removed before it finished; the rest of its input is not produced unless it is \
                 scaled up again",
                unfinished.join(", ")
            );
            self.notice(NoticeKind::ProducerRemoved, message)?;
        }
        Ok(Reply::Done)
    }

    pub fn close(&mut self) -> Option<Reply> {
        if self.ledger.settings.producers.is_some() {
            return Some(Reply::Refused(Refusal::NotStanding));
        }
        if self.puts_blocked {
            return None;
        }
        self.ledger.closed = true;
        Some(Reply::Done)
    }

    pub fn command_failed(&mut self, failure: &Failure, fatal: bool) -> Result<Reply, Gap> {
        // A `Lines` command may show only at its end that its answers were the wrong lines.
        let counts = match &self.ledger.outcome {
            None => true,
            Some(Outcome::Succeeded | Outcome::Failed { reason: FailureReason::DeadItems, .. }) => fatal,
            Some(Outcome::Failed { .. }) => false,
        };
        let (Some(replica), true) = (self.actor.and_then(|actor| actor.identity.replica), counts) else {
            return Ok(Reply::Refused(Refusal::Over));
        };
        let (retry, failure) = (self.ledger.settings.retry, failure.shortened());
        let failures = self.ledger.failures.entry(replica).or_default();
        *failures += 1;
        let failures = *failures;
        let attempt = if fatal { String::new() } else { format!(" attempt {failures} of {}", retry.max_attempts) };
        let message = format!("the command of {replica} failed{attempt}: {failure}");
        self.notice(NoticeKind::CommandFailed, message.clone())?;
        if !fatal && failures < retry.max_attempts {
            return Ok(Reply::Backoff(retry.delay(failures)));
        }
        let reason = match replica.role {
            Role::Producer => FailureReason::ProducerFailed,
            Role::Consumer => FailureReason::ConsumerFailed,
        };
        (self.ledger.outcome, self.ledger.failed_replica) = (Some(Outcome::Failed { reason, message }), Some(replica));
        Ok(Reply::Refused(Refusal::Over))
    }

    pub fn decide_outcome(&mut self) -> Result<(), Gap> {
        let ledger = &mut self.ledger;
        // Dead items that it had tolerated are being retried.
        if ledger.outcome == Some(Outcome::Succeeded) && ledger.counts.depth() > 0 {
            ledger.outcome = None;
        }
        if ledger.outcome.is_some() {
            return Ok(());
        }
        // With no replicas the producers are paused, which decides nothing.
        if let Some(replicas @ 1..) = ledger.settings.producers {
            ledger.closed = ledger.finished.range(..replicas).count() == replicas as usize;
        }
        let (dead, max_dead) = (ledger.counts.dead, ledger.settings.retry.max_dead);
        let verb = if dead == 1 { "is" } else { "are" };
        let drained = ledger.closed && ledger.counts.depth() == 0;
        if drained && dead <= ledger.settings.retry.tolerate_dead.into() {
            ledger.outcome = Some(Outcome::Succeeded);
        } else if drained {
            let message = format!("{dead} of {} {verb} dead", words::count(ledger.counts.produced, "item"));
            self.fail_of_dead_items(FailureReason::DeadItems, message)?;
        } else if dead > u64::from(max_dead) {
            let message = format!("{} {verb} dead, and retry.maxDead is {max_dead}", words::count(dead, "item"));
            self.fail_of_dead_items(FailureReason::TooManyDead, message)?;
        } else {
            ledger.outcome = barrier_timeout(ledger, self.now);
        }
        Ok(())
    }

    pub fn fail_of_dead_items(&mut self, reason: FailureReason, mut message: String) -> Result<(), Gap> {
        if let Some(last) = self.journal_mut()?.notices.iter().rfind(|notice| notice.kind == NoticeKind::ItemDead) {
            message = format!("{message}; {}", last.message);
        }
        self.ledger.outcome = Some(Outcome::Failed { reason, message });
        Ok(())
    }

    /// A retry reopens a job whatever it has failed of. Dropping items reopens only a job that has failed because of
    /// dead items.
    pub fn reopen(&mut self, action: DeadAction) -> Result<Reply, Gap> {
        let Some(Outcome::Failed { reason, .. }) = &self.ledger.outcome else { return Ok(Reply::Done) };
        if action == DeadAction::Retry || matches!(reason, FailureReason::DeadItems | FailureReason::TooManyDead) {
            (self.ledger.outcome, self.ledger.failed_replica) = (None, None);
            self.ledger.failures.clear();
            if let Some(barrier) = &mut self.ledger.barrier {
                barrier.since = self.now;
            }
            self.notice(NoticeKind::Reopened, "the job was reopened".into())?;
        }
        Ok(Reply::Done)
    }
}

fn barrier_timeout(ledger: &Ledger, now: u64) -> Option<Outcome> {
    let (barrier, timeout) = (ledger.barrier.as_ref()?, ledger.settings.gang.timeout?);
    if ledger.settings.suspended || u128::from(now.saturating_sub(barrier.since)) < timeout.as_millis() {
        return None;
    }
    let absent = |replica: &ReplicaId| !barrier.arrived.contains_key(replica);
    let missing: Vec<ReplicaId> = ledger.settings.replica_ids().filter(absent).collect();
    let mut message = format!("the barrier did not open within {}", humantime::format_duration(timeout));
    if !missing.is_empty() {
        message = format!("{message}; missing: {}", words::list(&missing, 10));
    }
    Some(Outcome::Failed { reason: FailureReason::BarrierTimeout, message })
}

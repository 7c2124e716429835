//! A job whose items are another job's results. Its input ends only while that job has nothing more to give.
//!
//! A retry there comes first, and a commit here follows it. Both that commit and the end of the input read the other
//! job under this job's mutex. So the end either sees the retry and is refused, or comes before that commit and is
//! undone by it.

use super::txn::Txn;
use super::*;
use crate::job::{FailureReason, NoticeKind, Outcome};

/// A `fromJob` job has one producer.
const RELAY: u32 = 0;

impl Txn<'_> {
    /// The upstream job's ledger, if it may still give results.
    pub fn open_upstream(&self) -> Result<Option<&Ledger>, Gap> {
        let Some(job) = &self.ledger.settings.upstream else { return Ok(None) };
        let Some(Node::Upstream(ledger)) = self.get(Key::Upstream(job.uid.clone()))? else { return Ok(None) };
        Ok((ledger.outcome != Some(Outcome::Succeeded) || ledger.results.count > 0).then_some(ledger))
    }

    /// Opens the input again if the upstream job was reopened after its last result had been read.
    pub fn follow_upstream(&mut self) -> Result<Reply, Gap> {
        if !self.ledger.finished.contains(&RELAY) {
            return Ok(Reply::Done);
        }
        let Some(lines) = self.open_upstream()?.map(|ledger| ledger.results.taken.items) else {
            return Ok(Reply::Done);
        };
        self.ledger.finished.remove(&RELAY);
        self.ledger.closed = false;
        self.write(Key::Cursor(Source::Producer(RELAY)), Node::Cursor(Cursor::default().skipped_to(lines)));
        // Any other failure has a cause of its own, which more items do not mend.
        self.ledger
            .outcome
            .take_if(|it| matches!(it, Outcome::Succeeded | Outcome::Failed { reason: FailureReason::DeadItems, .. }));
        self.notice(
            NoticeKind::Reopened,
            "the job that this one reads has more results, so the input is open again".into(),
        )?;
        Ok(Reply::Done)
    }
}

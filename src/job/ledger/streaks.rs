//! Keeps a broken pod from using up healthy items' attempts.
//!
//! Nobody can tell a broken pod from bad items by one pod's failures, so each rule compares it with the other pods.

use super::txn::Txn;
use super::*;
use crate::job::NoticeKind;

/// From this many failures in a row, a pod may be broken. Longer streaks count the same, or pods that all fail would be
/// slowed in turn.
const LONG_STREAK: u32 = 3;
/// A shorter streak, in milliseconds, may be a run of bad items that one grant happened to hold.
const SHORTEST_SLOWED: u64 = 500;
const LONGEST_PAUSE: u64 = 30_000;

fn failures(member: &MemberRecord) -> u32 {
    member.streak.map_or(0, |streak| streak.failures.min(LONG_STREAK))
}

/// The shortest streak among the consumers that are at work or ask for it.
#[derive(Clone, Copy)]
pub(super) struct BestStreak(u32);

impl BestStreak {
    pub fn among<'m>(members: impl Iterator<Item = &'m MemberRecord>) -> Self {
        Self(members.map(failures).min().unwrap_or(0))
    }

    pub fn is_matched_by(self, member: &MemberRecord) -> bool {
        failures(member) <= self.0
    }
}

impl Txn<'_> {
    pub fn note_no_answer(&mut self, message: &str) -> Result<Reply, Gap> {
        if let Some(me) = self.actor_record()?.filter(|me| !me.unanswered).cloned() {
            self.write_member(MemberRecord { unanswered: true, ..me });
            self.notice(NoticeKind::NoAnswer, message.to_owned())?;
        }
        Ok(Reply::Done)
    }

    /// Slows the member while it keeps failing and others do not. Says whether it is slowed.
    pub fn slow_if_failing(&mut self, member: &mut MemberRecord, best: BestStreak) -> Result<bool, Gap> {
        let is_worse = !best.is_matched_by(member);
        let Some(streak) = &mut member.streak else { return Ok(false) };
        let lasted = self.now.saturating_sub(streak.since);
        if !is_worse || streak.failures < LONG_STREAK || lasted < SHORTEST_SLOWED {
            streak.slowed_until = None;
        } else if streak.slowed_until.is_none() {
            streak.slowed_until = Some(self.now + SHORTEST_SLOWED);
            let message = format!(
                "its last {} attempts have failed and those of other pods have not, so it gets few items until one succeeds",
                streak.failures
            );
            self.notice_of(&member.identity.pod, NoticeKind::PodFailing, message)?;
        }
        Ok(streak.slowed_until.is_some())
    }
}

impl Streak {
    /// Until when its member gets no item.
    pub fn paused_until(self, now: u64) -> Option<u64> {
        self.slowed_until.filter(|until| !is_due(*until, now))
    }

    /// Each pause is as long as the streak so far.
    pub(super) fn pause(&mut self, now: u64) {
        self.slowed_until = Some(now + now.saturating_sub(self.since).min(LONGEST_PAUSE));
    }
}

//! The start barrier. A killed pod still seems present until its session expires, so a full count only begins a roll
//! call, and the barrier opens on the answers.

use super::txn::Txn;
use super::*;
use crate::job::timing::{ROLL_CALL_GAP, millis};
use crate::job::{Gang, NoticeKind, ReplicaId, Role};

impl Gang {
    fn is_met_by<'s>(&self, replica_ids: impl Iterator<Item = &'s ReplicaId> + Clone) -> bool {
        let count = |role| replica_ids.clone().filter(|replica| replica.role == role).count() as u32;
        count(Role::Producer) >= self.producers && count(Role::Consumer) >= self.consumers
    }
}

impl Txn<'_> {
    pub fn attend_barrier(&mut self) -> Result<(), Gap> {
        let Some((actor, replica)) = self.actor.and_then(|actor| Some((actor, actor.identity.replica?))) else {
            return Ok(());
        };
        if !actor.present || self.member(actor.identity.id)?.is_none() {
            self.leave_barrier(actor.identity.id);
            return Ok(());
        }
        let Ledger { barrier: Some(barrier), settings, outcome: None, .. } = &mut self.ledger else { return Ok(()) };
        // Of two pods with one index only the newer counts, or they would displace each other for ever.
        if barrier.arrived.get(&replica).is_none_or(|other| *other < actor.identity.id) {
            barrier.arrived.insert(replica, actor.identity.id);
            barrier.answered.clear();
        }
        if settings.suspended || !settings.gang.is_met_by(barrier.arrived.keys()) {
            return Ok(());
        }
        // If fewer pods are needed now, the answers so far may be enough. They count only while they are recent.
        if !barrier.answered.contains(&replica) || settings.gang.is_met_by(barrier.answered.iter()) {
            if self.now.saturating_sub(barrier.answered_at) > millis(ROLL_CALL_GAP) {
                barrier.answered.clear();
            }
            barrier.answered.insert(replica);
            barrier.answered_at = self.now;
        }
        if settings.gang.is_met_by(barrier.answered.iter()) {
            let message = match barrier.answered.len() {
                1 => "the barrier opened for 1 pod".into(),
                pods => format!("the barrier opened for {pods} pods"),
            };
            self.ledger.barrier = None;
            if self.get(Key::Barrier)?.is_some() {
                self.delete(Key::Barrier);
            }
            self.notice(NoticeKind::BarrierOpened, message)?;
        }
        Ok(())
    }

    pub fn leave_barrier(&mut self, member: MemberId) {
        let Some(barrier) = &mut self.ledger.barrier else { return };
        if barrier.arrived.extract_if(.., |_, arrived| *arrived == member).count() > 0 {
            barrier.answered.clear();
        }
    }
}

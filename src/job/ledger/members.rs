//! Members joining, leaving, being given up, and coming back.

use std::collections::BTreeMap;

use super::txn::Txn;
use super::*;
use crate::job::NoticeKind;

/// Records of lost members that are kept, for those that turn out to have survived.
const MAX_LOST: usize = 1000;

impl Txn<'_> {
    pub fn join(&mut self) -> Result<(), Gap> {
        let Some(actor) = self.actor else { return Ok(()) };
        let id = actor.identity.id;
        if actor.standing == Standing::Joined {
            self.me = self.member(Key::Member(id))?.cloned();
            if self.me.is_some() {
                return Ok(());
            }
        }
        self.require([Key::Member(id), Key::Lost(id), Key::Alive(id)])?;
        let mut me = match (self.member(Key::Member(id))?.cloned(), self.member(Key::Lost(id))?.cloned()) {
            (Some(me), _) => me,
            (None, Some(lost)) => self.pardon(lost)?,
            (None, None) if actor.standing == Standing::New => MemberRecord::new(actor.identity.clone()),
            (None, None) => return Err(Gap::Forgotten),
        };
        me.life += 1;
        me.crowded = false;
        self.me = Some(me);
        self.write(Key::Alive(id), Node::Marker);
        Ok(())
    }

    /// Strikes a survivor off the lost, which voids the crashes that its items were charged.
    fn pardon(&mut self, mut lost: MemberRecord) -> Result<MemberRecord, Gap> {
        let mut journal = self.journal()?;
        journal.lost.retain(|id| *id != lost.identity.id);
        self.write(Key::Journal, Node::Journal(journal));
        self.delete(Key::Lost(lost.identity.id));
        if let Some(item) = lost.blamed.take()
            && self.settle_dead(DeadAction::Retry, item)? == Reply::Done
        {
            self.reopen(DeadAction::Drop)?;
        }
        Ok(lost)
    }

    pub fn reap(&mut self, id: MemberId) -> Result<Reply, Gap> {
        self.require([Key::Member(id), Key::Alive(id)])?;
        let (Some(mut lost), None) = (self.member(Key::Member(id))?.cloned(), self.get(Key::Alive(id))?) else {
            return Ok(Reply::Done);
        };
        if self.room() == 0 {
            return Ok(Reply::Wait);
        }
        self.require_items(lost.claims.values())?;
        self.leave_barrier(id);
        lost.crowded |= lost.claims.len() > 1;
        let mut returned = 0;
        while self.room() > 0
            && let Some((_, claim)) = lost.claims.pop_first()
        {
            let (item, died) =
                self.charge_crash(claim, Charge::Session { member: id, life: lost.life }, !lost.crowded, None)?;
            lost.blamed = died.then_some(item);
            returned += 1;
        }
        if lost.identity.seat.is_some() {
            let message = format!("its ZooKeeper session ended; items taken back: {returned}");
            self.notice_of(lost.identity.pod.clone(), NoticeKind::SessionLost, message)?;
        }
        if !lost.claims.is_empty() {
            self.write(Key::Member(id), Node::Member(lost));
            return Ok(Reply::Wait);
        }
        self.delete(Key::Member(id));
        self.write(Key::Lost(id), Node::Member(lost));
        let mut journal = self.journal()?;
        journal.lost.push_back(id);
        if journal.lost.len() > MAX_LOST
            && let Some(oldest) = journal.lost.pop_front()
        {
            self.delete(Key::Lost(oldest));
        }
        self.write(Key::Journal, Node::Journal(journal));
        Ok(Reply::Done)
    }

    pub fn leave(&mut self) -> Reply {
        let Some(me) = self.me.take_if(|me| me.claims.is_empty()) else { return Reply::Wait };
        self.leave_barrier(me.identity.id);
        self.delete(Key::Member(me.identity.id));
        self.delete(Key::Alive(me.identity.id));
        Reply::Done
    }
}

impl MemberRecord {
    fn new(identity: Identity) -> Self {
        let claims = BTreeMap::new();
        Self {
            identity,
            life: 0,
            commit: 0,
            next_serial: 0,
            claims,
            crowded: false,
            blamed: None,
            produced: 0,
            consumed: 0,
        }
    }
}

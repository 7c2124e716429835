//! Members joining, leaving, being given up, and coming back.

use super::txn::Txn;
use super::*;
use crate::job::NoticeKind;
use crate::words;

/// Records of lost members that are kept, for those that turn out to have survived.
const MAX_LOST: usize = 1000;

impl Txn<'_> {
    pub fn join(&mut self) -> Result<(), Gap> {
        let Some(actor) = self.actor else { return Ok(()) };
        let id = actor.identity.id;
        if actor.participation == Participation::Joined && self.member(id)?.is_some() {
            return Ok(());
        }
        self.require([Key::Member(id), Key::Lost(id), Key::Alive(id), Key::Report(id)])?;
        let mut me = match (self.member(id)?.cloned(), self.lost_member(id)?.cloned()) {
            (Some(me), _) => me,
            (None, Some(lost)) => self.pardon(lost)?,
            (None, None) if actor.participation == Participation::New => MemberRecord::new(actor.identity.clone()),
            (None, None) => return Err(Gap::Forgotten),
        };
        // Its earlier session is closed, so its report is final.
        self.end_grant(&mut me)?;
        self.write_member(MemberRecord { life: me.life + 1, crowded: false, fence: 0, ..me });
        self.write(Key::Alive(id), Node::Marker);
        if actor.identity.is_consumer() && self.get(Key::Report(id))?.is_none() {
            self.write(Key::Report(id), Node::Report(Report::default()));
        }
        Ok(())
    }

    /// For a member whose report is final.
    fn end_grant(&mut self, member: &mut MemberRecord) -> Result<(), Gap> {
        let report = self.report(member.identity.id)?;
        self.settle_starts(member, report);
        self.take_back_unstarted(member, report);
        Ok(())
    }

    /// Takes a member that has come back off the list of the lost. The crashes that its items were charged then no
    /// longer count.
    fn pardon(&mut self, mut lost: MemberRecord) -> Result<MemberRecord, Gap> {
        self.journal_mut()?.lost.retain(|id| *id != lost.identity.id);
        self.delete(Key::Lost(lost.identity.id));
        if let Some(item) = lost.blamed.take()
            && self.settle_dead(DeadAction::Retry, item)? == Some(Reply::Done)
        {
            self.reopen(DeadAction::Drop)?;
        }
        Ok(lost)
    }

    pub fn reap(&mut self, id: MemberId) -> Result<Option<Reply>, Gap> {
        self.require([Key::Member(id), Key::Alive(id)])?;
        if self.member(id)?.is_none() || self.is_alive(id)? {
            return Ok(Some(Reply::Done));
        }
        // What it answered before it was lost still counts.
        let settled = self.has_room_to_settle() && self.settle(id)?;
        let Some(mut lost) = self.member(id)?.cloned().filter(|_| settled) else { return Ok(None) };
        self.end_grant(&mut lost)?;
        self.leave_barrier(id);
        let returned = self.return_started(&mut lost)?;
        if lost.identity.replica.is_some() {
            let message = format!("its ZooKeeper session ended{}", describe_returned(&returned));
            self.notice_of(&lost.identity.pod, NoticeKind::SessionLost, message)?;
        }
        if !lost.claims.is_empty() {
            self.write_member(lost);
            return Ok(None);
        }
        self.remove_member(id)?;
        self.write(Key::Lost(id), Node::Member(lost));
        let listed = &mut self.journal_mut()?.lost;
        listed.push_back(id);
        if listed.len() > MAX_LOST
            && let Some(oldest) = listed.pop_front()
        {
            self.delete(Key::Lost(oldest));
        }
        Ok(Some(Reply::Done))
    }

    /// Charges a crash to as many of a lost member's items as fit into this commit, and returns their ids.
    fn return_started(&mut self, lost: &mut MemberRecord) -> Result<Vec<u64>, Gap> {
        let (charge, mut ids) = (Charge::Session { member: lost.identity.id, life: lost.life }, Vec::new());
        lost.crowded |= lost.claims.len() > 1;
        while self.has_room_to_settle()
            && let Some((_, claim)) = lost.claims.pop_first()
        {
            self.require_chunk(claim.place.chunk, self.chunks_of_lost_members())?;
            let item = self.take_started(claim.place)?;
            let id = item.id;
            ids.push(id);
            lost.blamed = self.charge_crash(&lost.identity.pod, item, charge, !lost.crowded, None)?.then_some(id);
        }
        Ok(ids)
    }

    /// Pods are often lost together, so their items are read together.
    fn chunks_of_lost_members(&self) -> impl Iterator<Item = ChunkId> {
        let lost = self.view.consumers.iter().filter(|id| self.is_alive(**id) == Ok(false));
        lost.filter_map(|id| self.view.member(*id)).flat_map(|it| it.claims.values()).map(|claim| claim.place.chunk)
    }

    /// Waits until every item that the actor has started is settled. It starts none after it has asked to leave.
    pub fn leave(&mut self) -> Result<Option<Reply>, Gap> {
        let Some(mut me) = self.actor_record()?.cloned() else { return Ok(Some(Reply::Done)) };
        let report = self.report(me.identity.id)?;
        if me.claims.range(..=me.started).next().is_some() {
            return Ok(None);
        }
        self.take_back_unstarted(&mut me, report);
        self.leave_barrier(me.identity.id);
        self.remove_member(me.identity.id)?;
        self.delete(Key::Alive(me.identity.id));
        Ok(Some(Reply::Done))
    }

    fn remove_member(&mut self, id: MemberId) -> Result<(), Gap> {
        self.delete(Key::Member(id));
        if self.get(Key::Report(id))?.is_some() {
            self.delete(Key::Report(id));
        }
        Ok(())
    }
}

fn describe_returned(ids: &[u64]) -> String {
    let named = words::list(ids, 8);
    match ids.len() {
        0 => ", with no item in work".into(),
        1 => format!("; item {named} is taken back, to be redelivered"),
        _ => format!("; items {named} are taken back, to be redelivered"),
    }
}

//! Items going out: retries that are due, then the rest in the order accepted.
//!
//! Free workers are served first, in all pods. Only then do pods get the items that they will want next.

use super::streaks::BestStreak;
use super::txn::Txn;
use super::*;
use crate::job::MAX_CLAIMS;

/// Bounds the ledger's size, which has an entry for each pinned chunk and each granted item that is revoked.
const MAX_REFERENCES: usize = 12_288;

/// A consumer that asks for items.
struct Asker {
    member: MemberRecord,
    demand: Demand,
    /// Its claims that have not started.
    prefetch: usize,
    /// How high `prefetch` may go in the present sweep.
    target: usize,
    slowed: bool,
    /// Whether it may have an item's last attempt.
    trusted: bool,
}

/// What limits all grants of one commit.
struct Limits {
    /// Set while items are in work that started under earlier settings, since they may hold no permit of the present
    /// semaphore.
    room_under_permits: Option<usize>,
    /// The most claims that a consumer is topped up to beyond its free workers.
    fair_share: usize,
    /// Each consumer's part of the room for results.
    result_share: Option<u64>,
}

impl Txn<'_> {
    pub fn grant(&mut self) -> Result<(), Gap> {
        if !self.ledger.lets_items_start() {
            return Ok(());
        }
        let mut askers = self.askers()?;
        let mut limits = self.limits(askers.len());
        askers.sort_by_key(|asker| (asker.member.claims.len(), asker.member.granted_at));

        askers.iter_mut().for_each(|asker| asker.target = asker.demand.free as usize);
        self.share_out(&mut askers, &mut limits)?;
        if limits.room_under_permits.is_none() {
            let batch = self.ledger.settings.batch_size() as usize;
            for asker in askers.iter_mut().filter(|asker| !asker.slowed) {
                let in_work = asker.member.claims.len() - asker.prefetch;
                let wanted = asker.demand.free as usize + asker.demand.ahead as usize;
                asker.target = wanted.min(limits.fair_share.saturating_sub(in_work)) / batch * batch;
            }
            self.share_out(&mut askers, &mut limits)?;
        }
        Ok(())
    }

    fn askers(&mut self) -> Result<Vec<Asker>, Gap> {
        let mut active = Vec::new();
        for &id in &self.settled {
            let report = self.report(id)?;
            let is_active = |member: &&MemberRecord| {
                member.silent_after != Some(report.number)
                    && (report.demand != Demand::default() || !member.claims.is_empty())
            };
            active.extend(self.member(id)?.filter(is_active).map(|member| (member.clone(), report.demand)));
        }
        let best = BestStreak::among(active.iter().map(|(member, _)| member));
        let mut askers = Vec::new();
        for (mut member, mut demand) in active {
            let streak = member.streak;
            let slowed = self.slow_if_failing(&mut member, best)?;
            if member.streak != streak {
                self.write_member(member.clone());
            }
            if slowed {
                let is_paused = member.streak.and_then(|streak| streak.paused_until(self.now)).is_some();
                let attempts = u32::from(!is_paused && member.claims.is_empty());
                demand.free = demand.free.min(attempts * self.ledger.settings.batch_size() as u32);
            }
            if !member.revoking && !self.would_overtake(&member, demand) {
                let (prefetch, trusted) = (member.unstarted().count(), best.is_matched_by(&member));
                askers.push(Asker { member, demand, prefetch, target: 0, slowed, trusted });
            }
        }
        Ok(askers)
    }

    fn consumers(&self) -> impl Iterator<Item = &MemberRecord> {
        self.view.consumers.iter().filter_map(|id| self.member(*id).ok().flatten())
    }

    fn would_overtake(&self, member: &MemberRecord, demand: Demand) -> bool {
        let has_prefetch = |other: &MemberRecord| other.unstarted().next().is_some();
        demand.in_order && self.consumers().any(|other| other.identity.id != member.identity.id && has_prefetch(other))
    }

    fn limits(&self, askers: usize) -> Limits {
        let ledger = &self.ledger;
        let is_old =
            |member: &MemberRecord| member.claims.values().next().is_some_and(|claim| claim.epoch != ledger.epoch);
        let permits = ledger.settings.permits.filter(|_| self.consumers().any(is_old));
        let out = (ledger.counts.in_flight + ledger.granted) as usize;
        let result_share = ledger.room_for_results().map(|room| (room / askers.max(1) as u64).max(1));
        let fitting = result_share.map_or(u64::MAX, |share| share / ledger.results.usual_bytes.max(1));
        Limits {
            result_share,
            room_under_permits: permits.map(|permits| (permits as usize).saturating_sub(out)),
            fair_share: ledger.counts.depth().div_ceil(askers.max(1) as u64).min(fitting) as usize,
        }
    }

    /// Tops each asker up to its target: first with an even share of what there is, and then with what is left.
    fn share_out(&mut self, askers: &mut [Asker], limits: &mut Limits) -> Result<(), Gap> {
        for first_sweep in [true, false] {
            let mut short: Vec<&mut Asker> = askers.iter_mut().filter(|asker| asker.prefetch < asker.target).collect();
            let others_are_short = first_sweep && short.len() > 1;
            let count = short.len();
            for (served, asker) in short.iter_mut().enumerate() {
                let available = self.ledger.grantable(self.now);
                let sharers = if first_sweep { (count - served) as u64 } else { 1 };
                let share = available.div_ceil(sharers).next_multiple_of(self.ledger.settings.batch_size());
                let share = share.min(available) as usize;
                let most = share.min(limits.room_under_permits.unwrap_or(usize::MAX));
                asker.member.result_limit = limits.result_share.map(|share| asker.member.result_bytes + share);
                let granted = self.top_up(asker, most, others_are_short)?;
                limits.room_under_permits = limits.room_under_permits.map(|room| room - granted);
            }
        }
        Ok(())
    }

    fn top_up(&mut self, asker: &mut Asker, most: usize, others_are_short: bool) -> Result<usize, Gap> {
        // An earlier grant of this commit may have given another member items to prefetch.
        if self.would_overtake(&asker.member, asker.demand) {
            return Ok(0);
        }
        let held = asker.member.claims.len();
        let most = (most.min(asker.target - asker.prefetch))
            .min((2 * MAX_CLAIMS).saturating_sub(held))
            .min(self.room_for_claims().saturating_sub(held));
        let (mut granted, mut start_at) = (0, None);
        while granted < most
            && let Some(place) = self.take_next(asker, others_are_short)?
        {
            if (granted as u64).is_multiple_of(self.ledger.settings.batch_size()) {
                start_at = self.ledger.take_start_time(self.now);
            }
            asker.member.last_serial += 1;
            asker.member.claims.insert(asker.member.last_serial, Claim { place, epoch: self.ledger.epoch, start_at });
            self.ledger.granted += 1;
            asker.prefetch += 1;
            granted += 1;
        }
        if granted > 0 {
            asker.member.granted_at = self.now;
            if let Some(streak) = asker.member.streak.as_mut().filter(|_| asker.slowed) {
                streak.pause(self.now);
            }
            self.write_member(asker.member.clone());
        }
        Ok(granted)
    }

    fn take_next(&mut self, asker: &Asker, others_are_short: bool) -> Result<Option<Place>, Gap> {
        let is_suspect = |place: &Place| place.chunk.lane == Lane::SUSPECT;
        // A member with a suspect holds nothing else, so its first claim tells.
        if asker.member.claims.values().next().is_some_and(|claim| is_suspect(&claim.place)) {
            return Ok(None);
        }
        let suspect = self.ledger.revoked.last().copied().filter(is_suspect).or(self.head(Lane::SUSPECT));
        let next = match suspect {
            // Busy members get nothing new, so that one of them soon has its pod to spare.
            Some(suspect) => (asker.member.claims.is_empty() && asker.demand.free > 0).then_some(suspect),
            None => self.choose(asker, others_are_short)?,
        };
        match next {
            Some(place) if !self.ledger.revoked.remove(&place) => self.dequeue(place).map(|()| next),
            _ => Ok(next),
        }
    }

    fn choose(&mut self, asker: &Asker, others_are_short: bool) -> Result<Option<Place>, Gap> {
        let max_attempts = self.ledger.settings.retry.max_attempts;
        let may_have = |lane: Lane| asker.trusted || lane.failures().is_none_or(|failures| failures + 1 < max_attempts);
        let revoked = self.ledger.revoked.iter().copied().find(|place| may_have(place.chunk.lane));
        let references = self.ledger.pins.len() + self.ledger.revoked.len() + self.ledger.granted as usize;
        if references >= MAX_REFERENCES || revoked.is_some_and(Place::is_redelivery) {
            return Ok(revoked);
        }
        let due: Vec<Lane> = (self.ledger.lanes.iter())
            .filter(|(lane, queue)| {
                **lane != Lane::FRESH && queue.items > 0 && is_due(queue.due, self.now) && may_have(**lane)
            })
            .map(|(lane, _)| *lane)
            .collect();
        for &lane in &due {
            let Some(place) = self.head(lane) else { continue };
            self.require_chunk(place.chunk, self.next_chunks(&due))?;
            let item = self.item_at(place)?;
            let failed_here = item.history.as_ref().and_then(|history| history.failed_on)
                == asker.member.identity.replica.map(|replica| replica.index);
            if !is_due(item.due(), self.now) {
                let due = item.due();
                self.ledger.lanes.entry(lane).or_default().due = due;
            } else if !(failed_here && others_are_short) {
                return Ok(Some(place));
            }
        }
        Ok(revoked.or(self.head(Lane::FRESH).filter(|_| self.ledger.room_for_results() != Some(0))))
    }

    /// The first few chunks of these lanes, the heads first.
    fn next_chunks(&self, lanes: &[Lane]) -> impl Iterator<Item = ChunkId> {
        let nth = move |lane: Lane, n: u64| {
            let queue = self.ledger.lane(lane);
            (queue.head + n < queue.tail).then_some(ChunkId { lane, number: queue.head + n })
        };
        (0..16).flat_map(move |n| lanes.iter().filter_map(move |lane| nth(*lane, n)))
    }
}

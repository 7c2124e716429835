//! Items going out: retries that are due, then the rest in the order accepted.
//!
//! Free workers are served first, in all pods. Only then do pods get the items that they will want next.

use super::rate::Unscheduled;
use super::streaks::BestStreak;
use super::supply::Supply;
use super::txn::Txn;
use super::*;
use crate::job::MAX_CLAIMS;
use crate::job::timing::RATE_HORIZON;

/// Bounds the ledger's size, which has an entry for each pinned chunk and each granted item that is revoked.
const MAX_REFERENCES: usize = 12_288;

/// A consumer that asks for items.
struct Asker {
    member: MemberRecord,
    demand: Demand,
    /// Its claims that have not started.
    prefetch: usize,
    /// Those of them that this commit has granted.
    granted: usize,
    /// How high `prefetch` may go in the present sweep.
    target: usize,
    slowed: bool,
    /// Whether it may have an item's last attempt.
    trusted: bool,
}

/// What limits all grants of one commit.
struct Limits {
    supply: Supply,
    /// How many more attempts the permits and the rate limit allow.
    attempts: u64,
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
        let room_under_permits = self.room_under_permits();
        let mut limits = self.limits(askers.len(), room_under_permits);
        askers.sort_by_key(|asker| (asker.member.claims.len(), asker.member.granted_at));

        askers.iter_mut().for_each(|asker| asker.target = asker.demand.free as usize);
        self.share_out(&mut askers, &mut limits)?;
        if room_under_permits.is_none() && !limits.supply.is_scarce {
            let batch = self.ledger.settings.batch_size() as usize;
            for asker in askers.iter_mut().filter(|asker| !asker.slowed) {
                let in_work = asker.member.claims.len() - asker.prefetch;
                let wanted = asker.demand.free as usize + asker.demand.ahead as usize;
                asker.target = wanted.min(limits.fair_share.saturating_sub(in_work)) / batch * batch;
            }
            self.share_out(&mut askers, &mut limits)?;
        }
        askers.retain(|asker| asker.granted > 0);
        self.schedule_starts(askers);
        Ok(())
    }

    fn schedule_starts(&mut self, mut askers: Vec<Asker>) {
        if self.ledger.settings.rate_limit.is_none() {
            return;
        }
        let lead = |id| self.view.report(id).and_then(|report| report.pacing).unwrap_or_default().lead;
        let mut unscheduled: Vec<Unscheduled> = (askers.iter_mut())
            .map(|Asker { member, demand, granted, .. }| Unscheduled {
                lead: lead(member.identity.id),
                member,
                new_claims: *granted,
                demand: *demand,
            })
            .collect();
        self.ledger.give_out_start_times(self.now, &mut unscheduled);
        askers.into_iter().for_each(|asker| self.write_member(asker.member));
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
            // It could be granted nothing, and any change to it must wait for the next commit.
            if !self.has_room_for(&member) {
                continue;
            }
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
                askers.push(Asker { member, demand, prefetch, granted: 0, target: 0, slowed, trusted });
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

    /// How many more attempts may start, while some are in work that started under earlier settings. Those may hold no
    /// permit of the present semaphore.
    fn room_under_permits(&self) -> Option<u64> {
        let (epoch, settings) = (self.ledger.epoch, &self.ledger.settings);
        let is_old = |member: &MemberRecord| member.claims.values().next().is_some_and(|claim| claim.epoch != epoch);
        let permits = settings.permits.filter(|_| self.consumers().any(is_old))?;
        let attempts = |member: &MemberRecord| {
            let unstarted = member.unstarted().count() as u64;
            let batches =
                self.view.report(member.identity.id).and_then(|report| report.batches).map_or(u64::MAX, u64::from);
            (member.claims.len() as u64 - unstarted).min(batches) + unstarted.div_ceil(settings.batch_size())
        };
        Some(u64::from(permits).saturating_sub(self.consumers().map(attempts).sum()))
    }

    fn limits(&self, askers: usize, room_under_permits: Option<u64>) -> Limits {
        let ledger = &self.ledger;
        let result_share = ledger.room_for_results().map(|room| (room / askers.max(1) as u64).max(1));
        let fitting = result_share.map_or(u64::MAX, |share| share / ledger.results.usual_bytes.max(1));
        Limits {
            supply: ledger.supply(self.now),
            attempts: ledger.start_times_within(self.now, RATE_HORIZON).min(room_under_permits.unwrap_or(u64::MAX)),
            fair_share: ledger.counts.depth().div_ceil(askers.max(1) as u64).min(fitting) as usize,
            result_share,
        }
    }

    /// Tops each asker up to its target: first with an even share of what there is, and then with what is left.
    fn share_out(&mut self, askers: &mut [Asker], limits: &mut Limits) -> Result<(), Gap> {
        for first_sweep in [true, false] {
            let mut short: Vec<&mut Asker> = askers.iter_mut().filter(|asker| asker.prefetch < asker.target).collect();
            let others_are_short = first_sweep && short.len() > 1;
            let count = short.len();
            for (served, asker) in short.iter_mut().enumerate() {
                let batch = self.ledger.settings.batch_size();
                let available = limits.supply.total().min(limits.attempts.saturating_mul(batch));
                let sharers = if first_sweep { (count - served) as u64 } else { 1 };
                let share = available.div_ceil(sharers).next_multiple_of(batch).min(available) as usize;
                asker.member.result_limit = limits.result_share.map(|share| asker.member.result_bytes + share);
                let granted = self.top_up(asker, share, &mut limits.supply, others_are_short)?;
                limits.attempts -= (granted as u64).div_ceil(batch);
            }
        }
        Ok(())
    }

    fn top_up(
        &mut self,
        asker: &mut Asker,
        most: usize,
        supply: &mut Supply,
        others_are_short: bool,
    ) -> Result<usize, Gap> {
        // An earlier grant of this commit may have given another member items to prefetch.
        if most == 0 || self.would_overtake(&asker.member, asker.demand) {
            return Ok(0);
        }
        let held = asker.member.claims.len();
        let most = (most.min(asker.target - asker.prefetch))
            .min((2 * MAX_CLAIMS).saturating_sub(held))
            .min(self.room_for_claims().saturating_sub(held));
        let mut granted = 0;
        while granted < most
            && self.has_room_for(&asker.member)
            && let Some(place) = self.take_next(asker, supply, others_are_short)?
        {
            asker.member.last_serial += 1;
            asker
                .member
                .claims
                .insert(asker.member.last_serial, Claim { place, epoch: self.ledger.epoch, start_at: None });
            self.ledger.granted += 1;
            asker.prefetch += 1;
            granted += 1;
        }
        if granted > 0 {
            asker.granted += granted;
            asker.member.granted_at = self.now;
            if let Some(streak) = asker.member.streak.as_mut().filter(|_| asker.slowed) {
                streak.pause(self.now);
            }
            self.write_member(asker.member.clone());
        }
        Ok(granted)
    }

    fn take_next(&mut self, asker: &Asker, supply: &mut Supply, others_are_short: bool) -> Result<Option<Place>, Gap> {
        let is_suspect = |place: &Place| place.chunk.lane == Lane::Suspect;
        // A member with a suspect holds nothing else, so its first claim tells.
        if asker.member.claims.values().next().is_some_and(|claim| is_suspect(&claim.place)) {
            return Ok(None);
        }
        let suspect = self.ledger.revoked.last().copied().filter(is_suspect).or(self.head(Lane::Suspect));
        let next = match suspect {
            // Busy members get nothing new, so that one of them soon has its pod to spare.
            Some(suspect) => (asker.member.claims.is_empty() && asker.demand.free > 0).then_some(suspect),
            None => self.choose(asker, supply, others_are_short)?,
        };
        let Some(place) = next else { return Ok(None) };
        let was_revoked = self.ledger.revoked.remove(&place);
        if !was_revoked {
            self.dequeue(place)?;
        }
        let kind = match (place.is_redelivery(), was_revoked) {
            (true, _) => &mut supply.retries,
            (false, true) => &mut supply.given_back,
            (false, false) => &mut supply.fresh,
        };
        self.underflow.subtract(kind, 1);
        Ok(next)
    }

    fn choose(&mut self, asker: &Asker, supply: &mut Supply, others_are_short: bool) -> Result<Option<Place>, Gap> {
        let max_attempts = self.ledger.settings.retry.max_attempts;
        let may_have = |lane: Lane| asker.trusted || !lane.may_be_last_attempt(max_attempts);
        let revoked = self.ledger.revoked.iter().copied().find(|place| may_have(place.chunk.lane));
        let revoked = revoked.filter(|place| place.is_redelivery() || supply.given_back > 0);
        let references = self.ledger.pins.len() + self.ledger.revoked.len() + self.ledger.granted as usize;
        if references >= MAX_REFERENCES || revoked.is_some_and(Place::is_redelivery) {
            return Ok(revoked);
        }
        let due: Vec<Lane> =
            self.ledger.due_lanes(self.now).map(|(lane, _)| lane).filter(|lane| may_have(*lane)).collect();
        for &lane in &due {
            let Some(place) = self.head(lane) else { continue };
            self.require_chunk(place.chunk, self.next_chunks(&due))?;
            let item = self.item_at(place)?;
            let failed_here = item.history.as_ref().and_then(|history| history.failed_on)
                == asker.member.identity.replica.map(|replica| replica.index);
            if !is_due(item.due(), self.now) {
                let due = item.due();
                let queue = self.ledger.lanes.entry(lane).or_default();
                queue.due = due;
                self.underflow.subtract(&mut supply.retries, queue.items);
            } else if !(failed_here && others_are_short) {
                return Ok(Some(place));
            }
        }
        if let Some((place, awaited)) = revoked.zip(supply.awaited) {
            self.require_chunk(place.chunk, std::iter::empty())?;
            return Ok((self.item_at(place)?.id == awaited).then_some(place));
        }
        Ok(revoked.or(self.head(Lane::Fresh).filter(|_| supply.fresh > 0)))
    }

    /// The first few chunks of these lanes, the heads first.
    fn next_chunks(&self, lanes: &[Lane]) -> impl Iterator<Item = ChunkId> {
        let nth = move |lane: Lane, n: u64| {
            let queue = self.ledger.lane(lane);
            (queue.head + n < queue.tail).then_some(ChunkId { lane, number: queue.head + n })
        };
        (0..64).flat_map(move |n| lanes.iter().filter_map(move |lane| nth(*lane, n)))
    }
}

use super::{LEASE_SUFFIX, Semaphore};
use crate::recipes::Result;
use crate::recipes::line::{self, Entry};
use crate::recipes::read::{self, Read};

/// Who holds a [`Semaphore`] and who waits for it, by [owner](crate::recipes::Config::owner).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// How many permits there are.
    pub limit: u32,
    /// One entry for each permit that is held, oldest first.
    pub holders: Vec<String>,
    /// First in line first.
    pub waiters: Vec<String>,
}

impl Semaphore {
    /// Looks at the semaphore without joining it. Whoever leaves during the call may be left out.
    pub async fn inspect(&self) -> Result<Occupancy> {
        let mut reads = self.supply_reads();
        reads.push(Read::Children(&self.locks));
        let mut results = self.session.retry(|| read::all(&self.session, &reads)).await?;
        let waiters = read::children(results.pop())?;
        let (leases, limit) = self.leases_and_limit(results)?;
        let (waiters, mut leases) = tokio::try_join!(
            line::entries(&self.session, &self.locks, waiters),
            line::entries(&self.session, &self.leases, leases)
        )?;
        if leases.len() > limit.permits as usize
            && let Some(first) = waiters.first()
        {
            leases.pop_if(|newest| is_early(newest, first));
        }
        let owners = |entries: Vec<Entry>| entries.into_iter().map(|entry| entry.owner).collect();
        Ok(Occupancy { limit: limit.permits, holders: owners(leases), waiters: owners(waiters) })
    }
}

/// A Curator client creates its lease as soon as it is first in line, and then waits for room.
fn is_early(lease: &Entry, first_in_line: &Entry) -> bool {
    !lease.name.ends_with(LEASE_SUFFIX)
        && lease.stat.ephemeral_owner == first_in_line.stat.ephemeral_owner
        && lease.stat.czxid > first_in_line.stat.czxid
}

//! Finding the oldest unclaimed entry without listing the queue each time.

use std::time::Duration;

use tracing::warn;

use super::Queue;
use super::backlog::{Backlog, PROBES};
use super::claim::{Attempt, Claim};
use crate::recipes::read::{self, Read};
use crate::recipes::{Change, Result, watch, within};

/// Keeps that read small, however many entries are claimed.
const MAX_CLAIMED_PROBES: usize = 100;

impl Queue {
    /// Waits for an entry, and claims it.
    pub async fn take(&self) -> Result<Claim> {
        loop {
            match self.claim_oldest().await? {
                Ok(claim) => return Ok(claim),
                Err(change) => change.await,
            }
        }
    }

    /// Claims an entry only if one is unclaimed.
    pub async fn try_take(&self) -> Result<Option<Claim>> {
        self.session.catch_up().await?;
        Ok(self.claim_oldest().await?.ok())
    }

    /// Waits for an entry, and gives `None` once the time is up. With no time at all, it tries once.
    pub async fn take_timeout(&self, timeout: Duration) -> Result<Option<Claim>> {
        within(timeout, self.take(), self.try_take()).await
    }

    /// A claim, or when to try again.
    async fn claim_oldest(&self) -> Result<Result<Claim, Change>> {
        self.create_directories().await?;
        let backlog = &mut *self.backlog.lock().await;
        let mut candidates = self.probe(backlog).await?;
        loop {
            for name in candidates {
                match Claim::attempt(self, &name).await? {
                    Attempt::Won(claim) => return Ok(Ok(claim)),
                    Attempt::Lost => {}
                    Attempt::Malformed => {
                        warn!(entry = self.entry_path(&name), "skipping an entry that is not in Curator's format");
                        backlog.names.remove(&name);
                        backlog.malformed.insert(name);
                    }
                }
            }
            let ((entries, entries_changed), (claims, claims_changed)) = tokio::try_join!(
                watch::children(&self.session, &self.path),
                watch::children(&self.session, &self.lock_path)
            )?;
            backlog.replace(entries);
            candidates = backlog.unclaimed(usize::MAX, claims);
            if candidates.is_empty() {
                return Ok(Err(entries_changed.or(claims_changed)));
            }
        }
    }

    /// Which of the oldest entries still exist and are unclaimed. A read is far cheaper than a claim that fails.
    async fn probe(&self, backlog: &mut Backlog) -> Result<Vec<String>> {
        let oldest: Vec<_> =
            backlog.names.iter().take(PROBES + backlog.claimed.min(MAX_CLAIMED_PROBES)).cloned().collect();
        if oldest.is_empty() {
            return Ok(oldest);
        }
        let paths: Vec<_> = oldest.iter().map(|name| self.entry_path(name)).collect();
        let dirs = std::iter::once(&*self.lock_path).chain(paths.iter().map(String::as_str));
        let reads: Vec<_> = dirs.map(Read::Children).collect();
        let mut results = self.session.retry(|| read::all(&self.session, &reads)).await?.into_iter();
        let claims = read::children(results.next())?;
        let mut remaining = 0;
        for (name, result) in oldest.iter().zip(results) {
            if read::exists(result)? {
                remaining += 1;
            } else {
                backlog.names.remove(name);
            }
        }
        Ok(backlog.unclaimed(remaining, claims))
    }
}

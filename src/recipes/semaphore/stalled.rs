//! Passing over a first waiter that does not take a free permit, because it is dead, frozen or cut off.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Semaphore, Supply};
use crate::recipes::error::found;
use crate::recipes::line::{self, Ticket, View};
use crate::recipes::{Result, Session, path, watch};

/// Those further back look less often, so that a long line costs no more reads than a short one.
const PLACES_PER_INTERVAL: u32 = 8;

impl Semaphore {
    /// Waits to be first, and looks at the head of the line now and then meanwhile.
    pub(super) async fn wait_impatiently(&self, ticket: &Ticket, mut view: View, patience: Duration) -> Result<Supply> {
        let mut idle_head: Option<(String, Instant)> = None;
        loop {
            let supply = self.supply(view.reads)?;
            let (Some(head), Some(predecessor)) = (view.first, view.predecessor) else { return Ok(supply) };
            let since =
                idle_head.take().filter(|(earlier, _)| *earlier == head).map_or_else(Instant::now, |(_, since)| since);
            if supply.free() > 0 && since.elapsed() >= patience {
                self.pass_over(&head).await?;
            } else if supply.free() > 0 {
                idle_head = Some((head, since));
            }
            if let Some(change) = watch::existing(&self.session, &predecessor).await? {
                let _ = timeout(patience / 2 * (1 + view.ahead as u32 / PLACES_PER_INTERVAL), change).await;
            }
            view = ticket.look(&self.supply_reads()).await?;
        }
    }

    /// Our grants delete their own place in line, so one that comes late fails. Curator's do not, and keep their place.
    async fn pass_over(&self, waiter: &str) -> Result<()> {
        let session = &self.session;
        let owner = session.retry(|| session.client().check_stat(waiter)).await?.map(|stat| stat.ephemeral_owner);
        if owner.is_some() && owner == line::id(path::name(waiter)).map(Session::issuer) {
            found(session.retry(|| session.client().delete(waiter, None)).await)?;
        }
        Ok(())
    }
}

//! Passing over a first waiter that does not move although it could, because it is dead, frozen or cut off.
//!
//! That is safe only in a line whose waiters delete their own node in the write that uses their turn.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use zookeeper_client::MultiReadResult;

use super::{Ticket, View};
use crate::recipes::error::found;
use crate::recipes::read::Read;
use crate::recipes::{Result, Session, path, watch};

/// Those further back look less often, so that a long line costs no more reads than a short one.
const PLACES_PER_INTERVAL: u32 = 8;

impl Ticket {
    /// Waits to be first, and looks at the head of the line now and then meanwhile. `look` makes sense of what `also`
    /// has read, and says for how long the first waiter may stand still, unless it cannot move. Returns what it made of the
    /// last look.
    pub async fn wait_passing_over_stalled<T>(
        &self,
        mut view: View,
        also: &[Read<'_>],
        interval: Duration,
        mut look: impl FnMut(Vec<MultiReadResult>) -> Result<(T, Option<Duration>)>,
    ) -> Result<T> {
        let session = &self.node.session;
        let mut idle_head: Option<(String, Instant)> = None;
        loop {
            let (seen, patience) = look(view.reads)?;
            let (Some(head), Some(predecessor)) = (view.first, view.predecessor) else { return Ok(seen) };
            let since =
                idle_head.take().filter(|(earlier, _)| *earlier == head).map_or_else(Instant::now, |(_, since)| since);
            if patience.is_some_and(|patience| since.elapsed() >= patience) {
                pass_over(session, &head).await?;
            } else if patience.is_some() {
                idle_head = Some((head, since));
            }
            if let Some(change) = watch::existing(session, &predecessor).await? {
                let _ = timeout(interval * (1 + view.ahead as u32 / PLACES_PER_INTERVAL), change).await;
            }
            view = self.look(also).await?;
        }
    }
}

/// Curator's waiters would not notice that their node is gone, so they keep their place.
async fn pass_over(session: &Session, waiter: &str) -> Result<()> {
    let owner = session.retry(|| session.backend().check_stat(waiter)).await?.map(|stat| stat.ephemeral_owner);
    if owner.is_some() && owner == super::id(path::name(waiter)).map(Session::issuer) {
        found(session.retry(|| session.backend().delete(waiter)).await)?;
    }
    Ok(())
}

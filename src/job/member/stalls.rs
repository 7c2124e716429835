//! Finds the consumers that leave their grants unused, by this process's own clock.

use std::collections::HashMap;

use tokio::time::Instant;

use crate::job::ledger::{MemberId, View};
use crate::job::timing::STALLED;

/// For each consumer, the claim that it was to start next, and since when.
#[derive(Default)]
pub struct Stalls(HashMap<MemberId, (u64, Instant)>);

impl Stalls {
    /// Takes in a view with all consumers, and names those that have stalled.
    pub fn observe(&mut self, view: &View, now: Instant) -> Vec<MemberId> {
        let next = |id: &MemberId| {
            let serial = view.member(*id)?.next_to_start(view.report(*id)?)?;
            Some((*id, self.0.get(id).copied().filter(|(earlier, _)| *earlier == serial).unwrap_or((serial, now))))
        };
        self.0 = view.consumers.iter().filter_map(next).collect();
        self.0.iter().filter(|(_, (_, since))| now - *since >= STALLED).map(|(id, _)| *id).collect()
    }
}

//! A clock that stands still while a slow reader holds up a command's output.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A shorter write counts as the command's own time, or one that prints without end would never time out.
const SHORTEST_STALL: Duration = Duration::from_millis(10);

#[derive(Clone, Default)]
pub struct Stalls(Arc<Mutex<Tally>>);

#[derive(Default)]
struct Tally {
    past: Duration,
    writers: usize,
    since: Option<Instant>,
}

impl Tally {
    fn total(&self) -> Duration {
        let current = self.since.map(|since| since.elapsed()).filter(|length| *length >= SHORTEST_STALL);
        self.past + current.unwrap_or_default()
    }
}

struct Write<'a>(&'a Mutex<Tally>);

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let mut tally = self.0.lock();
        tally.writers -= 1;
        if tally.writers == 0 {
            (tally.past, tally.since) = (tally.total(), None);
        }
    }
}

impl Stalls {
    pub async fn during<T>(&self, write: impl Future<Output = T>) -> T {
        let _write = {
            let mut tally = self.0.lock();
            tally.writers += 1;
            tally.since.get_or_insert_with(Instant::now);
            Write(&self.0)
        };
        write.await
    }

    pub fn total(&self) -> Duration {
        self.0.lock().total()
    }

    /// Sleeps for `length`, not counting stalls.
    pub async fn sleep(&self, length: Duration) {
        let (began, before) = (Instant::now(), self.total());
        let counted = || began.elapsed().saturating_sub(self.total().saturating_sub(before));
        while let Some(left) = length.checked_sub(counted()) {
            sleep(left.max(SHORTEST_STALL)).await;
        }
    }
}

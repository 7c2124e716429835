//! Keeps a fast job from flooding its log, and leaves a slow one's log whole.

use std::time::Duration;

use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(5);
const LINES: u32 = 100;

#[derive(Default)]
pub struct Throttle {
    since: Option<Instant>,
    lines: u32,
}

impl Throttle {
    pub fn allows(&mut self) -> bool {
        if self.since.is_none_or(|since| since.elapsed() >= WINDOW) {
            (self.since, self.lines) = (Some(Instant::now()), 0);
        }
        self.lines = self.lines.saturating_add(1);
        self.lines <= LINES
    }
}

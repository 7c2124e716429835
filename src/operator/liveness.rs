//! Whether the operator still hears from the API server. If not, a restart gives it new connections.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// The time of the last answer. An operator that stands by watches nothing, and has none.
#[derive(Default)]
pub struct Liveness(Mutex<Option<Instant>>);

impl Liveness {
    pub fn note_answer(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn is_alive(&self) -> bool {
        self.0.lock().is_none_or(|answered| answered.elapsed() < SILENCE_LIMIT)
    }
}

//! The items that are out with this pod's worker, and how long it is safe to work on them.
//!
//! The worker hears a deadline several times a second and stops its commands when that passes. While nothing is out
//! the deadline stays half a trust window ahead. Items are handed out only with at least that much trust left, so every
//! deadline that the worker has heard is early enough for them too.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::recipes::Session;

pub struct Held {
    claims: BTreeMap<u64, Out>,
    pub lead: Duration,
}

struct Out {
    since: Instant,
    /// The trust in the session whose permit covers the item.
    trust: watch::Receiver<Instant>,
}

impl Default for Held {
    fn default() -> Self {
        Self { claims: BTreeMap::new(), lead: Duration::from_secs(60) }
    }
}

impl Held {
    pub fn begin_session(&mut self, session: &Session) {
        self.lead = session.trust_window() / 2;
    }

    /// Records claims as out, unless the session has too little trust left.
    pub fn hand_out(&mut self, serials: impl Iterator<Item = u64>, session: &Session) -> bool {
        let (trust, since) = (session.trust(), Instant::now());
        let safe = *trust.borrow() >= since + self.lead;
        if safe {
            self.claims.extend(serials.map(|serial| (serial, Out { since, trust: trust.clone() })));
        }
        safe
    }

    pub fn remove(&mut self, serial: u64) -> bool {
        self.claims.remove(&serial).is_some()
    }

    pub fn safe_until(&self) -> Instant {
        self.claims.values().map(|out| *out.trust.borrow()).min().unwrap_or_else(|| Instant::now() + self.lead)
    }

    pub fn ages(&self) -> impl Iterator<Item = (u64, Duration)> {
        self.claims.iter().map(|(serial, out)| (*serial, out.since.elapsed()))
    }
}

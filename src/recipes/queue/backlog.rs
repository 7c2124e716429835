//! A consumer's memory of the entries that it has listed.

use std::collections::{BTreeSet, HashSet};

pub const ITEM_PREFIX: &str = "queue-";
/// How many of the oldest unclaimed entries one read checks on. If others took them all, the queue is listed again.
pub const PROBES: usize = 12;

/// The entries of the last listing that are not known to be gone. Any others are younger.
#[derive(Debug, Default)]
pub struct Backlog {
    pub names: BTreeSet<String>,
    pub malformed: HashSet<String>,
    /// How many were claimed at the last look.
    pub claimed: usize,
}

impl Backlog {
    pub fn replace(&mut self, listing: Vec<String>) {
        self.names = listing.into_iter().filter(|name| name.starts_with(ITEM_PREFIX)).collect();
        self.malformed.retain(|name| self.names.remove(name));
    }

    /// The first few unclaimed entries among the `among` oldest.
    pub fn unclaimed(&mut self, among: usize, claims: Vec<String>) -> Vec<String> {
        let claims: HashSet<_> = claims.into_iter().filter(|name| self.names.contains(name)).collect();
        self.claimed = claims.len();
        self.names.iter().take(among).filter(|&name| !claims.contains(name)).take(PROBES).cloned().collect()
    }
}

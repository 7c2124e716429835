//! What a commit is planned from, and what it writes.

use std::collections::HashMap;

use super::lane::Lane;
use super::member::{MemberRecord, Report};
use super::member_id::MemberId;
use super::records::{Key, Ledger, Node, PAGE_CHUNKS};

/// The ledger, and those of the other records that have been read. `None` is a record known to be absent.
#[derive(Clone, Debug)]
pub struct View {
    pub ledger: Ledger,
    pub nodes: HashMap<Key, Option<Node>>,
    /// The consumers to settle and to grant to. It is all of them under the mutex, and may be none in a dry run.
    pub consumers: Vec<MemberId>,
    /// For each record that a plan has asked for, the round of reads that brought it, from 1.
    rounds: HashMap<Key, u8>,
    last_round: u8,
}

/// Why no plan could be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Load these records and plan again.
    Unread(Vec<Key>),
    /// The ledger points at a record that is not there. Without the mutex, that only means the view is old.
    Absent(Key),
    /// The committing member lost its session so long ago that its record has been deleted.
    Forgotten,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Key, Node),
    Set(Key, Node),
    Delete(Key),
}

impl View {
    pub fn of(ledger: Ledger) -> Self {
        Self { ledger, nodes: HashMap::new(), consumers: Vec::new(), rounds: HashMap::new(), last_round: 0 }
    }

    /// Takes in the records that a plan has asked for.
    pub fn add_round(&mut self, nodes: impl IntoIterator<Item = (Key, Option<Node>)>) {
        self.last_round = self.last_round.saturating_add(1);
        for (key, node) in nodes {
            self.rounds.insert(key.clone(), self.last_round);
            self.nodes.insert(key, node);
        }
    }

    pub fn round_of(&self, key: &Key) -> u8 {
        self.rounds.get(key).copied().unwrap_or(0)
    }

    /// For a new plan, which gets the records that are here for nothing.
    pub fn restart_rounds(&mut self) {
        (self.rounds, self.last_round) = (HashMap::new(), 0);
    }

    pub fn member(&self, id: MemberId) -> Option<&MemberRecord> {
        if let Some(Some(Node::Member(member))) = self.nodes.get(&Key::Member(id)) { Some(member) } else { None }
    }

    pub fn report(&self, id: MemberId) -> Option<&Report> {
        if let Some(Some(Node::Report(report))) = self.nodes.get(&Key::Report(id)) { Some(report) } else { None }
    }

    /// Moves to a newer view. Of the older records, it keeps those that `keep` names, and those that never change and
    /// that a grant may still need.
    pub fn advance(&mut self, newer: Self, keep: impl Fn(&Key) -> bool) {
        let ledger = &newer.ledger;
        self.nodes.retain(|key, node| match key {
            Key::Chunk(id) => node.is_some() && !id.lane.is_indexed() && id.number >= ledger.lane(id.lane).head,
            Key::Page(page) => node.is_some() && *page >= ledger.lane(Lane::Fresh).head / PAGE_CHUNKS,
            _ => keep(key),
        });
        self.nodes.extend(newer.nodes);
        (self.ledger, self.consumers) = (newer.ledger, newer.consumers);
    }

    /// Takes in a stored plan. Items that it wrote are not kept, or a producer's memory would grow with the buffer.
    pub fn apply(&mut self, ledger: Ledger, writes: Vec<Write>, keep: impl Fn(&Key) -> bool) {
        for write in writes {
            match write {
                Write::Create(key, node) | Write::Set(key, node) if keep(&key) => self.nodes.insert(key, Some(node)),
                Write::Create(key, _) | Write::Set(key, _) | Write::Delete(key) => self.nodes.remove(&key),
            };
        }
        self.advance(Self::of(ledger), keep);
    }
}

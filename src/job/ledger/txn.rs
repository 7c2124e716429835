//! One commit in the making: reads fall through to the view, and writes collect on top of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::*;
use crate::job::NoticeKind;

/// A commit stops growing here, which is with its third item of the largest size. The ledger and the journal then
/// still fit ZooKeeper's 1 MiB request.
const BUDGET: usize = 528 * 1024;
/// The path, ACL and framing of one operation, at most.
pub(super) const OPERATION_BYTES: usize = 400;
const NOTICES_PER_KIND: usize = 6;

/// The ledger, and those of the other records that have been read. `None` is a record known to be absent.
#[derive(Clone, Debug)]
pub struct View {
    pub ledger: Ledger,
    pub nodes: HashMap<Key, Option<Node>>,
}

/// Why no plan could be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Load these records and plan again.
    Unread(Vec<Key>),
    /// The ledger points at a record that is not there. Without the mutex, that only means the view is old.
    Absent(Key),
    /// The actor was lost so long ago that its record is gone.
    Forgotten,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Key, Node),
    Set(Key, Node),
    Delete(Key),
}

impl View {
    /// Moves to a newer ledger. Of the records, it keeps the unclaimed items, which never change, and those that
    /// `keep` names.
    pub fn advance(&mut self, ledger: Ledger, keep: impl Fn(&Key) -> bool) {
        self.nodes.retain(|key, node| match key {
            Key::Chunk(chunk) => node.is_some() && *chunk >= ledger.head.chunk,
            Key::Retry(lane, position) => {
                node.is_some() && ledger.lanes.get(lane).is_some_and(|span| *position >= span.head)
            }
            _ => keep(key),
        });
        self.ledger = ledger;
    }

    /// Takes in a stored plan. Items that it wrote are not kept, or a producer's memory would grow with the buffer.
    pub fn apply(&mut self, ledger: Ledger, writes: Vec<Write>) {
        for write in writes {
            match write {
                Write::Create(Key::Chunk(_) | Key::Retry(..) | Key::Dead(_), _) => None,
                Write::Create(key, node) | Write::Set(key, node) => self.nodes.insert(key, Some(node)),
                Write::Delete(key) => self.nodes.remove(&key),
            };
        }
        self.advance(ledger, |key| matches!(key, Key::Member(_) | Key::Cursor(_)));
    }
}

struct Change {
    existed: bool,
    node: Option<Node>,
}

pub(super) struct Txn<'a> {
    view: &'a View,
    changes: BTreeMap<Key, Change>,
    spent: usize,
    notices: Vec<Notice>,
    pub actor: Option<&'a Actor<'a>>,
    pub now: u64,
    pub ledger: Ledger,
    /// The actor's record.
    pub me: Option<MemberRecord>,
    /// Claims held after the answers and before the first new claim.
    pub carried: Option<usize>,
    /// A put is waiting, and later ones must not overtake it.
    pub puts_blocked: bool,
    pub starved: usize,
    pub next_due: Option<u64>,
}

impl<'a> Txn<'a> {
    pub fn new(view: &'a View, context: &'a Context<'a>) -> Self {
        Self {
            view,
            changes: BTreeMap::new(),
            spent: 0,
            notices: Vec::new(),
            actor: context.actor.as_ref(),
            now: context.now,
            ledger: view.ledger.clone(),
            me: None,
            carried: None,
            puts_blocked: false,
            starved: 0,
            next_due: None,
        }
    }

    /// Bytes that this commit may still write.
    pub fn room(&self) -> usize {
        BUDGET.saturating_sub(self.spent)
    }

    fn known(&self, key: &Key) -> Option<Option<&Node>> {
        self.changes.get(key).map(|change| &change.node).or_else(|| self.view.nodes.get(key)).map(Option::as_ref)
    }

    pub fn is_read(&self, key: &Key) -> bool {
        self.known(key).is_some()
    }

    /// Asks for all of these records at once, which saves a round trip for each.
    pub fn require(&self, keys: impl IntoIterator<Item = Key>) -> Result<(), Gap> {
        let mut unread: Vec<Key> = keys.into_iter().filter(|key| !self.is_read(key)).collect();
        unread.sort();
        unread.dedup();
        if unread.is_empty() { Ok(()) } else { Err(Gap::Unread(unread)) }
    }

    pub fn get(&self, key: Key) -> Result<Option<&Node>, Gap> {
        self.known(&key).ok_or_else(|| Gap::Unread(vec![key]))
    }

    pub fn chunk(&self, number: u64) -> Result<Arc<Chunk>, Gap> {
        match self.get(Key::Chunk(number))? {
            Some(Node::Chunk(chunk)) => Ok(Arc::clone(chunk)),
            _ => Err(Gap::Absent(Key::Chunk(number))),
        }
    }

    pub fn parked(&self, key: Key) -> Result<Option<&Parked>, Gap> {
        Ok(if let Some(Node::Parked(item)) = self.get(key)? { Some(item) } else { None })
    }

    pub fn member(&self, key: Key) -> Result<Option<&MemberRecord>, Gap> {
        Ok(if let Some(Node::Member(member)) = self.get(key)? { Some(member) } else { None })
    }

    pub fn journal(&self) -> Result<Journal, Gap> {
        Ok(if let Some(Node::Journal(journal)) = self.get(Key::Journal)? {
            journal.clone()
        } else {
            Journal::default()
        })
    }

    /// Writes a record. One that was not read must be new.
    pub fn write(&mut self, key: Key, node: Node) {
        let data = match &node {
            Node::Chunk(chunk) => chunk.items.iter().map(|item| item.len() + 3).sum(),
            Node::Parked(item) => item.data.len() + item.last_failure.as_ref().map_or(0, |_| 2 * Failure::MAX_STDERR),
            Node::Member(member) => 32 * member.claims.len(),
            Node::Cursor(cursor) => 20 * cursor.marks.len(),
            Node::Journal(_) | Node::Marker => 0,
        };
        self.spent += OPERATION_BYTES + data;
        let existed = matches!(self.view.nodes.get(&key), Some(Some(_)));
        self.changes.entry(key).or_insert(Change { existed, node: None }).node = Some(node);
    }

    /// Deletes a record. One that was not read must exist.
    pub fn delete(&mut self, key: Key) {
        self.spent += OPERATION_BYTES;
        let existed = !matches!(self.view.nodes.get(&key), Some(None));
        self.changes.entry(key).or_insert(Change { existed, node: None }).node = None;
    }

    pub fn notice(&mut self, kind: NoticeKind, message: String) -> Result<(), Gap> {
        let pod = self.actor.map(|actor| actor.identity.pod.clone()).unwrap_or_default();
        self.notice_of(pod, kind, message)
    }

    pub fn notice_of(&mut self, pod: String, kind: NoticeKind, message: String) -> Result<(), Gap> {
        let mut journal = self.journal()?;
        let number = journal.notices.last().map_or(1, |last| last.number + 1);
        // Kept by kind, so that a flood of failures pushes out no rarer notice.
        let same: Vec<usize> = (0..journal.notices.len()).filter(|&at| journal.notices[at].kind == kind).collect();
        if same.len() >= NOTICES_PER_KIND {
            journal.notices.remove(same[0]);
        }
        let notice = Notice { number, at: self.now, kind, pod, message };
        self.notices.push(notice.clone());
        journal.notices.push(notice);
        self.write(Key::Journal, Node::Journal(journal));
        Ok(())
    }

    pub fn finish(mut self, replies: Vec<Reply>) -> Plan {
        let changed = self.ledger != self.view.ledger || !self.changes.is_empty();
        let (mut commit, mut claims) = (0, 0);
        if let Some(mut me) = self.me.take() {
            me.commit += u64::from(changed);
            (commit, claims) = (me.commit, me.claims.len());
            if changed {
                self.write(Key::Member(me.identity.id), Node::Member(me));
            }
        }
        let mut writes = Vec::with_capacity(self.changes.len());
        for (key, change) in self.changes {
            match (change.existed, change.node) {
                // Only a new node takes the new session as its owner.
                (true, Some(node)) if matches!(key, Key::Alive(_)) => {
                    writes.extend([Write::Delete(key.clone()), Write::Create(key, node)]);
                }
                (true, Some(node)) => writes.push(Write::Set(key, node)),
                (false, Some(node)) => writes.push(Write::Create(key, node)),
                (true, None) => writes.push(Write::Delete(key)),
                (false, None) => {}
            }
        }
        let Self { ledger, notices, starved, next_due, .. } = self;
        Plan { ledger, writes, replies, notices, changed, commit, claims, starved, next_due }
    }
}

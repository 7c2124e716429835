//! One commit in the making: reads fall through to the view, and writes collect on top of it.

use std::collections::BTreeMap;

use super::*;
use crate::job::{COMMIT_ITEM_BYTES, Notice, NoticeKind};

/// Settling stops here, so that it cannot crowd out the puts.
const SETTLING_BYTES: usize = 256 * 1024;
/// Grants stop here. One more member's record and a full journal then still fit ZooKeeper's request of 1 MiB.
const COMMIT_BYTES: usize = 820 * 1024;
/// The path, ACL and framing of one operation, at most.
const OPERATION_BYTES: usize = 400;
/// One entry that names an item or a chunk, at most.
const REFERENCE_BYTES: usize = 24;
/// The same with a start time.
const CLAIM_BYTES: usize = REFERENCE_BYTES + 10;
const KEY_BYTES: usize = 32;
const NOTICES_PER_KIND: usize = 6;

static NO_REPORT: std::sync::LazyLock<Report> = std::sync::LazyLock::new(Report::default);

struct Change {
    existed: bool,
    node: Option<Node>,
    bytes: usize,
}

pub(super) struct Txn<'a> {
    pub view: &'a View,
    changes: BTreeMap<Key, Change>,
    journal: Option<Journal>,
    notices: Vec<Notice>,
    /// The bytes of `changes`, `open_chunks` and `open_segment`.
    pub spent: usize,
    pub actor: Option<&'a Actor<'a>>,
    pub now: u64,
    pub stalled: &'a [MemberId],
    pub ledger: Ledger,
    /// Items that are joining a lane, with their bytes.
    pub open_chunks: BTreeMap<Lane, (Chunk, usize)>,
    /// Results that are joining the log, with their bytes.
    pub open_segment: (Segment, u64),
    /// The consumers whose reports this commit has settled whole.
    pub settled: Vec<MemberId>,
    /// The members whose fences move.
    pub fenced: Vec<MemberId>,
    /// A put is waiting, and later ones must not overtake it.
    pub puts_blocked: bool,
    pub unfinished: bool,
}

impl<'a> Txn<'a> {
    pub fn new(view: &'a View, context: &'a Context<'a>) -> Self {
        Self {
            view,
            changes: BTreeMap::new(),
            journal: None,
            notices: Vec::new(),
            spent: 0,
            actor: context.actor.as_ref(),
            now: context.now,
            stalled: &context.stalled,
            ledger: view.ledger.clone(),
            open_chunks: BTreeMap::new(),
            open_segment: Default::default(),
            settled: Vec::new(),
            fenced: Vec::new(),
            puts_blocked: false,
            unfinished: false,
        }
    }

    fn bytes(&self) -> usize {
        self.spent + REFERENCE_BYTES * (self.ledger.pins.len() + self.ledger.revoked.len())
    }

    /// The ledger is left out, since only settling can make it smaller.
    pub fn has_room_to_settle(&self) -> bool {
        self.spent < SETTLING_BYTES
    }

    pub fn has_room_for_items(&self) -> bool {
        self.bytes() < COMMIT_ITEM_BYTES
    }

    /// How many more claims a member's record may gain in this commit, each of which may pin a chunk.
    pub fn room_for_claims(&self) -> usize {
        COMMIT_BYTES.saturating_sub(self.bytes()) / (CLAIM_BYTES + REFERENCE_BYTES)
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

    pub fn member(&self, id: MemberId) -> Result<Option<&MemberRecord>, Gap> {
        self.record(Key::Member(id))
    }

    pub fn lost_member(&self, id: MemberId) -> Result<Option<&MemberRecord>, Gap> {
        self.record(Key::Lost(id))
    }

    fn record(&self, key: Key) -> Result<Option<&MemberRecord>, Gap> {
        Ok(if let Some(Node::Member(member)) = self.get(key)? { Some(member) } else { None })
    }

    pub fn actor_record(&self) -> Result<Option<&MemberRecord>, Gap> {
        self.actor.map_or(Ok(None), |actor| self.member(actor.identity.id))
    }

    /// The member's report as it was read. An empty one if it has none.
    pub fn report(&self, id: MemberId) -> Result<&'a Report, Gap> {
        self.require([Key::Report(id)])?;
        Ok(self.view.report(id).unwrap_or(&NO_REPORT))
    }

    pub fn is_alive(&self, id: MemberId) -> Result<bool, Gap> {
        Ok(self.get(Key::Alive(id))?.is_some())
    }

    pub fn journal_mut(&mut self) -> Result<&mut Journal, Gap> {
        let journal = match self.journal.take() {
            Some(journal) => journal,
            None => match self.get(Key::Journal)? {
                Some(Node::Journal(stored)) => stored.clone(),
                _ => Journal::default(),
            },
        };
        Ok(self.journal.insert(journal))
    }

    /// Writes a record. One that was not read must be new.
    pub fn write(&mut self, key: Key, node: Node) {
        let bytes = match &node {
            Node::Chunk(chunk) => chunk.items.iter().map(Item::stored_bytes).sum(),
            Node::Page(lengths) => 3 * lengths.len(),
            Node::Segment(segment) => {
                2 * REFERENCE_BYTES * segment.parts.len()
                    + segment.entries.iter().map(Entry::bytes).sum::<u64>() as usize
            }
            Node::Dead(item) => item.stored_bytes(),
            Node::Bucket(keys) => KEY_BYTES * keys.len(),
            Node::Member(member) => CLAIM_BYTES * member.claims.len(),
            Node::Cursor(cursor) => 20 * cursor.marks.len(),
            Node::Report(_) | Node::Journal(_) | Node::Upstream(_) | Node::Marker => 0,
        };
        let existed = matches!(self.view.nodes.get(&key), Some(Some(_)));
        self.change(key, Change { existed, node: Some(node), bytes: OPERATION_BYTES + bytes });
    }

    pub fn write_member(&mut self, member: MemberRecord) {
        self.write(Key::Member(member.identity.id), Node::Member(member));
    }

    /// Deletes a record. One that was not read must exist.
    pub fn delete(&mut self, key: Key) {
        let existed = !matches!(self.view.nodes.get(&key), Some(None));
        self.change(key, Change { existed, node: None, bytes: OPERATION_BYTES });
    }

    fn change(&mut self, key: Key, mut change: Change) {
        if let Some(earlier) = self.changes.get(&key) {
            change.existed = earlier.existed;
            self.spent -= earlier.bytes;
        }
        self.spent += change.bytes;
        self.changes.insert(key, change);
    }

    pub fn notice(&mut self, kind: NoticeKind, message: String) -> Result<(), Gap> {
        self.notice_of(self.actor.map_or("", |actor| &actor.identity.pod), kind, message)
    }

    pub fn notice_of(&mut self, pod: &str, kind: NoticeKind, message: String) -> Result<(), Gap> {
        let at = self.now;
        let notices = &mut self.journal_mut()?.notices;
        let number = notices.last().map_or(1, |last| last.number + 1);
        // Kept by kind, so that a flood of failures pushes out no rarer notice.
        if notices.iter().filter(|notice| notice.kind == kind).count() >= NOTICES_PER_KIND {
            notices.extract_if(.., |notice| notice.kind == kind).next();
        }
        let notice = Notice { number, at, kind, pod: pod.to_owned(), message };
        notices.push(notice.clone());
        self.notices.push(notice);
        Ok(())
    }

    pub fn finish(mut self, replies: BTreeMap<RequestId, Reply>) -> Result<Plan, Gap> {
        if let Some(journal) = self.journal.take().map(Node::Journal)
            && self.get(Key::Journal)? != Some(&journal)
        {
            self.write(Key::Journal, journal);
        }
        let changed = self.ledger != self.view.ledger || !self.changes.is_empty();
        if changed && let Some(mut me) = self.actor_record()?.cloned() {
            me.commit += 1;
            self.ledger.refiller = me.identity.is_consumer().then_some(me.identity.id).or(self.ledger.refiller);
            self.write_member(me);
        }
        for change in self.changes.values_mut() {
            if let Some(Node::Member(member)) = &mut change.node {
                member.revision += 1;
            }
        }
        let record = self.actor_record()?.cloned();
        let mut writes: Vec<Write> = self.fenced.iter().map(|id| Write::Set(Key::Alive(*id), Node::Marker)).collect();
        for (key, change) in self.changes {
            match (change.existed, change.node) {
                // An ephemeral node keeps its owner, so for a new session it must be created anew.
                (true, Some(node)) if matches!(key, Key::Alive(_)) => {
                    writes.extend([Write::Delete(key.clone()), Write::Create(key, node)]);
                }
                (true, Some(node)) => writes.push(Write::Set(key, node)),
                (false, Some(node)) => writes.push(Write::Create(key, node)),
                (true, None) => writes.push(Write::Delete(key)),
                (false, None) => {}
            }
        }
        let Self { ledger, notices, unfinished, .. } = self;
        Ok(Plan { ledger, writes, replies, notices, changed, record, unfinished })
    }
}

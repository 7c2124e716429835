//! One commit in the making: reads fall through to the view, and writes collect on top of it.

use std::collections::BTreeMap;

use super::budget::{self, Budget, GRANTING, SETTLING, STORING};
use super::open::{OpenChunks, OpenSegment};
use super::writers::Additions;
use super::*;
use crate::job::{Notice, NoticeKind};

const NOTICES_PER_KIND: usize = 6;

static NO_REPORT: std::sync::LazyLock<Report> = std::sync::LazyLock::new(Report::default);

struct Change {
    existed: bool,
    node: Option<Node>,
}

pub(super) struct Txn<'a> {
    pub view: &'a View,
    changes: BTreeMap<Key, Change>,
    journal: Option<Journal>,
    notices: Vec<Notice>,
    budget: Budget,
    pub underflow: Underflow,
    pub actor: Option<&'a Actor<'a>>,
    pub now: u64,
    wall_clock: u64,
    pub stalled: &'a [MemberId],
    pub ledger: Ledger,
    pub open_chunks: OpenChunks,
    pub open_segment: OpenSegment,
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
            budget: Budget::default(),
            underflow: Underflow::default(),
            actor: context.actor.as_ref(),
            now: context.now,
            wall_clock: context.wall_clock,
            stalled: &context.stalled,
            ledger: view.ledger.clone(),
            open_chunks: OpenChunks::default(),
            open_segment: OpenSegment::default(),
            settled: Vec::new(),
            fenced: Vec::new(),
            puts_blocked: false,
            unfinished: false,
        }
    }

    fn open_bytes(&self) -> usize {
        self.open_chunks.bytes() + self.open_segment.inline_bytes()
    }

    fn unwritten_bytes(&self) -> usize {
        self.open_bytes() + budget::bytes_of_references(self.ledger.pins.len() + self.ledger.revoked.len())
    }

    /// The ledger is left out, since only settling can make it smaller.
    pub fn has_room_to_settle(&self) -> bool {
        self.budget.bytes_left(SETTLING, self.open_bytes()) > 0
    }

    pub fn has_room_for_items(&self) -> bool {
        self.budget.bytes_left(STORING, self.unwritten_bytes()) > 0
    }

    /// How many claims a member's record may have, if this commit is to write it.
    pub fn room_for_claims(&self) -> usize {
        budget::claims_in(self.budget.bytes_left(GRANTING, self.unwritten_bytes()))
    }

    pub fn has_room_for(&self, member: &MemberRecord) -> bool {
        self.room_for_claims() > member.claims.len()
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
        self.budget.count_read(self.view.round_of(&key));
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
        let existed = matches!(self.view.nodes.get(&key), Some(Some(_)));
        self.change(key, Change { existed, node: Some(node) });
    }

    pub fn write_member(&mut self, member: MemberRecord) {
        self.write(Key::Member(member.identity.id), Node::Member(member));
    }

    /// Deletes a record. One that was not read must exist.
    pub fn delete(&mut self, key: Key) {
        let existed = !matches!(self.view.nodes.get(&key), Some(None));
        self.change(key, Change { existed, node: None });
    }

    fn change(&mut self, key: Key, mut change: Change) {
        let earlier = self.changes.get(&key);
        change.existed = earlier.unwrap_or(&change).existed;
        self.budget.count_write(change.node.as_ref(), earlier.map(|earlier| earlier.node.as_ref()));
        self.changes.insert(key, change);
    }

    pub fn notice(&mut self, kind: NoticeKind, message: String) -> Result<(), Gap> {
        self.notice_of(self.actor.map_or("", |actor| &actor.identity.pod), kind, message)
    }

    pub fn notice_of(&mut self, pod: &str, kind: NoticeKind, message: String) -> Result<(), Gap> {
        let at = self.wall_clock;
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
        if changed {
            let additions = Additions { clock_offset: self.now.abs_diff(self.wall_clock) };
            self.ledger.oldest_writer = self.ledger.oldest_writer.max(additions.oldest_writer());
            self.ledger.time = Some(self.now);
        }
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
        let Self { ledger, notices, unfinished, underflow: Underflow(is_miscounted), .. } = self;
        Ok(Plan { ledger, writes, replies, notices, changed, record, unfinished, is_miscounted })
    }
}

/// Lowers counts, and notes whether one would have gone below zero. In a commit that lands, that is a fault.
#[derive(Default)]
pub struct Underflow(bool);

impl Underflow {
    pub fn subtract(&mut self, count: &mut u64, amount: u64) {
        self.0 |= *count < amount;
        *count = count.saturating_sub(amount);
    }
}

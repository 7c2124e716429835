//! Looking items up in the table of keys as they are put, and growing the table.

use bytes::Bytes;

use super::keys::{ItemKey, KeyTable, hash_of};
use super::txn::Txn;
use super::{Gap, Item, Key, Lane, Ledger, Node, Place};
use crate::job::Deduplicate;

const KEYS_PER_BUCKET: u64 = 24;
/// About as many buckets as one commit can write, and as many bytes of items.
const MOST_READ_AHEAD: usize = 512;
const MOST_BYTES_AHEAD: usize = crate::job::COMMIT_ITEM_BYTES;

impl Ledger {
    pub fn lacks_room_for_keys(&self) -> bool {
        self.settings.deduplicate.is_some_and(|mode| mode.is_full(self.keys.count))
    }
}

impl Txn<'_> {
    /// Says whether an item is new, and if so records it as the next to be enqueued. The buckets of the items that
    /// `follow` are read together with its own.
    pub fn record_key<'i>(&mut self, item: &Item, follow: impl Iterator<Item = &'i Bytes>) -> Result<bool, Gap> {
        let (Some(mode), table) = (self.ledger.settings.deduplicate, self.ledger.keys) else { return Ok(true) };
        let hash = hash_of(&item.data);
        let number = table.bucket_of(hash);
        if !self.is_read(&Key::Bucket(number)) {
            let mut bytes = 0;
            let fitting = follow.take(MOST_READ_AHEAD).take_while(|data| {
                bytes += data.len();
                bytes <= MOST_BYTES_AHEAD
            });
            self.require(fitting.map(|data| table.bucket_of(hash_of(data))).chain([number]).map(Key::Bucket))?;
        }
        let stored = self.bucket(number)?;
        let is_valid = |key: &&ItemKey| key.place.is_none_or(|place| self.is_waiting(place));
        if stored.iter().filter(|key| key.hash == hash).any(|key| is_valid(&key)) {
            return Ok(false);
        }
        let place = (mode == Deduplicate::WhilePending).then(|| self.next_place(Lane::Fresh, item));
        let keys: Vec<ItemKey> = stored.iter().filter(is_valid).copied().chain([ItemKey { hash, place }]).collect();
        self.ledger.keys.count = (table.count + keys.len() as u64).saturating_sub(stored.len() as u64);
        self.write(Key::Bucket(number), Node::Bucket(keys));
        Ok(true)
    }

    /// A granted item may have started since its pod's report was read, so it does not count as waiting.
    fn is_waiting(&self, place: Place) -> bool {
        let fresh = self.ledger.lane(Lane::Fresh);
        (place.chunk.number, place.offset) >= (fresh.head, fresh.offset) || self.ledger.revoked.contains(&place)
    }

    pub fn split_buckets(&mut self) -> Result<(), Gap> {
        let new = self.ledger.keys.splits + 1..self.ledger.keys.count.div_ceil(KEYS_PER_BUCKET);
        let stored_parents = new.clone().map(KeyTable::parent_of).filter(|parent| *parent < new.start);
        self.require(stored_parents.map(Key::Bucket))?;
        for number in new {
            self.ledger.keys.splits = number;
            let (parent, table) = (KeyTable::parent_of(number), self.ledger.keys);
            let (moved, kept) = self.bucket(parent)?.iter().partition(|key| table.bucket_of(key.hash) == number);
            self.write(Key::Bucket(parent), Node::Bucket(kept));
            self.write(Key::Bucket(number), Node::Bucket(moved));
        }
        Ok(())
    }

    fn bucket(&self, number: u64) -> Result<&[ItemKey], Gap> {
        Ok(if let Some(Node::Bucket(keys)) = self.get(Key::Bucket(number))? { keys } else { &[] })
    }
}

//! The keys by which a put finds duplicates, in a table that grows by linear hashing.
//!
//! Whenever the buckets get too full on average, the next one in turn is split. So a bucket stays small, and an item
//! costs one small read and one small write however many keys there are.

use minicbor::{Decode, Encode};
use sha2::{Digest, Sha256};

use super::item::Place;

/// What a key costs a server, with its share of its bucket's node.
pub const BYTES_PER_KEY: u64 = 40;

/// What the ledger knows of the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct KeyTable {
    #[n(0)]
    pub count: u64,
    /// Also the number of the last bucket.
    #[n(1)]
    pub splits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ItemKey {
    /// Half of the item's SHA-256, so that nobody can make an item that hides another.
    #[cbor(n(0), with = "minicbor::bytes")]
    pub(super) hash: [u8; 16],
    /// With `WhilePending`, the key counts only while its item waits here.
    #[n(1)]
    pub(super) place: Option<Place>,
}

pub fn hash_of(data: &[u8]) -> [u8; 16] {
    let digest = Sha256::digest(data);
    std::array::from_fn(|index| digest[index])
}

impl KeyTable {
    pub(super) fn bucket_of(self, hash: [u8; 16]) -> u64 {
        let round = (self.splits + 1).next_power_of_two();
        let number = u128::from_be_bytes(hash) as u64 % round;
        if number > self.splits { number - round / 2 } else { number }
    }

    /// The bucket that is split to make the one with this number, which is not 0.
    pub(super) fn parent_of(number: u64) -> u64 {
        number - (1 << number.ilog2())
    }
}

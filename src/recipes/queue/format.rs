//! The bytes of a queue's node, as Curator writes them.

use crate::recipes::{Error, Result};

const VERSION: [u8; 4] = [0, 1, 0, 1];
const ITEM: u8 = 1;
const END: u8 = 2;

/// Leaves room, below the 1 MiB that a request may have, for the paths and the ACL.
const MAX_BYTES: usize = 960 * 1024;

pub fn encode(items: &[&[u8]]) -> Result<Vec<u8>> {
    let length = VERSION.len() + items.iter().map(|item| 5 + item.len()).sum::<usize>() + 1;
    if length > MAX_BYTES {
        return Err(Error::TooLarge { bytes: length, limit: MAX_BYTES });
    }
    let mut bytes = Vec::with_capacity(length);
    bytes.extend(VERSION);
    for item in items {
        bytes.push(ITEM);
        bytes.extend((item.len() as u32).to_be_bytes());
        bytes.extend_from_slice(item);
    }
    bytes.push(END);
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut rest = bytes.strip_prefix(&VERSION)?;
    let mut items = Vec::new();
    while let Some(sized) = rest.strip_prefix(&[ITEM]) {
        let (length, body) = sized.split_first_chunk()?;
        let (item, after) = body.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        items.push(item.to_vec());
        rest = after;
    }
    rest.starts_with(&[END]).then_some(items)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn writes_curators_bytes() {
        assert_eq!(encode(&[b"hi"]).unwrap(), b"\0\x01\0\x01\x01\0\0\0\x02hi\x02");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_what_it_wrote_and_no_part_of_it(items in vec(vec(0..4_u8, 0..12), 0..5)) {
            let bytes = encode(&items.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap();
            prop_assert_eq!(decode(&bytes), Some(items));
            for length in 0..bytes.len() {
                prop_assert_eq!(decode(&bytes[..length]), None);
            }
        }
    }
}

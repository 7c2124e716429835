//! The kinds of queue in which items wait.

use minicbor::{Decode, Decoder, Encode, Encoder};

/// With so many failures, a backoff of a millisecond has reached the longest, and later ones can share its lanes.
const MOST_FAILURES: u8 = 20;
const FIRST_DELAY: u8 = MOST_FAILURES * Lane::JITTER_STEPS + 1;
const FRESH: u8 = 254;

/// A queue of chunks. All items of a lane wait about equally long, so its head is the first due. Lanes are in the order
/// of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Items that were cut off.
    Returned,
    /// Items that have failed at least so often.
    Backoff { jitter_step: u8, failures: u8 },
    /// Items that wait without having failed. The delays of one step differ by less than a fifth.
    Delay { step: u8 },
    /// Items that have never started.
    Fresh,
    /// Items that may be what crashes their pods. Each runs alone.
    Suspect,
}

impl Lane {
    /// Each backoff comes in so many lengths, each with a lane of its own.
    pub const JITTER_STEPS: u8 = 8;

    pub fn backoff(failures: u32, jitter_step: u8) -> Self {
        Self::Backoff { jitter_step, failures: failures.clamp(1, MOST_FAILURES.into()) as u8 }
    }

    pub fn delay(millis: u64) -> Self {
        Self::Delay { step: ((4.0 * (millis.max(1) as f64).log2()) as u8).min(FRESH - 1 - FIRST_DELAY) }
    }

    /// Whether its items have started before, so that they wait for another attempt.
    pub fn has_started_items(self) -> bool {
        match self {
            Self::Returned | Self::Backoff { .. } | Self::Delay { .. } | Self::Suspect => true,
            Self::Fresh => false,
        }
    }

    /// Whether its chunks' lengths are in the index, so that its items can be granted unread.
    pub fn is_indexed(self) -> bool {
        self == Self::Fresh
    }

    /// Whether the next attempt of its items may be their last.
    pub fn may_be_last_attempt(self, max_attempts: u32) -> bool {
        matches!(self, Self::Backoff { failures, .. } if u32::from(failures) + 1 >= max_attempts)
    }

    /// Its name in the store.
    pub fn number(self) -> u8 {
        match self {
            Self::Returned => 0,
            Self::Backoff { jitter_step, failures } => MOST_FAILURES * jitter_step + failures,
            Self::Delay { step } => FIRST_DELAY + step,
            Self::Fresh => FRESH,
            Self::Suspect => u8::MAX,
        }
    }

    pub fn of_number(number: u8) -> Self {
        match number {
            0 => Self::Returned,
            1..FIRST_DELAY => {
                Self::Backoff { jitter_step: (number - 1) / MOST_FAILURES, failures: (number - 1) % MOST_FAILURES + 1 }
            }
            FIRST_DELAY..FRESH => Self::Delay { step: number - FIRST_DELAY },
            FRESH => Self::Fresh,
            u8::MAX => Self::Suspect,
        }
    }
}

impl<C> Encode<C> for Lane {
    fn encode<W: minicbor::encode::Write>(
        &self,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        encoder.u8(self.number())?.ok()
    }
}

impl<C> Decode<'_, C> for Lane {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, minicbor::decode::Error> {
        decoder.u8().map(Self::of_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_is_one_lane_in_its_order() {
        let lanes: Vec<Lane> = (0..=u8::MAX).map(Lane::of_number).collect();
        assert!(lanes.is_sorted() && lanes.iter().map(|lane| lane.number()).eq(0..=u8::MAX));
    }
}

//! What a consumer tells the commit loop of its state.

use std::time::Duration;

/// What a consumer would like a commit to do for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// Workers wait and its prefetched items do not cover them, or are of an epoch that it has not seen.
    pub is_asking: bool,
    pub lacks_permit: bool,
    pub prefetch: PrefetchLevel,
    pub settling: Settling,
    /// Rises with each grant.
    pub last_serial: u64,
    /// What a write takes, rounded to a power of two so that it seldom changes.
    pub write_time: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PrefetchLevel {
    Low,
    Half,
    #[default]
    Enough,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Settling {
    #[default]
    Nothing,
    Later,
    /// It has answers to settle and nothing else to do, so they may be the job's last or hold up a put.
    Idle,
    Now,
}

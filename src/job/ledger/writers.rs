//! Which releases may change a job.
//!
//! A release drops the fields that it does not know when it rewrites a record. So a commit that stores something which
//! must not be dropped raises the ledger's `oldest_writer`, and older releases then refuse the job. Until then, old and
//! new pods work side by side.
//!
//! A report is written outside any commit. It may hold something that commits must not overlook only once
//! `oldest_writer` allows it.

/// Release 0.2.0, the first that writes format 2.
pub const FIRST_WRITER: u32 = 2;
/// This release.
pub const WRITER: u32 = 3;

/// Up to so many milliseconds, the leader's clock is a good enough stand-in for the job's.
const CLOCKS_AGREE_WITHIN: u64 = 60_000;

/// What a commit stores that not every release knows.
pub struct Additions {
    /// How far `Ledger::time` is from the leader's clock, which takes its place if it is dropped.
    pub clock_offset: u64,
}

impl Additions {
    pub fn oldest_writer(&self) -> u32 {
        if self.clock_offset > CLOCKS_AGREE_WITHIN { 3 } else { FIRST_WRITER }
    }
}

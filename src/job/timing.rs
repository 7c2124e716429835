//! The times that depend on each other. A time that only one file needs stays in that file.

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Slower items are asked for only when a worker is free. The wait for a commit is little beside them.
pub const SLOWEST_PREFETCHED: Duration = ms(300);
/// A consumer keeps items for this long at its pace, which bridges several commits on a slow disk.
pub const PREFETCH_HORIZON: Duration = ms(360);
/// Granted items that no worker has taken for this long go back, so that a long item holds no others up.
pub const LONGEST_KEPT: Duration = ms(500);
/// A holder of the mutex, a first waiter for a permit and a consumer with a grant are passed over if they do not move for
/// this long.
pub const STALLED: Duration = ms(750);
/// How often an idle consumer looks for items that a stalled one keeps.
pub const STALL_CHECK: Duration = ms(400);
/// Added to a claim's wait while an item is there for it, so that `wait=0s` can succeed.
pub const GRANT_GRACE: Duration = ms(1500);
/// How long past its wait a claim is kept when no session can serve it.
pub const OUTAGE_GRACE: Duration = ms(2000);

/// The rate limit gives out start times up to so far ahead, which bridges a commit on a slow disk.
pub const RATE_HORIZON: Duration = ms(250);
/// How much later than usual after its start time a command may get an item.
pub const LATEST_START: Duration = ms(35);
/// What the rate limit leaves unused of each stretch of `per`, or of each second if that is longer. So starts that are
/// late, or whose pods' clocks lag, still do not take any such stretch past the limit.
pub const RATE_RESERVE: Duration = ms(60);

/// The longest that a pod at the barrier goes without a look at the ledger.
pub const LONGEST_BARRIER_PAUSE: Duration = ms(1000);
/// After this long without an answer, the earlier answers of a roll call prove nothing.
pub const ROLL_CALL_GAP: Duration = ms(2000);

const fn rise<const N: usize>(times: [Duration; N]) -> bool {
    let mut index = 1;
    while index < N && times[index - 1].as_nanos() < times[index].as_nanos() {
        index += 1;
    }
    index == N
}

// A consumer uses what it has prefetched before it gives that back, and gives it back before it counts as stalled.
const _: () = assert!(rise([SLOWEST_PREFETCHED, PREFETCH_HORIZON, LONGEST_KEPT, STALLED]));
// A claim that does not wait outlasts the two checks that find a stalled grant.
const _: () = assert!(rise([STALL_CHECK, STALLED, STALLED.saturating_add(STALL_CHECK), GRANT_GRACE, OUTAGE_GRACE]));
// An item that waits for its start time is not taken for one that nobody wants.
const _: () = assert!(rise([LATEST_START, RATE_RESERVE, RATE_HORIZON, PREFETCH_HORIZON]));
const _: () = assert!(rise([LONGEST_BARRIER_PAUSE, ROLL_CALL_GAP]));

/// For sums with the job's time.
pub const fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

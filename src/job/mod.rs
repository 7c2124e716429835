//! A job's state in ZooKeeper, and the commits that change it.
//!
//! Every change is one `multi`, made while holding the job's mutex. [`ledger`] decides what a commit holds, `store`
//! reads the records, and `lock` takes the mutex and commits. A [`Member`] is a pod that takes part: it reports its
//! work without the mutex, and commits when that is of use. A [`Job`] is a handle for those who manage the job from
//! outside.

mod admin;
mod clock;
mod error;
mod handle;
pub mod items;
mod layout;
pub mod ledger;
pub mod limit;
pub mod local;
mod lock;
mod member;
mod migrate;
mod names;
mod pipeline;
mod results;
mod settings;
mod snapshot;
mod store;
mod throttle;
mod timing;

pub use admin::delete_tree;
pub use error::{Error, Result};
pub use handle::Job;
pub use member::{Claims, Member};
pub use results::{Finished, InOrder, Page};
pub use settings::*;
pub use snapshot::*;
pub use store::optional;
pub use throttle::Throttle;

/// This machine's wall clock, in milliseconds since the Unix epoch. No limit and no wait may depend on it.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

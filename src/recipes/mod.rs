//! ZooKeeper recipes that share their znodes with Apache Curator, so that Rust and Java services can share a lock.
//!
//! | Recipe | For | Curator's |
//! |---|---|---|
//! | [`Mutex`] | One at a time, with fenced writes | `InterProcessMutex` |
//! | [`Semaphore`] | Up to N at a time | `InterProcessSemaphoreV2` |
//! | [`Barrier`] | Waiting for a signal | `DistributedBarrier` |
//! | [`DoubleBarrier`] | Starting and ending together | `DistributedDoubleBarrier` |
//! | [`Queue`] | Handing out work, with a bound | `DistributedQueue` |
//! | [`SharedCount`] | A number to watch | `SharedCount` |
//! | [`AtomicLong`] | A number to add to | `DistributedAtomicLong` |
//!
//! Each belongs to a [`Session`], and is cheap to make and to clone. All of them ride out lost replies and reconnects,
//! and fail only when the session is lost. They need a Tokio runtime with its timers enabled.
//!
//! ```no_run
//! use prodcon::recipes::{Config, Mutex, Session};
//!
//! # async fn write_report(token: i64) {}
//! # async fn example() -> prodcon::recipes::Result<()> {
//! let session = Session::connect(&Config::new("zk-0:2181,zk-1:2181,zk-2:2181")).await?;
//! let guard = Mutex::new(&session, "/locks/report")?.acquire().await?;
//! tokio::select! {
//!     () = write_report(guard.token()) => guard.release().await?,
//!     () = guard.lost() => eprintln!("stopped, since the lock may be lost"),
//! }
//! session.close().await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod anchor;
mod atomic_long;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is no part of the library's interface")]
pub mod backend;
mod barrier;
mod clients;
mod config;
mod connection;
mod double_barrier;
mod dropped;
pub(crate) mod error;
mod hold;
pub mod line;
mod mutex;
mod node;
mod path;
mod queue;
pub(crate) mod read;
mod semaphore;
mod session;
mod shared_count;
mod transaction;
mod trust;
mod watch;

use std::time::Duration;

pub use atomic_long::AtomicLong;
pub use barrier::Barrier;
pub use config::Config;
pub use connection::Connection;
pub use double_barrier::{DoubleBarrier, Membership};
pub use error::{Error, Result};
pub use mutex::{Mutex, MutexGuard, Waiter};
pub use path::check_path;
pub use queue::{Claim, Queue};
pub use semaphore::{Limit, Occupancy, Permit, Semaphore};
pub use session::Session;
pub use shared_count::{SharedCount, Versioned};
pub use transaction::Transaction;
pub use trust::Heartbeat;
pub use watch::Change;
/// The client underneath, for its types and for requests that no recipe covers.
pub use zookeeper_client;

/// The timeout form of a wait that is safe to cancel. With no time at all, it runs the try form instead.
async fn within<T>(
    timeout: Duration,
    wait: impl Future<Output = Result<T>>,
    try_once: impl Future<Output = Result<Option<T>>>,
) -> Result<Option<T>> {
    if timeout.is_zero() { try_once.await } else { tokio::time::timeout(timeout, wait).await.ok().transpose() }
}

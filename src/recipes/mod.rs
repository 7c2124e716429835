//! ZooKeeper recipes that share their znodes with Apache Curator.

mod barrier;
mod config;
mod connection;
mod error;
mod hold;
pub mod line;
mod mutex;
mod node;
mod path;
mod read;
mod semaphore;
mod session;
mod shared_count;
mod transaction;
mod trust;
mod watch;

pub use barrier::Barrier;
pub use config::Config;
pub use connection::Connection;
pub use error::{Error, Result};
pub use mutex::{Mutex, MutexGuard};
pub use semaphore::{Limit, Occupancy, Permit, Semaphore};
pub use session::Session;
pub use shared_count::{SharedCount, Versioned};
pub use transaction::Transaction;
pub use trust::Vigil;
pub use watch::Change;
/// The client underneath, for its types and for requests that no recipe covers.
pub use zookeeper_client;

/// The timeout form of any acquire, which is safe because each is safe to cancel.
async fn within<T>(timeout: std::time::Duration, acquire: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    tokio::time::timeout(timeout, acquire).await.ok().transpose()
}

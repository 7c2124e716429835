use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;
use zookeeper_client as zk;

use super::error::found;
use super::{Error, Result, Session, Transaction, anchor, path};

/// A 64-bit counter, shared with Curator's `DistributedAtomicLong`.
///
/// # Guarantees
///
/// - Each change is atomic, and is made exactly once, also when its reply is lost.
/// - [`get`](Self::get) sees every change that was finished before the call.
/// - It never wraps around: such an add fails with [`Error::Overflow`].
///
/// # Layout
///
/// The persistent node `PATH` holds eight bytes, big-endian. Missing or empty, it counts as 0. Each change also gives
/// it an ephemeral child for a moment, as a receipt.
///
/// # Session loss and cancellation
///
/// The value outlives every session. A change that is cancelled, or that fails with [`Error::OutcomeUnknown`], takes
/// effect once or not at all. After any other error it has not taken effect.
#[derive(Clone, Debug)]
pub struct AtomicLong {
    path: Arc<str>,
    session: Session,
}

impl AtomicLong {
    /// Checks the path, and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>) -> Result<Self> {
        path::checked(path.as_ref()).map(|path| Self { path, session: session.clone() })
    }

    /// The current value.
    pub async fn get(&self) -> Result<i64> {
        self.session.catch_up().await?;
        Ok(self.read().await?.map_or(0, |(value, _)| value))
    }

    /// Adds a number, which may be negative, and gives the sum.
    pub async fn add(&self, amount: i64) -> Result<i64> {
        let sum = self.update(|value| value.checked_add(amount)).await?;
        sum.ok_or_else(|| Error::Overflow { path: self.path.to_string() })
    }

    /// Sets the value whatever it was.
    pub async fn set(&self, value: i64) -> Result<()> {
        self.update(|_| Some(value)).await.map(drop)
    }

    /// Sets the value only if it is `expected`, and says whether it did.
    pub async fn compare_and_set(&self, expected: i64, value: i64) -> Result<bool> {
        Ok(self.update(|current| (current == expected).then_some(value)).await?.is_some())
    }

    /// Replaces the value with what `change` makes of it, and gives the new value. `change` runs again whenever
    /// another client was faster. If it gives `None`, so does this, and nothing is written.
    pub async fn update(&self, mut change: impl FnMut(i64) -> Option<i64>) -> Result<Option<i64>> {
        let mut conflicts = 0;
        let mut caught_up = false;
        loop {
            let stored = self.read().await?;
            let Some(value) = change(stored.map_or(0, |(value, _)| value)) else {
                // A write checks what it rests on. A refusal has to rest on a fresh read.
                if std::mem::replace(&mut caught_up, true) {
                    return Ok(None);
                }
                self.session.catch_up().await?;
                continue;
            };
            let Some((_, version)) = stored else {
                anchor::create_lasting(&self.session, &self.path, &0_i64.to_be_bytes()).await?;
                continue;
            };
            let write = Transaction::new().set_at(&*self.path, value.to_be_bytes(), version);
            match write.commit_with_receipt(&self.session, &self.path).await {
                Err(Error::ZooKeeper(zk::Error::BadVersion | zk::Error::NoNode)) => conflicts += 1,
                written => return written.map(|()| Some(value)),
            }
            tokio::time::sleep(pause(conflicts)).await;
        }
    }

    /// The value and its version, unless the node is missing or empty.
    async fn read(&self) -> Result<Option<(i64, i32)>> {
        let node = found(self.session.retry(|| self.session.backend().get_data(&self.path)).await)?;
        let Some((data, stat)) = node else { return Ok(None) };
        match data.try_into() {
            Ok(bytes) => Ok(Some((i64::from_be_bytes(bytes), stat.version))),
            Err(data) if data.is_empty() => Ok(None),
            Err(_) => Err(Error::Malformed { path: self.path.to_string(), expected: "an 8-byte counter" }),
        }
    }
}

/// Spreads rivals out, since the server logs each failed write too.
fn pause(conflicts: u32) -> Duration {
    let random = Uuid::new_v4().as_u64_pair().1;
    Duration::from_millis(random % (1 << conflicts.min(7)))
}

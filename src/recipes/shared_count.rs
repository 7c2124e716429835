use std::sync::Arc;

use zookeeper_client::{self as zk, Stat};

use super::error::found;
use super::{Change, Error, Result, Session, Transaction, anchor, path, watch};

/// A 32-bit number that many clients read and watch, shared with Curator's `SharedCount`.
///
/// # Guarantees
///
/// - [`compare_and_set`](Self::compare_and_set) says truly whether it made the change, also after a lost reply.
/// - [`get`](Self::get) sees every change that was finished before the call.
///
/// # Layout
///
/// The persistent node `PATH` holds four bytes, big-endian. Each change also gives it an ephemeral child for a
/// moment, as a receipt.
///
/// # Session loss and cancellation
///
/// The value outlives every session. A change that is cancelled, or that fails with [`Error::OutcomeUnknown`], takes
/// effect once or not at all.
#[derive(Clone, Debug)]
pub struct SharedCount {
    session: Session,
    pub(super) path: Arc<str>,
}

/// A [`SharedCount`]'s value, and which write gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versioned {
    /// The count.
    pub value: i32,
    /// The node's data version.
    pub version: i32,
}

impl SharedCount {
    /// Checks the path, and sends nothing.
    pub fn new(session: &Session, path: impl AsRef<str>) -> Result<Self> {
        let path = path::checked(path.as_ref())?;
        Ok(Self { session: session.clone(), path })
    }

    /// Gives the count its first value, unless it has one.
    pub async fn create_if_missing(&self, seed: i32) -> Result<()> {
        anchor::create_lasting(&self.session, &self.path, &seed.to_be_bytes()).await
    }

    /// The current value. Fails with the server's `NoNode` if the count has never been created.
    pub async fn get(&self) -> Result<Versioned> {
        self.session.catch_up().await?;
        self.decode(self.session.retry(|| self.session.backend().get_data(&self.path)).await?)
    }

    /// The value, if the count exists, and when to look again.
    pub async fn watch(&self) -> Result<(Option<Versioned>, Change)> {
        let (node, change) = watch::data(&self.session, &self.path).await?;
        Ok((node.map(|node| self.decode(node)).transpose()?, change))
    }

    /// Sets the value whatever it was, and creates the count if need be.
    pub async fn set(&self, value: i32) -> Result<()> {
        let node = self.session.retry(|| self.session.backend().check_stat(&self.path)).await?;
        if node.is_none_or(|node| node.data_length == 0) {
            self.create_if_missing(value).await?;
        }
        while found(self.write(Transaction::new().set(&*self.path, value.to_be_bytes())).await)?.is_none() {
            self.create_if_missing(value).await?;
        }
        Ok(())
    }

    /// Sets the value only if nobody has written it since `seen` was read, and says whether it did.
    pub async fn compare_and_set(&self, seen: &Versioned, value: i32) -> Result<bool> {
        match self.write(Transaction::new().set_at(&*self.path, value.to_be_bytes(), seen.version)).await {
            Err(Error::ZooKeeper(zk::Error::BadVersion)) => Ok(false),
            written => written.map(|()| true),
        }
    }

    async fn write(&self, change: Transaction) -> Result<()> {
        change.commit_with_receipt(&self.session, &self.path).await
    }

    pub(super) fn decode(&self, (data, stat): (Vec<u8>, Stat)) -> Result<Versioned> {
        match data.try_into() {
            Ok(bytes) => Ok(Versioned { value: i32::from_be_bytes(bytes), version: stat.version }),
            Err(_) => Err(Error::Malformed { path: self.path.to_string(), expected: "a 4-byte count" }),
        }
    }
}

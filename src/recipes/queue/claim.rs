use futures::FutureExt;
use futures::future::OptionFuture;
use zookeeper_client::{self as zk, CreateMode};

use super::{Queue, format};
use crate::recipes::error::found;
use crate::recipes::error::report_cleanup;
use crate::recipes::hold::Hold;
use crate::recipes::node::OwnedNode;
use crate::recipes::{Error, Result, Transaction};

/// The sole right to one entry of a [`Queue`]. Dropping it gives the entry back, at its old place.
#[derive(Debug)]
#[must_use = "the entry goes back unless it is acknowledged"]
pub struct Claim {
    /// Every consumer would give the claim's node the same name, so that name cannot show whose it is. This holds a
    /// receipt with a unique name, which is created and deleted only together with that node.
    receipt: Option<Hold>,
    node: String,
    entry: String,
    items: Vec<Vec<u8>>,
}

pub(super) enum Attempt {
    Won(Claim),
    Lost,
    Malformed,
}

impl Claim {
    pub(super) async fn attempt(queue: &Queue, name: &str) -> Result<Attempt> {
        let session = &queue.session;
        let receipt = OwnedNode::receipt(session, &queue.lock_path);
        let (node, entry) = (format!("{}/{name}", queue.lock_path), queue.entry_path(name));
        let stake = Transaction::new()
            .create(&receipt.path, [], CreateMode::Ephemeral)
            .create(&node, session.owner(), CreateMode::Ephemeral)
            .check(&entry, -1);
        let mut claim = Self { receipt: Some(Hold::new(receipt)), node, entry, items: Vec::new() };
        let (staked, read) = tokio::join!(biased; stake.commit_once(session), session.retry(|| session.backend().get_data(&claim.entry)));
        if let Err(Error::Rejected { index, cause }) = staked {
            if let Some(mut unused) = claim.receipt.take() {
                unused.node.mark_gone();
            }
            return match (index, cause) {
                (1, zk::Error::NodeExists) | (2, zk::Error::NoNode) => Ok(Attempt::Lost),
                (_, refusal) => Err(refusal.into()),
            };
        }
        staked?;
        let Some((data, _)) = found(read)? else { return Ok(Attempt::Lost) };
        let Some(items) = format::decode(&data) else { return Ok(Attempt::Malformed) };
        claim.items = items;
        session.refresh_trust().await?;
        Ok(Attempt::Won(claim))
    }

    /// The entry's items: one, unless its producer put several together.
    pub fn items(&self) -> &[Vec<u8>] {
        &self.items
    }

    /// Resolves when the entry may go to another consumer: before the session can have expired.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        OptionFuture::from(self.receipt.as_ref().map(Hold::lost)).map(drop)
    }

    /// Removes the entry from the queue, if the claim still holds.
    pub async fn ack(self) -> Result<()> {
        self.commit_and_ack(Transaction::new()).await
    }

    /// Like [`ack`](Self::ack), and applies the writes in the same commit: once, however often the entry was delivered.
    /// If they fail, the entry goes back.
    pub async fn commit_and_ack(mut self, writes: Transaction) -> Result<()> {
        if let Some(receipt) = &mut self.receipt {
            receipt.commit_and_end(Transaction::new().delete(&self.node).delete(&self.entry), writes).await?;
        }
        self.receipt = None;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some(mut receipt) = self.receipt.take() else { return };
        // Curator's consumers do not watch the claims. A change among the entries makes them look again.
        let nudge = format!("{}-returned", self.entry);
        let node = std::mem::take(&mut self.node);
        let give_back = Transaction::new().delete(&node).create(&nudge, [], CreateMode::Ephemeral).delete(&nudge);
        receipt.node.session.clone().spawn(async move {
            match receipt.commit_and_end(give_back, Transaction::new()).await {
                Err(Error::NotHeld { .. }) => {}
                ended => report_cleanup(&node, ended.map(drop)),
            }
        });
    }
}

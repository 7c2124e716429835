//! A producer's ticket reserves a slot, and the put trades the ticket for the entry.
//!
//! Each producer counts the entries and the tickets ahead of its own, so the bound is exact although producers do not
//! wait for each other while there is room.

use std::time::Duration;

use zookeeper_client::{self as zk, CreateMode};

use super::backlog::ITEM_PREFIX;
use super::{Queue, format};
use crate::recipes::line::{self, Ticket, View};
use crate::recipes::read::{self, Read};
use crate::recipes::{Error, Result, Transaction, watch, within};

/// How long room can go unnoticed: behind a stalled producer, or when an entry was removed without a claim.
const RECHECK: Duration = Duration::from_secs(1);

enum Room {
    Free,
    /// The next slot is for the producer that has this node, or for one before it.
    Promised(String),
    Full,
    WornOut,
}

impl Queue {
    /// Stores an item of up to about 960 KiB, and waits while the queue is full.
    pub async fn put(&self, item: impl AsRef<[u8]>) -> Result<()> {
        self.put_together(&[item.as_ref()]).await
    }

    /// Stores several items as one entry, which takes one slot and goes to one consumer, as Curator's `putMulti` does.
    pub async fn put_together(&self, items: &[&[u8]]) -> Result<()> {
        let entry = format::encode(items)?;
        self.store(self.reserve().await?, entry).await
    }

    /// Stores an item only if there is room, and says whether it did.
    pub async fn try_put(&self, item: impl AsRef<[u8]>) -> Result<bool> {
        self.put_timeout(item, Duration::ZERO).await
    }

    /// Stores an item if room comes free in time, and says whether it did.
    pub async fn put_timeout(&self, item: impl AsRef<[u8]>, timeout: Duration) -> Result<bool> {
        let entry = format::encode(&[item.as_ref()])?;
        match within(timeout, self.reserve(), self.try_reserve()).await? {
            Some(ticket) => self.store(ticket, entry).await.map(|()| true),
            None => Ok(false),
        }
    }

    async fn reserve(&self) -> Result<Ticket> {
        let ((ticket, mut view), depth) = (self.join().await?, [Read::Data(&self.path)]);
        loop {
            match self.room(view)? {
                Room::Free => return Ok(ticket),
                Room::Promised(predecessor) => {
                    if let Some(change) = watch::existing(&self.session, &predecessor).await? {
                        let _ = tokio::time::timeout(RECHECK, change).await;
                    }
                }
                Room::Full => {
                    // An acknowledgement removes a claim, and the claims are far fewer to list than the entries.
                    let ((_, change), now) =
                        tokio::try_join!(biased; watch::children(&self.session, &self.lock_path), ticket.look(&depth))?;
                    if matches!(self.room(now)?, Room::Free) {
                        return Ok(ticket);
                    }
                    let _ = tokio::time::timeout(RECHECK, change).await;
                }
                Room::WornOut => line::renew(&self.session, &self.path).await?,
            }
            view = ticket.look(&depth).await?;
        }
    }

    async fn try_reserve(&self) -> Result<Option<Ticket>> {
        let (ticket, view) = self.join().await?;
        let mut room = self.room(view)?;
        if matches!(room, Room::WornOut) && self.depth().await? == 0 {
            line::renew(&self.session, &self.path).await?;
            room = self.room(ticket.look(&[Read::Data(&self.path)]).await?)?;
        }
        if matches!(room, Room::Free) { Ok(Some(ticket)) } else { ticket.node.delete().await.map(|()| None) }
    }

    async fn join(&self) -> Result<(Ticket, View)> {
        self.create_directories().await?;
        Ticket::join(&self.session, &format!("{}/producers", self.lock_path), &[Read::Data(&self.path)]).await
    }

    fn room(&self, mut view: View) -> Result<Room> {
        let (_, stat) = read::data(view.reads.pop())?.ok_or(zk::Error::NoNode)?;
        let depth = stat.num_children as usize;
        Ok(match view.predecessor {
            _ if line::dir_worn_out(&stat) => Room::WornOut,
            _ if depth + view.ahead < self.bound => Room::Free,
            Some(predecessor) => Room::Promised(predecessor),
            None => Room::Full,
        })
    }

    async fn store(&self, mut ticket: Ticket, entry: Vec<u8>) -> Result<()> {
        let trade = Transaction::new().delete(&ticket.node.path);
        let trade = trade.create(self.entry_path(ITEM_PREFIX), entry, CreateMode::PersistentSequential);
        match trade.commit_once(&self.session).await {
            Ok(_) => ticket.node.mark_gone(),
            Err(Error::Rejected { index: 0, cause: zk::Error::NoNode }) => return Err(ticket.node.not_held()),
            Err(Error::Rejected { cause, .. }) => return Err(cause.into()),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

//! Stores a stream of items exactly once, across lost connections and restarts of whatever makes them.
//!
//! Each batch carries its sequence number, so sending it again is harmless. A new run begins by comparing its items
//! with the digests of the earlier run. It skips what they prove to be a repeat, and keeps the rest on disk meanwhile.

use std::io::{self, BufWriter, Seek, Write};
use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio_util::codec::FramedRead;

use crate::api::items::{self, Delimiter, Splitter};
use crate::api::{self, Client};
use crate::job::ledger::{Cursor, CursorAction, Mark};

const BATCH_ITEMS: u64 = 1024;
/// A batch stops growing here, which is with its third item of the largest size: as many as a commit carries.
const BATCH_BYTES: usize = 528 * 1024;

pub struct Feed<'a> {
    pub client: &'a Client,
    /// `None` for the pod's own producer.
    pub source: Option<&'a str>,
    pub epoch: u64,
    /// How long to keep trying a sidecar that does not answer. `None` is for ever.
    pub patience: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    #[error(transparent)]
    Input(E),
    #[error(transparent)]
    Api(#[from] api::Error),
    #[error("cannot keep the items that are being compared with the earlier run's in the temporary folder: {0}")]
    Spool(#[from] items::Error),
}

impl Feed<'_> {
    async fn move_cursor(&self, action: CursorAction) -> Result<Cursor, api::Error> {
        api::insist(self.patience, || self.client.move_cursor(self.source, self.epoch, action)).await
    }

    /// Becomes the source's only writer.
    pub async fn take(&self) -> Result<Cursor, api::Error> {
        self.move_cursor(CursorAction::Take).await
    }

    pub async fn cursor(&self) -> Result<Cursor, api::Error> {
        self.move_cursor(CursorAction::Read).await
    }

    pub async fn finish(&self) -> Result<(), api::Error> {
        self.move_cursor(CursorAction::Finish).await.map(drop)
    }

    /// Stores a run's items from its first, less those that `cursor` proves stored. `progress` hears how many are.
    pub async fn resume<E>(
        &self,
        cursor: Cursor,
        items: impl Stream<Item = Result<Bytes, E>>,
        progress: impl FnMut(u64),
    ) -> Result<(), Error<E>> {
        let mut items = pin!(items.map_err(Error::Input).fuse());
        let (mut spool, mut seen, mut proven) = (Spool::default(), Mark::default(), 0);
        for mark in &cursor.marks {
            while seen.count < mark.count
                && let Some(item) = items.try_next().await?
            {
                seen = seen.then(&item);
                spool.push(&item).map_err(items::Error::from)?;
            }
            if seen != *mark {
                self.move_cursor(CursorAction::Rewind(proven)).await?;
                let unproven = spool.into_items().map_err(items::Error::from)?;
                return self.send_all(proven, unproven.map_err(Error::Spool).chain(items), progress).await;
            }
            (proven, spool) = (mark.count, Spool::default());
        }
        self.send_all(proven, items, progress).await
    }

    /// Stores items, the first of which has number `first`.
    pub async fn send<E>(
        &self,
        first: u64,
        items: impl Stream<Item = Result<Bytes, E>>,
        progress: impl FnMut(u64),
    ) -> Result<(), Error<E>> {
        self.send_all(first, items.map_err(Error::Input), progress).await
    }

    async fn send_all<E>(
        &self,
        mut first: u64,
        items: impl Stream<Item = Result<Bytes, Error<E>>>,
        mut progress: impl FnMut(u64),
    ) -> Result<(), Error<E>> {
        let mut items = pin!(items.fuse());
        loop {
            progress(first);
            // A batch is whatever is ready, so a slow source is not delayed and a fast one shares commits.
            let (mut batch, mut count, mut next) = (BytesMut::new(), 0, Some(items.next().await));
            while let Some(Some(Ok(item))) = &next {
                items::put_prefixed(&mut batch, item);
                count += 1;
                let has_room = count < BATCH_ITEMS && batch.len() < BATCH_BYTES;
                next = has_room.then(|| items.next().now_or_never()).flatten();
            }
            if count > 0 {
                let batch = batch.freeze();
                api::insist(self.patience, || self.client.put(self.source, self.epoch, first, batch.clone())).await?;
                first += count;
            }
            if let Some(end) = next {
                progress(first);
                return end.transpose().map(drop);
            }
        }
    }
}

/// Items on disk, in a file that has no name and so cannot be left behind.
#[derive(Default)]
struct Spool(Option<BufWriter<std::fs::File>>);

impl Spool {
    fn push(&mut self, item: &[u8]) -> io::Result<()> {
        let file = match &mut self.0 {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        let mut framed = Vec::with_capacity(item.len() + 4);
        items::put_prefixed(&mut framed, item);
        file.write_all(&framed)
    }

    fn into_items(self) -> io::Result<impl Stream<Item = Result<Bytes, items::Error>>> {
        let mut file = self.0.map(BufWriter::into_inner).transpose()?;
        file.as_mut().map(Seek::rewind).transpose()?;
        let items = file.map(|file| FramedRead::new(tokio::fs::File::from_std(file), Splitter::new(Delimiter::Length)));
        Ok(futures::stream::iter(items).flatten())
    }
}

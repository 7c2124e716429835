//! Stores a stream of items exactly once, across lost connections and restarts of whatever makes them.
//!
//! Each batch carries its sequence number, so sending it again is harmless. A new run begins by comparing its items
//! with the digests of the earlier run. It skips what they prove to be a repeat, and keeps the rest on disk meanwhile.
//! If it fails before the next digest, those items wait for a later run to repeat them, and are stored if none does.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Seek, Write};
use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tokio_util::codec::FramedRead;

use crate::api::items::{self, Delimiter, Splitter};
use crate::api::{self, Client};
use crate::job::MAX_ITEM_BYTES;
use crate::job::ledger::{Cursor, CursorAction, Mark};

const BATCH_ITEMS: u64 = 1024;
/// A batch stops growing here, which is with its third item of the largest size: as many as a commit carries.
const BATCH_BYTES: usize = 2 * MAX_ITEM_BYTES + 1024;

pub struct Feed<'a> {
    client: &'a Client,
    writer: api::Writer<'a>,
    /// How long to keep trying a sidecar that does not answer. `None` is for ever.
    patience: Option<Duration>,
    /// What failed runs printed beyond the last digest that they reached, each with the digest of all that it printed.
    unproven: RefCell<Vec<(Mark, Spool)>>,
    duplicates: Cell<u64>,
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

impl<'a> Feed<'a> {
    pub fn new(client: &'a Client, writer: api::Writer<'a>, patience: Option<Duration>) -> Self {
        Self { client, writer, patience, unproven: RefCell::default(), duplicates: Cell::new(0) }
    }

    /// How many of its items the job has skipped.
    pub fn duplicates(&self) -> u64 {
        self.duplicates.get()
    }

    async fn move_cursor(&self, action: CursorAction) -> Result<Cursor, api::Error> {
        api::retry(self.patience, || self.client.move_cursor(self.writer, action)).await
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

    /// Stores a run's items from its first, less those that `cursor` proves stored. `progress` gets the count so far.
    pub async fn resume<E>(
        &self,
        cursor: Cursor,
        items: impl Stream<Item = Result<Bytes, E>>,
        progress: impl FnMut(u64),
    ) -> Result<(), Error<E>> {
        let seen = Cell::new(Mark::default());
        let follow = |item: &Bytes| {
            seen.set(seen.get().then(item));
            self.unproven.borrow_mut().retain(|(end, _)| *end != seen.get());
        };
        let mut items = pin!(items.map_err(Error::Input).inspect_ok(follow).fuse());
        let (mut spool, mut proven) = (Spool::default(), 0);
        for mark in &cursor.marks {
            while seen.get().count < mark.count {
                match items.try_next().await {
                    Ok(Some(item)) => spool.push(&item).map_err(items::Error::from)?,
                    Ok(None) => break,
                    Err(error) => {
                        self.unproven.borrow_mut().extend((spool.count > 0).then_some((seen.get(), spool)));
                        return Err(error);
                    }
                }
            }
            if seen.get() != *mark {
                self.move_cursor(CursorAction::Rewind(proven)).await?;
                if self.writer.source.is_some() {
                    tracing::warn!(
                        "the input has changed since the earlier run, which stored {} items; all after the first {proven} are \
                         stored again, unless the job skips duplicates",
                        cursor.last().count
                    );
                }
                break;
            }
            (proven, spool) = (mark.count, Spool::default());
        }
        let never_repeated = stream::once(self.recover()).try_flatten();
        self.send_all(proven, spool.into_items().chain(items).chain(never_repeated), progress).await
    }

    /// The items of failed runs that the run which has just ended has not repeated.
    async fn recover<E>(&self) -> Result<impl Stream<Item = Result<Bytes, Error<E>>>, Error<E>> {
        let runs = self.unproven.take();
        if let count @ 1.. = runs.iter().map(|(_, spool)| spool.count).sum() {
            self.move_cursor(CursorAction::Recovered(count)).await?;
        }
        Ok(stream::iter(runs).flat_map(|(_, spool)| spool.into_items()))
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
                let stored = api::retry(self.patience, || self.client.put(self.writer, first, batch.clone())).await?;
                self.duplicates.update(|before| before + stored.duplicates as u64);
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
struct Spool {
    file: Option<BufWriter<std::fs::File>>,
    count: u64,
}

impl Spool {
    fn push(&mut self, item: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        let mut framed = Vec::with_capacity(item.len() + 4);
        items::put_prefixed(&mut framed, item);
        self.count += 1;
        file.write_all(&framed)
    }

    fn into_items<E>(self) -> impl Stream<Item = Result<Bytes, Error<E>>> {
        let read = |file: BufWriter<std::fs::File>| {
            let mut file = file.into_inner().map_err(io::Error::from)?;
            file.rewind()?;
            Ok::<_, items::Error>(FramedRead::new(tokio::fs::File::from_std(file), Splitter::new(Delimiter::Length)))
        };
        stream::iter(self.file.map(read)).try_flatten().map_err(Error::Spool)
    }
}

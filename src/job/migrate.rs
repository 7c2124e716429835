//! Brings a job of format 1 to format 2, in place.
//!
//! Only the ledger is rewritten. Every other record names its own format, and is read as it is until it next changes.
//! The steps before the last add nodes that format 1 does not know, so a crash at any step leaves a job that either
//! version can run. The last is one write at the ledger's version, after which an older sidecar refuses the job.

use futures::{StreamExt, TryStreamExt, stream};

use super::layout;
use super::ledger::{ChunkId, FIRST_WRITER, Key, Lane, Ledger, MemberId, Node, PAGE_CHUNKS};
use super::store::Store;
use super::{Error, Result};

const CHUNKS_IN_FLIGHT: usize = 16;

/// Reads the ledger, and migrates the job first if it needs that.
pub async fn read_current(store: &Store) -> Result<Ledger> {
    loop {
        let (view, version) = store.read(&store.query([])).await?;
        if !view.ledger.needs_migration() {
            return Ok(view.ledger);
        }
        // A sidecar that joins after this check changes the ledger's version, which fails the migration's last write.
        if !store.list::<MemberId>(layout::ALIVE).await?.is_empty() {
            return Err(Error::OlderMembers);
        }
        let migrated = migrate(store, view.ledger, version).await;
        // Somebody else may have changed the job meanwhile, or migrated it and gone on to use its items up.
        if migrated.is_err() && store.read(&store.query([])).await?.1 == version {
            migrated?;
        }
    }
}

async fn migrate(store: &Store, mut ledger: Ledger, version: i32) -> Result<()> {
    for folder in [layout::INDEX, layout::REPORTS, layout::RESULTS] {
        store.create(&store.layout.child(folder), &[]).await?;
    }

    let fresh = ledger.lane(Lane::Fresh);
    let open_page = fresh.tail / PAGE_CHUNKS;
    for page in fresh.head / PAGE_CHUNKS..open_page {
        if store.load_one(&Key::Page(page)).await?.is_none() {
            let lengths = lengths(store, &ledger, page).await?;
            store.create(&store.layout.path(&Key::Page(page)), &Node::Page(lengths).encode()).await?;
        }
    }
    ledger.open_page = lengths(store, &ledger, open_page).await?;

    let members = store.list(layout::MEMBERS).await?.into_iter().map(Key::Member).collect();
    for (_, node) in store.load(members).await? {
        let Some(Node::Member(member)) = node else { continue };
        let retries = member.claims.into_values().map(|claim| claim.place).filter(|place| place.is_redelivery());
        ledger.pins.extend(retries.map(|place| (place.chunk, 1)));
    }

    ledger.oldest_writer = FIRST_WRITER;
    store.transaction(&ledger, version, &[]).send(&store.session).await?;
    tracing::info!("upgraded the job's data to format {}", super::ledger::FORMAT);
    Ok(())
}

/// One page of the index. The chunks before the head may be gone, and nobody asks for their lengths.
async fn lengths(store: &Store, ledger: &Ledger, page: u64) -> Result<Vec<u16>> {
    let fresh = ledger.lane(Lane::Fresh);
    let length = async |number: u64| {
        let key = Key::Chunk(ChunkId { lane: Lane::Fresh, number });
        if number < fresh.head {
            return Ok(0);
        }
        match store.load_one(&key).await? {
            Some(Node::Chunk(chunk)) => Ok(chunk.items.len() as u16),
            _ => Err(Error::Absent(store.layout.path(&key))),
        }
    };
    let numbers = page * PAGE_CHUNKS..fresh.tail.min((page + 1) * PAGE_CHUNKS);
    let reads: Vec<_> = numbers.map(&length).collect();
    stream::iter(reads).buffered(CHUNKS_IN_FLIGHT).try_collect().await
}

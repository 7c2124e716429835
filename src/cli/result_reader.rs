//! Reads a job's results page by page, puts them in item order, and frees those that have been written.

use std::time::Duration;

use crate::api::{self, Client, Take};
use crate::job::ledger::Advance;
use crate::job::{Finished, InOrder, Page};

/// Short enough that a connection which has died silently is noticed.
const PAGE_WAIT: Duration = Duration::from_secs(20);
/// The pause between two pages of a running job, so that each commit frees many results.
const PAUSE: Duration = Duration::from_millis(10);
const OUT_OF_ORDER: &str = "as is that of any item which is retried after its turn has passed. To be able to restore \
    the order, have the command print $PRODCON_ITEM_ID or its item with each result, and sort the output by that";

pub struct ResultReader<'a> {
    client: &'a Client,
    /// How long an outage is waited out. `None` is for ever.
    patience: Option<Duration>,
    /// Names this reader, if it frees results.
    epoch: Option<u64>,
    freed: Option<Advance>,
    pub order: InOrder,
    /// The latest item that has had its turn. `None` once there is nothing more to say about the order.
    latest: Option<u64>,
}

impl<'a> ResultReader<'a> {
    /// Also returns the first page. With `takes`, it first becomes the job's one reader.
    pub async fn open(client: &'a Client, patience: Option<Duration>, takes: bool) -> anyhow::Result<(Self, Page)> {
        let epoch = takes.then(rand::random);
        if let Some(epoch) = epoch {
            api::retry(patience, || client.take_results(Take { epoch, advance: None })).await?;
        }
        let page = api::retry(patience, || client.results(0, Duration::ZERO)).await?;
        Ok((
            Self {
                client,
                patience,
                epoch,
                freed: None,
                order: InOrder::new(&page.log),
                latest: Some(page.log.taken.id),
            },
            page,
        ))
    }

    /// Takes in a page, and returns what may be written now. After the last one, that is also what is behind a gap.
    pub fn accept(&mut self, page: Page, is_last: bool) -> Vec<Finished> {
        // Another reader has taken some, which leaves no order to keep.
        self.latest.take_if(|_| page.first > self.order.next_segment());
        let mut ready = self.order.push(page);
        if is_last {
            ready.extend(self.order.finish());
        }
        for Finished { id, result, .. } in &ready {
            if result.is_ok() && Some(*id) < self.latest {
                self.latest = None;
                tracing::warn!("the result of item {id} is out of order, {OUT_OF_ORDER}");
            }
            self.latest = self.latest.map(|latest| latest.max(*id));
        }
        ready
    }

    /// The next results that are there now.
    pub async fn read(&self) -> Result<Page, api::Error> {
        self.read_within(Duration::ZERO).await
    }

    /// The same, but a reader that has caught up waits a while for more.
    pub async fn follow(&self, has_caught_up: bool) -> Result<Page, api::Error> {
        if has_caught_up {
            tokio::time::sleep(PAUSE).await;
        }
        self.read_within(PAGE_WAIT).await
    }

    async fn read_within(&self, wait: Duration) -> Result<Page, api::Error> {
        api::retry(self.patience, || self.client.results(self.order.next_segment(), wait)).await
    }

    /// Frees all that `order` has given out, if this reader takes results.
    pub async fn free_written(&mut self) -> Result<(), api::Error> {
        let advance = Some(self.order.advance());
        match (std::mem::replace(&mut self.freed, advance) != advance, self.epoch) {
            (true, Some(epoch)) => {
                api::retry(self.patience, || self.client.take_results(Take { epoch, advance })).await
            }
            _ => Ok(()),
        }
    }
}

//! Prints the results that no job reads, in item order, and frees each once it is written.
//!
//! Unlike `prodcon results --follow --take`, it shares standard output with other writers, and it leaves the results
//! behind an unfinished item stored when the job fails, so that a resumed run goes on in order.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::api::{self, Client, Take};
use crate::job::{InOrder, Outcome};
use crate::local;

const READ_WAIT: Duration = Duration::from_secs(20);
/// Between two pages of a job at work, so that each commit that frees results frees many.
const PAUSE: Duration = Duration::from_millis(10);

/// Returns when the job has succeeded and all is printed, or after `given_up` when all that is in order is.
pub async fn print(client: &Client, given_up: &CancellationToken) -> anyhow::Result<()> {
    let epoch = rand::random();
    // Like the replicas, it waits out any outage.
    let take = async |advance| api::insist(None, || client.take_results(Take { epoch, advance })).await;
    let read = async |from, wait| api::insist(None, || client.results(from, wait)).await;
    take(None).await?;
    let (mut order, mut freed) = (InOrder::new(&read(0, Duration::ZERO).await?.log), None);
    loop {
        let (page, is_given_up) = match given_up.run_until_cancelled(read(order.next_segment(), READ_WAIT)).await {
            Some(page) => (page?, false),
            None => (read(order.next_segment(), Duration::ZERO).await?, true),
        };
        let has_all = page.end() >= page.log.tail;
        let has_succeeded = has_all && page.outcome == Some(Outcome::Succeeded);
        let mut ready = order.push(page);
        if has_succeeded {
            ready.extend(order.finish());
        }
        let results: Vec<_> = ready.into_iter().filter_map(|finished| finished.result.ok()).collect();
        local::write_output(results.concat().into()).await?;
        let advance = order.advance();
        if freed.replace(advance) != Some(advance) {
            take(Some(advance)).await?;
        }
        if has_succeeded || has_all && is_given_up {
            return Ok(());
        }
        if has_all {
            sleep(PAUSE).await;
        }
    }
}

//! Prints the results that no job reads, in item order, and frees each once it is written.
//!
//! Unlike `prodcon results --follow --take`, it shares standard output with other writers, and it leaves the results
//! behind an unfinished item stored when the job fails, so that a resumed run goes on in order.

use tokio_util::sync::CancellationToken;

use crate::api::Client;
use crate::cli::result_reader::ResultReader;
use crate::job::Outcome;
use crate::local;

/// Returns when the job has succeeded and all is printed, or after `given_up` when all that is in order is.
pub async fn print(client: &Client, given_up: &CancellationToken) -> anyhow::Result<()> {
    // Like the replicas, it waits out any outage.
    let (mut reader, mut page) = ResultReader::open(client, None, true).await?;
    let mut is_given_up = false;
    loop {
        let has_all = page.end() >= page.log.tail;
        let has_succeeded = has_all && page.outcome == Some(Outcome::Succeeded);
        let ready = reader.accept(page, has_succeeded);
        let results: Vec<_> = ready.into_iter().filter_map(|finished| finished.result.ok()).collect();
        local::write_output(results.concat().into()).await?;
        reader.free_written().await?;
        if has_succeeded || has_all && is_given_up {
            return Ok(());
        }
        (page, is_given_up) = match given_up.run_until_cancelled(reader.follow(has_all)).await {
            Some(page) => (page?, false),
            None => (reader.read().await?, true),
        };
    }
}

//! `prodcon items`

use std::process::ExitCode;
use std::time::Duration;

use super::output::{self, Format};
use super::site;
use crate::api::Client;
use crate::job::items::{Listing, WHOLE};
use crate::view::items::Table;

/// As much of an item as one line of a terminal can show.
const SHORT: Listing = Listing { bytes_each: 200, ..WHOLE };
/// A command gets 5 s to end, once its pod has heard.
const STOP_LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The job's name
    name: String,
    #[arg(requires = "id")]
    action: Option<Action>,
    /// The item's ID
    id: Option<u64>,
    /// With json, an array that has each item whole
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    pub(super) site: site::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// End the item's command, so that this attempt has failed
    Stop,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let act = async |client: &Client| match self.id {
            Some(id) => stop(client, id).await,
            None => self.list(client).await,
        };
        self.site.with_client(&self.name, act).await.map(|()| ExitCode::SUCCESS)
    }

    async fn list(&self, client: &Client) -> anyhow::Result<()> {
        let listing = if self.output == Format::Json { WHOLE } else { SHORT };
        let job = site::retry(|| client.snapshot(listing)).await?;
        match self.output {
            Format::Json => output::print_json(&job.open_items)?,
            Format::Text if job.open_items.is_empty() => eprintln!("no item is in work or in backoff"),
            Format::Text => output::print(Table(&job.open_items).to_string().trim_end())?,
        }
        if let more @ 1.. = (job.counts.in_flight + job.in_backoff).saturating_sub(job.open_items.len() as u64) {
            eprintln!("and {more} more");
        }
        Ok(())
    }
}

async fn stop(client: &Client, id: u64) -> anyhow::Result<()> {
    // Not repeated, since that could stop the next attempt too.
    let stopped = tokio::time::timeout(STOP_LIMIT, client.stop_item(id)).await;
    stopped
        .map_err(|_| anyhow::anyhow!("item {id} is still in work; its pod may be frozen or gone, so delete that"))??;
    Ok(output::print(format_args!("the attempt at item {id} has ended"))?)
}

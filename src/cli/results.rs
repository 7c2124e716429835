//! `prodcon results`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use super::output::Format;
use super::result_reader::ResultReader;
use super::site;
use crate::api::{Client, Output, Payload};
use crate::job::ledger::Failure;
use crate::job::{Finished, Outcome, Page};
use crate::view::text::inert;

#[derive(clap::Args)]
#[command(after_help = "Exits 0 only if the job has succeeded.")]
pub struct Args {
    /// The job's name
    name: String,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    pub(super) site: site::Args,
}

#[derive(Clone, Copy, clap::Args)]
struct Options {
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Free each result once it is written, so that any volume fits
    #[arg(long)]
    take: bool,
    /// With json, one object per item, dead ones included
    #[arg(short = 'o', long = "output", default_value = "text", value_name = "FORMAT")]
    format: Format,
}

#[derive(Serialize)]
struct JsonLine {
    id: u64,
    #[serde(flatten)]
    item: Payload,
    #[serde(flatten)]
    result: Option<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.options.follow {
            self.site.site().await?.until_started(&self.name).await?;
        }
        match self.site.with_client(&self.name, async |client| print(client, self.options).await).await? {
            Some(Outcome::Succeeded) => Ok(ExitCode::SUCCESS),
            Some(Outcome::Failed { message, .. }) => anyhow::bail!("the job has failed: {}", inert(&message)),
            None => anyhow::bail!("the job has not ended, so there may be more results; --follow waits for them"),
        }
    }
}

/// Writes the results to standard output in the order of their items. Returns how the job had ended by then.
async fn print(client: &Client, options: Options) -> anyhow::Result<Option<Outcome>> {
    let (mut reader, mut page) = ResultReader::open(client, site::PATIENCE, options.take).await?;
    let (first_end, mut is_first) = (page.log.tail, true);
    let (mut told_of_taken, mut told_of_full) = (options.take, options.take || !options.follow);
    loop {
        let was_taken =
            std::mem::take(&mut is_first) && page.log.taken.id > 0 || page.first > reader.order.next_segment();
        if was_taken && !std::mem::replace(&mut told_of_taken, true) {
            eprintln!("some results are left out, since their reader has taken them");
        }
        if page.max_bytes <= Some(page.log.bytes)
            && page.log.reader.is_none()
            && !std::mem::replace(&mut told_of_full, true)
        {
            eprintln!(
                "the job waits, since its results fill results.maxBytes, and this command frees none without --take"
            );
        }
        let Page { ref outcome, ref log, .. } = page;
        let has_all = page.end() >= log.tail;
        let is_last = if outcome.is_some() { has_all } else { !options.follow && page.end() >= first_end };
        let outcome = outcome.clone();
        // Results after a gap would be out of order for good, so they are taken only once the job has ended.
        let ready = reader.accept(page, is_last && (outcome.is_some() || !options.take));
        write(ready, options.format).await?;
        reader.free_written().await?;
        if is_last {
            return Ok(outcome);
        }
        page = reader.follow(has_all).await?;
    }
}

/// On another thread, since the reader may be slow and a gateway may share this one.
async fn write(entries: Vec<Finished>, format: Format) -> anyhow::Result<()> {
    let mut data = Vec::new();
    for Finished { id, item, result } in entries {
        if format == Format::Text {
            data.extend_from_slice(&result.unwrap_or_default());
            continue;
        }
        let (result, failure) =
            result.map_or_else(|failure| (None, Some(failure)), |result| (Some(result[..].into()), None));
        let json = crate::line::to_json(&JsonLine { id, item: item[..].into(), result, failure })?;
        data.extend_from_slice(json.as_bytes());
        data.push(b'\n');
    }
    let write = move || {
        let mut stdout = std::io::stdout().lock();
        stdout.write_all(&data).and_then(|()| stdout.flush())
    };
    tokio::task::spawn_blocking(write).await?.context("cannot write the results, which stay stored")
}

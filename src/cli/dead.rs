//! `prodcon dead`

use std::process::ExitCode;

use super::output::{self, Format};
use super::site;
use crate::api::{Client, DeadEntry, DeadSelection, Payload};
use crate::job::ledger::DeadAction;
use crate::view::text::inert;
use crate::words;

const ITEM_WIDTH: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The job's name
    name: String,
    action: Action,
    /// Only these items: their IDs, or their text if that is no number [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only the items with this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    item: Vec<String>,
    /// With json, `list` prints an array that has each item whole
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    pub(super) site: site::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Show them, with the exit code and the tail of standard error
    List,
    /// Put them back with fresh retries, and reopen the job if it has failed
    Retry,
    /// Delete them for good
    Drop,
}

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Id(u64),
    Text(&'a str),
}

impl Wanted<'_> {
    fn means(self, entry: &DeadEntry) -> bool {
        match self {
            Self::Id(id) => entry.id == id,
            Self::Text(text) => matches!(&entry.payload, Payload::Text(item) if item == text),
        }
    }
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let site = self.site.site().await?;
        let act = async |client: &Client| {
            let done = match self.action {
                Action::List => return self.list(client).await,
                Action::Retry => self.settle(client, DeadAction::Retry, "retried").await,
                Action::Drop => self.settle(client, DeadAction::Drop, "dropped").await,
            };
            // Also while pods run, since the operator may be about to report the failure that this retry has undone.
            site.report_change(&self.name, client).await;
            done
        };
        let result = site.with_client(&self.name, act).await;
        site.close().await;
        result??;
        Ok(ExitCode::SUCCESS)
    }

    fn is_for_all(&self) -> bool {
        self.wanted().next().is_none()
    }

    fn wanted(&self) -> impl Iterator<Item = Wanted<'_>> {
        let given = self.ids.iter().map(|word| word.parse().map_or(Wanted::Text(word), Wanted::Id));
        given.chain(self.item.iter().map(|text| Wanted::Text(text)))
    }

    async fn find_ids(&self, client: &Client) -> anyhow::Result<Vec<u64>> {
        let mut ids: Vec<u64> = self.ids.iter().filter_map(|word| word.parse().ok()).collect();
        let texts: Vec<Wanted> = self.wanted().filter(|wanted| matches!(wanted, Wanted::Text(_))).collect();
        let (mut unmatched, mut after) = (texts.clone(), 0);
        while !texts.is_empty()
            && let page = site::retry(|| client.dead(after)).await?
            && let Some(last) = page.last()
        {
            after = last.id;
            for entry in page.iter().filter(|entry| texts.iter().any(|text| text.means(entry))) {
                ids.push(entry.id);
                unmatched.retain(|text| !text.means(entry));
            }
        }
        match unmatched.first() {
            Some(Wanted::Text(text)) => anyhow::bail!("no dead item has the text {text:?}"),
            _ => Ok(ids),
        }
    }

    /// Prints page by page, so that memory does not grow with the dead items.
    async fn list(&self, client: &Client) -> anyhow::Result<()> {
        let (mut after, mut listed) = (0, 0);
        while let page = site::retry(|| client.dead(after)).await?
            && let Some(last) = page.last()
        {
            after = last.id;
            for entry in
                page.iter().filter(|entry| self.is_for_all() || self.wanted().any(|wanted| wanted.means(entry)))
            {
                match self.output {
                    Format::Text => output::print(describe(entry))?,
                    Format::Json => output::print(format_args!(
                        "{}{}",
                        if listed == 0 { '[' } else { ',' },
                        crate::line::to_json(entry)?
                    ))?,
                }
                listed += 1;
            }
        }
        match (self.output, listed) {
            (Format::Text, 0) => eprintln!("no dead items"),
            (Format::Text, _) => {}
            (Format::Json, 0) => output::print("[]")?,
            (Format::Json, _) => output::print("]")?,
        }
        Ok(())
    }

    async fn settle(&self, client: &Client, action: DeadAction, verb: &str) -> anyhow::Result<()> {
        let selection =
            DeadSelection { ids: if self.is_for_all() { None } else { Some(self.find_ids(client).await?) } };
        let count = site::retry(|| client.settle_dead(action, &selection)).await?;
        match self.output {
            Format::Text => Ok(output::print(format_args!("{} {verb}", words::count(count, "dead item")))?),
            Format::Json => output::print_json(&serde_json::json!({verb: count})),
        }
    }
}

fn describe(entry: &DeadEntry) -> String {
    let item = inert(&entry.payload.to_string());
    let cut = if item.chars().count() > ITEM_WIDTH { "... (-o json has it whole)" } else { "" };
    let reason = inert(&entry.failure.reason);
    let mut text =
        format!("item {}: {item:.ITEM_WIDTH$}{cut}\n  {reason}; failed attempts: {}", entry.id, entry.attempts);
    text.extend(entry.failure.stderr.lines().map(|line| format!("\n  | {}", inert(line))));
    text
}

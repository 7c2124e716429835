//! `prodcon put`

use std::cell::Cell;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use futures::TryStreamExt;
use tokio::io::AsyncRead;

use super::output::{self, Format};
use super::{replica, site};
use crate::api::items::{Delimiter, Quoting, Splitter};
use crate::api::{Client, Writer, reading};
use crate::words;
use crate::worker::feed::{self, Feed};

const READ_BYTES: usize = 256 * 1024;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "If it is interrupted, run it again: with the same FILE, or for standard input with the --id that \
    it printed. It then skips the items that are stored. Once it has finished, running it again puts them all again."
)]
pub struct Args {
    /// The standing queue's name
    name: String,
    /// The items, one per line [default: standard input]
    file: Option<PathBuf>,
    /// Items end with NUL, as find -print0 writes them
    #[arg(short = '0', long)]
    null: bool,
    /// The input is a table with a header, and each row becomes a JSON object
    #[arg(long, conflicts_with = "null")]
    csv: bool,
    /// What the table's quotes mean, if it can be read in both ways
    #[arg(long, requires = "csv", ignore_case = true)]
    quoting: Option<Quoting>,
    /// Close the queue once all is stored
    #[arg(long)]
    close: bool,
    /// Names this put, so that it can be resumed [default: the file's path]
    #[arg(long)]
    id: Option<String>,
    /// With json, prints {"stored": N}, and "duplicates" if any were skipped
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    pub(super) site: site::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cannot_read = || format!("cannot read {}", self.file.as_deref().unwrap_or("-".as_ref()).display());
        let input = super::input::open(self.file.as_deref()).with_context(cannot_read)?;
        anyhow::ensure!(!input.metadata()?.is_dir(), "{}: it is a folder", cannot_read());
        // A pipe's path, such as /dev/fd/63, says nothing of what comes through it.
        let path =
            self.file.as_ref().filter(|path| *path != "-" && path.is_file()).map(std::fs::canonicalize).transpose()?;
        if let Some(path) = path.as_ref().filter(|_| self.csv) {
            // The whole file is checked first, since an error in one row may mean that all are misread.
            let file = tokio::fs::File::open(path).await.with_context(cannot_read)?;
            let rows = reading::items(file, Splitter::checking(self.delimiter()), READ_BYTES);
            rows.try_for_each(async |_| Ok(())).await.with_context(|| cannot_read() + ", so nothing is stored")?;
        }
        let (id, how_to_resume) = match (&self.id, path) {
            (Some(id), _) => (id.clone(), "run the same command again".to_owned()),
            (None, Some(path)) => {
                (format!("{:?} {path:?}", nix::unistd::gethostname()?), "run the same command again".to_owned())
            }
            (None, None) => {
                let id = format!("{:012x}", rand::random::<u64>() >> 16);
                (id.clone(), format!("give it the same input again, with --id {id}"))
            }
        };

        let (stored, input) = (Cell::new(0), tokio::fs::File::from_std(input));
        let put = async |client: &Client| {
            let interrupted = replica::asked_to_stop()?;
            tokio::select! {
                result = self.put(client, &id, input, &stored) => result,
                never = show_progress(&stored, &how_to_resume) => never,
                () = interrupted => Err(anyhow::anyhow!("interrupted")),
            }
        };
        let duplicates = self.site.with_client(&self.name, put).await.map_err(|error| match stored.get() {
            0 => error,
            stored => anyhow::anyhow!(
                "{error:#}\nItems stored so far: at least {stored}. To go on without repeats, {how_to_resume}."
            ),
        })?;
        let (name, stored) = (&self.name, stored.get().saturating_sub(duplicates));
        match (self.output, duplicates) {
            (Format::Text, 0) => output::print(format_args!("{} stored in {name}", words::count(stored, "item")))?,
            (Format::Text, _) => output::print(format_args!(
                "{} stored in {name}; duplicates skipped: {duplicates}",
                words::count(stored, "item")
            ))?,
            (Format::Json, 0) => output::print_json(&serde_json::json!({"stored": stored}))?,
            (Format::Json, _) => output::print_json(&serde_json::json!({"stored": stored, "duplicates": duplicates}))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn delimiter(&self) -> Delimiter {
        match (self.null, self.csv) {
            (true, _) => Delimiter::Nul,
            (_, true) => Delimiter::Csv(self.quoting),
            _ => Delimiter::Line,
        }
    }

    /// Returns how many items the job has skipped as duplicates.
    async fn put(&self, client: &Client, id: &str, input: impl AsyncRead, stored: &Cell<u64>) -> anyhow::Result<u64> {
        // A header takes only some characters, and an id may have any.
        let source = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(id.as_bytes()));
        let writer = Writer { source: Some(&source), epoch: rand::random(), lines: !self.null };
        let feed = Feed::new(client, writer, site::PATIENCE);
        let cursor = feed.take().await?;
        let is_new = cursor.marks.is_empty();
        if let count @ 1.. = cursor.last().count {
            eprintln!("resuming: an earlier run stored {}", words::count(count, "item"));
        }
        let items = reading::items(input, Splitter::new(self.delimiter()), READ_BYTES);
        // A batch is confirmed only as a whole, and goes into a full buffer item by item.
        let follow_cursor = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL / 2).await;
                if let Ok(cursor) = feed.cursor().await {
                    stored.set(cursor.last().count);
                }
            }
        };
        tokio::select! {
            result = feed.resume(cursor, items, |count| stored.set(count)) => match result {
                Ok(()) => {
                    // The queue is closed first. Otherwise an interruption here would let a second try put all items
                    // again.
                    if self.close {
                        site::retry(|| client.close()).await?;
                    }
                    feed.finish().await?;
                    Ok(feed.duplicates())
                }
                // With nothing stored there is nothing to resume.
                Err(error @ feed::Error::Input(_)) if is_new && stored.get() == 0 => Err(feed.finish().await.map_or_else(Into::into, |()| error.into())),
                Err(error) => Err(error.into()),
            },
            never = follow_cursor => never,
        }
    }
}

/// Never ends. A put that is over within a second says nothing.
async fn show_progress(stored: &Cell<u64>, how_to_resume: &str) -> ! {
    tokio::time::sleep(PROGRESS_INTERVAL).await;
    eprintln!("if this is interrupted, {how_to_resume}");
    let (terminal, mut shown) = (std::io::stderr().is_terminal(), None);
    loop {
        let count = stored.get();
        match shown.replace(count) {
            Some(before) if before == count => {}
            _ if terminal => eprint!("{} stored\r", words::count(count, "item")),
            _ => eprintln!("{} stored", words::count(count, "item")),
        }
        tokio::time::sleep(if terminal { PROGRESS_INTERVAL / 4 } else { PROGRESS_INTERVAL * 5 }).await;
    }
}

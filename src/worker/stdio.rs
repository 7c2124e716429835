//! Commands that meet items through their arguments and standard streams.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::FramedRead;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::dispatch::Setback;
use super::process::{Blame, Process};
use super::{Worker, arguments};
use crate::api::CommandFailure;
use crate::api::items::{self, Delimiter, Splitter};
use crate::job::ledger::{Claimed, Failure};

impl Worker {
    /// Runs the consumer's command for one item.
    pub(super) async fn run_command_on(&self, item: Claimed) -> Result<(), Setback> {
        let (words, in_arguments) = arguments::fill(&self.options.command, &item.data);
        let env = [("PRODCON_ITEM_ID", item.id.to_string()), ("PRODCON_ATTEMPT", item.attempt.to_string())];
        let mut process = self.processes.spawn(&words, &env, !in_arguments).map_err(|error| match error.blame {
            Blame::Command => Setback::BadCommand(error.failure),
            Blame::Arguments => Setback::BadItem(error.failure),
            Blame::Machine => Setback::Failed(error.failure),
        })?;
        let stdin = process.stdin.take();
        let give_item = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its input, and its exit code alone says how it fared.
                let _ = stdin.write_all(&item.data).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = give_item => never,
            result = process.wait(self.options.timeout) => result.map_err(Setback::Failed),
        }
    }
}

/// The items that a producer's command prints. They end without an error only if it exits 0 and `was_signalled` says
/// no, and only then is a last line with no line end an item.
pub fn printed_items(
    mut process: Process,
    delimiter: Delimiter,
    was_signalled: impl Fn() -> bool,
) -> impl futures::Stream<Item = Result<Bytes, CommandFailure>> {
    let stdout = process.stdout.take();
    // Awaited beside the output: a failure kills what the command has left running, which may hold the pipe open.
    let exit = AbortOnDropHandle::new(tokio::spawn(process.wait(None)));
    let exit = stream::once(async move {
        let result = exit.await.unwrap_or_else(|error| Err(Failure::new(error.to_string())));
        let result = result.and_then(|()| if was_signalled() { Err(Failure::new("stopped")) } else { Ok(()) });
        result.map(|()| Bytes::new()).map_err(std::io::Error::other)
    });
    let output =
        stdout.map(|stdout| FramedRead::new(stdout.chain(StreamReader::new(Box::pin(exit))), Splitter::new(delimiter)));
    stream::iter(output).flatten().map_err(|error| match error {
        items::Error::Io(error) => {
            let failure =
                error.downcast().unwrap_or_else(|error| Failure::new(format!("cannot read its output: {error}")));
            CommandFailure { failure, fatal: false }
        }
        error => CommandFailure { failure: Failure::new(error.to_string()), fatal: true },
    })
}

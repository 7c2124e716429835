//! Commands that meet items through their arguments and standard streams.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt, stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Worker;
use super::dispatch::{Outcome, Setback};
use super::output::{Collected, SharedStdout, Sink, Stalls, Tag};
use super::process::{self, Launch, Running, Stdin, Unsuccessful};
use crate::api::items::{self, Delimiter, Splitter};
use crate::api::{CommandFailure, reading};
use crate::command::{UnsafeItem, Values};
use crate::job::MAX_ITEM_BYTES;
use crate::job::ledger::{Claimed, Failure};
use crate::line;

const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const READ_BYTES: usize = 8 << 10;

/// `None` for an item that is done without a run of the command.
type Check = Result<Option<Values>, UnsafeItem>;

impl Worker {
    /// Runs the consumer's command for one item or a batch. Its output is the result of the first item that it gets.
    pub(super) async fn run_command_on(&self, slot: usize, items: Vec<Claimed>) -> Vec<Outcome> {
        let checks: Vec<Check> = items.iter().map(|item| self.check(item)).collect();
        let usable =
            items.into_iter().zip(&checks).filter_map(|(item, check)| Some((item, check.as_ref().ok()?.as_ref()?)));
        let (items, values): (Vec<Claimed>, Vec<&Values>) = usable.unzip();
        let mut outcome = if items.is_empty() { Ok(Bytes::new()) } else { self.run(slot, &items, &values).await };
        if let (Err(Setback::BadItem(failure)), 2..) = (&outcome, items.len()) {
            // A smaller batch may fit.
            outcome = Err(Setback::Failed(failure.clone()));
        }
        let outcome_of = |check: &Check| match check {
            Ok(None) => Ok(Bytes::new()),
            Ok(Some(_)) => outcome.as_mut().map(std::mem::take).map_err(|setback| setback.clone()),
            Err(why) => Err(Setback::BadItem(Failure::new(why.to_string()))),
        };
        checks.iter().map(outcome_of).collect()
    }

    fn check(&self, item: &Claimed) -> Check {
        if self.options.batch.is_some()
            && !self.template.has_item()
            && let Some(end) = line::line_break(&item.data)
        {
            return Err(UnsafeItem::SeveralLines(end));
        }
        self.template.values(&item.data)
    }

    /// `items` is not empty.
    async fn run(&self, slot: usize, items: &[Claimed], values: &[&Values]) -> Outcome {
        let (first, is_batch, tag) = (&items[0], self.options.batch.is_some(), Tag::new(self.options.tag_logs));
        tag.set(items);
        let mut env = vec![("PRODCON_ITEM_ID", first.id.to_string()), ("PRODCON_ATTEMPT", first.attempt.to_string())];
        if is_batch {
            env.push(("PRODCON_ITEM_IDS", items.iter().map(|item| item.id.to_string()).collect::<Vec<_>>().join(" ")));
        }
        let stdin = if self.template.has_item() { Stdin::Empty } else { Stdin::Piped };
        let (words, stalls) = (&self.template.fill(values), Stalls::default());
        let (running, pipes) = self.start(Launch { words, slot, env, stdin, stalls, tag: tag.clone() }).await?;
        let give_item = async {
            if let Some(mut stdin) = pipes.stdin {
                let line_end = |item: &Claimed| if item.is_line || is_batch { &b"\n"[..] } else { b"" };
                let input: Vec<&[u8]> = items.iter().flat_map(|item| [&item.data[..], line_end(item)]).collect();
                // A command need not read its input, and its exit code alone says how it fared.
                let _ = stdin.write_all(&input.concat()).await;
            }
            std::future::pending().await
        };
        let name = format!("the command of item {}", first.id);
        let attempt = async {
            let finish = async |closed| {
                running.finish(&name, self.cut_short(items, self.options.timeout, &running.stalls), closed).await
            };
            match &self.options.shared_stdout {
                _ if self.options.results => capture_result(pipes.stdout, finish, tag).await,
                Some(shared) => write_in_one_piece(pipes.stdout, finish, tag, &running.stalls, shared).await,
                None => {
                    let printed = process::stream(pipes.stdout, Sink::Stdout(tag), &running.stalls);
                    let end = finish(printed.clone().map(drop).boxed().shared()).await;
                    end.map(|()| Bytes::new()).map_err(|end| setback(end, printed.peek().map_or(b"", String::as_bytes)))
                }
            }
        };
        tokio::select! {
            biased;
            never = give_item => never,
            result = attempt => result,
        }
    }
}

/// Resolves when a command's standard output is closed.
type Closed = Shared<BoxFuture<'static, ()>>;

/// Reads in a task of its own, and gives what that has come to when the command is over.
async fn read_beside<T: Send + 'static>(
    reading: impl Future<Output = T> + Send + 'static,
    finish: impl AsyncFnOnce(Closed) -> Result<(), Unsuccessful>,
) -> (Option<T>, Result<(), Unsuccessful>) {
    let (read, mut output) = oneshot::channel();
    let end = finish(tokio::spawn(reading.map(|result| drop(read.send(result)))).map(drop).boxed().shared()).await;
    (output.try_recv().ok(), end)
}

/// Stops reading beyond the limit, so that a command which prints without end meets a closed pipe.
async fn capture_result(
    stdout: pipe::Receiver,
    finish: impl AsyncFnOnce(Closed) -> Result<(), Unsuccessful>,
    tag: Tag,
) -> Outcome {
    let reading = async move {
        let mut data = Vec::new();
        stdout.take(MAX_ITEM_BYTES as u64 + 1).read_to_end(&mut data).await.map(|_| Bytes::from(data))
    };
    match read_beside(reading, finish).await {
        (Some(Ok(output)), _) if output.len() > MAX_ITEM_BYTES => Err(Setback::BadItem(Failure::result_too_large())),
        (Some(Ok(output)), Ok(())) => Ok(output),
        (Some(Ok(output)), Err(end)) => log_failed(output.into(), end, tag).await,
        (_, end) => Err(end.map_or_else(|end| setback(end, b""), |()| Setback::Interrupted)),
    }
}

/// Writes the standard output of an attempt that succeeds. That of any other goes to the log.
async fn write_in_one_piece(
    stdout: pipe::Receiver,
    finish: impl AsyncFnOnce(Closed) -> Result<(), Unsuccessful>,
    tag: Tag,
    stalls: &Stalls,
    shared: &Arc<SharedStdout>,
) -> Outcome {
    match read_beside(Collected::read(stdout, stalls.clone()), finish).await {
        (Some(Ok(output)), Ok(())) => {
            shared.write(output).await.map(|()| Bytes::new()).map_err(|_| Setback::Interrupted)
        }
        (Some(Ok(output)), Err(end)) => log_failed(output, end, tag).await,
        (Some(Err(error)), _) => {
            let folder = tempfile::env::temp_dir();
            shared.fail(format!("cannot keep a command's output in {}: {error}", folder.display())).await;
            Err(Setback::Interrupted)
        }
        (None, end) => Err(end.map_or_else(|end| setback(end, b""), |()| Setback::Interrupted)),
    }
}

async fn log_failed(output: Collected, end: Unsuccessful, tag: Tag) -> Outcome {
    let setback = setback(end, output.tail());
    output.log(tag).await;
    Err(setback)
}

fn setback(end: Unsuccessful, stdout: &[u8]) -> Setback {
    match end {
        Unsuccessful::Failed(failure) => Setback::Failed(failure.or_output(stdout)),
        Unsuccessful::CutOff => Setback::Interrupted,
    }
}

/// The items that a producer's command prints. They end without an error only if it exits 0 and `leaving` is not
/// cancelled, and only then is a last line with no line end an item.
pub fn printed_items(
    running: Running,
    stdout: pipe::Receiver,
    delimiter: Delimiter,
    leaving: CancellationToken,
) -> impl futures::Stream<Item = Result<Bytes, CommandFailure>> {
    // Awaited beside the output: a failure kills what the command has left running, which may hold the pipe open.
    let stdout_closed = hung_up(stdout.as_fd().try_clone_to_owned()).shared();
    let finished = async move { running.finish("the producer", std::future::pending(), stdout_closed).await };
    let finished = AbortOnDropHandle::new(tokio::spawn(finished));
    let exit = stream::once(async move {
        match finished.await {
            Ok(Ok(())) if !leaving.is_cancelled() => Ok(Bytes::new()),
            Ok(Err(Unsuccessful::Failed(failure))) => Err(std::io::Error::other(failure)),
            _ => Err(std::io::Error::other(Failure::new("stopped"))),
        }
    });
    let output = stdout.chain(StreamReader::new(Box::pin(exit)));
    reading::items(output, Splitter::new(delimiter), READ_BYTES).map_err(|error| match error {
        items::Error::Io(error) => {
            let failure =
                error.downcast().unwrap_or_else(|error| Failure::new(format!("cannot read its output: {error}")));
            CommandFailure { failure, fatal: false }
        }
        error => CommandFailure { failure: Failure::new(error.to_string()), fatal: true },
    })
}

/// Resolves when no process can write to the pipe any more. Its last lines may wait much longer for room in the buffer.
async fn hung_up(pipe: std::io::Result<OwnedFd>) {
    let has_writers = |pipe| {
        let mut polled = [PollFd::new(pipe, PollFlags::IN)];
        poll(&mut polled, Some(&Timespec::default())).is_err() || !polled[0].revents().contains(PollFlags::HUP)
    };
    while pipe.as_ref().is_ok_and(has_writers) {
        tokio::time::sleep(HANG_UP_CHECK_INTERVAL).await;
    }
}

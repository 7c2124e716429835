//! Commands that start once per worker, and answer each line with a line.

mod conversation;

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::Worker;
use super::dispatch::{Outcome, Setback};
use super::output::{self, Collected, Sink, Stalls, Tag};
use super::process::{self, Launch, Running, Stdin, Unsuccessful};
use crate::api::CommandFailure;
use crate::job::ledger::{Claimed, FLUSH_ADVICE, Failure};
use crate::supervisor::GRACE;
use conversation::{Break, Conversation};

const NAME: &str = "the command";
/// How long a new process may be silent about an item that it has read, before the log and the status say what to try.
const QUIET_FIRST_ANSWER: Duration = Duration::from_secs(5);
/// A command that prints too much mostly does so for every item, so its first answer waits this long for more.
const FIRST_ANSWER_CHECK: Duration = Duration::from_millis(20);
const SHOWN_CHARACTERS: usize = 100;

pub struct Lines<'w> {
    worker: &'w Worker,
    commands: Vec<Cell<Option<Command>>>,
    /// When the backoff after a failed start last ended. Workers that fail together count as one failure.
    backed_off: tokio::sync::Mutex<Instant>,
}

struct Command {
    running: Running,
    conversation: Conversation,
    tag: Tag,
    started: Instant,
    /// The id of the last item that it has answered.
    answered: Option<u64>,
}

impl<'w> Lines<'w> {
    /// A command that cannot start is tried again with its first item, whose failure then shows the cause.
    pub async fn start(worker: &'w Worker) -> Self {
        let (mut commands, backed_off) = (Vec::new(), Instant::now().into());
        for slot in 0..worker.options.workers {
            commands.push(Cell::new(Command::start(worker, slot).await.ok()));
        }
        Self { worker, commands, backed_off }
    }

    pub async fn work_on(&self, slot: usize, item: &Claimed) -> Outcome {
        if item.data.iter().any(|byte| matches!(byte, b'\n' | b'\r')) {
            let reason =
                "the item holds a newline or a CR, so it is not one line for io: Lines; encode it, such as in JSON";
            return Err(Setback::BadItem(Failure::new(reason)));
        }
        loop {
            let mut command = match self.commands[slot].take() {
                Some(command) => command,
                None => Command::start(self.worker, slot).await?,
            };
            let (failure, blame): (_, fn(Failure) -> Setback) = match self.ask(&mut command, item).await {
                Ok(answer) => {
                    let tag = command.tag.clone();
                    self.commands[slot].set(Some(Command { answered: Some(item.id), ..command }));
                    return self.deliver(answer, tag).await;
                }
                Err(Break::Unasked(line)) => (command.unasked(&line), Setback::BadCommand),
                Err(Break::Surplus(line)) => {
                    let reason = format!("{NAME} answered with more than one line; the second was {}", shown(&line));
                    (Failure::new(reason), Setback::Failed)
                }
                Err(Break::TooLong) => (Failure::result_too_large(), Setback::BadItem),
                Err(silence @ (Break::Closed | Break::CutShort(_))) => {
                    let is_stopped = matches!(&silence, Break::CutShort(failure) if *failure == Failure::stopped());
                    let failure = command.end_silent(silence).await?;
                    match (command.conversation.is_asked() || is_stopped, command.answered) {
                        (true, _) => return Err(Setback::Failed(failure)),
                        // The process never read this item, so a new one gets it, and no attempt is used up.
                        (false, Some(_)) => continue,
                        (false, None) => return self.back_off(command.started, failure).await,
                    }
                }
            };
            return Err(blame(command.end(failure).await?));
        }
    }

    async fn ask(&self, command: &mut Command, item: &Claimed) -> Result<Bytes, Break> {
        let (options, is_first) = (&self.worker.options, command.answered.is_none());
        let Command { running, conversation, tag, .. } = command;
        let limit = options.timeout.map(|limit| if is_first { limit + options.startup_timeout } else { limit });
        let exchange = async {
            conversation.give(&item.data, || tag.set(std::slice::from_ref(item))).await?;
            if is_first && timeout(QUIET_FIRST_ANSWER, conversation.wait_for_line()).await.is_err() {
                tokio::spawn(output::warn(format!("{NAME} has not answered its first item; {FLUSH_ADVICE}")));
                let client = options.client.clone();
                tokio::spawn(async move { client.note_no_answer().await });
            }
            conversation.wait_for_line().await?;
            if is_first {
                sleep(FIRST_ANSWER_CHECK).await;
                conversation.catch_up();
            }
            Ok(())
        };
        let ended = tokio::select! {
            biased;
            result = exchange => result.map(|()| false)?,
            _ = running.process.exit() => true,
            failure = self.worker.cut_short(std::slice::from_ref(item), limit, &running.stalls) => return Err(Break::CutShort(failure)),
        };
        if ended {
            conversation.catch_up();
        }
        conversation.take_answer()
    }

    async fn deliver(&self, answer: Bytes, tag: Tag) -> Outcome {
        match &self.worker.options.shared_stdout {
            _ if self.worker.options.results => return Ok(answer),
            Some(shared) => shared.write(Collected::from(answer)).await.map_err(|_| Setback::Interrupted)?,
            None => Sink::Stdout(tag).write(answer).await,
        }
        Ok(Bytes::new())
    }

    /// Counts a failure against the command, and costs the item nothing.
    async fn back_off(&self, started: Instant, mut failure: Failure) -> Outcome {
        let mut backed_off = self.backed_off.lock().await;
        if started >= *backed_off {
            failure.reason += ", before it had read an item";
            if let Ok(delay) =
                self.worker.options.client.report_failure(&CommandFailure { failure, fatal: false }).await
            {
                self.worker.leaving.run_until_cancelled(sleep(delay)).await;
            }
            *backed_off = Instant::now();
        }
        Err(Setback::Interrupted)
    }

    /// Closes the commands' input, and gives them a moment to end. What they print then goes to the log.
    pub async fn finish(self) {
        let finish = async |mut command: Command| {
            if let Some(line) = command.conversation.unasked() {
                output::warn(command.unasked(&line).reason).await;
            }
            let closed =
                process::stream(command.conversation.close(), Sink::Stderr(Tag::default()), &command.running.stalls);
            let _ = command.running.finish(NAME, sleep(GRACE).map(|()| Failure::timed_out(GRACE)), closed).await;
        };
        join_all(self.commands.into_iter().filter_map(Cell::into_inner).map(finish)).await;
    }
}

impl Command {
    async fn start(worker: &Worker, slot: usize) -> Result<Self, Setback> {
        let (tag, started) = (Tag::new(worker.options.tag_logs), Instant::now());
        let (words, stalls) = (&worker.options.command, Stalls::default());
        let launch = Launch { words, slot, env: process::unbuffered(), stdin: Stdin::Piped, stalls, tag: tag.clone() };
        let (running, pipes) = worker.start(launch).await?;
        let conversation = Conversation::new(pipes.stdin.ok_or(Setback::Interrupted)?, pipes.stdout);
        Ok(Self { running, conversation, tag, started, answered: None })
    }

    fn unasked(&self, line: &[u8]) -> Failure {
        let when = match self.answered {
            Some(id) => format!("after its answer for item {id}, which may be the wrong line"),
            None => "before it had read an item".into(),
        };
        Failure::new(format!(
            "{NAME} printed a line that nobody asked for, {when}: {}. With io: Lines, print one line per item, and \
             all else to standard error",
            shown(line)
        ))
    }

    /// Ends a command that will give no answer, and says why that is.
    async fn end_silent(&self, silence: Break) -> Result<Failure, Setback> {
        let failure = match silence {
            Break::CutShort(failure) if self.answered.is_none() && self.conversation.is_asked() => {
                Failure::new(format!("{}; {FLUSH_ADVICE}", failure.reason))
            }
            Break::CutShort(failure) => failure,
            _ => match timeout(GRACE, self.running.process.exit()).await.map(process::failure_of) {
                Ok(failure) if failure.exit_code == Some(0) => Failure::new("exit code 0, with no line in answer"),
                Ok(failure) => failure,
                Err(_) => Failure::new(format!("{NAME} closed its standard input or output")),
            },
        };
        self.end(failure).await
    }

    async fn end(&self, failure: Failure) -> Result<Failure, Setback> {
        match self.running.end(NAME, failure, async {}).await {
            Unsuccessful::Failed(failure) => Ok(failure),
            Unsuccessful::CutOff => Err(Setback::Interrupted),
        }
    }
}

fn shown(line: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(line.trim_ascii_end()).chars().take(SHOWN_CHARACTERS).collect::<String>())
}

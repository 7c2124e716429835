//! One process of a `Lines` command, from its start to the end of its output.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use tokio::time::{Instant, timeout};

use super::activity::{Activity, Observer, Streams};
use super::conversation::{Break, Conversation};
use crate::job::ledger::{Claimed, Failure};
use crate::supervisor::{Exit, GRACE, Pipe, Threads};
use crate::worker::Worker;
use crate::worker::dispatch::Setback;
use crate::worker::output::{Stalls, Tag};
use crate::worker::process::{self, Launch, Running, Stdin, Unsuccessful};

pub const NAME: &str = "the command";
/// How long the first answer of a process that was never seen to wait for input is held back.
const UNSEEN_READER_LIMIT: Duration = Duration::from_secs(1);

pub struct Command {
    pub running: Running,
    pub conversation: Conversation,
    observer: Observer,
    pub tag: Tag,
    pub started: Instant,
    /// It was given an item although it had not been seen to wait for one.
    pub is_unseen: bool,
    /// It could print nothing more when it was last looked at, and has had no item since.
    is_idle: bool,
    pub answered: Option<Answered>,
}

/// The ids of the items whose answers were taken from one process.
#[derive(Clone, Copy)]
pub struct Answered {
    pub first: u64,
    pub last: u64,
    /// The first since the process was last idle. Its true answer, and those after it, may be yet to come.
    pub first_unconfirmed: Option<u64>,
}

impl Command {
    pub async fn start(worker: &Worker, slot: usize) -> Result<Self, Setback> {
        let (tag, started) = (Tag::new(worker.options.tag_logs), Instant::now());
        let (words, stalls) = (&worker.options.command, Stalls::default());
        let launch = Launch { words, slot, env: process::unbuffered(), stdin: Stdin::Piped, stalls, tag: tag.clone() };
        let (running, pipes) = worker.start(launch).await?;
        let stdin = pipes.stdin.ok_or(Setback::Interrupted)?;
        let (Ok(input), Ok(output)) = (Pipe::of(&stdin), Pipe::of(&pipes.stdout)) else {
            return Err(Setback::Interrupted);
        };
        let streams = Streams { stdin: input, stdout: output, stderr: pipes.stderr };
        let conversation = Conversation::new(stdin, pipes.stdout);
        let observer = Observer::new(Threads::of(&running.process, worker.spare_files()), streams);
        Ok(Self { running, conversation, observer, tag, started, is_unseen: true, is_idle: false, answered: None })
    }

    /// Resolves when it waits for its first item, or has done something else that an attempt will bring to light.
    pub async fn until_reading(&mut self) {
        tokio::select! {
            biased;
            _ = self.running.process.exit() => {}
            _ = self.conversation.wait_for_line() => {}
            _ = self.observer.until_not_busy() => self.is_unseen = false,
        }
    }

    /// Gives it an item, and waits until a line is there.
    pub async fn ask(&mut self, item: &Claimed) -> Result<(), Break> {
        // A runtime's own threads may have been at work for a moment when the last answer came.
        if self.answered.is_some_and(|answered| answered.first_unconfirmed == Some(answered.last)) {
            self.is_idle = self.observer.look() == Activity::Idle;
            if let Some(line) = self.conversation.new_line() {
                return Err(Break::Unasked(line));
            }
            self.confirm_if_idle();
        }
        let Self { running, conversation, observer, tag, is_idle, .. } = self;
        let exchange = async {
            conversation.give(&item.data, std::mem::take(is_idle), || tag.set(std::slice::from_ref(item))).await?;
            tokio::select! {
                biased;
                result = conversation.wait_for_line() => result,
                () = observer.until_stuck() => Err(Break::Stuck),
            }
        };
        let result = tokio::select! {
            biased;
            result = exchange => result,
            exit = running.process.exit() => {
                if exit == Exit::Code(0) {
                    conversation.wait_for_rest(GRACE).await;
                }
                Err(Break::Closed)
            }
        };
        match result {
            Err(Break::Closed | Break::Stuck) if self.conversation.has_line() => Ok(()),
            result => result,
        }
    }

    /// Takes the line that is there as the answer, once the process waits for input or has exited 0.
    pub async fn take_answer(&mut self, item: u64) -> Result<Bytes, Break> {
        let answer = self.conversation.take_answer()?;
        let Self { running, conversation, observer, is_unseen, .. } = self;
        let reads_on = async {
            if !std::mem::take(is_unseen) {
                return observer.until_not_busy().await;
            }
            timeout(UNSEEN_READER_LIMIT, observer.until_not_busy()).await.unwrap_or_else(|_| {
                observer.give_up();
                Activity::Unknown
            })
        };
        let activity = tokio::select! {
            biased;
            activity = reads_on => Some(activity),
            result = conversation.wait_for_line() => match result {
                Err(Break::TooLong) => return Err(Break::TooLong),
                _ => None,
            },
            _ = running.process.exit() => None,
        };
        if let Some(second) = self.conversation.new_line() {
            return Err(Break::Surplus(second));
        }
        if activity.is_none() {
            // What a process prints just before it fails is more likely its error than an answer.
            if timeout(GRACE, self.running.process.exit()).await != Ok(Exit::Code(0)) {
                return Err(Break::Closed);
            } else if let Some(second) = self.close().await {
                return Err(Break::Surplus(second));
            }
        }
        self.conversation.settle();
        self.is_idle = activity == Some(Activity::Idle);
        let before = self.answered.unwrap_or(Answered { first: item, last: item, first_unconfirmed: None });
        self.answered =
            Some(Answered { last: item, first_unconfirmed: before.first_unconfirmed.or(Some(item)), ..before });
        self.confirm_if_idle();
        Ok(answer)
    }

    fn confirm_if_idle(&mut self) {
        if let (Some(answered), true) = (&mut self.answered, self.is_idle) {
            answered.first_unconfirmed = None;
        }
    }

    /// Closes its input and gives it a moment to end. Returns the first line that it has printed beyond its answers.
    pub async fn close(&mut self) -> Option<Bytes> {
        self.conversation.close_input();
        futures::join!(self.conversation.wait_for_rest(GRACE), timeout(GRACE, self.running.process.exit()).map(drop));
        self.conversation.take_rest()
    }

    /// Why it has stopped taking items or giving answers.
    pub async fn cause_of_closing(&self) -> Failure {
        match timeout(GRACE, self.running.process.exit()).await.map(process::failure_of) {
            Ok(failure) if failure.exit_code == Some(0) => Failure::new("exit code 0, with no line in answer"),
            Ok(failure) => failure,
            Err(_) => Failure::new(format!("{NAME} closed its standard input or output")),
        }
    }

    /// Ends all its processes, and adds the end of its error output to the failure.
    pub async fn end(&self, failure: Failure) -> Result<Failure, Setback> {
        match self.running.end(NAME, failure, async {}).await {
            Unsuccessful::Failed(failure) => Ok(failure),
            Unsuccessful::CutOff => Err(Setback::Interrupted),
        }
    }
}

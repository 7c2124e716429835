//! Commands that start once per worker, and answer each line with a line.
//!
//! A line does not say which item it answers, so one too many would shift the answers after it. That is why a line
//! counts as the answer only once the process waits for input again. If the process is then also idle, a second line
//! for the next item fails only that attempt. Otherwise it may be a late answer, and it fails the job.

mod activity;
mod command;
mod conversation;
mod reasons;

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Worker;
use super::dispatch::{Outcome, Setback};
use super::link::Link;
use super::output::{self, Collected, Sink, Tag};
use crate::api::CommandFailure;
use crate::job::ledger::{Claimed, Failure};
use crate::line::line_break;
use crate::long_wait;
use crate::supervisor::GRACE;
use command::{Command, NAME};
use conversation::Break;

/// The least that a process is waited for before the log and the status say so.
const QUIET: Duration = Duration::from_secs(5);

pub struct Lines<'w> {
    worker: &'w Worker,
    link: &'w Link,
    commands: Vec<Mutex<Option<Command>>>,
    /// When the backoff after a failed start last ended. Workers that fail together count as one failure.
    backed_off: Mutex<Instant>,
    slowest_answer: Cell<Duration>,
    /// When the job was last told of an item that has no answer.
    silence_noted: Cell<Option<Instant>>,
    has_logged_slow_start: Cell<bool>,
    /// The job is about to fail, so no process is started ahead of its item.
    has_bad_command: Cell<bool>,
}

impl<'w> Lines<'w> {
    pub fn new(worker: &'w Worker, link: &'w Link) -> Self {
        Self {
            worker,
            link,
            commands: (0..worker.options.workers).map(|_| Mutex::default()).collect(),
            backed_off: Instant::now().into(),
            slowest_answer: Cell::default(),
            silence_noted: Cell::default(),
            has_logged_slow_start: Cell::default(),
            has_bad_command: Cell::default(),
        }
    }

    /// Has the worker's process wait for an item. One that it got any sooner would hold a permit meanwhile, and be late
    /// for its place in the rate limit.
    pub async fn prepare(&self, slot: usize) {
        let mut kept = self.commands[slot].lock().await;
        if kept.is_none() && !self.worker.leaving.is_cancelled() && !self.has_bad_command.get() {
            // A command that cannot start is tried again with its first item, whose failure then shows the cause.
            if let Ok(command) = Command::start(self.worker, slot).await {
                self.until_reading(kept.insert(command)).await;
            }
        }
    }

    async fn until_reading(&self, command: &mut Command) {
        let log = async {
            sleep(QUIET).await;
            if !self.has_logged_slow_start.replace(true) {
                output::warn(reasons::not_reading_yet()).await;
            }
        };
        tokio::select! {
            biased;
            () = long_wait::logged(command.until_reading(), log) => {}
            () = sleep(self.worker.options.startup_timeout) => {}
            () = self.worker.leaving.cancelled() => {}
            _ = self.link.hear(|beat| beat.over) => {}
        }
    }

    pub async fn work_on(&self, slot: usize, item: &Claimed) -> Outcome {
        if let Some(line_break) = line_break(&item.data) {
            return Err(Setback::BadItem(reasons::not_one_line(line_break)));
        }
        let mut kept = self.commands[slot].lock().await;
        loop {
            let mut command = match kept.take() {
                Some(command) => command,
                None => {
                    let mut command = Command::start(self.worker, slot).await?;
                    self.until_reading(&mut command).await;
                    command
                }
            };
            match self.ask(&mut command, item).await {
                Ok(answer) => {
                    let tag = command.tag.clone();
                    if command.running.process.has_exited() {
                        self.finish_one(command).await;
                    } else {
                        *kept = Some(command);
                    }
                    return self.deliver(answer, tag).await;
                }
                Err(cause) => {
                    if let Some(setback) = self.end(command, cause).await? {
                        self.has_bad_command.set(matches!(setback, Setback::BadCommand(_)));
                        return Err(setback);
                    }
                }
            }
        }
    }

    async fn ask(&self, command: &mut Command, item: &Claimed) -> Result<Bytes, Break> {
        let (options, began, stalls) = (&self.worker.options, Instant::now(), command.running.stalls.clone());
        let startup = match (command.answered, command.is_unseen) {
            (Some(_), _) => Duration::ZERO,
            (None, true) => options.startup_timeout.saturating_sub(began - command.started),
            // It may load what it needs only now.
            (None, false) => options.startup_timeout,
        };
        let has_line = Cell::new(false);
        let exchange = async {
            command.ask(item).await?;
            has_line.set(true);
            let answer = command.take_answer(item.id).await?;
            self.slowest_answer.update(|slowest| slowest.max(began.elapsed()));
            Ok(answer)
        };
        let limit = options.timeout.map(|limit| limit + startup);
        tokio::select! {
            biased;
            result = long_wait::logged(exchange, self.tell_of_silence(item.id, &has_line)) => result,
            failure = self.worker.cut_short(std::slice::from_ref(item), limit, &stalls) => Err(Break::CutShort(failure)),
        }
    }

    /// Names an item that takes far longer than any before it, in the log and the status.
    async fn tell_of_silence(&self, item: u64, has_line: &Cell<bool>) {
        let describe = || if has_line.get() { reasons::not_reading_on(item) } else { reasons::no_answer(item) };
        sleep(QUIET.max(2 * self.slowest_answer.get())).await;
        tokio::spawn(output::warn(describe()));
        // Repeated, since the job forgets it whenever another worker of the pod answers.
        loop {
            if self.silence_noted.get().is_none_or(|noted| noted.elapsed() >= QUIET) {
                self.silence_noted.set(Some(Instant::now()));
                let _ = self.worker.options.client.note_no_answer(&describe()).await;
            }
            sleep(QUIET).await;
        }
    }

    /// Ends a process that has given no answer. `None` if it never read the item, which a new one then gets at no cost.
    async fn end(&self, mut command: Command, cause: Break) -> Result<Option<Setback>, Setback> {
        let (answered, is_asked) = (command.answered, command.conversation.is_asked());
        let is_unconfirmed = answered.is_some_and(|answered| answered.first_unconfirmed.is_some());
        let (failure, blame): (_, fn(Failure) -> Setback) = match cause {
            Break::Surplus(line) if !is_unconfirmed => (reasons::surplus(&line), Setback::Failed),
            Break::Surplus(line) | Break::Unasked(line) => (reasons::unasked(&line, answered), Setback::BadCommand),
            Break::TooLong => (Failure::result_too_large(), Setback::BadItem),
            Break::Stuck if let Some(text) = command.conversation.take_rest() => {
                (reasons::no_line_end(&text), Setback::Failed)
            }
            Break::Stuck => match command.close().await {
                None => (reasons::skipped(), Setback::Failed),
                Some(line) if answered.is_none() => (reasons::buffered(&line), Setback::BadCommand),
                Some(line) => (reasons::unasked(&line, answered), Setback::BadCommand),
            },
            Break::CutShort(failure) if failure == Failure::stopped() => (failure, Setback::Failed),
            Break::CutShort(failure) if is_asked && answered.is_none() => {
                (reasons::first_answer_cut_short(&failure), Setback::Failed)
            }
            Break::CutShort(failure) if is_asked => (failure, Setback::Failed),
            Break::CutShort(failure) => return self.end_unread(&command, failure).await,
            Break::Closed if is_asked => (command.cause_of_closing().await, Setback::Failed),
            Break::Closed => return self.end_unread(&command, command.cause_of_closing().await).await,
        };
        Ok(Some(blame(command.end(failure).await?)))
    }

    /// A process that has never read an item counts as a failure of the command, and costs the item nothing.
    async fn end_unread(&self, command: &Command, failure: Failure) -> Result<Option<Setback>, Setback> {
        let mut failure = command.end(failure).await?;
        if command.answered.is_some() {
            return Ok(None);
        }
        let mut backed_off = self.backed_off.lock().await;
        if command.started >= *backed_off {
            failure.reason += ", before it had read an item";
            if let Ok(delay) =
                self.worker.options.client.report_failure(&CommandFailure { failure, fatal: false }).await
            {
                self.worker.leaving.run_until_cancelled(sleep(delay)).await;
            }
            *backed_off = Instant::now();
        }
        Ok(Some(Setback::Interrupted))
    }

    async fn deliver(&self, answer: Bytes, tag: Tag) -> Outcome {
        match &self.worker.options.shared_stdout {
            _ if self.worker.options.results => return Ok(answer),
            Some(shared) => shared.write(Collected::from(answer)).await.map_err(|_| Setback::Interrupted)?,
            None => Sink::Stdout(tag).write(answer).await,
        }
        Ok(Bytes::new())
    }

    /// Closes the commands' input, and gives them a moment to end.
    pub async fn finish(&self) {
        let commands = self.commands.iter().filter_map(|command| command.try_lock().ok()?.take());
        join_all(commands.map(|command| self.finish_one(command))).await;
    }

    /// A line that comes now fails the job, even if that has had all its answers.
    async fn finish_one(&self, mut command: Command) {
        let (line, answered) = (command.close().await, command.answered);
        let has_exited = command.running.process.has_exited();
        match (line, answered.and_then(|answered| answered.first_unconfirmed)) {
            (Some(line), _) if answered.is_none() => Sink::Stderr(Tag::default()).write(line).await,
            (Some(line), _) => {
                let failure = reasons::unasked(&line, answered);
                tokio::spawn(output::warn(failure.reason.clone()));
                let _ = self.worker.options.client.report_failure(&CommandFailure { failure, fatal: true }).await;
            }
            (None, Some(item)) if !has_exited => output::warn(reasons::still_at_work(item)).await,
            (None, _) => {}
        }
        let grace = async {
            if has_exited {
                sleep(GRACE).await;
            }
            Failure::stopped()
        };
        let _ = command.running.finish(NAME, grace, std::future::ready(())).await;
    }
}

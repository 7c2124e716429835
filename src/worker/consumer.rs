//! A consumer works while it is attached to its sidecar. Each attachment has a link of its own, and ends with every
//! command dead and every unanswered item back with the job.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::dispatch::dispatch;
use super::lines::Lines;
use super::link::Link;
use super::output::{self, Sink, Stalls, Tag};
use super::process::{self, Blame, Launch, StartError, Stdin, Unsuccessful};
use super::{Io, Options, Worker, demo_consumer};
use crate::api::link::{Beat, Hello};
use crate::api::{self, CommandFailure};
use crate::job::ledger::Failure;
use crate::supervisor::GRACE;

/// Between attachments. It doubles while they end soon and badly.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

enum AttachmentEnd {
    /// The work was stopped, or was told to stop.
    Stopped,
    /// The long-lived command ended.
    Exited(Failure),
}

#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error("an item has run past consumers.timeout")]
    Overdue,
    #[error("somebody has stopped an item")]
    Stopped,
    #[error(transparent)]
    Api(#[from] api::Error),
}

impl Worker {
    pub(super) async fn consume(&self) {
        let Options { io, timeout, startup_timeout, batch, .. } = self.options;
        let timeout_ms = timeout.filter(|_| io == Io::Http).map(|limit| limit.as_millis() as u64);
        let hello = Hello { epoch: self.epoch, timeout_ms, startup_ms: startup_timeout.as_millis() as u64, batch };
        let mut pause = SHORTEST_PAUSE;
        while let Some(link) = self.leaving.run_until_cancelled(Link::attach(&self.options.client, hello)).await {
            let began = Instant::now();
            let exit = match self.work_attached(&link).await {
                AttachmentEnd::Stopped => None,
                AttachmentEnd::Exited(failure) => Some(failure),
            };
            if self.leaving.is_cancelled() {
                // The command may have ended before this was seen.
                link.say_leaving();
            }
            let over = link.latest().over;
            let troubled =
                exit.as_ref().is_some_and(|exit| exit.exit_code != Some(0)) && began.elapsed() < LONGEST_PAUSE;
            link.detach(exit).await;
            if over {
                return;
            }
            pause = if troubled { LONGEST_PAUSE.min(pause * 2) } else { SHORTEST_PAUSE };
            self.leaving.run_until_cancelled(sleep(pause)).await;
        }
    }

    async fn work_attached(&self, link: &Link) -> AttachmentEnd {
        let start = self.leaving.run_until_cancelled(link.hear(|beat| beat.barrier_open || beat.over)).await;
        if start.flatten().is_none_or(|beat| beat.over) {
            return AttachmentEnd::Stopped;
        }
        let stalls = Stalls::default();
        let out_of_time = async {
            let asked_to_leave = async {
                self.leaving.cancelled().await;
                link.say_leaving();
                if self.options.finish_items {
                    std::future::pending().await
                }
            };
            tokio::select! {
                () = asked_to_leave => {}
                Some(_) = link.hear(|beat| beat.over) => {}
            }
            // A long-lived command may have acknowledged items whose output still waits for a slow reader.
            let clock = if self.options.finish_items { stalls.clone() } else { Stalls::default() };
            clock.sleep(self.wind_down()).await;
        };
        let work = async {
            // Dropping the work terminates its commands.
            let (reason, grace) = tokio::select! {
                biased;
                () = out_of_time => ("the grace period is ending", self.last_grace()),
                () = self.quit.cancelled() => ("the run is ending", GRACE),
                end = self.work(link, &stalls) => match end {
                    Ok(end) => return end,
                    Err(error) => return self.stop_work(link, error.to_string(), GRACE).await,
                },
            };
            self.stop_work(link, reason.into(), grace).await
        };
        let follow = |beat: Beat| {
            self.supervisors.set_deadline(beat.safe_until.instant());
            if beat.stop.is_some() {
                self.item_to_stop.send_replace(beat.stop);
            }
        };
        let end = tokio::select! {
            biased;
            reason = link.unsafe_to_work(follow) => {
                tokio::spawn(output::warn(format!("stopping all items in work: {reason}")));
                AttachmentEnd::Stopped
            }
            end = work => end,
        };
        self.kill_commands().await;
        end
    }

    /// Gives the commands, which have had SIGTERM, time to end.
    async fn stop_work(&self, link: &Link, reason: String, grace: Duration) -> AttachmentEnd {
        link.say_leaving();
        tokio::spawn(output::warn(format!("stopping all items in work: {reason}")));
        let _ = timeout(grace, self.supervisors.all_ended()).await;
        AttachmentEnd::Stopped
    }

    async fn work(&self, link: &Link, stalls: &Stalls) -> Result<AttachmentEnd, Interruption> {
        let options = &self.options;
        match options.io {
            _ if options.command.is_empty() => {
                let log = RefCell::default();
                dispatch(options, async |_| {}, async |_, items| demo_consumer::work_on(self, &items, &log).await)
                    .await?;
            }
            Io::Stdio => {
                dispatch(options, async |_| {}, async |slot, items| self.run_command_on(slot, items).await).await?
            }
            Io::Lines => {
                let lines = Lines::new(self, link);
                dispatch(
                    options,
                    async |slot| lines.prepare(slot).await,
                    async |slot, items| vec![lines.work_on(slot, &items[0]).await],
                )
                .await?;
                lines.finish().await;
            }
            Io::Http => return self.run_long_lived(link, stalls).await,
        }
        Ok(AttachmentEnd::Stopped)
    }

    async fn run_long_lived(&self, link: &Link, stalls: &Stalls) -> Result<AttachmentEnd, Interruption> {
        let (words, tag) = (&self.options.command, Tag::default());
        let launch = Launch { words, slot: 0, env: Vec::new(), stdin: Stdin::Empty, stalls: stalls.clone(), tag };
        let (running, pipes) = match self.start(launch).await {
            Ok(started) => started,
            Err(StartError { blame: Blame::Machine, .. }) => return Ok(AttachmentEnd::Stopped),
            Err(StartError { blame: Blame::Unknown, failure }) => return Ok(AttachmentEnd::Exited(failure)),
            Err(StartError { failure, .. }) => {
                let _ = self.options.client.report_failure(&CommandFailure { failure, fatal: true }).await;
                return Ok(AttachmentEnd::Stopped);
            }
        };
        let sink = self.options.shared_stdout.clone().map_or(Sink::Stdout(Tag::default()), Sink::Shared);
        let stdout_closed = process::stream(pipes.stdout, sink, stalls);
        tokio::select! {
            biased;
            end = running.finish_and_clear("the command", stdout_closed) => Ok(match end {
                Unsuccessful::Failed(failure) => AttachmentEnd::Exited(failure.shortened()),
                Unsuccessful::CutOff => AttachmentEnd::Stopped,
            }),
            () = overdue(link, stalls, self.options.timeout.unwrap_or_default()) => Err(Interruption::Overdue),
            Some(_) = link.hear(|beat| beat.stop.is_some()) => Err(Interruption::Stopped),
        }
    }
}

/// Resolves when a claim has run past the timeout. The sidecar's clock runs on while a slow reader holds the command
/// up, so the command gets that time back, up to one more `limit`.
async fn overdue(link: &Link, stalls: &Stalls, limit: Duration) {
    let mut made_up_for = Duration::ZERO;
    while link.hear(|beat| beat.overdue).await.is_some() {
        let owed = stalls.total().saturating_sub(made_up_for);
        tokio::select! {
            () = stalls.sleep(owed.min(limit)) => return,
            _ = link.hear(|beat| !beat.overdue) => made_up_for += owed,
        }
    }
    // A broken link ends the attachment.
    std::future::pending().await
}

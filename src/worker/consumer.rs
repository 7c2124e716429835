//! A consumer works in shifts. Each has a link of its own, and ends with every command dead and every unanswered item
//! back with the job.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::dispatch::{Setback, dispatch};
use super::link::Link;
use super::process::Blame;
use super::{Io, Worker};
use crate::api::CommandFailure;
use crate::api::link::Hello;
use crate::job::ledger::{Claimed, Failure};

/// Between shifts. It doubles while they end soon and badly.
const SHORTEST_BREAK: Duration = Duration::from_millis(20);
const LONGEST_BREAK: Duration = Duration::from_secs(2);

enum ShiftEnd {
    /// The work was stopped, or was told to stop.
    Stopped,
    /// The long-lived command ended.
    Exited(Failure),
}

impl Worker {
    pub(super) async fn consume(&self) {
        let timeout_ms =
            self.options.timeout.filter(|_| self.options.io == Io::Http).map(|limit| limit.as_millis() as u64);
        let hello = Hello { epoch: self.epoch, timeout_ms };
        let mut pause = SHORTEST_BREAK;
        while let Some(link) = self.leaving.run_until_cancelled(Link::attach(&self.options.client, hello)).await {
            let began = Instant::now();
            let exit = match self.shift(&link).await {
                ShiftEnd::Stopped => None,
                ShiftEnd::Exited(failure) => Some(failure),
            };
            if self.leaving.is_cancelled() {
                // The command may have ended before the shift saw this.
                link.say_leaving();
            }
            let over = link.latest().over;
            let troubled =
                exit.as_ref().is_some_and(|exit| exit.exit_code != Some(0)) && began.elapsed() < LONGEST_BREAK;
            link.detach(exit).await;
            if over {
                return;
            }
            pause = if troubled { LONGEST_BREAK.min(pause * 2) } else { SHORTEST_BREAK };
            self.leaving.run_until_cancelled(sleep(pause)).await;
        }
    }

    async fn shift(&self, link: &Link) -> ShiftEnd {
        let start = self.leaving.run_until_cancelled(link.hear(|beat| beat.barrier_open || beat.over)).await;
        if start.flatten().is_none_or(|beat| beat.over) {
            return ShiftEnd::Stopped;
        }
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
            sleep(self.wind_down()).await;
        };
        // Dropping the work kills its commands.
        tokio::select! {
            biased;
            reason = link.unsafe_to_work() => tracing::warn!("stopping any work in hand: {reason}"),
            () = out_of_time => tracing::warn!("stopping the work in hand: the grace period is ending"),
            end = self.work() => return end,
        }
        ShiftEnd::Stopped
    }

    async fn work(&self) -> ShiftEnd {
        let options = &self.options;
        if options.io == Io::Http && !options.command.is_empty() {
            return self.run_long_lived().await;
        }
        let log = RefCell::default();
        let attempt = async |item: Claimed| {
            if !options.command.is_empty() {
                return self.run_command_on(item).await;
            }
            let limit = options.timeout.unwrap_or(Duration::MAX);
            let demo = timeout(limit, options.consumer_demo.work_on(item, &log)).await;
            demo.unwrap_or_else(|_| Err(Setback::Failed(Failure::timed_out(limit))))
        };
        if let Err(error) = dispatch(&options.client, options.workers, attempt).await {
            tracing::warn!("stopping any work in hand: {error}");
        }
        ShiftEnd::Stopped
    }

    async fn run_long_lived(&self) -> ShiftEnd {
        match self.processes.spawn(&self.options.command, &[], false) {
            Ok(process) => {
                let clean = Failure { exit_code: Some(0), ..Failure::new("exit code 0") };
                ShiftEnd::Exited(process.wait_and_clear().await.err().unwrap_or(clean).shortened())
            }
            Err(error) if error.blame == Blame::Machine => ShiftEnd::Exited(error.failure),
            Err(error) => {
                let _ =
                    self.options.client.report_failure(&CommandFailure { failure: error.failure, fatal: true }).await;
                ShiftEnd::Stopped
            }
        }
    }
}

//! A producer runs its command until one run finishes. It holds no permit, so it outlasts its sidecar and the session.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::feed::{self, Feed};
use super::link::Link;
use super::process::{Blame, Process};
use super::{Io, Worker, stdio};
use crate::api::link::Hello;
use crate::api::{self, CommandFailure};
use crate::job::ledger::{Cursor, Failure};

/// How long it may take to notice that the sidecar has gone.
const NOTICE_LIMIT: Duration = Duration::from_millis(100);

/// What the sidecars have said so far.
#[derive(Clone, Copy, Default)]
struct Heard {
    barrier_open: bool,
    attached: bool,
    links_lost: u64,
}

type Run = Result<(), feed::Error<CommandFailure>>;

impl Worker {
    pub(super) async fn produce(&self) {
        let heard = watch::Sender::default();
        let out_of_time = async {
            self.leaving.cancelled().await;
            sleep(self.wind_down()).await;
        };
        tokio::select! {
            () = self.listen_until_over(&heard) => {}
            () = out_of_time => {}
            result = self.run_until_finished(heard.subscribe()) => if let Err(error) = result {
                tracing::info!("this producer stops: {error}");
            },
        }
    }

    async fn listen_until_over(&self, heard: &watch::Sender<Heard>) {
        loop {
            let link = Link::attach(&self.options.client, Hello { epoch: self.epoch, timeout_ms: None }).await;
            let open = link.hear(|beat| beat.barrier_open || beat.over).await.is_some_and(|beat| !beat.over);
            if open {
                heard.send_modify(|heard| *heard = Heard { barrier_open: true, attached: true, ..*heard });
            }
            if link.hear(|beat| beat.over).await.is_some() {
                return;
            }
            heard.send_modify(|heard| *heard = Heard { attached: false, links_lost: heard.links_lost + 1, ..*heard });
        }
    }

    async fn run_until_finished(&self, mut heard: watch::Receiver<Heard>) -> Result<(), api::Error> {
        let feed = Feed { client: &self.options.client, source: None, epoch: self.epoch, patience: None };
        let mut taken = false;
        loop {
            let ready = async {
                // Taken before the barrier opens, or the gang would start one commit after another.
                let first = if taken { None } else { Some(feed.take().await?) };
                let links_lost = heard
                    .wait_for(|heard| heard.barrier_open && heard.attached)
                    .await
                    .map_or(0, |heard| heard.links_lost);
                match first {
                    Some(cursor) => Ok((cursor, links_lost)),
                    None => feed.cursor().await.map(|cursor| (cursor, links_lost)),
                }
            };
            let Some((cursor, links_lost)) = self.leaving.run_until_cancelled(ready).await.transpose()? else {
                return Ok(());
            };
            taken = true;
            let failure = match self.run_once(&feed, cursor).await {
                Ok(()) => return feed.finish().await,
                Err(feed::Error::Api(error)) => return Err(error),
                Err(feed::Error::Input(failure)) => failure,
                Err(error @ feed::Error::Spool(_)) => {
                    CommandFailure { failure: Failure::new(error.to_string()), fatal: false }
                }
            };
            if self.leaving.is_cancelled() {
                return Ok(());
            }
            // A command that calls the sidecar itself is not to blame for failing while that was away.
            let sidecar_went = heard.wait_for(|heard| heard.links_lost > links_lost);
            if self.options.io == Io::Http && timeout(NOTICE_LIMIT, sidecar_went).await.is_ok() {
                continue;
            }
            let backoff = async {
                let delay = api::insist(None, || self.options.client.report_failure(&failure)).await?;
                sleep(delay).await;
                Ok(())
            };
            self.leaving.run_until_cancelled(backoff).await.transpose()?;
        }
    }

    async fn run_once(&self, feed: &Feed<'_>, cursor: Cursor) -> Run {
        let options = &self.options;
        if options.command.is_empty() {
            let items = options.producer_demo.items_after(&cursor);
            let fed = self.leaving.run_until_cancelled(feed.send(cursor.last().count, items, |_| {})).await;
            return fed.unwrap_or_else(|| Err(stopped()));
        }
        let process = self.processes.spawn(&options.command, &[], false).map_err(|error| {
            feed::Error::Input(CommandFailure { failure: error.failure, fatal: error.blame != Blame::Machine })
        })?;
        let terminate = process.terminator();
        let mut run = pin!(self.supervise(process, feed, cursor));
        if let Some(result) = self.leaving.run_until_cancelled(&mut run).await {
            return result;
        }
        // What it has printed is still stored, but whatever its exit code, it has not finished.
        terminate();
        run.await.and(Err(stopped()))
    }

    async fn supervise(&self, process: Process, feed: &Feed<'_>, cursor: Cursor) -> Run {
        match self.options.io {
            Io::Http => {
                process.wait(None).await.map_err(|failure| feed::Error::Input(CommandFailure { failure, fatal: false }))
            }
            Io::Stdio => {
                let items = stdio::printed_items(process, self.options.delimiter, || self.leaving.is_cancelled());
                feed.resume(cursor, items, |_| {}).await
            }
        }
    }
}

fn stopped() -> feed::Error<CommandFailure> {
    feed::Error::Input(CommandFailure { failure: Failure::new("stopped"), fatal: false })
}

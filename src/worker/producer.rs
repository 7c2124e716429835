//! A producer runs its command until one run finishes. It holds no permit, so it outlasts its sidecar and the session.

use std::cell::RefCell;
use std::os::fd::AsFd;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use nix::sys::signal::Signal;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::feed::{self, Feed};
use super::input::{Input, Tripwire};
use super::link::Link;
use super::output::{Sink, Stalls, Tag};
use super::process::{self, Blame, Launch, Pipes, Running, Stdin, Unsuccessful};
use super::{Io, Worker, stdio};
use crate::api::link::Hello;
use crate::api::{self, CommandFailure, Relay};
use crate::job::ledger::{Cursor, Failure};
use crate::supervisor::GRACE;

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
    pub(super) async fn produce(&self, input: Input) {
        let heard = watch::Sender::default();
        let link = RefCell::new(None);
        let out_of_time = async {
            self.leaving.cancelled().await;
            sleep(self.wind_down()).await;
        };
        tokio::select! {
            () = self.listen_until_over(&heard, &link) => {}
            () = out_of_time => {}
            () = self.quit.cancelled() => {}
            result = self.run_until_finished(heard.subscribe(), input) => if let Err(error) = result {
                tracing::info!("this producer stops: {error}");
            },
        }
        // A command that was still running has had SIGTERM.
        let grace = if self.leaving.is_cancelled() { self.last_grace() } else { GRACE };
        let have_ended = timeout(grace, self.supervisors.all_ended()).await.is_ok();
        // If the link just breaks, the sidecar waits a while for commands to die.
        if let Some(link) = link.take().and_then(Rc::into_inner).filter(|_| have_ended) {
            link.detach(None).await;
        }
    }

    async fn listen_until_over(&self, heard: &watch::Sender<Heard>, latest: &RefCell<Option<Rc<Link>>>) {
        loop {
            let link =
                Rc::new(Link::attach(&self.options.client, Hello { epoch: self.epoch, ..Hello::default() }).await);
            latest.replace(Some(Rc::clone(&link)));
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

    async fn run_until_finished(&self, mut heard: watch::Receiver<Heard>, mut input: Input) -> Result<(), api::Error> {
        let lines = !self.options.command.is_empty() && self.options.delimiter.gives_lines();
        let feed = Feed::new(&self.options.client, api::Writer { source: None, epoch: self.epoch, lines }, None);
        let mut taken = false;
        loop {
            let ready = async {
                // The cursor is taken before the barrier opens. Otherwise each producer would wait for a commit, and
                // they would not start together.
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
            let failure = match self.run_once(&feed, cursor, &mut input).await {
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
            // A run that was given up may still be ending.
            self.supervisors.all_ended().await;
            // A command that calls the sidecar itself is not to blame for failing while that was away.
            let sidecar_went = heard.wait_for(|heard| heard.links_lost > links_lost);
            if self.options.io == Io::Http && timeout(NOTICE_LIMIT, sidecar_went).await.is_ok() {
                continue;
            }
            let backoff = async {
                let delay = api::retry(None, || self.options.client.report_failure(&failure)).await?;
                sleep(delay).await;
                Ok(())
            };
            self.leaving.run_until_cancelled(backoff).await.transpose()?;
        }
    }

    async fn run_once(&self, feed: &Feed<'_>, cursor: Cursor, input: &mut Input) -> Run {
        let options = &self.options;
        if let Some(name) = &options.relay_as {
            let relay = Relay { epoch: self.epoch, delimiter: options.delimiter, job_name: name.clone() };
            let relayed = self.leaving.run_until_cancelled(api::retry(None, || options.client.relay(&relay))).await;
            let failure = relayed.ok_or_else(stopped)??;
            return failure.map_or(Ok(()), |failure| Err(feed::Error::Input(CommandFailure { failure, fatal: true })));
        }
        if options.command.is_empty() {
            let items = options.producer_demo.items_after(&cursor);
            let fed = self.leaving.run_until_cancelled(feed.send(cursor.last().count, items, |_| {})).await;
            return fed.unwrap_or_else(|| Err(stopped()));
        }
        let (stdin, tripwire) = input
            .next_run()
            .map_err(|error| failed(Failure::new(format!("cannot open its standard input: {error}"))))?;
        let stdin = stdin.as_ref().map_or(Stdin::Empty, |stdin| Stdin::From(stdin.as_fd()));
        let (running, pipes) = self
            .start(Launch {
                words: &options.command,
                slot: 0,
                env: process::unbuffered(),
                stdin,
                stalls: Stalls::default(),
                tag: Tag::default(),
            })
            .await
            .map_err(|error| {
                let fatal = matches!(error.blame, Blame::Command | Blame::Arguments);
                feed::Error::Input(CommandFailure { failure: error.failure, fatal })
            })?;
        let process = running.process.clone();
        let mut run = pin!(self.follow(running, pipes, tripwire.as_ref(), feed, cursor));
        if let Some(result) = self.leaving.run_until_cancelled(&mut run).await {
            return result;
        }
        // What it has printed is still stored, but whatever its exit code, it has not finished.
        process.signal(Signal::SIGTERM);
        run.await.and(Err(stopped()))
    }

    async fn follow(
        &self,
        running: Running,
        pipes: Pipes,
        tripwire: Option<&Tripwire>,
        feed: &Feed<'_>,
        cursor: Cursor,
    ) -> Run {
        let check_input = || tripwire.map_or(Ok(()), Tripwire::check);
        let result = match self.options.io {
            Io::Http => {
                let stdout_closed = process::stream(pipes.stdout, Sink::Stdout(Tag::default()), &running.stalls);
                running.finish("the producer", std::future::pending(), stdout_closed).await.map_err(|end| match end {
                    Unsuccessful::Failed(failure) => failed(failure),
                    Unsuccessful::CutOff => stopped(),
                })
            }
            Io::Stdio | Io::Lines => {
                let items = stdio::printed_items(running, pipes.stdout, self.options.delimiter, self.leaving.clone());
                // Output that ended for want of input must not pass for the producer's whole output.
                let at_end = futures::stream::once(async { check_input().err().map(Err) });
                let items = items.map(|item| check_input().and(item)).chain(at_end.filter_map(std::future::ready));
                feed.resume(cursor, items, |_| {}).await
            }
        };
        check_input().map_err(feed::Error::Input).and(result)
    }
}

fn failed(failure: Failure) -> feed::Error<CommandFailure> {
    feed::Error::Input(CommandFailure { failure, fatal: false })
}

fn stopped() -> feed::Error<CommandFailure> {
    failed(Failure::new("stopped"))
}

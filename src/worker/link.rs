//! The worker's end of its link to the sidecar.

use std::time::Duration;

use backon::Retryable;
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::api::Client;
use crate::api::link::{Beat, Channel, Hello, Report};
use crate::job::ledger::Failure;
use crate::retry;

const ALIVE_INTERVAL: Duration = Duration::from_millis(500);
/// Short, since the sidecar is on loopback and the whole job may be waiting for this pod.
const ATTACH_PAUSE: Duration = Duration::from_millis(30);
/// How long to wait for the sidecar to confirm that it has heard of a stop.
const GOODBYE_LIMIT: Duration = Duration::from_secs(1);

pub struct Link {
    beats: watch::Receiver<Beat>,
    reports: mpsc::Sender<Report>,
    task: AbortOnDropHandle<()>,
}

impl Link {
    /// Tries until the sidecar answers.
    pub async fn attach(client: &Client, hello: Hello) -> Self {
        let greet = || async {
            let mut channel = client.attach(hello).await.map_err(drop)?;
            channel.receive().await.map(|beat| (channel, beat)).ok_or(())
        };
        let Ok((channel, beat)) = greet.retry(retry::FOREVER.with_max_delay(ATTACH_PAUSE)).await else {
            return std::future::pending().await;
        };
        let ((heard, beats), (reports, to_send)) = (watch::channel(beat), mpsc::channel(3));
        Self { beats, reports, task: AbortOnDropHandle::new(tokio::spawn(converse(channel, heard, to_send))) }
    }

    pub fn latest(&self) -> Beat {
        *self.beats.borrow()
    }

    /// The sidecar's first heartbeat that meets `condition`, or `None` once the link is broken.
    pub async fn hear(&self, condition: impl Fn(&Beat) -> bool) -> Option<Beat> {
        self.beats.clone().wait_for(condition).await.ok().map(|beat| *beat)
    }

    /// Resolves, with the reason, when work on items must stop at once. Until then it passes each heartbeat to
    /// `follow`.
    pub async fn unsafe_to_work(&self, follow: impl Fn(Beat)) -> &'static str {
        let mut beats = self.beats.clone();
        loop {
            let beat = *beats.borrow_and_update();
            follow(beat);
            tokio::select! {
                biased;
                () = sleep_until(beat.safe_until.instant()) => return "the pod's ZooKeeper session may have expired",
                changed = beats.changed() => if changed.is_err() {
                    return "the sidecar has gone";
                },
            }
        }
    }

    pub fn say_leaving(&self) {
        let _ = self.reports.try_send(Report::Leaving);
    }

    /// Says that no command runs any more, so that the sidecar takes back what is unanswered.
    pub async fn detach(self, exit: Option<Failure>) {
        let goodbye = async {
            let _ = self.reports.send(Report::Stopped { exit }).await;
            // Closing a socket with unread beats resets it, and the sidecar could miss the message.
            self.task.await
        };
        let _ = timeout(GOODBYE_LIMIT, goodbye).await;
    }
}

async fn converse(mut channel: Channel<Beat, Report>, heard: watch::Sender<Beat>, mut to_send: mpsc::Receiver<Report>) {
    let mut alive = tokio::time::interval(ALIVE_INTERVAL);
    alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            beat = channel.receive() => match beat {
                Some(beat) => heard.send_modify(|last| *last = beat),
                None => return,
            },
            Some(report) = to_send.recv() => channel.send(&report),
            _ = alive.tick() => channel.send(&Report::Alive),
        }
    }
}

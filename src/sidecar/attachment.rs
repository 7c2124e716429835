//! The sidecar's end of the worker's link. Items are out only while a worker is attached, and all come back when it
//! detaches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use tokio::time::{Instant, sleep, sleep_until};

use super::Problem;
use super::extract::{Json, Query};
use super::state::Attachment;
use super::state::{Sidecar, State};
use crate::api::CommandFailure;
use crate::api::link::{self, Beat, Channel, Hello, Report, Stamp};
use crate::job::Role;
use crate::job::ledger::Failure;

/// A dead worker's socket closes a moment before its commands are killed.
const COMMANDS_DIE_WITHIN: Duration = Duration::from_millis(200);

enum LinkEnd {
    Stopped { exit: Option<Failure> },
    Vanished,
}

pub async fn attach(
    sidecar: State,
    Query(hello): Query<Hello>,
    request: Request,
) -> Result<impl IntoResponse, Problem> {
    if sidecar.closing.is_cancelled() || sidecar.role().is_none() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this sidecar takes no worker"));
    }
    tokio::spawn(async move {
        if let Ok(connection) = hyper::upgrade::on(request).await {
            sidecar.host(Channel::new(connection), hello).await;
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, link::PROTOCOL)]))
}

/// Replies with the milliseconds to wait before the next run.
pub async fn command_failed(sidecar: State, Json(report): Json<CommandFailure>) -> Result<axum::Json<u64>, Problem> {
    Ok(axum::Json(sidecar.member.command_failed(report.failure, report.fatal).await?.as_millis() as u64))
}

pub async fn no_answer(sidecar: State, Json(message): Json<String>) {
    sidecar.member.note_no_answer(Failure::new(message).shortened().reason).await;
}

impl Sidecar {
    pub(super) async fn attached(&self) -> Arc<Attachment> {
        let mut attachment = self.attachment.subscribe();
        loop {
            if let Some(attached) = attachment.borrow_and_update().clone() {
                return attached;
            }
            let _ = attachment.changed().await;
        }
    }

    async fn host(&self, mut channel: Channel<Report, Beat>, hello: Hello) {
        let _attached = self.attached_worker.lock().await;
        let attachment = Arc::new(Attachment {
            epoch: hello.epoch,
            no_more_claims: self.closing.child_token(),
            has_asked: AtomicBool::new(false),
            is_silent: AtomicBool::new(false),
            first_answer: OnceLock::new(),
            timeout: hello.timeout_ms.map(Duration::from_millis),
            startup_timeout: Duration::from_millis(hello.startup_ms),
        });
        self.member.set_batch_size(hello.batch);
        self.attachment.send_replace(Some(Arc::clone(&attachment)));
        self.member.set_present(true);
        let link_end = self.converse(&mut channel, &attachment).await;
        let limit = attachment.limit();
        let was_told_to_stop = attachment.no_more_claims.is_cancelled();
        attachment.no_more_claims.cancel();
        self.attachment.send_replace(None);
        self.member.set_present(false);

        match link_end {
            LinkEnd::Vanished => {
                sleep(COMMANDS_DIE_WITHIN).await;
                self.member.take_back(true, None, limit);
            }
            LinkEnd::Stopped { exit } => {
                self.member.take_back(exit.is_some(), exit.as_ref(), limit);
                // A command that ends without ever asking for an item is broken, unless an outage explains it.
                let is_to_blame =
                    !was_told_to_stop && !attachment.has_asked.load(Ordering::Relaxed) && self.member.is_connected();
                if let Some(mut failure) = exit.filter(|_| is_to_blame) {
                    if failure.exit_code == Some(0) {
                        failure.reason += " without a call to /v1/claims";
                    }
                    drop(channel);
                    self.closing.run_until_cancelled(self.back_off(failure)).await;
                }
            }
        }
    }

    /// No worker can attach meanwhile, so the command cannot start again sooner.
    async fn back_off(&self, failure: Failure) {
        if let Ok(delay) = self.member.command_failed(failure, false).await {
            let mut state = self.member.state();
            let _ = tokio::time::timeout(delay, state.wait_for(|state| state.over)).await;
        }
    }

    async fn converse(&self, channel: &mut Channel<Report, Beat>, attachment: &Attachment) -> LinkEnd {
        let mut state = self.member.state();
        // Added up beat by beat, so that a time when this process was frozen does not count as the worker's silence.
        let mut silence = Duration::ZERO;
        let mut held_replica = false;
        loop {
            let (now, closing) = (*state.borrow_and_update(), self.closing.is_cancelled());
            if closing && self.role() == Some(Role::Producer) {
                return LinkEnd::Stopped { exit: None };
            }
            // This pod was cut off, and has been replaced meanwhile. A broken link stops its commands.
            if std::mem::replace(&mut held_replica, now.holds_replica) && !now.holds_replica {
                return LinkEnd::Stopped { exit: None };
            }
            channel.send(&Beat {
                barrier_open: now.barrier_open && now.holds_replica,
                over: now.over,
                safe_until: if closing { Stamp::PAST } else { Stamp::of(self.member.safe_until()) },
                overdue: attachment.limit().is_some_and(|limit| self.member.is_overdue(limit)),
                stop: self.member.item_to_stop(),
            });
            let interval = self.member.beat_interval();
            let next_beat = Instant::now() + interval;
            loop {
                tokio::select! {
                    report = channel.receive() => match report {
                        Some(Report::Alive) => silence = Duration::ZERO,
                        Some(Report::Leaving) => attachment.no_more_claims.cancel(),
                        Some(Report::Stopped { exit }) => return LinkEnd::Stopped { exit },
                        None => return LinkEnd::Vanished,
                    },
                    () = sleep_until(next_beat) => break silence += interval,
                    _ = state.changed() => break,
                    () = self.closing.cancelled(), if !closing => break,
                }
            }
            attachment.is_silent.store(silence > self.silence_limit, Ordering::Relaxed);
        }
    }
}

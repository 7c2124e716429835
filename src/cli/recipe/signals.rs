//! The signals that ask a command to end. Catching them lets it give up its nodes first.

use futures::StreamExt;
use futures::stream::{LocalBoxStream, SelectAll, poll_fn};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::Stop;
use crate::recipes;

pub struct Signals(SelectAll<LocalBoxStream<'static, Signal>>);

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        let catch = |kind: Signal| {
            let mut caught = signal(SignalKind::from_raw(kind as i32))?;
            Ok(poll_fn(move |context| caught.poll_recv(context)).map(move |()| kind).boxed_local())
        };
        // SIGHUP is left alone, so that `nohup` keeps working.
        [Signal::SIGINT, Signal::SIGTERM].into_iter().map(catch).collect::<Result<_, _>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        self.0.select_next_some().await
    }

    /// Waits for a recipe, unless a signal comes first.
    pub async fn interrupt<T>(&mut self, recipe: impl Future<Output = recipes::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            result = recipe => Ok(result?),
            signal = self.next() => Err(Stop::Signalled(signal).into()),
        }
    }
}

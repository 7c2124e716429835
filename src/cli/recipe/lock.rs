//! `prodcon lock`

use std::process::ExitCode;

use super::{Patience, Stop, Target, child};
use crate::recipes::Mutex;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    child: child::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.target
            .in_session(async |session, signals| {
                let mutex = Mutex::new(session, &self.target.path)?;
                let guard = signals.interrupt(mutex.acquire_timeout(self.patience.limit())).await?;
                let guard = guard.ok_or(Stop::TimedOut)?;
                self.child.run_until(guard.lost(), Some(guard.token()), signals).await
            })
            .await
    }
}

//! `prodcon barrier`

use std::process::ExitCode;

use super::{Patience, Stop, Target};
use crate::recipes::Barrier;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[arg(help_heading = "Arguments")]
    action: Action,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Put the barrier up
    Set,
    /// Take it down, which releases every waiter
    Remove,
    /// Wait until it is down
    Wait,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.target
            .in_session(async |session, signals| {
                let barrier = Barrier::new(session, &self.target.path)?;
                match self.action {
                    Action::Set => signals.interrupt(barrier.set()).await?,
                    Action::Remove => signals.interrupt(barrier.remove()).await?,
                    Action::Wait => {
                        let passed = signals.interrupt(barrier.wait_timeout(self.patience.limit())).await?;
                        anyhow::ensure!(passed, Stop::TimedOut);
                    }
                }
                Ok(ExitCode::SUCCESS)
            })
            .await
    }
}

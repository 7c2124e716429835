//! `prodcon barrier`

use std::process::ExitCode;

use super::target::{Patience, Target};
use super::waiting;
use crate::recipes::{Barrier, Session};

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
        let path = &self.target.path;
        let pass = async |session: &Session, limit| {
            let removal = async { format!("the removal of the barrier {path}") };
            Ok(waiting::aloud(Barrier::new(session, path)?.wait_timeout(limit), removal).await?.then_some(()))
        };
        self.target
            .connected(async |connection, signals| {
                let barrier = Barrier::new(&signals.interrupt(connection.session()).await?, path)?;
                match self.action {
                    Action::Set => signals.interrupt(barrier.set()).await?,
                    Action::Remove => signals.interrupt(barrier.remove()).await?,
                    Action::Wait => {
                        signals.interrupt(waiting::across_sessions(connection, self.patience.timeout, pass)).await?;
                    }
                }
                Ok(ExitCode::SUCCESS)
            })
            .await
    }
}

//! `prodcon semaphore`

use std::process::ExitCode;

use super::{Patience, Stop, Target, child, znode};
use crate::recipes::{Limit, Semaphore};

#[derive(clap::Args)]
pub struct Args {
    /// How many commands may run at once. Every client must give the same number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(required_unless_present = "limit_path", conflicts_with = "limit_path")]
    permits: Option<u32>,
    /// Follow the number in this SharedCount instead
    #[arg(long, value_name = "PATH", value_parser = znode)]
    limit_path: Option<String>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    child: child::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let limit = self.limit_path.map_or(Limit::Fixed(self.permits.unwrap_or(1)), Limit::Shared);
        self.target
            .in_session(async |session, signals| {
                let semaphore = Semaphore::new(session, &self.target.path, limit)?;
                let permit = signals.interrupt(semaphore.acquire_timeout(self.patience.limit())).await?;
                let permit = permit.ok_or(Stop::TimedOut)?;
                self.child.run_until(permit.lost(), Some(permit.token()), signals).await
            })
            .await
    }
}

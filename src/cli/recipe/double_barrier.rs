//! `prodcon double-barrier`

use std::process::ExitCode;
use std::time::Duration;

use super::{Stop, Target, child};
use crate::cli::connect;
use crate::recipes::DoubleBarrier;

#[derive(clap::Args)]
pub struct Args {
    /// How many members must be there before any starts
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    members: u16,
    /// Withdraw if the others are not there after this long, and exit 124
    #[arg(long, value_name = "DURATION", value_parser = connect::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    child: child::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.target
            .in_session(async |session, signals| {
                let barrier = DoubleBarrier::new(session, &self.target.path, self.members.into())?;
                let entered = signals.interrupt(barrier.enter_timeout(self.timeout.unwrap_or(Duration::MAX))).await?;
                let membership = entered.ok_or(Stop::TimedOut)?;
                let exit_code = self.child.run_until(membership.lost(), None, signals).await?;
                signals.interrupt(membership.leave()).await?;
                Ok(exit_code)
            })
            .await
    }
}

//! `prodcon double-barrier`

use std::process::ExitCode;
use std::time::Duration;

use super::target::Target;
use super::{child, waiting};
use crate::cli::connect;
use crate::recipes::{DoubleBarrier, Session};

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
        let (path, members) = (&self.target.path, self.members);
        let enter = async |session: &Session, limit| {
            let barrier = DoubleBarrier::new(session, path, members.into())?;
            Ok(waiting::aloud(barrier.enter_timeout(limit), async { format!("{members} members at {path}") }).await?)
        };
        self.target
            .connected(async |connection, signals| {
                let entered = waiting::across_sessions(connection, self.timeout, enter);
                let (session, membership) = signals.interrupt(entered).await?;
                let exit_code = self.child.run_until(membership.lost(), &session, None, signals).await?;
                let others = async { format!("the other members of {path} to finish") };
                signals.interrupt(waiting::aloud(membership.leave(), others)).await?;
                Ok(exit_code)
            })
            .await
    }
}

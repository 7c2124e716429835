//! `prodcon semaphore`

use std::process::ExitCode;

use super::target::{Patience, Target, znode};
use super::{child, nesting, waiting};
use crate::recipes::{Limit, Occupancy, Semaphore, Session};

const MOST_NAMED: usize = 5;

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
        let path = &self.target.path;
        let acquire = async |session: &Session, time| {
            let (semaphore, leases) = (Semaphore::new(session, path, limit.clone())?, format!("{path}/leases"));
            let holders = async {
                let Occupancy { limit, holders, .. } = semaphore.inspect().await.unwrap_or_default();
                let named: Vec<String> = holders.iter().take(MOST_NAMED).map(|holder| format!("{holder:?}")).collect();
                let held = if named.is_empty() { "nobody".into() } else { named.join(", ") };
                format!("a permit of {path}, which has {limit}, held by {held}")
            };
            let permits = async { semaphore.inspect().await.map(|occupancy| occupancy.limit) };
            let acquired = nesting::unless_deadlocked(session, &leases, permits, semaphore.acquire_timeout(time));
            waiting::aloud(acquired, holders).await
        };
        self.target
            .connected(async |connection, signals| {
                let acquired = waiting::across_sessions(connection, self.patience.timeout, acquire);
                let (session, permit) = signals.interrupt(acquired).await?;
                let grant = child::Grant { token: permit.token(), node: permit.node() };
                self.child.run_until(permit.lost(), &session, Some(grant), signals).await
            })
            .await
    }
}

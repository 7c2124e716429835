//! `prodcon wait`: `kubectl wait` can await success or failure, but not whichever comes.

use std::process::ExitCode;
use std::time::Duration;

use futures::stream::{FuturesUnordered, TryStreamExt};

use super::{connect, site};
use crate::crd::Phase;
use crate::remote::Cluster;

/// The exit code of timeout(1).
const TIME_IS_UP: u8 = 124;

#[derive(clap::Args)]
pub struct Args {
    /// The job
    name: String,
    /// Exit 124 if the job has not ended by then. It goes on
    #[arg(long, value_name = "DURATION", value_parser = connect::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub(super) kubernetes: site::Kubernetes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        until_ended(&self.kubernetes.cluster().await?, &[self.name], self.timeout).await
    }
}

/// Ends at the first job that does not succeed, since the others may be waiting for it.
pub async fn until_ended(cluster: &Cluster, names: &[String], limit: Option<Duration>) -> anyhow::Result<ExitCode> {
    let follow = async |name: &String| {
        let prefix = if names.len() > 1 { format!("{name}: ") } else { String::new() };
        cluster.follow(name, |status| status.phase.is_finished(), |news| eprintln!("{prefix}{news}")).await
    };
    let ends: FuturesUnordered<_> = names.iter().map(follow).collect();
    let all_succeed = ends.try_all(|status| std::future::ready(status.phase == Phase::Succeeded));
    let limit = limit.unwrap_or(Duration::MAX);
    match tokio::time::timeout(limit, all_succeed).await {
        Ok(succeeded) => Ok(if succeeded? { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        Err(_) => {
            eprintln!("gave up after {}; nothing was stopped", humantime::format_duration(limit));
            Ok(TIME_IS_UP.into())
        }
    }
}

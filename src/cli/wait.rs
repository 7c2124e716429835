//! `prodcon wait`: `kubectl wait` can await success or failure, but not whichever comes.

use std::process::ExitCode;

use super::site;
use crate::crd::Phase;

#[derive(clap::Args)]
pub struct Args {
    /// The job
    name: String,
    #[command(flatten)]
    pub(super) kubernetes: site::Kubernetes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.kubernetes.cluster().await?;
        let status =
            cluster.follow(&self.name, |status| status.phase.is_finished(), |news| eprintln!("{news}")).await?;
        Ok(if status.phase == Phase::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

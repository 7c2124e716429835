//! `prodcon wait`: `kubectl wait` can await success or failure, but not whichever comes.

use std::process::ExitCode;
use std::time::Duration;

use super::site;
use crate::crd::Phase;
use crate::view::text::inert;

#[derive(clap::Args)]
pub struct Args {
    /// The job
    name: String,
    #[command(flatten)]
    kubernetes: site::Kubernetes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.kubernetes.cluster().await?;
        let mut told = String::new();
        loop {
            let status = cluster.job(&self.name).await?.status.unwrap_or_default();
            let message = status.summary().map_or("the operator has not seen the job yet", |summary| &summary.message);
            let news = format!("{}: {message}", status.phase);
            if news != told {
                eprintln!("{}", inert(&news));
                told = news;
            }
            if status.phase.is_finished() {
                return Ok(if status.phase == Phase::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

//! `prodcon wait`: `kubectl wait` can await success or failure, but not whichever comes.

use std::process::ExitCode;
use std::time::Duration;

use super::site;
use crate::crd::{Phase, UNSAFE_COMMAND};
use crate::remote;
use crate::view::text::inert;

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
        let (mut job, mut told) = (cluster.job(&self.name).await?, String::new());
        loop {
            let status = job.status.clone().unwrap_or_default();
            let message = status.summary().map_or("the operator has not seen the job yet", |summary| &summary.message);
            let news = format!("{}: {message}", status.phase);
            if news != told {
                eprintln!("{}", inert(&news));
                told = news;
            }
            if status.phase.is_finished() {
                return Ok(if status.phase == Phase::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            // Only a change to the spec would let it go on.
            if status.observed_generation == job.metadata.generation
                && status.summary().is_some_and(|summary| summary.reason == UNSAFE_COMMAND)
            {
                return Ok(ExitCode::FAILURE);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            match cluster.job(&self.name).await {
                // The job may well outlast a restart of the API server.
                Err(remote::Error::Kubernetes(error)) if !matches!(&error, kube::Error::Api(it) if matches!(it.code, 401 | 403)) =>
                {
                    eprintln!("cannot see the job, and will keep trying: {error}");
                }
                seen => job = seen?,
            }
        }
    }
}

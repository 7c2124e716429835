//! `prodcon wait`: `kubectl wait` can await success or failure, but not whichever comes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use kube::{Api, Client};

use crate::crd::{Phase, ProducerConsumer};

#[derive(clap::Args)]
pub struct Args {
    /// The job
    name: String,
    /// Its namespace, if not the current one
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::try_default().await.context("cannot find a Kubernetes cluster")?;
        let namespace = self.namespace.unwrap_or_else(|| client.default_namespace().to_owned());
        let jobs = Api::<ProducerConsumer>::namespaced(client, &namespace);
        let mut told = String::new();
        loop {
            let job = jobs.get_opt(&self.name).await?;
            let job = job.with_context(|| format!("there is no job {} in the namespace {namespace}", self.name))?;
            let status = job.status.unwrap_or_default();
            let message = status.summary().map_or("the operator has not seen the job yet", |summary| &summary.message);
            let news = format!("{}: {message}", status.phase);
            if news != told {
                eprintln!("{news}");
                told = news;
            }
            if status.phase.is_finished() {
                return Ok(if status.phase == Phase::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

//! `prodcon rerun`

use std::process::ExitCode;
use std::time::Duration;

use super::{connect, output, site, wait};

#[derive(clap::Args)]
#[command(
    after_help = "Prints the new names, one per line. The copies are not suspended, and name each other where the \
    jobs did."
)]
pub struct Args {
    /// The jobs
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Wait for the copies, and exit 0 only if all succeed
    #[arg(long)]
    wait: bool,
    /// Exit 124 if they have not ended by then. They go on
    #[arg(long, value_name = "DURATION", value_parser = connect::duration, requires = "wait")]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub(super) kubernetes: site::Kubernetes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, mut copies) = (self.kubernetes.cluster().await?, Vec::new());
        let created = cluster.rerun(&self.names, |name| copies.push(name)).await;
        copies.iter().try_for_each(output::print)?;
        created?;
        if self.wait { wait::until_ended(&cluster, &copies, self.timeout).await } else { Ok(ExitCode::SUCCESS) }
    }
}

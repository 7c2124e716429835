//! `prodcon close`

use std::process::ExitCode;

use super::{output, site};

#[derive(clap::Args)]
pub struct Args {
    /// The standing queue's name
    name: String,
    #[command(flatten)]
    pub(super) site: site::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.site.with_client(&self.name, async |client| site::retry(|| client.close()).await).await?;
        output::print(format_args!("{} is closed, and ends when its last item is done", self.name))?;
        Ok(ExitCode::SUCCESS)
    }
}

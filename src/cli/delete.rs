//! `prodcon delete`

use std::process::ExitCode;

use super::{output, site};
use crate::remote::Private;

#[derive(clap::Args)]
pub struct Args {
    /// The kept runs, each as NAME@ID
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    #[command(flatten)]
    home: site::RunsHome,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.runs.iter().try_for_each(|run| site::check_run(run))?;
        for run in &self.runs {
            self.delete(run).await?;
            output::print(format_args!("{run} is deleted"))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn delete(&self, run: &str) -> anyhow::Result<()> {
        let Some(direct) = self.home.direct()? else {
            let folder = Private::named(run).await?;
            return Ok(folder.remove(&folder.lock().await?).await?);
        };
        let deleted = direct.delete(run).await;
        direct.close().await;
        Ok(deleted?)
    }
}

//! `prodcon delete`

use std::process::ExitCode;

use super::{output, site};
use crate::remote::Private;

#[derive(clap::Args)]
pub struct Args {
    /// The kept runs, each as NAME@ID. A run with several jobs is deleted whole, by the name of any
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    #[command(flatten)]
    home: site::RunsHome,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.runs.iter().try_for_each(|run| self.home.check_run(run))?;
        let mut deleted = Vec::new();
        for run in &self.runs {
            if deleted.contains(run) {
                continue;
            }
            for uid in self.delete(run).await? {
                output::print(format_args!("{uid} is deleted"))?;
                deleted.push(uid);
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns the UIDs of the run's jobs.
    async fn delete(&self, run: &str) -> anyhow::Result<Vec<String>> {
        let Some(direct) = self.home.direct()? else {
            let folder = Private::named(run).await?;
            let uids = folder.jobs().into_iter().map(|job| job.uid).collect();
            crate::local::remove_run(&folder, &folder.lock().await?).await?;
            return Ok(uids);
        };
        let deleted = direct.delete(run).await;
        direct.close().await;
        Ok(deleted?)
    }
}

//! `prodcon status`

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::output::{self, Format};
use super::site;
use crate::crd::Phase;
use crate::job::now_ms;
use crate::remote::{self, Site, UNREPORTED};
use crate::view::JobView;
use crate::view::text::Report;

const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
#[command(after_help = "With --watch, it ends when the job does, and exits 1 if the job has failed.")]
pub struct Args {
    /// The job's name
    name: String,
    /// Show it again every second
    #[arg(short, long)]
    watch: bool,
    /// With json, one object per refresh
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    pub(super) site: site::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let site = self.site.site().await?;
        let result = if self.watch { self.watch(&site).await } else { self.once(&site).await };
        site.close().await;
        result
    }

    async fn once(&self, site: &Site) -> anyhow::Result<ExitCode> {
        self.catch_up(site).await?;
        let mut observer = site.observe(&site.identify(&self.name).await?);
        let mut view = observer.look().await?;
        // A rate needs two snapshots, and a low rate a few more.
        for _ in 0..4 {
            if view.rate.is_some() || view.live.is_none() || !view.phase.is_at_work() {
                break;
            }
            tokio::time::sleep(INTERVAL / 2).await;
            view = observer.look().await.unwrap_or(view);
        }
        self.show(&view, "")?;
        Ok(ExitCode::SUCCESS)
    }

    async fn watch(&self, site: &Site) -> anyhow::Result<ExitCode> {
        let mut is_reported = self.catch_up(site).await?;
        let mut observer = site.follow(&self.name).await?;
        let clear = if std::io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
        let mut view = observer.look().await?;
        // The job may have been reopened since that status was written.
        while view.phase == Phase::Failed && !is_reported {
            is_reported = site.catch_up(&self.name).await?;
            view = observer.look().await?;
        }
        loop {
            self.show(&view, clear)?;
            if view.phase.is_finished() {
                return Ok(if view.phase == Phase::Failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
            }
            if view.phase == Phase::Suspended && matches!(site, Site::Private(_)) {
                anyhow::bail!("the run has stopped");
            }
            let (seen, seen_at) = (Instant::now(), now_ms());
            view = loop {
                tokio::time::sleep(INTERVAL).await;
                match observer.look_briefly().await {
                    Ok(view) => break view,
                    Err(remote::Error::NotFound { .. } | remote::Error::Stopped(_)) => anyhow::bail!("the job is gone"),
                    // A server on this machine is not one of several, and is unlikely to come back by itself.
                    Err(error) if self.site.is_loopback_zookeeper() && Some(seen.elapsed()) > site::PATIENCE => {
                        return Err(anyhow::Error::from(error).context("the run seems to have been stopped"));
                    }
                    Err(error) => self.show(&view.clone().outdated(seen_at, error.to_string()), clear)?,
                }
            };
        }
    }

    async fn catch_up(&self, site: &Site) -> anyhow::Result<bool> {
        let is_reported = site.catch_up(&self.name).await?;
        if !is_reported {
            eprintln!("{UNREPORTED}");
        }
        Ok(is_reported)
    }

    fn show(&self, view: &JobView, before: &str) -> anyhow::Result<()> {
        match self.output {
            Format::Text => Ok(output::print(format_args!("{before}{}", Report(view, now_ms())))?),
            Format::Json => output::print_json(view),
        }
    }
}

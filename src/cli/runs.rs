//! `prodcon runs`

use std::collections::HashMap;
use std::process::ExitCode;

use super::output::{self, Format};
use super::site;
use crate::crd::Phase;
use crate::job::local::id_of;
use crate::remote::{ListedRun, Private};
use crate::view::text::inert;

#[derive(clap::Args)]
pub struct Args {
    /// With json, one object per job
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    home: site::RunsHome,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut runs = match self.home.direct()? {
            None => Private::recounted_runs().await?,
            Some(direct) => {
                let runs = direct.runs().await;
                direct.close().await;
                runs?
            }
        };
        keep_jobs_together(&mut runs);
        match self.output {
            Format::Json => runs.iter().try_for_each(output::print_json)?,
            Format::Text if runs.is_empty() => eprintln!("no runs"),
            Format::Text => print_table(&runs)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A run is listed at the position of its first job.
fn keep_jobs_together(jobs: &mut [ListedRun]) {
    let mut places = HashMap::new();
    for (place, job) in jobs.iter().enumerate() {
        places.entry(id_of(&job.run).to_owned()).or_insert(place);
    }
    jobs.sort_by_key(|job| places.get(id_of(&job.run)).copied());
}

fn print_table(runs: &[ListedRun]) -> std::io::Result<()> {
    let width = runs.iter().map(|run| run.run.len()).max().unwrap_or(0);
    let print = |[run, state, produced, consumed, dead, origin]: [&str; 6]| {
        output::print(format_args!("{run:width$}  {state:9}  {produced:>8}  {consumed:>8}  {dead:>6}  {origin}"))
    };
    print(["RUN", "STATE", "PRODUCED", "CONSUMED", "DEAD", "STARTED FROM"])?;
    runs.iter().try_for_each(|ListedRun { run, running, origin, view }| {
        let state = match view.phase {
            _ if *running => "running",
            Phase::Failed => "failed",
            Phase::Succeeded => "succeeded",
            _ => "stopped",
        };
        let origin = origin.as_ref().map_or("-".into(), |origin| format!("{} in {}", origin.file, origin.folder));
        let mark = if view.stale.is_some() { " (old)" } else { "" };
        let [produced, consumed, dead] =
            [view.counts.produced, view.counts.consumed, view.counts.dead].map(|n| format!("{n}{mark}"));
        print([&inert(run), state, &produced, &consumed, &dead, &inert(&origin)])
    })
}

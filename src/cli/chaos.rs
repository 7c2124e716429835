//! `prodcon chaos`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::connect::duration;
use super::{output, replica, site};
use crate::chaos::{Chaos, Kind, PROMISES, Verdict};

#[derive(clap::Args)]
#[command(after_help = "Exits 0 if no promise was broken, and 1 if one was or the run could not be made.")]
pub struct Args {
    /// The job's name. Only its own pods are touched
    name: String,
    /// For how long to begin new faults
    #[arg(long, default_value = "1m", value_parser = duration)]
    duration: Duration,
    /// The faults to draw from
    #[arg(long, value_delimiter = ',', default_value = "scale,delete,crash,freeze")]
    faults: Vec<Kind>,
    /// Draw the same faults as an earlier run [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Afterwards wait for the job to end, so that more can be judged
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    pub(super) kubernetes: site::Kubernetes,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (began, seed) = (Instant::now(), self.seed.unwrap_or_else(|| rand::random::<u32>().into()));
        let tell = |line: &str| {
            drop(output::print(format_args!(
                "{:5.1}s  {}",
                began.elapsed().as_secs_f64(),
                crate::view::text::inert(line)
            )))
        };
        let mut chaos = Chaos::new(self.kubernetes.cluster().await?, &self.name, tell).await?;
        output::print(format_args!("chaos on {}, with --seed {seed}", self.name))?;
        let interrupted = replica::asked_to_stop()?;
        let experiment = async {
            chaos.run(&self.faults, self.duration, seed).await?;
            chaos.restore().await?;
            if self.wait { chaos.await_end().await } else { Ok(()) }
        };
        let result = tokio::select! {
            result = experiment => result,
            () = interrupted => Ok(()),
        };
        result.and(chaos.restore().await)?;

        let verdicts = chaos.verdicts();
        output::print("")?;
        for ((number, promise), verdict) in (1..).zip(PROMISES).zip(&verdicts) {
            output::print(format_args!("{number}. {promise:39} {verdict}"))?;
        }
        let broken = verdicts.iter().any(|verdict| matches!(verdict, Verdict::Broken(_)));
        Ok(if broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

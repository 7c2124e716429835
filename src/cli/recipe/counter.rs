//! `prodcon counter`

use std::process::ExitCode;

use super::target::Target;
use crate::cli::output;
use crate::recipes::AtomicLong;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[arg(help_heading = "Arguments")]
    action: Action,
    /// What to add, which may be negative
    #[arg(
        value_name = "N",
        required_if_eq("action", "add"),
        allow_negative_numbers = true,
        help_heading = "Arguments"
    )]
    amount: Option<i64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Print the value, which starts at 0
    Get,
    /// Add N, and print the sum
    Add,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(matches!(self.action, Action::Add) || self.amount.is_none(), "get takes no number");
        self.target
            .connected(async |connection, signals| {
                let counter = AtomicLong::new(&signals.interrupt(connection.session()).await?, &self.target.path)?;
                output::print(match self.amount {
                    Some(amount) => signals.interrupt(counter.add(amount)).await?,
                    None => signals.interrupt(counter.get()).await?,
                })?;
                Ok(ExitCode::SUCCESS)
            })
            .await
    }
}

//! Logs go to standard error, as text or JSON.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// What to log: a level, or levels by module such as warn,prodcon=debug
    #[arg(long, global = true, env = "PRODCON_LOG", default_value = "error,prodcon=info", value_name = "FILTER")]
    log: Targets,
    /// How to write logs
    #[arg(long, global = true, env = "PRODCON_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn install(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(self.log.clone()).init();
    }
}

//! The `prodcon` command: one file per subcommand.

pub mod connect;
mod crd;
mod logging;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Runs any two programs as a bounded, crash-safe producer/consumer job.
#[derive(Parser)]
#[command(name = "prodcon", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinition
    Crd(crd::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Crd(args) => args.run(),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "prodcon", &mut std::io::stdout());
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.install();
    // kube and zookeeper-client each bring a provider, and rustls refuses to choose. Only a second call can fail.
    let _ = rustls::crypto::ring::default_provider().install_default();
    run(cli.command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // Every role waits on sockets, so one thread is both the fastest and the smallest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command.run());
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    result
}

//! The `prodcon` command: one file per subcommand.

mod chaos;
mod close;
pub mod connect;
mod crd;
mod dashboard;
mod dead;
mod delete;
mod gateway;
mod input;
mod items;
mod listen;
mod logging;
mod operator;
mod output;
mod put;
mod recipe;
mod replica;
mod rerun;
mod result_reader;
mod results;
mod run;
mod runs;
mod sidecar;
mod site;
mod status;
mod wait;
mod worker;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Runs any two programs as a bounded, crash-safe producer/consumer job.
#[derive(Parser)]
#[command(name = "prodcon", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    kubernetes: site::Kubernetes,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run a ProducerConsumer on this machine, without Kubernetes
    Run(run::Args),
    /// List the runs of `prodcon run`, running and kept
    Runs(runs::Args),
    /// Delete kept runs of `prodcon run`, with their items
    Delete(delete::Args),
    /// Show a job's progress, and who holds and who waits for what
    Status(status::Args),
    /// Wait for a job on the cluster to end, and exit 0 only if it has succeeded
    Wait(wait::Args),
    /// Run jobs on the cluster again, as copies under new names
    Rerun(rerun::Args),
    /// Serve a live page of the jobs on loopback
    Dashboard(dashboard::Args),
    /// Feed a standing queue
    Put(put::Args),
    /// End a standing queue once its items are done
    Close(close::Args),
    /// Print a job's results, in the order of their items
    Results(results::Args),
    /// List a job's items in work and in backoff, or stop one
    Items(items::Args),
    /// List, retry or drop a job's dead items
    Dead(dead::Args),
    /// Scale, delete, crash and freeze a job's pods, and say whether the promises held
    Chaos(chaos::Args),
    /// In a pod of your own: serve POST /v1/items of a standing queue on loopback
    Gateway(gateway::Args),
    /// In a job's pod: hold its ZooKeeper session, and serve the workload's API
    Sidecar(sidecar::Args),
    /// In a job's pod: wait at the barrier, and supervise the command
    Worker(worker::Args),
    /// Run the Kubernetes operator
    Operator(Box<operator::Args>),
    /// Print the CustomResourceDefinition
    Crd(crd::Args),
    #[command(flatten)]
    Recipe(recipe::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn kubernetes(&mut self) -> Option<&mut site::Kubernetes> {
        match self {
            Self::Status(status::Args { site, .. })
            | Self::Dashboard(dashboard::Args { site, .. })
            | Self::Put(put::Args { site, .. })
            | Self::Close(close::Args { site, .. })
            | Self::Results(results::Args { site, .. })
            | Self::Items(items::Args { site, .. })
            | Self::Dead(dead::Args { site, .. }) => Some(&mut site.kubernetes),
            Self::Wait(wait::Args { kubernetes, .. })
            | Self::Rerun(rerun::Args { kubernetes, .. })
            | Self::Chaos(chaos::Args { kubernetes, .. }) => Some(kubernetes),
            _ => None,
        }
    }

    async fn run(self, logs: &logging::Args) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => args.run(logs).await,
            Self::Runs(args) => args.run().await,
            Self::Delete(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Dashboard(args) => args.run().await,
            Self::Put(args) => args.run().await,
            Self::Close(args) => args.run().await,
            Self::Results(args) => args.run().await,
            Self::Items(args) => args.run().await,
            Self::Dead(args) => args.run().await,
            Self::Chaos(args) => args.run().await,
            Self::Gateway(args) => args.run().await,
            Self::Sidecar(args) => args.run().await,
            Self::Worker(args) => args.run().await,
            Self::Wait(args) => args.run().await,
            Self::Rerun(args) => args.run().await,
            Self::Operator(args) => args.run().await,
            Self::Crd(args) => args.run(),
            Self::Recipe(command) => command.run().await,
            Self::Completions { shell } => {
                // Buffered, since clap_complete panics if it writes to a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "prodcon", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { mut command, kubernetes, logging: logs } = Cli::parse();
    match command.kubernetes() {
        Some(later) => later.fall_back_on(kubernetes),
        None if kubernetes.is_chosen() => {
            let misplaced = "this command takes none of --namespace, --context and --kubeconfig";
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, misplaced).exit()
        }
        None => {}
    }
    logs.install();
    // kube and zookeeper-client each bring a provider, and rustls refuses to choose. Only a second call can fail.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    run(command, &logs).unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            // A closed pipe, as after `| head`, needs no message.
        } else if logging::is_labelled() {
            tracing::error!("{error:#}");
        } else {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command, logs: &logging::Args) -> anyhow::Result<ExitCode> {
    // Every role waits on sockets, so one thread is both the fastest and the smallest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command.run(logs));
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    result
}

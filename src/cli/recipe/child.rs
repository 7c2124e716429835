//! Runs the user's command for no longer than a lock or permit is held.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::Context;

use super::signals::Signals;
use super::stop::Stop;
use super::{nesting, waiting};
use crate::cli::connect::SECRET_VARIABLES;
use crate::recipes::Session;
use crate::supervisor::{Command, End, Exit, Group, Process, Supervisors};

#[derive(clap::Args)]
#[group(id = "child")]
pub struct Args {
    /// The command and its arguments, as typed. Its exit code becomes this one's
    #[arg(last = true, required = true, value_name = "CMD", help_heading = "Arguments")]
    command: Vec<OsString>,
}

/// What the command is told of its lock or permit.
pub struct Grant<'a> {
    pub token: i64,
    pub node: &'a str,
}

impl Args {
    pub(super) async fn run_until(
        &self,
        lost: impl Future<Output = ()>,
        session: &Session,
        grant: Option<Grant<'_>>,
        signals: &mut Signals,
    ) -> anyhow::Result<ExitCode> {
        let supervisors = Supervisors::new()?;
        signals.catch_all_for_a_command()?;
        let mut trust = session.trust();
        let follow_trust = async {
            loop {
                supervisors.set_deadline(*trust.borrow_and_update());
                if trust.changed().await.is_err() {
                    return;
                }
            }
        };
        let run = async {
            let process = self.start(&supervisors, grant).await?;
            let mut finished = std::pin::pin!(finish(&process));
            loop {
                tokio::select! {
                    exit = &mut finished => return exit,
                    caught = signals.next() => if !caught.is_from_terminal {
                        process.signal(caught.signal);
                    },
                }
            }
        };
        let result = tokio::select! {
            biased;
            () = lost => Err(Stop::Lost.into()),
            () = follow_trust => Err(Stop::Lost.into()),
            exit = run => exit,
        };
        // No time is left for a gentler signal.
        waiting::aloud(supervisors.kill_all(), async { format!("the end of {}", supervisors.describe()) }).await;
        result.map(|exit| ExitCode::from(exit.code() as u8))
    }

    async fn start(&self, supervisors: &Supervisors, grant: Option<Grant<'_>>) -> anyhow::Result<Process> {
        let program = self.command.first().context("the command is empty")?;
        let mut env: Vec<_> = SECRET_VARIABLES.iter().map(|name| (name.to_string(), None)).collect();
        if let Some(Grant { token, node }) = grant {
            env.push(("PRODCON_TOKEN".into(), Some(token.to_string())));
            env.push((nesting::VARIABLE.into(), Some(nesting::with(node))));
        }
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let stdio = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let command = Command { words: &self.command, env, stdio, group: Group::Shared, file_limit: None };
        Ok(supervisors.start(command).await.map_err(|error| Stop::CannotRun(program.display().to_string(), error))?)
    }
}

/// A successful command's background processes stay. A failed one's are killed, so that they do not overlap the next
/// holder.
async fn finish(process: &Process) -> anyhow::Result<Exit> {
    let exit = process.exit().await;
    let end = match exit {
        Exit::Code(0) => process.release().await,
        _ => waiting::aloud(process.terminate(), async { format!("the end of {}", process.describe()) }).await,
    };
    anyhow::ensure!(end != End::CutOff, Stop::Lost);
    Ok(exit)
}

//! Runs the user's command for no longer than a hold lasts.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};

use anyhow::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

use super::{Signals, Stop};
use crate::cli::connect::SECRET_VARIABLES;

#[derive(clap::Args)]
#[group(id = "child")]
pub struct Args {
    /// The command and its arguments, as typed. Its exit code becomes this one's
    #[arg(last = true, required = true, value_name = "CMD", help_heading = "Arguments")]
    command: Vec<OsString>,
}

impl Args {
    pub(super) async fn run_until(
        &self,
        lost: impl Future<Output = ()>,
        token: Option<i64>,
        signals: &mut Signals,
    ) -> anyhow::Result<ExitCode> {
        // A process group reaches the command's children too, but only the foreground group can read a terminal.
        let own_group = !std::io::stdin().is_terminal();
        let mut child = self.spawn(token, own_group)?;
        let pid = child.id().context("the command has no process id")?.cast_signed();
        let target = Pid::from_raw(if own_group { -pid } else { pid });
        let mut watchdog = Watchdog::spawn(target).context("cannot start the command's watchdog")?;
        tokio::pin!(lost);
        let status = loop {
            tokio::select! {
                            biased;
                            // No time is left for a gentler signal.
                            () = &mut lost => {
             let _ = kill(target, Signal::SIGKILL);
             break None;
            }
                            status = child.wait() => break Some(status?),
                            signal = signals.next() => {
                                // A terminal sends its interrupt to the whole foreground group.
                                if own_group || signal != Signal::SIGINT {
                                    let _ = kill(target, signal);
                                }
                            }
                        }
        };
        watchdog.kill().await?;
        child.wait().await?;
        let status = status.ok_or(Stop::Lost)?;
        Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
    }

    fn spawn(&self, token: Option<i64>, own_group: bool) -> anyhow::Result<Child> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(token.map(|token| ("PRODCON_TOKEN", token.to_string()))).kill_on_drop(true);
        for variable in SECRET_VARIABLES {
            command.env_remove(variable);
        }
        if own_group {
            command.process_group(0);
        }
        Ok(command.spawn().map_err(|error| Stop::CannotRun(program.display().to_string(), error))?)
    }
}

/// Kills the command if the process that holds the recipe for it dies without a chance to.
#[derive(clap::Args)]
pub struct Watchdog {
    /// A process, or a negated process group
    #[arg(allow_negative_numbers = true)]
    target: i32,
}

impl Watchdog {
    fn spawn(target: Pid) -> std::io::Result<Child> {
        let mut watchdog = Command::new(std::env::current_exe()?);
        watchdog.arg("watchdog").arg(target.to_string()).env_clear().process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    }

    /// Standard input is a pipe that only the parent holds open.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(self.target.unsigned_abs() > 1, "{} is no command's process", self.target);
        std::io::stdin().read_to_end(&mut Vec::new())?;
        kill(Pid::from_raw(self.target), Signal::SIGKILL)?;
        Ok(ExitCode::SUCCESS)
    }
}

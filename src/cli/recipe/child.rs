//! Runs the user's command for no longer than a hold lasts.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::Context;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};
use tokio::process::{Child, Command};

use super::watchdog::{Watchdog, kill_command};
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
        let mut watchdog = Watchdog::start().await.context("cannot start the command's watchdog")?;
        // A process group reaches the command's children too, but only the foreground group can read a terminal.
        let group = (!std::io::stdin().is_terminal()).then_some(watchdog.group);
        let mut child = self.spawn(token, group)?;
        let pid = Pid::from_raw(child.id().context("the command has no process id")?.cast_signed());
        watchdog.watch(pid).await;
        tokio::pin!(lost);
        let status = loop {
            tokio::select! {
                biased;
                () = &mut lost => {
                    // No time is left for a gentler signal.
                    kill_command(Some(pid), watchdog.group);
                    break None;
                }
                status = child.wait() => break Some(status?),
                signal = signals.next() => forward(signal, pid),
            }
        };
        watchdog.dismiss().await?;
        child.wait().await?;
        let status = status.ok_or(Stop::Lost)?;
        Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
    }

    fn spawn(&self, token: Option<i64>, group: Option<Pid>) -> anyhow::Result<Child> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(token.map(|token| ("PRODCON_TOKEN", token.to_string()))).kill_on_drop(true);
        for variable in SECRET_VARIABLES {
            command.env_remove(variable);
        }
        if let Some(group) = group {
            command.process_group(group.as_raw());
        }
        Ok(command.spawn().map_err(|error| Stop::CannotRun(program.display().to_string(), error))?)
    }
}

fn forward(signal: Signal, command: Pid) {
    let _ = match getpgid(Some(command)) {
        Ok(group) if group != getpgrp() => killpg(group, signal),
        // A terminal sends its interrupt to the whole foreground group.
        _ if signal == Signal::SIGINT => Ok(()),
        _ => kill(command, signal),
    };
}

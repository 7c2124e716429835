//! A second process, which kills the command if the one that holds the recipe for it dies without a chance to.
//!
//! It leads the process group that the command joins, so it is in place before the command starts.

use std::io;
use std::process::{ExitCode, Stdio};

use anyhow::Context;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::unistd::{Pid, getpgrp, getpid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::cli::output;

pub struct Watchdog {
    pub group: Pid,
    process: Child,
}

impl Watchdog {
    pub async fn start() -> anyhow::Result<Self> {
        // After an upgrade has replaced the file, only the first still leads to a program.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        command.arg0("prodcon").arg("watchdog").env_clear().process_group(0);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        process.stdout.take().context("it has no output")?.read_u8().await?;
        Ok(Self { group: Pid::from_raw(process.id().context("it has ended")?.cast_signed()), process })
    }

    /// Names the command, in case it is not in the group or leaves it.
    pub async fn watch(&mut self, command: Pid) {
        if let Some(input) = &mut self.process.stdin {
            // Fails only if the command has killed its own group.
            let _ = input.write_all(command.to_string().as_bytes()).await;
        }
    }

    pub async fn dismiss(mut self) -> io::Result<()> {
        self.process.kill().await
    }
}

/// The watchdog's own side. Its standard input is a pipe that only its parent holds open.
pub fn run() -> anyhow::Result<ExitCode> {
    anyhow::ensure!(getpgrp() == getpid(), "this is for prodcon's own use");
    SigSet::all().thread_block()?;
    output::print("ready")?;
    let command = io::read_to_string(io::stdin())?.parse().ok().filter(|&pid| pid > 1);
    kill_command(command.map(Pid::from_raw), getpgrp());
    Ok(ExitCode::SUCCESS)
}

/// Kills the command, the group that it may have made for itself, and the watchdog's.
pub fn kill_command(command: Option<Pid>, group: Pid) {
    if let Some(command) = command {
        let _ = killpg(command, Signal::SIGKILL);
        let _ = kill(command, Signal::SIGKILL);
    }
    let _ = killpg(group, Signal::SIGKILL);
}

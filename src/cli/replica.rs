//! What the sidecar and the worker of one pod have in common: who they are, and what ends them.

use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::logging;
use crate::job::Role;
use crate::sidecar::Variable;

const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(id = "replica")]
#[command(next_help_heading = "Replica")]
pub struct Args {
    /// The pod's role
    #[arg(long, env = Variable::Role.name())]
    role: Option<Role>,
    /// The pod's index within its role
    #[arg(long, env = Variable::Index.name(), default_value_t = 0)]
    pub index: u32,
    /// The pod's name
    #[arg(long, env = Variable::Pod.name(), default_value = "gateway")]
    pub pod: String,
    /// The job's owner, for the log
    #[arg(long, env = Variable::Owner.name())]
    owner: Option<String>,
    /// Exit at once when this process is no longer the parent
    #[arg(long, value_name = "PID")]
    pub parent: Option<u32>,
}

impl Args {
    pub fn role(&self) -> anyhow::Result<Role> {
        self.role.context("give --role or set PRODCON_ROLE")
    }

    pub fn label_logs(&self) {
        logging::label(self.owner.as_deref(), Some(&self.pod));
    }

    pub async fn orphaned(&self) {
        let Some(parent) = self.parent else { return std::future::pending().await };
        while std::os::unix::process::parent_id() == parent {
            tokio::time::sleep(PARENT_CHECK_INTERVAL).await;
        }
    }
}

/// Starts to listen at the call, and resolves at the next SIGTERM or SIGINT.
pub fn asked_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

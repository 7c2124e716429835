//! `prodcon lock`

use std::process::ExitCode;

use super::target::{Patience, Target};
use super::{child, nesting, waiting};
use crate::recipes::{Mutex, Session};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    child: child::Args,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let path = &self.target.path;
        let acquire = async |session: &Session, limit| {
            let mutex = Mutex::new(session, path)?;
            let holder = async {
                let holder = mutex.holder().await.ok().flatten();
                format!("the lock {path}, which {:?} holds", holder.unwrap_or_default())
            };
            let acquired = nesting::unless_deadlocked(session, path, async { Ok(1) }, mutex.acquire_timeout(limit));
            waiting::aloud(acquired, holder).await
        };
        self.target
            .connected(async |connection, signals| {
                let acquired = waiting::across_sessions(connection, self.patience.timeout, acquire);
                let (session, guard) = signals.interrupt(acquired).await?;
                let grant = child::Grant { token: guard.token(), node: guard.node() };
                self.child.run_until(guard.lost(), &session, Some(grant), signals).await
            })
            .await
    }
}

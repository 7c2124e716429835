//! The options that the recipes' commands share, and their connection.

use std::process::ExitCode;
use std::time::Duration;

use super::signals::Signals;
use super::stop::Stop;
use crate::cli::connect;
use crate::recipes::{self, Connection};

/// What every recipe command works on.
#[derive(clap::Args)]
pub struct Target {
    /// The recipe's znode, which Curator clients can share
    #[arg(value_parser = znode)]
    pub path: String,
    #[command(flatten, next_help_heading = "ZooKeeper")]
    pub connect: connect::Args,
}

#[derive(clap::Args)]
pub struct Patience {
    /// Stop waiting after this long, and exit 124. With 0, try once
    #[arg(long, value_name = "DURATION", value_parser = connect::duration, help_heading = None)]
    pub timeout: Option<Duration>,
}

impl Target {
    /// Does the work on a connection, whose session is closed however the work ends, so that nobody waits for it to
    /// expire.
    pub async fn connected(
        &self,
        work: impl AsyncFnOnce(&Connection, &mut Signals) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let connected = async {
            let mut signals = Signals::catch()?;
            let connection = Connection::new(self.connect.config()?);
            let outcome = work(&connection, &mut signals).await;
            connection.close().await;
            outcome
        };
        connected.await.or_else(|error| {
            let stop = error.downcast::<Stop>().map_err(|error| error.context(self.path.clone()))?;
            eprintln!("error: {}: {stop}", self.path);
            Ok(ExitCode::from(stop.exit_code()))
        })
    }
}

pub fn znode(text: &str) -> recipes::Result<String> {
    recipes::check_path(text).map(|()| text.to_owned())
}

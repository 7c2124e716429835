//! Waits that continue in a new session after an outage, and that log what they wait for.

use std::time::Duration;

use backon::Retryable;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::stop::Stop;
use crate::recipes::{self, Connection, Session};
use crate::{long_wait, retry};

/// `what` is awaited only if the wait is long.
pub async fn aloud<T>(wait: impl Future<Output = T>, what: impl Future<Output = String>) -> T {
    let log = async {
        sleep(long_wait::QUIET).await;
        let what = what.await;
        info!("waiting for {what}");
    };
    long_wait::logged(wait, log).await
}

/// Waits in one session after another, since a waiter holds nothing that an outage could take from it. `wait` gets the
/// time that is left, and gives `None` when that is up.
pub async fn across_sessions<T>(
    connection: &Connection,
    limit: Option<Duration>,
    wait: impl AsyncFn(&Session, Duration) -> anyhow::Result<Option<T>>,
) -> anyhow::Result<(Session, T)> {
    // The first connection is not waited for, since its address may be wrong.
    let mut session = connection.session().await?;
    let began = Instant::now();
    let left = || limit.map_or(Duration::MAX, |limit| limit.saturating_sub(began.elapsed()));
    loop {
        match wait(&session, left()).await {
            Err(error) if error.downcast_ref() == Some(&recipes::Error::SessionLost) => {}
            result => return Ok((session, result?.ok_or(Stop::TimedOut)?)),
        }
        warn!("waiting for ZooKeeper, to go on in a new session");
        session = timeout(left(), reconnect(connection)).await.map_err(|_| Stop::TimedOut)??;
    }
}

async fn reconnect(connection: &Connection) -> recipes::Result<Session> {
    let is_outage = |error: &_| matches!(error, recipes::Error::Unreachable { .. } | recipes::Error::SessionLost);
    (|| connection.session()).retry(retry::FOREVER).when(is_outage).await
}

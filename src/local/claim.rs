//! Makes sure that only one process at a time executes a run.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{debug, info};

use super::Error;
use crate::job::local::{Claim, ROOT, Run};
use crate::job::{self, Job};
use crate::recipes::Connection;
use crate::retry;

/// A server ends sessions only at its ticks.
const EXPIRY_MARGIN: Duration = Duration::from_secs(4);
/// The longest `sessionTimeout`, and time for the server to notice.
const EXPIRY_LIMIT: Duration = Duration::from_secs(11 * 60);

/// Claims a run that another process has run. Its replicas may be at work although it has no claim: it may be frozen,
/// or of a version that makes none.
pub async fn take_over(connection: &Connection, uid: &str) -> Result<(), Error> {
    claim(connection, uid).await?;
    let session = connection.session().await.map_err(job::Error::from)?;
    let deadline = Instant::now() + session.timeout() + EXPIRY_MARGIN;
    let run = Run::new(session.clone(), uid);
    // A runner suspends the job once it has stopped its replicas.
    let was_stopped = Job::new(session, ROOT, uid).snapshot().await.is_ok_and(|job| job.settings.suspended);
    if was_stopped || !run.has_replicas().await? {
        return Ok(());
    }
    info!("waiting for the sessions of the replicas of {uid} to end");
    while run.has_replicas().await? {
        if Instant::now() > deadline {
            return Err(Error::Running { uid: uid.into(), runner: "a process whose replicas are still up".into() });
        }
        retry::pause().await;
    }
    Ok(())
}

/// Waits out the session of a runner that was killed, and refuses a run whose runner answers.
pub async fn claim(connection: &Connection, uid: &str) -> Result<(), Error> {
    let running = |runner: String| Error::Running { uid: uid.into(), runner };
    let (began, mut has_told) = (Instant::now(), false);
    loop {
        match Run::new(connection.session().await.map_err(job::Error::from)?, uid).claim().await? {
            Claim::Granted => return Ok(()),
            Claim::Taken(runner) => return Err(running(runner)),
            Claim::Unanswered if began.elapsed() > EXPIRY_LIMIT => return Err(running("a silent process".into())),
            Claim::Unanswered if std::mem::replace(&mut has_told, true) => {}
            Claim::Unanswered => info!("the last process to run {uid} does not answer; waiting for its session to end"),
        }
    }
}

/// Keeps the claim through lost sessions. Resolves if another process has taken the run meanwhile.
pub async fn keep_claim(connection: &Connection, uid: &str) -> Error {
    loop {
        let keep = async {
            claim(connection, uid).await?;
            Ok(Run::new(connection.session().await.map_err(job::Error::from)?, uid).answer_calls().await?)
        };
        match keep.await {
            Err(taken @ Error::Running { .. }) => return taken,
            result => debug!("claiming the run again: {result:?}"),
        }
        retry::pause().await;
    }
}

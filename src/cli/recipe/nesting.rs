//! Detects the deadlock of a command that waits for a lock or permit which an enclosing command holds.

use crate::long_wait;
use crate::recipes::{self, Session};

/// The names of the nodes that the enclosing commands hold, with spaces between. Each is unique.
pub const VARIABLE: &str = "PRODCON_HOLDS";

fn inherited() -> String {
    std::env::var(VARIABLE).unwrap_or_default()
}

/// The variable's value for a command that runs while `node` is held.
pub fn with(node: &str) -> String {
    format!("{} {}", inherited(), node.rsplit('/').next().unwrap_or(node)).trim_start().into()
}

/// Waits, unless the enclosing commands hold all the `places` that there are in `folder`.
pub async fn unless_deadlocked<T>(
    session: &Session,
    folder: &str,
    places: impl Future<Output = recipes::Result<u32>>,
    wait: impl Future<Output = recipes::Result<T>>,
) -> anyhow::Result<T> {
    let find_deadlock = async {
        // A command that was started in the background may outlive the enclosing ones, which is no deadlock.
        tokio::time::sleep(long_wait::QUIET).await;
        let (inherited, names) = (inherited(), session.retry(|| session.client().list_children(folder)).await.ok()?);
        let held = inherited.split(' ').filter(|held| names.iter().any(|name| name == held)).count();
        (held > 0 && held >= places.await.ok()? as usize).then_some(())
    };
    tokio::select! {
        biased;
        result = wait => Ok(result?),
        Some(()) = find_deadlock => anyhow::bail!(
            "this command runs inside one that holds it, and so would wait for ever. If that does not wait for this \
             one, unset {VARIABLE}"
        ),
    }
}

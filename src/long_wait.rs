//! Logging what a wait is for, if it turns out to be long.

use std::time::Duration;

/// How long a wait lasts before it is logged.
pub const QUIET: Duration = Duration::from_secs(2);

/// Runs `log` beside `wait`, for as long as that lasts.
pub async fn logged<T>(wait: impl Future<Output = T>, log: impl Future<Output = ()>) -> T {
    let log = async {
        log.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        result = wait => result,
        never = log => never,
    }
}

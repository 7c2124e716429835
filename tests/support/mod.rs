//! Real ZooKeeper servers, and ways to make them fail.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod certificates;
pub mod http;
pub mod java;
mod link;
pub mod proxy;
pub mod rig;
pub mod zookeeper;

use std::time::Duration;

/// Generous, because it only decides how long a failing test takes.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits the future, and fails the test if it takes longer than [`PATIENCE`].
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls the condition until it holds, and fails the test if that takes longer than [`PATIENCE`].
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    soon(what, polling).await;
}

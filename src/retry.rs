//! Pauses between tries. They are random, so that pods which fail together do not try again together, and they stay
//! short, so that work resumes soon after an outage of any length.

use std::time::Duration;

use backon::ExponentialBuilder;

const USUAL: Duration = Duration::from_millis(100);

/// For a call that is repeated until it succeeds. The jitter adds up to as much again.
pub const FOREVER: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(USUAL)
    .with_jitter()
    .without_max_times();

/// For a loop that is more than one repeated call.
pub async fn pause() {
    tokio::time::sleep(USUAL.mul_f32(0.5 + fastrand::f32())).await;
}

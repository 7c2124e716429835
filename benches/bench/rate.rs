//! From a count that grows to its rate.

use tokio::time::{Instant, sleep, sleep_until};

use crate::Run;

const SAMPLES: u32 = 47;

/// The count's growth per second in each window, after the lead-in.
pub async fn in_windows(run: &Run, count: impl AsyncFn() -> u64) -> Vec<f64> {
    sleep(run.lead_in).await;
    let mut rates = Vec::new();
    for _ in 0..run.windows {
        let (began, mut points) = (Instant::now(), Vec::new());
        for sample in 0..=SAMPLES {
            sleep_until(began + run.window * sample / SAMPLES).await;
            let count = count().await;
            points.push((began.elapsed().as_secs_f64(), count as f64));
        }
        rates.push(slope(&points));
    }
    rates
}

/// By least squares. Counts grow in steps, and the two ends alone could be off by a whole step.
fn slope(points: &[(f64, f64)]) -> f64 {
    let mean_time = points.iter().map(|(time, _)| time).sum::<f64>() / points.len() as f64;
    let covariance: f64 = points.iter().map(|(time, count)| (time - mean_time) * (count - points[0].1)).sum();
    covariance / points.iter().map(|(time, _)| (time - mean_time).powi(2)).sum::<f64>()
}

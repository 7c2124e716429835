//! Attempts start no faster than the rate limit, and take no more items than a batch.

use super::{Limits, Report, Stint, Violation};
use crate::history::{Event, What};

/// A fault can make a start late, so that it falls among later ones. Pods hold start times for less than this.
const TOLERANCE_SECONDS: f64 = 1.0;

pub fn check(history: &[Event], stints: &[Stint], limits: Limits, report: &mut Report) {
    let too_large = stints.iter().filter(|stint| limits.batch.is_some_and(|size| stint.items.len() > size));
    report.violations.extend(too_large.map(|stint| Violation::OverBatchSize { line: stint.start }));

    let Some(rate) = limits.rate.map(f64::from) else { return };
    // Each start moves the time on at which the limit would have allowed it.
    let mut allowed_at = 0.0_f64;
    for (line, event) in history.iter().enumerate() {
        let What::Clock(now) = event.what else { continue };
        allowed_at = allowed_at.max(now) + 1.0 / rate;
        if allowed_at > now + TOLERANCE_SECONDS {
            report.violations.push(Violation::OverRate { line });
            allowed_at = now;
        }
    }
}

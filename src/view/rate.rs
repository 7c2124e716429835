//! A job's rate, from successive looks at it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::JobView;

const WINDOW: Duration = Duration::from_secs(10);
/// Looks that are closer than this add nothing, and leaving them out bounds the samples.
const SPACING: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Meter {
    samples: VecDeque<(Instant, u64)>,
}

impl Meter {
    /// Takes in a look, and fills in its rate and time left.
    pub fn measure(&mut self, view: &mut JobView, now: Instant) {
        let consumed = view.counts.consumed;
        // A job of the same name may have replaced the one that was measured.
        self.samples.retain(|(at, count)| now - *at <= WINDOW && *count <= consumed);
        let oldest = self.samples.front().filter(|(at, _)| now - *at >= SPACING && !view.phase.is_finished());
        view.rate = oldest.map(|(at, count)| (consumed - count) as f64 / (now - *at).as_secs_f64());
        let left = (view.counts.buffered + view.counts.in_flight) as f64;
        view.seconds_left = view.rate.filter(|rate| *rate > 0.0 && left > 0.0).map(|rate| (left / rate).ceil() as u64);
        if self.samples.back().is_none_or(|(at, _)| now - *at >= SPACING) {
            self.samples.push_back((now, consumed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_over_the_last_ten_seconds() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        let mut look = |second, consumed| {
            let mut view = JobView::new("job", None, None, None, &[]);
            (view.counts.consumed, view.counts.buffered) = (consumed, 100);
            meter.measure(&mut view, start + Duration::from_secs(second));
            (view.rate, view.seconds_left)
        };
        assert_eq!(look(0, 0), (None, None));
        assert_eq!(look(10, 1000), (Some(100.0), Some(1)));
        assert_eq!(look(20, 1050), (Some(5.0), Some(20)));
        assert_eq!(look(30, 1050), (Some(0.0), None));
        assert_eq!(look(31, 3), (None, None));
    }
}

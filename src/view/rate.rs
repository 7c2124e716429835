//! A job's rate, from successive samples. Times are milliseconds since the Unix epoch.

use std::collections::VecDeque;

use super::JobView;
use crate::job::NoticeKind;

const WINDOW: u64 = 10_000;
/// Samples that are closer together than this are ignored.
const SPACING: u64 = 400;
/// With fewer items in the window, the rate is taken over a longer time.
const ENOUGH_ITEMS: u64 = 5;

#[derive(Default)]
pub struct Meter {
    /// Times and the items consumed by then, oldest first.
    samples: VecDeque<(u64, u64)>,
}

impl Meter {
    /// Records a sample, and fills in the view's rate and time left.
    pub fn measure(&mut self, view: &mut JobView, now: u64) {
        let consumed = view.counts.consumed;
        // A job of the same name may have replaced the one that was measured.
        self.samples.retain(|&(at, count)| at <= now && count <= consumed);
        if self.samples.is_empty() {
            let mut notices = view.live.iter().flat_map(|job| &job.notices);
            let opened = notices.find(|notice| notice.kind == NoticeKind::BarrierOpened && notice.at <= now);
            // Otherwise the average since then says little about now.
            let opened = opened.filter(|notice| consumed <= ENOUGH_ITEMS || now - notice.at <= WINDOW);
            self.samples.extend(opened.map(|notice| (notice.at, 0)));
        }
        let suffices = |&(at, count): &(u64, u64)| now - at >= SPACING && consumed - count >= ENOUGH_ITEMS;
        while self.samples.get(1).is_some_and(suffices) && now - self.samples[0].0 > WINDOW {
            self.samples.pop_front();
        }

        let oldest = self.samples.front().filter(|(at, _)| now - at >= SPACING && !view.phase.is_finished());
        view.rate = oldest.and_then(|&(since, before)| {
            let unchanged = |&(at, count): &(u64, u64)| count == consumed && now - at >= WINDOW.min(now - since);
            if view.counts.in_flight == 0 && self.samples.iter().any(unchanged) {
                return Some(0.0);
            }
            // Items in work may end together, so two close samples tell nothing unless many more lie between them.
            (consumed - before > 2 * ENOUGH_ITEMS * view.counts.in_flight.max(1)
                || before == 0 && consumed > 1
                || now - since >= WINDOW)
                .then(|| (consumed - before) as f64 * 1000.0 / (now - since) as f64)
        });
        let left = view.counts.depth() as f64;
        view.seconds_left = view.rate.filter(|rate| *rate > 0.0 && left > 0.0).map(|rate| (left / rate).ceil() as u64);

        // Of the samples with the same count, only the first and the last are kept.
        if self.samples.iter().nth_back(1).is_some_and(|(_, count)| *count == consumed) {
            self.samples.pop_back();
        }
        if self.samples.back().is_none_or(|(at, _)| now - at >= SPACING) {
            self.samples.push_back((now, consumed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(meter: &mut Meter, second: u64, consumed: u64, in_flight: u64) -> (Option<f64>, Option<u64>) {
        let mut view = JobView::new(crate::advice::Address::of_tests(), None, None, None, &[]);
        (view.counts.consumed, view.counts.buffered, view.counts.in_flight) = (consumed, 100 - in_flight, in_flight);
        meter.measure(&mut view, second * 1000);
        (view.rate, view.seconds_left)
    }

    #[test]
    fn the_rate_is_over_the_last_ten_seconds() {
        let meter = &mut Meter::default();
        assert_eq!(look(meter, 0, 0, 1), (None, None));
        assert_eq!(look(meter, 10, 1000, 1), (Some(100.0), Some(1)));
        assert_eq!(look(meter, 20, 1050, 1), (Some(5.0), Some(20)));
        assert_eq!(look(meter, 30, 1050, 0), (Some(0.0), None));
        assert_eq!(look(meter, 31, 3, 1), (None, None));
    }

    #[test]
    fn two_close_looks_give_a_rate_only_if_they_can() {
        for (consumed, in_flight, rate) in
            [(500, 1, None), (501, 1, None), (504, 2, None), (540, 2, Some(40.0)), (500, 0, Some(0.0))]
        {
            let meter = &mut Meter::default();
            look(meter, 1000, 500, 1);
            assert_eq!(look(meter, 1001, consumed, in_flight).0, rate);
        }
    }

    #[test]
    fn slow_items_are_measured_over_several_in_bounded_memory() {
        let meter = &mut Meter::default();
        for second in 0..3600 {
            let (_, left) = look(meter, second, second / 60, 1);
            assert!(second < 600 || left.is_some_and(|left| (4800..=7200).contains(&left)), "{second}: {left:?}");
            assert!(meter.samples.len() < 20);
        }
    }
}

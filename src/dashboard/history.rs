//! The counts that the dashboard has seen of a job, for its plot.

use std::collections::VecDeque;

use crate::job::Counts;
use crate::view::JobView;

/// Milliseconds that the plot shows.
pub const SPAN: u64 = 120_000;
const SAMPLE_SPACING: u64 = 900;
/// Nothing is drawn between two samples that are further apart.
const LONGEST_GAP: u64 = 5000;

#[derive(Default)]
pub struct History {
    uid: String,
    samples: VecDeque<(u64, Counts)>,
}

impl History {
    pub fn record(&mut self, view: &JobView, now: u64) {
        if view.uid != self.uid {
            *self = Self { uid: view.uid.clone(), samples: VecDeque::new() };
        }
        let Some(job) = view.live.as_ref().filter(|_| view.stale.is_none()) else { return };
        if self.samples.back().is_none_or(|(at, _)| now >= at + SAMPLE_SPACING) {
            self.samples.push_back((now, job.counts));
            self.samples.retain(|(at, _)| at + SPAN >= now);
        }
    }

    /// For each stretch of time that was seen, the items per second between each two samples, at the later one's time.
    pub fn rates(&self, count: fn(&Counts) -> u64) -> Vec<Vec<(u64, f64)>> {
        let rate = |[(from, old), (to, new)]: &[(u64, Counts); 2]| {
            (*to, count(new).saturating_sub(count(old)) as f64 * 1000.0 / (to - from) as f64)
        };
        let samples = Vec::from(self.samples.clone());
        let stretches = samples.chunk_by(|(from, _), (to, _)| to - from <= LONGEST_GAP);
        stretches.map(|stretch| stretch.array_windows().map(rate).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Snapshot;

    #[test]
    fn no_line_crosses_unseen_time_or_joins_two_jobs_of_one_name() {
        let (spec, mut history) =
            (serde_saphyr::from_str::<crate::crd::Spec>("{consumers: {demo: {}}}").unwrap(), History::default());
        let mut see = |uid: &str, second: u64| {
            let counts = Counts { consumed: 2 * second, ..Counts::default() };
            let view = JobView::new(
                crate::advice::Address::of_tests(),
                None,
                None,
                Some(Snapshot { counts, ..Snapshot::running(spec.settings()) }),
                &[],
            );
            history.record(&JobView { uid: uid.into(), ..view }, 1000 * second);
            history.rates(|counts| counts.consumed)
        };
        let [.., rates] = [0, 1, 60, 61].map(|second| see("a", second));
        assert_eq!(rates, [[(1000, 2.0)], [(61_000, 2.0)]]);
        assert_eq!(see("b", 62), [[]]);
    }
}

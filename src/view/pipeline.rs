//! Which stage of a pipeline holds the others back.

use std::fmt;

use super::JobView;
use crate::crd::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    Failed,
    Suspended,
    NotStarted,
    ResultsNotTaken,
    Backlog,
    /// No items wait anywhere, so the later stages wait for this one's.
    Source,
}

/// The index of that stage among `stages`, which are in the order of the flow, and why.
pub fn bottleneck(stages: &[&JobView]) -> Option<(usize, Bottleneck)> {
    let first = |holds: fn(Phase) -> bool, why| Some((stages.iter().position(|stage| holds(stage.phase))?, why));
    let stopped = first(|phase| phase == Phase::Failed, Bottleneck::Failed)
        .or(first(|phase| phase == Phase::Suspended, Bottleneck::Suspended))
        .or(first(|phase| matches!(phase, Phase::Pending | Phase::WaitingAtBarrier), Bottleneck::NotStarted));
    if stopped.is_some() {
        return stopped;
    }
    let at_work = || (0..stages.len()).filter(|index| stages[*index].phase.is_at_work());
    if at_work().count() < 2 {
        return None;
    }
    let last = stages.len() - 1;
    if has_full_results(stages[last]) {
        return Some((last, Bottleneck::ResultsNotTaken));
    }
    // A slow stage fills up those before it, so the last that is backed up is the cause.
    let is_backed_up =
        |index: &usize| is_half_full(stages[*index]) || *index > 0 && has_full_results(stages[index - 1]);
    let has_backlog = |index: &usize| stages[*index].counts.buffered > stages[*index].counts.in_flight;
    let longest_backlog = at_work().filter(has_backlog).max_by_key(|index| stages[*index].counts.buffered);
    match at_work().rfind(is_backed_up).or(longest_backlog) {
        Some(index) => Some((index, Bottleneck::Backlog)),
        None => Some((at_work().next()?, Bottleneck::Source)),
    }
}

fn has_full_results(stage: &JobView) -> bool {
    stage.live_results().is_some_and(|results| results.full)
}

/// A buffer is refilled in batches, so one that is never short of items is not full in every snapshot.
fn is_half_full(stage: &JobView) -> bool {
    stage.live.as_ref().is_some_and(|job| job.is_full() || 2 * job.counts.buffered >= job.settings.capacity)
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "it has failed",
            Self::Suspended => "it is suspended",
            Self::NotStarted => "it has not started",
            Self::ResultsNotTaken => "its results are full, and wait to be taken",
            Self::Backlog => "it does not keep up with its input",
            Self::Source => "the later stages wait for its items",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Bottleneck::*;
    use super::*;
    use crate::crd::Spec;
    use crate::job::{ResultsView, Snapshot};

    /// With room for 1,000 items.
    fn stage(buffered: u64, full: bool) -> JobView {
        let spec: Spec = serde_saphyr::from_str("{consumers: {demo: {}}}").unwrap();
        let mut job = Snapshot::running(spec.settings());
        (job.counts.buffered, job.counts.in_flight) = (buffered, 1);
        job.results = Some(ResultsView { count: 1, bytes: 1, max_bytes: 2, full, ..ResultsView::default() });
        JobView::new(crate::advice::Address::of_tests(), None, None, Some(job), &[])
    }

    fn of(stages: [JobView; 3]) -> Option<(usize, Bottleneck)> {
        bottleneck(&stages.each_ref())
    }

    #[test]
    fn the_last_stage_that_is_backed_up_is_the_cause() {
        assert_eq!(of([stage(999, false), stage(0, false), stage(0, false)]), Some((0, Backlog)));
        assert_eq!(of([stage(999, true), stage(600, false), stage(0, false)]), Some((1, Backlog)));
        assert_eq!(of([stage(999, true), stage(999, true), stage(0, false)]), Some((2, Backlog)));
        assert_eq!(of([stage(999, true), stage(999, true), stage(999, true)]), Some((2, ResultsNotTaken)));
    }

    #[test]
    fn with_room_everywhere_it_is_the_longest_backlog_or_else_the_source() {
        assert_eq!(of([stage(3, false), stage(40, false), stage(5, false)]), Some((1, Backlog)));
        assert_eq!(of([stage(0, false), stage(1, false), stage(0, false)]), Some((0, Source)));
    }

    #[test]
    fn a_stage_that_has_stopped_comes_first_and_one_that_has_succeeded_never() {
        let at = |phase| JobView { phase, ..stage(0, false) };
        assert_eq!(of([at(Phase::Failed), stage(999, false), stage(0, false)]), Some((0, Failed)));
        assert_eq!(of([stage(999, true), at(Phase::Suspended), at(Phase::Pending)]), Some((1, Suspended)));
        assert_eq!(of([stage(999, true), at(Phase::Pending), at(Phase::Pending)]), Some((1, NotStarted)));
        assert_eq!(of([at(Phase::Succeeded), stage(0, false), stage(0, false)]), Some((1, Source)));
        assert_eq!(of([at(Phase::Succeeded), at(Phase::Succeeded), stage(999, false)]), None);
        assert_eq!(bottleneck(&[]), None);
    }
}

//! The order in which items are stored, and in which they start.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::faults::Allowance;
use super::{Report, Stint, Violation};
use crate::history::Event;

/// A fault sends items back unseen in a few runs: those in hand, and those granted, each to either of two lanes.
const RUNS_PER_FAULT: usize = 4;
/// No command sees a grant being taken back. But that moves a whole run of items, so most steps still go forward,
/// where in a random order half would go back.
const STEPS_PER_STEP_BACK: usize = 4;
const FEWEST_STEPS_TO_JUDGE: usize = 100;

pub fn check_stored(stints: &[Stint], report: &mut Report) {
    let mut lines = BTreeMap::new();
    for &(id, line) in stints.iter().flat_map(|stint| stint.items) {
        let is_reused = lines.insert(id, line).is_some_and(|other| other != line);
        report.violations.extend(is_reused.then_some(Violation::IdReused { id }));
    }
    let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
    for line in lines.into_values() {
        let name = line.name;
        // Results come in the order in which they were settled.
        let is_produced = line.maker.is_empty();
        if !seen.insert(name) {
            report.violations.push(Violation::StoredTwice(name));
        } else if is_produced && latest.insert(name.producer, name.number).is_some_and(|before| before > name.number) {
            report.violations.push(Violation::StoredOutOfOrder(name));
        }
    }
}

/// Looks at each item's first start. The workers of a Stdio pod race to record theirs, so those tell nothing.
pub fn check_started(history: &[Event], stints: &[Stint], is_serial: bool, report: &mut Report) {
    let (mut seen, mut last, mut allowances, mut steps) = (HashSet::new(), HashMap::new(), HashMap::new(), 0);
    for stint in stints {
        for &(id, _) in stint.items.iter().filter(|(id, _)| seen.insert(*id) && stint.is_http) {
            steps += 1;
            let queue = if is_serial { "" } else { stint.pod };
            if last.insert(queue, id).is_none_or(|last| last < id) {
                continue;
            }
            report.steps_back += 1;
            let allowance = || Allowance::new(history, stint.pod, RUNS_PER_FAULT);
            if is_serial && !allowances.entry(stint.pod).or_insert_with(allowance).excuses(stint.start, stint.start) {
                report.violations.push(Violation::StartedOutOfOrder { line: stint.start });
            }
        }
    }
    if steps >= FEWEST_STEPS_TO_JUDGE && report.steps_back * STEPS_PER_STEP_BACK > steps {
        report.violations.push(Violation::MostlyOutOfOrder { steps_back: report.steps_back, steps });
    }
}

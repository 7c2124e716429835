//! A crash or a cut-off repeats at most what each worker had in hand.

use std::collections::HashMap;

use super::faults::Allowance;
use super::{Report, Stint, Violation};
use crate::history::Event;

pub fn check(history: &[Event], stints: &[Stint], workers: usize, report: &mut Report) {
    let (mut latest, mut repeats) = (HashMap::new(), Vec::new());
    // A frozen pod may record its start after the attempt that has replaced it.
    for stint in stints.iter().filter(|stint| !stint.excused) {
        repeats.extend(stint.items.iter().filter_map(|&(id, _)| Some((latest.insert(id, stint)?, stint.start, id))));
    }
    repeats.sort_by_key(|(earlier, ..)| earlier.start);
    report.repeats = repeats.len();

    let mut allowances = HashMap::new();
    for (earlier, line, id) in repeats {
        // An Http command has one batch in hand until it has recorded the reply. A Stdio command never sees one.
        let was_in_hand = if earlier.is_http {
            !earlier.acked.contains(&id)
        } else {
            let allowance = || Allowance::new(history, earlier.pod, workers);
            allowances.entry(earlier.pod).or_insert_with(allowance).excuses(earlier.start, line)
        };
        report.violations.extend((!was_in_hand).then_some(Violation::RepeatedWithoutCause { line, id }));
    }
}

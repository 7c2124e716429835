//! One result per item: each line comes from the attempt that counted, and is passed on exactly once.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Stint, Violation, made, stints, totals};
use crate::history::{Event, Line, Name};

/// A job whose results have, between them, a line with the name of each of its items.
#[derive(Clone, Copy)]
pub struct Results<'h> {
    pub history: &'h [Event<'h>],
    /// The item in whose result a line is.
    pub source: fn(Name) -> Name,
}

/// Judges the items of the job that reads the results.
pub fn check_next_job(results: Results, next: &[Event]) -> Vec<Violation> {
    let items: BTreeMap<u64, Line> = stints(next).iter().flat_map(|stint| stint.items).copied().collect();
    check_lines(results, &items.into_values().collect::<Vec<_>>())
}

/// Judges what `prodcon results` has printed.
pub fn check_output(results: Results, output: &[Line]) -> Vec<Violation> {
    let items = stints(results.history).into_iter().flat_map(|stint| stint.items);
    let ids: HashMap<Name, u64> = items.map(|(id, line)| (line.name, *id)).collect();
    let id = |line: &Line| ids.get(&(results.source)(line.name));
    let misplaced = output.windows(2).filter(|pair| id(&pair[0]) > id(&pair[1]));
    let mut violations = check_lines(results, output);
    violations.extend(misplaced.map(|pair| Violation::ResultOutOfOrder(pair[1].name)));
    violations
}

fn check_lines(results: Results, lines: &[Line]) -> Vec<Violation> {
    let (stints, mut attempts) = (stints(results.history), HashMap::<Name, Vec<(u64, &Stint)>>::new());
    for stint in &stints {
        stint.items.iter().for_each(|(id, line)| attempts.entry(line.name).or_default().push((*id, stint)));
    }
    let (mut violations, mut seen) = (Vec::new(), HashSet::new());
    for &Line { name, maker } in lines {
        let attempts = attempts.get(&(results.source)(name)).map_or(&[][..], Vec::as_slice);
        let may_have_counted = |(id, stint): &(u64, &Stint)| stint.end.is_some() && !stint.refused.contains(id);
        let is_right = match attempts.iter().find(|(id, stint)| stint.acked.contains(id)) {
            Some((_, counted)) => counted.process == maker,
            None => attempts.iter().any(|attempt| attempt.1.process == maker && may_have_counted(attempt)),
        };
        violations.extend((!is_right).then_some(Violation::WrongResult(name)));
        violations.extend((!seen.insert(name)).then_some(Violation::ResultTwice(name)));
    }
    violations.extend(made(&totals(results.history)).filter(|name| !seen.contains(name)).map(Violation::ResultMissing));
    violations
}

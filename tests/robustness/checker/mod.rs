//! Judges a history. Of prodcon's own figures it takes only the final ones.

mod faults;
mod order;
mod rate;
mod repeats;
mod results;
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use self::results::{Results, check_next_job, check_output};
use crate::history::{Event, Line, Name, What};

#[derive(Clone, Copy)]
pub struct Limits {
    pub capacity: u64,
    pub permits: usize,
    /// Of a Stdio pod.
    pub workers: usize,
    /// The job has one worker, or one permit.
    pub is_serial: bool,
    /// Set if the items of one claim count as one for the permits.
    pub batch: Option<usize>,
    /// Claims per second.
    pub rate: Option<u32>,
}

/// What the job says of itself at the end.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub succeeded: bool,
    pub consumed: u64,
}

#[derive(Debug, PartialEq)]
pub enum Violation {
    BeforeBarrier,
    OverCapacity { line: usize, unfinished: u64 },
    OverPermits { line: usize, in_work: usize },
    OverBatchSize { line: usize },
    OverRate { line: usize },
    InTwoPlaces { line: usize, id: u64 },
    ChildOutlivedAttempt { line: usize },
    CountedTwice { id: u64 },
    RanAfterAck { line: usize, id: u64 },
    IdReused { id: u64 },
    StoredTwice(Name),
    StoredOutOfOrder(Name),
    StartedOutOfOrder { line: usize },
    MostlyOutOfOrder { steps_back: usize, steps: usize },
    RepeatedWithoutCause { line: usize, id: u64 },
    WrongResult(Name),
    ResultTwice(Name),
    ResultMissing(Name),
    ResultOutOfOrder(Name),
    Lost(Name),
    NeverMade(Name),
    NoTotal { producer: u32 },
    Miscounted { consumed: u64, items: u64 },
    DidNotSucceed,
}

#[derive(Default)]
pub struct Report {
    pub violations: Vec<Violation>,
    pub most_in_work: usize,
    pub most_unfinished: u64,
    pub repeats: usize,
    /// How often a pod's next new item had a lower id than its last.
    pub steps_back: usize,
}

/// One command's work on some items.
struct Stint<'h> {
    pod: &'h str,
    process: &'h str,
    items: &'h [(u64, Line<'h>)],
    /// The command makes its own calls, so it records what becomes of its answers.
    is_http: bool,
    start: usize,
    /// The last line that shows it at work.
    last_sign: usize,
    end: Option<usize>,
    acked: &'h [u64],
    refused: &'h [u64],
    /// Its whole pod was frozen, so it may overrun for an instant.
    excused: bool,
}

pub fn check(history: &[Event], limits: Limits, outcome: Outcome) -> Report {
    let (mut report, stints) = (Report::default(), stints(history));
    if !history.first().is_some_and(|event| matches!(event.what, What::Gang)) {
        report.violations.push(Violation::BeforeBarrier);
    }
    capacity(history, &stints, limits.capacity, &mut report);
    permits(&stints, limits, &mut report);
    rate::check(history, &stints, limits, &mut report);
    children(history, &mut report);
    completions(history, &stints, &mut report);
    repeats::check(history, &stints, limits.workers, &mut report);
    order::check_stored(&stints, &mut report);
    order::check_started(history, &stints, limits.is_serial, &mut report);
    nothing_lost(history, &stints, outcome, &mut report);
    report
}

fn stints<'h>(history: &'h [Event]) -> Vec<Stint<'h>> {
    let mut stints = Vec::<Stint>::new();
    let (mut asked, mut open, mut frozen_at) = (HashSet::new(), HashMap::new(), HashMap::new());
    for (line, event) in history.iter().enumerate() {
        match &event.what {
            What::Frozen => _ = frozen_at.insert(event.pod, line),
            What::Thawed => _ = frozen_at.remove(event.pod),
            What::Ask => _ = asked.insert(event.process),
            What::Start(items) => {
                open.insert(event.process, stints.len());
                stints.push(Stint {
                    pod: event.pod,
                    process: event.process,
                    items,
                    is_http: asked.remove(event.process),
                    start: line,
                    last_sign: line,
                    end: None,
                    acked: &[],
                    refused: &[],
                    excused: frozen_at.contains_key(event.pod),
                });
            }
            What::Acked(ids) => stints[open[event.process]].acked = ids,
            What::Refused(ids) => stints[open[event.process]].refused = ids,
            What::Tick | What::End => {
                let stint = &mut stints[open[event.process]];
                // Work that goes on after the pod has settled has no excuse.
                if !frozen_at.contains_key(event.pod) {
                    (stint.last_sign, stint.excused) = (line, false);
                }
                stint.end = matches!(event.what, What::End).then_some(line);
            }
            _ => {}
        }
    }
    stints
}

/// An item that was accepted and has not been done is sure to hold a slot.
fn capacity(history: &[Event], stints: &[Stint], capacity: u64, report: &mut Report) {
    let ends: HashMap<usize, &Stint> = stints.iter().filter_map(|stint| Some((stint.end?, stint))).collect();
    let (mut accepted, mut done, mut unfinished) = (HashMap::<u32, u64>::new(), HashSet::new(), 0);
    for (line, event) in history.iter().enumerate() {
        if let What::Accepted(Name { producer, number }) = event.what {
            let so_far = accepted.entry(producer).or_default();
            unfinished += (*so_far..number).filter(|&number| !done.contains(&Name { producer, number })).count() as u64;
            *so_far = number.max(*so_far);
            report.most_unfinished = report.most_unfinished.max(unfinished);
            report.violations.extend((unfinished > capacity).then_some(Violation::OverCapacity { line, unfinished }));
        }
        for (_, Line { name, .. }) in ends.get(&line).into_iter().flat_map(|stint| stint.items) {
            let was_accepted = accepted.get(&name.producer).is_some_and(|so_far| name.number < *so_far);
            unfinished -= u64::from(done.insert(*name) && was_accepted);
        }
    }
}

fn permits(stints: &[Stint], Limits { permits, batch, .. }: Limits, report: &mut Report) {
    let mut at_work: Vec<&Stint> = Vec::new();
    for stint in stints.iter().filter(|stint| !stint.excused) {
        let line = stint.start;
        at_work.retain(|other| other.last_sign > line);
        for (id, _) in stint.items.iter().filter(|item| at_work.iter().any(|other| other.items.contains(item))) {
            report.violations.push(Violation::InTwoPlaces { line, id: *id });
        }
        at_work.push(stint);
        let in_work = at_work.iter().map(|stint| batch.map_or(stint.items.len(), |_| 1)).sum();
        report.most_in_work = report.most_in_work.max(in_work);
        report.violations.extend((in_work > permits).then_some(Violation::OverPermits { line, in_work }));
    }
}

/// An attempt is over once another has begun in its place: the pod's next long-lived command, or another command's work
/// on an item that it has not done. No child of it may run after that.
fn children(history: &[Event], report: &mut Report) {
    let (mut long_lived, mut working_on) = (HashMap::new(), HashMap::<u64, &str>::new());
    let (mut replaced, mut frozen) = (HashSet::new(), HashSet::new());
    for (line, Event { pod, process, what }) in history.iter().enumerate() {
        match what {
            What::Frozen => _ = frozen.insert(pod),
            What::Thawed => _ = frozen.remove(pod),
            What::Up => {
                replaced.extend(long_lived.insert(pod, *process));
                replaced.remove(process);
            }
            What::Start(items) => {
                replaced.extend(items.iter().filter_map(|(id, _)| working_on.insert(*id, process)));
                // Process ids are used again.
                replaced.remove(process);
            }
            What::End => working_on.retain(|_, other| other != process),
            What::Child if replaced.contains(process) && !frozen.contains(pod) => {
                report.violations.push(Violation::ChildOutlivedAttempt { line });
            }
            _ => {}
        }
    }
}

fn completions(history: &[Event], stints: &[Stint], report: &mut Report) {
    let mut acked = HashMap::new();
    for (line, event) in history.iter().enumerate() {
        let What::Acked(ids) = &event.what else { continue };
        let again = ids.iter().filter(|id| acked.insert(**id, line).is_some());
        report.violations.extend(again.map(|&id| Violation::CountedTwice { id }));
    }
    for stint in stints.iter().filter(|stint| !stint.excused) {
        let late = stint.items.iter().filter(|(id, _)| acked.get(id).is_some_and(|line| *line < stint.start));
        report.violations.extend(late.map(|&(id, _)| Violation::RanAfterAck { line: stint.start, id }));
    }
}

/// By producer.
fn totals(history: &[Event]) -> BTreeMap<u32, u64> {
    let total =
        |event: &Event| if let What::Total(total) = event.what { Some((total.producer, total.number)) } else { None };
    history.iter().filter_map(total).collect()
}

fn made(totals: &BTreeMap<u32, u64>) -> impl Iterator<Item = Name> {
    totals.iter().flat_map(|(&producer, &total)| (0..total).map(move |number| Name { producer, number }))
}

fn nothing_lost(history: &[Event], stints: &[Stint], outcome: Outcome, report: &mut Report) {
    let totals = totals(history);
    let ended = stints.iter().filter(|stint| stint.end.is_some());
    // Work whose ack was refused does not count, so the item must have been done once more.
    let counted = ended.flat_map(|stint| stint.items.iter().filter(|(id, _)| !stint.refused.contains(id)));
    let mut done: HashSet<Name> = counted.map(|(_, line)| line.name).collect();
    report.violations.extend((!outcome.succeeded).then_some(Violation::DidNotSucceed));
    report.violations.extend(made(&totals).filter(|name| !done.remove(name)).map(Violation::Lost));
    let (unmade, untold): (Vec<Name>, Vec<Name>) =
        done.into_iter().partition(|name| totals.contains_key(&name.producer));
    report.violations.extend(unmade.into_iter().map(Violation::NeverMade));
    report.violations.extend(untold.first().map(|name| Violation::NoTotal { producer: name.producer }));
    let (consumed, items) = (outcome.consumed, totals.values().sum());
    report.violations.extend((consumed != items).then_some(Violation::Miscounted { consumed, items }));
}

//! Judges a history. Of prodcon's own figures it takes only the final ones.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::history::{Event, Name, What};

#[derive(Clone, Copy)]
pub struct Limits {
    pub capacity: u64,
    pub permits: usize,
}

/// What the job says of itself at the end.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub succeeded: bool,
    pub consumed: u64,
    pub redelivered: u64,
}

#[derive(Debug, PartialEq)]
pub enum Violation {
    BeforeBarrier,
    OverCapacity { line: usize, unfinished: u64 },
    OverPermits { line: usize, in_work: usize },
    InTwoPlaces { line: usize, id: u64 },
    ChildOutlivedAttempt { line: usize },
    CountedTwice { id: u64 },
    RanAfterAck { line: usize, id: u64 },
    IdReused { id: u64 },
    StoredTwice(Name),
    StoredOutOfOrder(Name),
    HandedOutOfOrder { overtaken: u64, redelivered: u64 },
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
}

/// One command's work on some items.
struct Stint<'h> {
    items: &'h [(u64, Name)],
    /// The line of the claim, where the command makes that itself.
    asked: Option<usize>,
    start: usize,
    /// The last line that shows it at work.
    last_sign: usize,
    end: Option<usize>,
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
    permits(&stints, limits.permits, &mut report);
    children(history, &mut report);
    completions(history, &stints, &mut report);
    order(&stints, outcome.redelivered, &mut report);
    nothing_lost(history, &stints, outcome, &mut report);
    report
}

fn stints<'h>(history: &'h [Event]) -> Vec<Stint<'h>> {
    let mut stints = Vec::<Stint>::new();
    let (mut asked, mut open, mut frozen_at) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (line, event) in history.iter().enumerate() {
        match &event.what {
            What::Frozen => _ = frozen_at.insert(event.pod, line),
            What::Thawed => _ = frozen_at.remove(event.pod),
            What::Ask => _ = asked.insert(event.process, line),
            What::Start(items) => {
                open.insert(event.process, stints.len());
                let (asked, excused) = (asked.remove(event.process), frozen_at.contains_key(event.pod));
                stints.push(Stint { items, asked, start: line, last_sign: line, end: None, refused: &[], excused });
            }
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
        for (_, name) in ends.get(&line).into_iter().flat_map(|stint| stint.items) {
            let was_accepted = accepted.get(&name.producer).is_some_and(|so_far| name.number < *so_far);
            unfinished -= u64::from(done.insert(*name) && was_accepted);
        }
    }
}

fn permits(stints: &[Stint], permits: usize, report: &mut Report) {
    let mut at_work: Vec<&Stint> = Vec::new();
    for stint in stints.iter().filter(|stint| !stint.excused) {
        let line = stint.start;
        at_work.retain(|other| other.last_sign > line);
        for (id, _) in stint.items.iter().filter(|item| at_work.iter().any(|other| other.items.contains(item))) {
            report.violations.push(Violation::InTwoPlaces { line, id: *id });
        }
        at_work.push(stint);
        let in_work = at_work.iter().map(|stint| stint.items.len()).sum();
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

/// An item may seem overtaken if it was first handed to a pod that died before starting it, but no more often.
fn order(stints: &[Stint], redelivered: u64, report: &mut Report) {
    let (mut names, mut overtaken) = (BTreeMap::new(), 0);
    let mut highest_since: Vec<(usize, u64)> = vec![(0, 0)];
    for stint in stints {
        let highest_at = |asked| highest_since[highest_since.partition_point(|(line, _)| *line <= asked) - 1].1;
        let highest = stint.asked.map_or(0, highest_at);
        for &(id, name) in stint.items {
            match names.insert(id, name) {
                None => overtaken += u64::from(id < highest),
                Some(other) => report.violations.extend((other != name).then_some(Violation::IdReused { id })),
            }
        }
        let ids = stint.items.iter().map(|(id, _)| *id);
        highest_since.push((stint.start, ids.chain(highest_since.last().map(|(_, id)| *id)).max().unwrap_or(0)));
    }
    report
        .violations
        .extend((overtaken > redelivered).then_some(Violation::HandedOutOfOrder { overtaken, redelivered }));

    let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
    for name in names.into_values() {
        if !seen.insert(name) {
            report.violations.push(Violation::StoredTwice(name));
        } else if latest.insert(name.producer, name.number).is_some_and(|before| before > name.number) {
            report.violations.push(Violation::StoredOutOfOrder(name));
        }
    }
}

fn nothing_lost(history: &[Event], stints: &[Stint], outcome: Outcome, report: &mut Report) {
    let total =
        |event: &Event| if let What::Total(total) = event.what { Some((total.producer, total.number)) } else { None };
    let totals: BTreeMap<u32, u64> = history.iter().filter_map(total).collect();
    let ended = stints.iter().filter(|stint| stint.end.is_some());
    // Work whose ack was refused does not count, so the item must have been done once more.
    let counted = ended.flat_map(|stint| stint.items.iter().filter(|(id, _)| !stint.refused.contains(id)));
    let mut done: HashSet<Name> = counted.map(|(_, name)| *name).collect();
    let made = totals.iter().flat_map(|(&producer, &total)| (0..total).map(move |number| Name { producer, number }));
    report.violations.extend((!outcome.succeeded).then_some(Violation::DidNotSucceed));
    report.violations.extend(made.filter(|name| !done.remove(name)).map(Violation::Lost));
    let (unmade, untold): (Vec<Name>, Vec<Name>) =
        done.into_iter().partition(|name| totals.contains_key(&name.producer));
    report.violations.extend(unmade.into_iter().map(Violation::NeverMade));
    report.violations.extend(untold.first().map(|name| Violation::NoTotal { producer: name.producer }));
    let (consumed, items) = (outcome.consumed, totals.values().sum());
    report.violations.extend((consumed != items).then_some(Violation::Miscounted { consumed, items }));
}

mod tests {
    use super::*;

    const SOUND: Outcome = Outcome { succeeded: true, consumed: 3, redelivered: 0 };
    const GOOD: &str = "t gang; p up; p accepted 0-2; a ask; a start 1:0-0; a tick; a end; p accepted 0-3; p total 0-3; \
        a acked 1; b ask; b start 2:0-1; b end; b acked 2; a ask; a start 3:0-2; a end; a acked 3";

    /// The kinds of violation in the good history with some of it replaced.
    fn judge(edits: &[(&str, &str)], outcome: Outcome) -> Vec<String> {
        let text = edits.iter().fold(GOOD.to_owned(), |text, (old, new)| {
            assert_eq!(text.matches(old).count(), 1, "{old}");
            text.replace(old, new)
        });
        let report =
            check(&crate::history::parse(&text.replace(';', "\n")), Limits { capacity: 2, permits: 1 }, outcome);
        report.violations.iter().map(|it| format!("{it:?}").split([' ', '(']).next().unwrap().to_owned()).collect()
    }

    #[test]
    fn a_good_history_passes() {
        assert_eq!(judge(&[], SOUND), [""; 0]);
    }

    #[test]
    fn each_bad_history_is_rejected_for_its_own_fault() {
        assert_eq!(judge(&[("t gang; p up", "p up; t gang")], SOUND), ["BeforeBarrier"]);
        assert_eq!(judge(&[("a end; p accepted 0-3", "p accepted 0-3; a end")], SOUND), ["OverCapacity"]);
        assert_eq!(
            judge(&[("b end; b acked 2; a ask; a start 3:0-2", "a ask; a start 3:0-2; b end; b acked 2")], SOUND),
            ["OverPermits"]
        );
        assert_eq!(judge(&[("a tick", "c start 1:0-0; a tick")], SOUND), ["InTwoPlaces", "OverPermits"]);
        assert_eq!(judge(&[("b acked 2", "b acked 2 1")], SOUND), ["CountedTwice"]);
        assert_eq!(judge(&[("a acked 3", "a acked 3; b start 3:0-2")], SOUND), ["RanAfterAck"]);
        assert_eq!(judge(&[("a acked 3", "a acked 3; b start 4:0-2; b end")], SOUND), ["StoredTwice"]);
        assert_eq!(judge(&[("a start 3:0-2", "c start 3:0-1; a start 3:0-2")], SOUND), ["IdReused"]);
        assert_eq!(judge(&[("2:0-1", "2:0-2"), ("3:0-2", "3:0-1")], SOUND), ["StoredOutOfOrder"]);
        assert_eq!(judge(&[("b end; ", "")], SOUND), ["Lost"]);
        assert_eq!(judge(&[("b acked 2", "b refused 2")], SOUND), ["Lost"]);
        assert_eq!(judge(&[("total 0-3", "total 0-2")], Outcome { consumed: 2, ..SOUND }), ["NeverMade"]);
        assert_eq!(judge(&[("p total 0-3; ", "")], SOUND), ["NoTotal", "Miscounted"]);
        assert_eq!(judge(&[], Outcome { consumed: 4, ..SOUND }), ["Miscounted"]);
        assert_eq!(judge(&[], Outcome { succeeded: false, ..SOUND }), ["DidNotSucceed"]);
    }

    #[test]
    fn only_a_redelivery_excuses_an_overtaken_item() {
        let swapped = [
            ("b start 2:0-1; b end; b acked 2", "b start 3:0-2; b end; b acked 3"),
            ("a start 3:0-2; a end; a acked 3", "a start 2:0-1; a end; a acked 2"),
        ];
        assert_eq!(judge(&swapped, SOUND), ["HandedOutOfOrder"]);
        assert_eq!(judge(&swapped, Outcome { redelivered: 1, ..SOUND }), [""; 0]);
    }

    #[test]
    fn a_killed_command_is_at_work_only_until_its_last_sign() {
        assert_eq!(judge(&[("b ask", "c start 2:0-1; c tick; b ask")], SOUND), [""; 0]);
    }

    #[test]
    fn a_child_may_run_only_until_another_attempt_takes_its_parents_place() {
        let killed = ("b ask", "c start 2:0-1; c child; b ask");
        assert_eq!(judge(&[killed], SOUND), [""; 0]);
        assert_eq!(judge(&[killed, ("b end", "c child; b end")], SOUND), ["ChildOutlivedAttempt"]);
        assert_eq!(judge(&[("p up", "p/1 up; p/1 child; p/2 up; p/2 child")], SOUND), [""; 0]);
        assert_eq!(judge(&[("p up", "p/1 up; p/2 up; p/1 child")], SOUND), ["ChildOutlivedAttempt"]);
    }

    #[test]
    fn a_whole_frozen_pod_may_overrun_only_until_it_has_settled() {
        let frozen = ("b ask", "c start 2:0-1; c frozen; b ask");
        assert_eq!(judge(&[frozen, ("b end", "c tick; c thawed; b end")], SOUND), [""; 0]);
        assert_eq!(judge(&[frozen, ("b end", "c thawed; c tick; b end")], SOUND), ["InTwoPlaces", "OverPermits"]);
    }
}

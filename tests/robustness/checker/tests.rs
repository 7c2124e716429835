use super::*;
use crate::history::{line, parse};

const SOUND: Outcome = Outcome { succeeded: true, consumed: 3 };
const GOOD: &str = "t gang; p up; p accepted 0-2; a ask; a start 1:0-0; a tick; a end; p accepted 0-3; p total 0-3; \
    a acked 1; b ask; b start 2:0-1; b end; b acked 2; a ask; a start 3:0-2; a end; a acked 3";

const LIMITS: Limits = Limits { capacity: 2, permits: 1, workers: 1, is_serial: true, batch: None, rate: None };

fn edited(edits: &[(&str, &str)]) -> String {
    let edit = |text: String, (old, new): &(&str, &str)| {
        assert_eq!(text.matches(old).count(), 1, "{old}");
        text.replace(old, new)
    };
    edits.iter().fold(GOOD.to_owned(), edit).replace(';', "\n")
}

fn kinds(violations: &[Violation]) -> Vec<String> {
    violations.iter().map(|it| format!("{it:?}").split([' ', '(']).next().unwrap().to_owned()).collect()
}

/// The kinds of violation in the good history with some of it replaced.
fn judge(edits: &[(&str, &str)], outcome: Outcome) -> Vec<String> {
    kinds(&check(&parse(&edited(edits)), LIMITS, outcome).violations)
}

#[test]
fn a_good_history_passes() {
    assert_eq!(judge(&[], SOUND), [""; 0]);
}

#[test]
fn a_batch_takes_one_permit_and_starts_keep_to_the_rate() {
    let together =
        [("start 2:0-1; b end; b acked 2; a ask; a start 3:0-2; a end; a acked 3", "start 2:0-1 3:0-2; b end")];
    let judge =
        |text: &str, batch| kinds(&check(&parse(text), Limits { batch, rate: Some(10), ..LIMITS }, SOUND).violations);
    assert_eq!(
        [None, Some(1), Some(2)].map(|batch| judge(&edited(&together), batch).concat()),
        ["OverPermits", "OverBatchSize", ""]
    );
    let starts =
        |step: f64| (0..100).map(|start| format!("\na clock {}", 9.0 + f64::from(start) * step)).collect::<String>();
    assert_eq!([0.1, 0.085].map(|step| judge(&(edited(&[]) + &starts(step)), None).concat()), ["", "OverRate"]);
}

#[test]
fn each_bad_history_is_rejected_for_its_own_fault() {
    assert_eq!(judge(&[("t gang; p up", "p up; t gang")], SOUND), ["BeforeBarrier"]);
    assert_eq!(judge(&[("a end; p accepted 0-3", "p accepted 0-3; a end")], SOUND), ["OverCapacity"]);
    assert_eq!(
        judge(&[("b end; b acked 2; a ask; a start 3:0-2", "a ask; a start 3:0-2; b end; b acked 2")], SOUND),
        ["OverPermits"]
    );
    assert_eq!(
        judge(&[("a tick", "c start 1:0-0; a tick")], SOUND),
        ["InTwoPlaces", "OverPermits", "RepeatedWithoutCause"]
    );
    assert_eq!(judge(&[("b acked 2", "b acked 2 1")], SOUND), ["CountedTwice"]);
    assert_eq!(judge(&[("a acked 3", "a acked 3; b start 3:0-2")], SOUND), ["RanAfterAck", "RepeatedWithoutCause"]);
    assert_eq!(judge(&[("a acked 3", "a acked 3; b start 4:0-2; b end")], SOUND), ["StoredTwice"]);
    assert_eq!(judge(&[("a start 3:0-2", "c start 3:0-1; c harmed; a start 3:0-2")], SOUND), ["IdReused"]);
    assert_eq!(judge(&[("2:0-1", "2:0-2"), ("3:0-2", "3:0-1")], SOUND), ["StoredOutOfOrder"]);
    assert_eq!(judge(&[("b end; ", "")], SOUND), ["Lost"]);
    assert_eq!(judge(&[("b acked 2", "b refused 2")], SOUND), ["Lost"]);
    assert_eq!(judge(&[("total 0-3", "total 0-2")], Outcome { consumed: 2, ..SOUND }), ["NeverMade"]);
    assert_eq!(judge(&[("p total 0-3; ", "")], SOUND), ["NoTotal", "Miscounted"]);
    assert_eq!(judge(&[], Outcome { consumed: 4, ..SOUND }), ["Miscounted"]);
    assert_eq!(judge(&[], Outcome { succeeded: false, ..SOUND }), ["DidNotSucceed"]);
}

#[test]
fn one_worker_starts_items_in_order_unless_it_is_harmed() {
    let first = ("b start 2:0-1; b end; b acked 2", "a ask; a start 3:0-2; a end; a acked 3");
    let second = ("a start 3:0-2; a end; a acked 3; .", "a start 2:0-1; a end; a acked 2");
    let end = ("a acked 3", "a acked 3; .");
    assert_eq!(judge(&[end, first, second], SOUND), ["StartedOutOfOrder"]);
    assert_eq!(judge(&[end, first, second, ("b ask", "a harmed")], SOUND), [""; 0]);
}

#[test]
fn each_of_many_pods_seldom_steps_back() {
    let judge = |id: fn(u64) -> u64| {
        let text: String = (0..400).map(id).map(|id| format!("a ask\na start {id}:0-{id}\na end\n")).collect();
        let limits = Limits { is_serial: false, ..LIMITS };
        let history = format!("t gang\np total 0-400\n{text}");
        kinds(&check(&parse(&history), limits, Outcome { consumed: 400, ..SOUND }).violations)
    };
    assert_eq!(judge(|n| n ^ 8), [""; 0]);
    assert_eq!(judge(|n| n ^ 1), ["MostlyOutOfOrder"]);
}

#[test]
fn a_fault_excuses_one_repeat_for_each_worker_of_its_pod() {
    let judge = |first: &str| judge(&[("p up", &format!("p up; {first}"))], SOUND);
    let (one, two) = ("c/1 start 1:0-0; c/1 end", "c/2 start 2:0-1; c/2 end");
    assert_eq!(judge(&format!("{one}; c harmed")), [""; 0]);
    assert_eq!(judge(one), ["RepeatedWithoutCause"]);
    assert_eq!(judge(&format!("{one}; d harmed")), ["RepeatedWithoutCause"]);
    assert_eq!(judge(&format!("{one}; {two}; c harmed")), ["RepeatedWithoutCause"]);
    let stale = format!("{}{one}; {two}; c/3 start 3:0-2; c/4 start 1:0-0", "c harmed; ".repeat(9));
    assert_eq!(judge(&stale), ["RepeatedWithoutCause"]);
}

#[test]
fn an_http_command_repeats_only_what_it_was_not_told_had_counted() {
    assert_eq!(judge(&[("p up", "p up; c ask; c start 1:0-0; c end; c refused 1")], SOUND), [""; 0]);
    assert_eq!(judge(&[("a acked 1", "c ask; c start 1:0-0; a acked 1")], SOUND), ["RepeatedWithoutCause"]);
}

#[test]
fn each_item_has_the_result_of_the_attempt_that_counted() {
    let text = edited(&[("p up", "p up; c ask; c start 1:0-0; c end")]);
    let results = Results { history: &parse(&text), source: |name| name };
    let output = |text: &str| kinds(&check_output(results, &text.split(' ').flat_map(line).collect::<Vec<_>>()));
    assert_eq!(output("0-0@a 0-1@b 0-2@a"), [""; 0]);
    assert_eq!(output("0-0@c 0-1@b 0-2@a"), ["WrongResult"]);
    assert_eq!(output("0-0@a 0-1@b 0-1@b 0-2@a"), ["ResultTwice"]);
    assert_eq!(output("0-0@a 0-2@a"), ["ResultMissing"]);
    assert_eq!(output("0-1@b 0-0@a 0-2@a"), ["ResultOutOfOrder"]);

    let next = |items: &str| kinds(&check_next_job(results, &parse(&format!("x start {items}"))));
    assert_eq!(next("1:0-1@b 1:0-1@b 2:0-0@a 3:0-2@a"), [""; 0]);
    assert_eq!(next("1:0-1@b 2:0-1@b 3:0-0@a 4:0-2@a"), ["ResultTwice"]);
    assert_eq!(next("1:0-1@b 2:0-0@a"), ["ResultMissing"]);
}

#[test]
fn a_killed_command_is_at_work_only_until_its_last_sign() {
    assert_eq!(judge(&[("b ask", "c start 2:0-1; c tick; c harmed; b ask")], SOUND), [""; 0]);
}

#[test]
fn a_child_may_run_only_until_another_attempt_takes_its_parents_place() {
    let killed = ("b ask", "c start 2:0-1; c child; c harmed; b ask");
    assert_eq!(judge(&[killed], SOUND), [""; 0]);
    assert_eq!(judge(&[killed, ("b end", "c child; b end")], SOUND), ["ChildOutlivedAttempt"]);
    assert_eq!(judge(&[("p up", "p/1 up; p/1 child; p/2 up; p/2 child")], SOUND), [""; 0]);
    assert_eq!(judge(&[("p up", "p/1 up; p/2 up; p/1 child")], SOUND), ["ChildOutlivedAttempt"]);
}

#[test]
fn a_whole_frozen_pod_may_overrun_only_until_it_has_settled() {
    let frozen = ("b ask", "c start 2:0-1; c harmed; c frozen; b ask");
    assert_eq!(judge(&[frozen, ("b end", "c tick; c thawed; b end")], SOUND), [""; 0]);
    assert_eq!(judge(&[frozen, ("b end", "c thawed; c tick; b end")], SOUND), ["InTwoPlaces", "OverPermits"]);
}

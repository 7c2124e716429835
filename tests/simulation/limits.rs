//! The limits on results, permits, the rate and batches, each in the case that is hardest for it.

use std::time::Duration;

use prodcon::job::{Batch, RateLimit, Settings};

use crate::run::{Report, run};
use crate::scenario::*;
use crate::servers::Network;

const MIB: u64 = 1 << 20;
const HOUR_MS: i64 = 3_600_000;

fn gaps(report: &Report) -> Vec<Duration> {
    report.starts.array_windows().map(|[first, second]| second.at - first.at).collect()
}

fn at_rate(items: u32, per: Duration, mut scenario: Scenario) -> Scenario {
    scenario.settings.rate_limit = Some(RateLimit { items, per });
    scenario
}

#[test]
fn results_that_grow_suddenly_stay_within_their_limit_while_the_reader_stalls() {
    let work =
        |attempt: Attempt| Work { result_bytes: if attempt.item < 3000 { 1 } else { 100_000 }, ..Work::of(ms(0)) };
    let mut scenario = Scenario::new(1, 4000, Duration::ZERO).doing(work);
    (scenario.settings.results, scenario.workers, scenario.reader_from) = (Some(MIB), 4, Some(Duration::ZERO));
    scenario.faults = vec![(secs(1), Fault::StallReader(secs(60)))];
    let report = run(&scenario);
    report.end();
    assert!(report.most_result_bytes <= MIB + 4 * 101_000, "{}", report.most_result_bytes);
}

#[test]
fn retries_run_side_by_side_while_the_results_are_full() {
    let work = |attempt: Attempt| match attempt {
        Attempt { item: ..=40, attempt: 1, .. } => Work { exit_code: 1, ..Work::of(ms(0)) },
        Attempt { item: ..=40, .. } => Work::of(secs(1)),
        _ => Work { result_bytes: 10_000, ..Work::of(ms(0)) },
    };
    let time_with = |room| {
        let mut scenario = Scenario::new(2, 200, Duration::ZERO).doing(work);
        (scenario.settings.results, scenario.workers, scenario.reader_from) = (Some(room), 4, Some(Duration::ZERO));
        run(&scenario).end()
    };
    let (full, roomy) = (time_with(MIB / 2), time_with(16 * MIB));
    assert!(full < roomy.mul_f64(1.5), "{full:?} and {roomy:?}");
}

#[test]
fn the_barrier_opens_whatever_the_clocks_say() {
    let mut scenario = Scenario { clock_offsets: vec![0, -3000, HOUR_MS], ..Scenario::new(14, 14, ms(10)) };
    scenario.settings.gang.timeout = Some(secs(30));
    assert!(run(&scenario).end() < secs(5));
}

#[test]
fn the_rate_does_not_depend_on_any_wall_clock() {
    let jumps = [Fault::JumpClock(1, -HOUR_MS), Fault::JumpLeaderClock(HOUR_MS), Fault::JumpLeaderClock(-2 * HOUR_MS)];
    let faults = [15, 25, 35].map(secs).into_iter().zip(jumps).collect();
    let scenario = Scenario { clock_offsets: vec![0, HOUR_MS], faults, ..Scenario::new(2, 6, ms(10)) };
    let report = run(&at_rate(1, secs(10), scenario));
    report.end();
    assert!(gaps(&report).iter().all(|gap| (secs(10)..ms(10_300)).contains(gap)), "{:?}", gaps(&report));
}

#[test]
fn a_start_that_is_a_little_late_is_not_lost() {
    let scenario = at_rate(1, secs(8), Scenario::new(1, 3, ms(10)));
    let second = run(&scenario).starts[1].at;
    // The smallest of these fall between the write of the start and its reply.
    for before in [1, 2, 3, 4, 10, 100, 200] {
        let report =
            run(&Scenario { faults: vec![(second - ms(before), Fault::Freeze(1, ms(400)))], ..scenario.clone() });
        report.end();
        assert_eq!(report.ledger.counts.redelivered, 0);
        assert!(gaps(&report).iter().all(|gap| (secs(8)..secs(9)).contains(gap)), "{:?}", gaps(&report));
    }
}

#[test]
fn a_high_rate_is_used_on_a_fast_and_on_a_slow_disk() {
    for (pods, workers, flush, item_time) in [(4, 16, 0, 0), (4, 16, 5, 0), (32, 2, 5, 10), (2, 16, 1, 5)] {
        let network = Network { round_trip: ms(1), flush: ms(flush) };
        let report =
            run(&at_rate(2000, secs(1), Scenario { workers, network, ..Scenario::new(pods, 12_000, ms(item_time)) }));
        report.end();
        let from = report.barrier_opened.unwrap() + secs(1);
        let share = report.starts_between(from, from + secs(5)) as f64 / 10_000.0;
        println!(
            "{pods} pods of {workers}, flushes of {flush} ms, items of {item_time} ms: {:.1}% of the rate",
            100.0 * share
        );
        assert!(share >= 0.9);
    }
}

#[test]
fn more_permits_are_used_at_once_while_a_batch_is_in_work() {
    for before in [None, Some(1)] {
        let mut scenario = Scenario::new(1, 200, secs(30));
        (scenario.settings.batch, scenario.settings.permits) = (Some(Batch { size: 10, wait: secs(1) }), before);
        let edit =
            |consumers| Fault::Edit(Settings { permits: Some(8), consumers, ..scenario.settings.clone() }.into());
        scenario.faults = vec![(secs(5), edit(1)), (secs(6), edit(10))];
        let report = run(&scenario);
        report.end();
        assert_eq!(report.starts_between(Duration::ZERO, secs(10)), 8);
    }
}

#[test]
fn a_batch_starts_once_the_buffer_has_no_room_for_more() {
    let mut scenario = Scenario { item_bytes: 50_000, ..Scenario::new(1, 700, ms(10)) };
    scenario.settings.batch = Some(Batch { size: 500, wait: secs(300) });
    assert!(run(&scenario).end() < secs(30));
}

#[test]
fn a_batch_with_an_item_that_is_always_for_later_is_split() {
    let work = |attempt: Attempt| Work { exit_code: if attempt.item == 7 { LATER } else { 0 }, ..Work::of(ms(10)) };
    let mut scenario = Scenario::new(1, 50, Duration::ZERO).doing(work);
    scenario.settings.batch = Some(Batch { size: 50, wait: secs(1) });
    let counts = run(&scenario).keeping_the_promises().ledger.counts;
    assert_eq!((counts.consumed, counts.depth(), counts.dead), (49, 1, 0));
}

#[test]
fn a_report_that_arrives_after_its_items_were_taken_back_starts_none_of_them() {
    for at in (0..10).map(|step| ms(1000 + 7 * step)) {
        let faults = vec![(at, Fault::Delay(1, ms(100), secs(5)))];
        let report = run(&Scenario { faults, session_timeout: secs(30), ..Scenario::new(2, 600, ms(5)) });
        report.end();
        assert_eq!(report.starts.len(), 600);
    }
}

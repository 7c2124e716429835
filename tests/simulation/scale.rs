//! Many pods: starting, working, and being lost together.

use std::time::Duration;

use crate::run::{Report, run};
use crate::scenario::*;

const WARM_UP: Duration = secs(3);
const MEASURED: Duration = secs(5);

/// Runs until some time after the barrier has opened, and returns the share of the limit and the requests per item.
fn at_work(pods: u32) -> (Report, f64, f64) {
    // The items' times differ a little, or all pods would end theirs in step for ever.
    let work = |attempt: Attempt| Work::of(ms(900 + attempt.item * 7919 % 201));
    let scenario =
        Scenario { time_limit: secs(150), ..Scenario::new(pods, u64::from(pods) * 12, Duration::ZERO).doing(work) };
    let report = run(&scenario);
    report.end();
    let from = report.barrier_opened.unwrap() + WARM_UP;
    let items = report.starts_between(from, from + MEASURED) as f64;
    // Each item takes its second, and one durable write.
    let limit =
        f64::from(pods) * MEASURED.div_duration_f64(secs(1) + scenario.network.round_trip + scenario.network.flush);
    let requests = report.requests_between(from, from + MEASURED) as f64 / items;
    println!(
        "{pods} pods: the barrier opens at {:?}; {:.1}% of the limit; {requests:.1} requests per item",
        from - WARM_UP,
        100.0 * items / limit
    );
    (report, items / limit, requests)
}

fn stays_near_the_limit(pods: u32) {
    let ((few, _, requests_of_few), (many, share, requests)) = (at_work(64), at_work(pods));
    assert!(share >= 0.9 && requests <= 2.0 * requests_of_few);
    let to_open =
        |report: &Report| report.requests_between(report.requests[0].0, report.barrier_opened.unwrap()) as f64;
    let (per_pod_of_few, per_pod) = (to_open(&few) / 64.0, to_open(&many) / f64::from(pods));
    println!("requests per pod until the barrier opens: {per_pod_of_few:.0} and {per_pod:.0}");
    assert!(per_pod <= 3.0 * per_pod_of_few);
}

#[test]
fn a_start_and_an_item_cost_no_more_with_more_pods() {
    stays_near_the_limit(200);
}

#[test]
#[ignore = "takes long unless it is optimised; `make simulate` runs it"]
fn a_thousand_pods_stay_near_the_limit() {
    stays_near_the_limit(1000);
}

/// All consumers crash while each holds an item, and the job has no other items. New pods take their places.
fn goes_on_after_losing(pods: u32) {
    let crash = secs(10) + ms(60) * pods;
    let work = |attempt: Attempt| Work::of(if attempt.earlier_runs == 0 { secs(3600) } else { ms(10) });
    let mut scenario = Scenario::new(pods, pods.into(), Duration::ZERO).doing(work);
    scenario.faults = vec![(crash, Fault::Crash(1..pods as usize + 1, secs(9)))];
    (scenario.items_per_put, scenario.time_limit) = (1, crash + secs(90));
    let report = run(&scenario);
    report.end();
    let sessions_end = crash + scenario.session_timeout;
    assert_eq!(report.starts_between(Duration::ZERO, sessions_end), pods as usize);
    let pause = report.starts[pods as usize].at - sessions_end;
    println!(
        "{pods} pods lost: work goes on {pause:?} after their sessions end, and is done after {:?}",
        report.end() - sessions_end
    );
    assert!(pause <= secs(5));
}

#[test]
fn work_goes_on_soon_after_many_pods_are_lost_together() {
    goes_on_after_losing(150);
}

#[test]
#[ignore = "takes long unless it is optimised; `make simulate` runs it"]
fn work_goes_on_soon_after_a_thousand_pods_are_lost_together() {
    goes_on_after_losing(1000);
}

#[test]
fn commits_land_though_each_takes_longer_than_the_mutex_waits_for_a_stalled_holder() {
    let mut scenario = Scenario::new(4, 12, ms(10));
    (scenario.network.round_trip, scenario.session_timeout) = (ms(600), secs(30));
    run(&scenario).end();
}

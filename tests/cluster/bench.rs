//! `make bench-cluster`: many small jobs at once, and the operator's memory meanwhile.

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::sandbox::{Sandbox, manifest};

const JOBS: usize = 100;

fn resident(page: &str, series: &str) -> f64 {
    metric(page, series).unwrap() / 1e6
}

#[test]
#[ignore = "a benchmark"]
fn hundred_jobs() {
    let sandbox = Sandbox::alone("hundred");
    kubectl(SYSTEM, &format!("delete pod --selector {OPERATOR}")).ok();
    let page = until("an operator at work", operator_metrics, |page| {
        metric(page, "prodcon_operator_zookeeper_reachable") == Some(1.0)
    });
    let idle = resident(&page, "prodcon_operator_resident_bytes");

    let spec = "{producers: {demo: {items: 20, interval: 0s}}, consumers: {demo: {duration: 0s}}}";
    let began = Instant::now();
    sandbox.apply(&(0..JOBS).map(|n| manifest(&format!("job-{n}"), spec)).collect::<String>());
    for n in 0..JOBS {
        sandbox.job(&format!("job-{n}")).succeeds(20);
    }
    let took = Duration::from_secs(began.elapsed().as_secs());

    let page = operator_metrics();
    println!("\n{JOBS} jobs of 20 items succeeded in {took:?}");
    println!(
        "operator resident: {idle:.1} MB idle, {:.1} MB at its peak",
        resident(&page, "prodcon_operator_peak_resident_bytes")
    );
    println!("status writes: {}", metric(&page, "prodcon_operator_status_writes_total").unwrap());
}

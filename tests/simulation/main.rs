//! The real member loops, mutex and permits on simulated servers and clocks.
//!
//! A seed decides the job, every delay and every fault, and replays exactly. The promises are checked as the job runs,
//! and it must end. All times here are simulated, so no test depends on this machine's speed.

#[cfg(feature = "cli")]
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod contract;
mod draw;
mod history;
mod limits;
mod machine;
mod pods;
mod run;
mod scale;
mod scenario;
mod servers;
mod tree;

use std::sync::atomic::{AtomicU64, Ordering};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// What is wrong with the seed's job, if anything.
fn try_seed(seed: u64) -> Option<String> {
    let scenario = draw::scenario(seed);
    let Ok(report) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run::run(&scenario))) else {
        return Some("it panicked".into());
    };
    let never_ended = || report.ended.is_none().then(|| format!("the job has not ended: {:?}", report.ledger.counts));
    let failure = report.violations.first().cloned().or_else(never_ended)?;
    if variable("PRODCON_SEED").is_some() {
        println!("{} workers, {:?}\n{:?}", scenario.workers, scenario.network, scenario.settings);
        scenario.faults.iter().for_each(|(at, fault)| println!("at {at:?}: {fault:?}"));
        println!("{:?}", report.ledger);
    }
    Some(failure)
}

/// `PRODCON_SEED` is the first seed, and `PRODCON_SEEDS` says how many.
#[test]
fn drawn_jobs_keep_the_promises_and_end() {
    let first = variable("PRODCON_SEED");
    let count = variable("PRODCON_SEEDS").unwrap_or(if first.is_some() { 1 } else { 200 });
    let (first, taken, failures) = (first.unwrap_or(0), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        while let seed = first + taken.fetch_add(1, Ordering::Relaxed)
            && seed < first + count
        {
            if let Some(failure) = try_seed(seed) {
                println!("PRODCON_SEED={seed}: {failure}");
                failures.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    assert_eq!(failures.into_inner(), 0, "of {count} seeds; `make simulate` with such a variable replays one");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..variable("PRODCON_SEEDS").map_or(20, |count| count / 10) {
        let [first, second] = [(); 2].map(|()| run::run(&draw::scenario(seed)).digest);
        assert_eq!(first, second, "seed {seed}");
    }
}

//! Runs a job through random faults, and checks the promises against what its commands recorded.
//!
//! `traffic` is the job, `faults` harms it, and `checker` judges the `history`, knowing nothing of the other two.
//! PRODCON_SEED replays a schedule of faults, and PRODCON_HISTORY names a file to keep the history in.

#[path = "../support/mod.rs"]
mod support;

mod checker;
mod faults;
mod history;
mod traffic;

use std::time::Instant;

use checker::{Limits, Outcome};
use support::zookeeper::Ensemble;
use traffic::Traffic;

/// Runs until it has both so many faults and so many items behind it.
async fn run(default_seed: u64, faults: usize, items: u64) -> Outcome {
    let seed = std::env::var("PRODCON_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("PRODCON_SEED={seed}");
    let (ensemble, began) = (Ensemble::new(3).await, Instant::now());
    let traffic = Traffic::start(&ensemble, faults > 0).await;
    let injector = faults::Injector::new(&ensemble, &traffic);
    let enough = async {
        let mut last = (0, Instant::now());
        while last.0 < items || injector.count() < faults {
            let job = traffic.rig.look().await;
            if job.counts.consumed > last.0 {
                last = (job.counts.consumed, Instant::now());
            } else if job.outcome.is_some() || last.1.elapsed() > support::PATIENCE {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        injector.stop();
    };
    tokio::join!(enough, async {
        if faults > 0 {
            injector.run(seed).await
        }
    });
    let outcome = traffic.finish().await;

    let text = std::fs::read_to_string(traffic.rig.path(history::FILE)).unwrap();
    if let Some(path) = std::env::var_os("PRODCON_HISTORY") {
        std::fs::write(path, &text).unwrap();
    }
    let limits = Limits { capacity: traffic::CAPACITY, permits: traffic::PERMITS };
    let report = checker::check(&history::parse(&text), limits, outcome);
    println!("{} faults in {:.0?}: {:#?}\n{outcome:?}", injector.count(), began.elapsed(), injector.tally());
    println!("at most {} items in work, and {} accepted and unfinished", report.most_in_work, report.most_unfinished);
    let first: Vec<_> = report.violations.iter().take(10).collect();
    assert!(first.is_empty(), "{} violations, the first: {first:?}", report.violations.len());
    assert!(outcome.consumed >= items && injector.count() >= faults);
    outcome
}

#[tokio::test]
async fn without_faults_every_item_runs_once_and_in_order() {
    assert_eq!(run(0, 0, 5000).await.redelivered, 0);
}

#[tokio::test]
async fn a_short_slice() {
    run(1, 80, 5000).await;
}

#[tokio::test]
#[ignore = "takes a quarter of an hour; `make soak` runs it"]
async fn soak() {
    run(rand::random::<u32>().into(), 1000, 1_000_000).await;
}

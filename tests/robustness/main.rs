//! Runs a pipeline through random faults, and checks the promises against what its commands recorded.
//!
//! `traffic` is the pipeline, `faults` harms it, and `checker` judges each stage's `history`, knowing nothing of the
//! other two. docs/contributing.md lists the variables that it reads.

#[path = "../support/mod.rs"]
mod support;

mod checker;
mod faults;
mod history;
mod traffic;

use std::path::Path;
use std::time::{Duration, Instant};

use checker::{Outcome, Results};
use faults::Injector;
use support::zookeeper::{Ensemble, Options};
use traffic::Traffic;

/// A run goes on until it has all of this behind it.
#[derive(Clone, Copy)]
struct Goal {
    faults: usize,
    items: u64,
    time: Duration,
    /// With batches and a rate limit.
    is_limited: bool,
}

async fn run(default_seed: u64, room: &str, goal: Goal) {
    let seed = std::env::var("PRODCON_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    let disk = std::env::var("PRODCON_DISK").unwrap_or("fast".into());
    assert!(disk == "fast" || disk == "slow", "PRODCON_DISK is fast or slow");
    println!("PRODCON_SEED={seed} PRODCON_DISK={disk}");
    let ensemble = Ensemble::with(3, Options { slow_disk: disk == "slow", ..Options::default() }).await;
    let mut traffic = Traffic::start(&ensemble, goal.faults > 0, room, goal.is_limited).await;

    let (injector, began) = (Injector::new(&ensemble, &traffic), Instant::now());
    let (is_reached, ()) = tokio::join!(stop_at(goal, &traffic, &injector), async {
        if goal.faults > 0 {
            injector.run(seed).await
        }
    });
    println!("{} faults in {:.0?}: {:#?}", injector.count(), began.elapsed(), injector.tally());
    let (outcomes, reader) = traffic.finish(if is_reached { support::PATIENCE } else { Duration::ZERO }).await;
    judge(&traffic, outcomes);
    assert!(reader.is_some_and(|exit| exit.success()), "`prodcon results` ended with {reader:?}");
    assert!(is_reached, "the pipeline stood still");
}

/// False if the pipeline has ended or stalled before.
async fn stop_at(goal: Goal, traffic: &Traffic, injector: &Injector<'_>) -> bool {
    let (began, mut moved, mut items) = (Instant::now(), Instant::now(), 0);
    let is_reached = loop {
        if items >= goal.items && injector.count() >= goal.faults && began.elapsed() >= goal.time {
            break true;
        }
        match traffic.passed().await {
            Some(passed) if passed > items => (items, moved) = (passed, Instant::now()),
            Some(_) if moved.elapsed() < support::PATIENCE => {}
            _ => break false,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    injector.stop();
    is_reached
}

fn judge(traffic: &Traffic, outcomes: [Outcome; 3]) {
    let mut texts = traffic.stages.each_ref().map(|stage| stage.read(history::FILE));
    // Every stage has items of the names that the first one's producers made.
    let totals: String = texts[0].split_inclusive('\n').filter(|line| line.contains(" total ")).collect();
    texts[1..].iter_mut().for_each(|text| *text += &totals);
    let output = traffic.stages[2].read(traffic::OUTPUT);
    if let Some(folder) = std::env::var_os("PRODCON_HISTORY") {
        std::fs::create_dir_all(&folder).unwrap();
        for (name, text) in ["stage-1", "stage-2", "stage-3", "output"].iter().zip(texts.iter().chain([&output])) {
            std::fs::write(Path::new(&folder).join(name), text).unwrap();
        }
    }

    let (histories, mut violations) = (texts.each_ref().map(|text| history::parse(text)), 0);
    let output: Vec<_> = output.lines().map(|line| history::line(line).expect(line)).collect();
    for (index, stage) in traffic.stages.iter().enumerate() {
        let mut report = checker::check(&histories[index], stage.limits, outcomes[index]);
        let results = Results { history: &histories[index], source: stage.source };
        report.violations.extend(match histories.get(index + 1) {
            Some(next) => checker::check_next_job(results, next),
            None => checker::check_output(results, &output),
        });
        let checker::Report { violations: found, most_in_work, most_unfinished, repeats, steps_back } = report;
        println!(
            "stage {}: {} items, {repeats} repeats, {steps_back} steps back, at most {most_in_work} in work and \
             {most_unfinished} known to be unfinished, {} violations",
            index + 1,
            outcomes[index].consumed,
            found.len()
        );
        found.iter().take(10).for_each(|violation| println!("  {violation:?}"));
        violations += found.len();
    }
    assert_eq!(violations, 0);
}

#[tokio::test]
async fn without_faults_every_item_runs_once() {
    run(0, "64Ki", Goal { faults: 0, items: 2000, time: Duration::ZERO, is_limited: false }).await;
}

#[tokio::test]
async fn a_short_slice() {
    run(1, "64Ki", Goal { faults: 110, items: 1000, time: Duration::ZERO, is_limited: false }).await;
}

#[tokio::test]
async fn a_short_slice_with_batches_and_a_rate_limit() {
    run(2, "64Ki", Goal { faults: 50, items: 4000, time: Duration::ZERO, is_limited: true }).await;
}

#[tokio::test]
#[ignore = "takes ten minutes; `make soak` runs it"]
async fn soak() {
    // With less room, a fault in any stage would soon leave the others idle.
    let is_limited = std::env::var_os("PRODCON_LIMITED").is_some();
    let goal = Goal { faults: 1000, items: 10_000, time: Duration::from_secs(9 * 60), is_limited };
    run(rand::random::<u32>().into(), "512Ki", goal).await;
}

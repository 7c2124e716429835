//! The backfill example. It has the cluster to itself, since its service notes when each call comes.

use serde_json::json;

use crate::examples::{crash, example, output_of};
use crate::harness::*;
use crate::sandbox::Sandbox;

const ROWS: usize = 1000;

pub struct Calls {
    pub most_at_once: u32,
    pub most_in_a_second: usize,
    pub per_second: f64,
}

/// Runs it with two pods deleted meanwhile, and checks its results.
pub fn run_backfill(crashes: bool) -> Calls {
    let sandbox = Sandbox::alone("backfill");
    let job = example(&sandbox, "backfill");
    ready_pods(&sandbox.name, "app=orders", 1);
    let consumers = job.ready_pods("consumer", 4);
    let is_bad = |row: &usize| row.is_multiple_of(150);
    let row = |row| format!("{row:04};user{row}{}\r\n", if is_bad(&row) { "" } else { "@example.org" });
    let follower = sandbox.start_prodcon("results backfill --follow --take", "");
    sandbox
        .prodcon(
            "put backfill --csv --close",
            &format!("\u{feff}Order;Email\r\n{}", (1..=ROWS).map(row).collect::<String>()),
        )
        .ok();
    for pod in &consumers[..2] {
        job.progresses();
        sandbox.kubectl(&format!("delete pod {} --wait=false", name(pod))).ok();
    }
    if crashes {
        crash(&sandbox, name(&consumers[2]));
    }

    let expected: String = (1..=ROWS).filter(|row| !is_bad(row)).map(|row| format!("{row:04},example.org\n")).collect();
    assert_eq!(output_of(follower), expected);
    job.reaches(json!({"phase": "Succeeded", "consumed": ROWS - 6, "dead": 6}));
    assert_eq!(sandbox.prodcon("dead backfill list", "").ok().matches("exit code 65; failed attempts: 1").count(), 6);

    let log = sandbox.log("orders", "main");
    let calls = log.lines().filter_map(|line| line.split_once(' '));
    let (mut times, at_once): (Vec<f64>, Vec<u32>) =
        calls.filter_map(|(time, open)| time.parse::<f64>().ok().zip(open.parse::<u32>().ok())).unzip();
    times.sort_by(f64::total_cmp);
    let in_a_second = |(index, time): (usize, &f64)| times.partition_point(|other| *other < time + 1.0) - index;
    Calls {
        most_at_once: at_once.into_iter().max().unwrap(),
        most_in_a_second: times.iter().enumerate().map(in_a_second).max().unwrap(),
        // The last calls are those that were put off, and wait out a backoff.
        per_second: (ROWS - 1) as f64 / (times[ROWS - 1] - times[0]),
    }
}

#[test]
fn the_backfill_has_one_result_per_row_and_does_not_overrun_its_service() {
    let calls = run_backfill(true);
    // All eight workers may be held up by the machine, and then call together.
    assert!(calls.most_at_once <= 8 && calls.most_in_a_second <= 50 + 1 + 16 && calls.per_second < 51.0);
}

//! The time that the sidecar's HTTP calls take, for a few items and for many. Each call opens a connection, as curl does.

use std::time::Instant;

use serde_json::{Value, json};

use crate::Run;
use crate::figures::{Figure, millis, start, untargeted};
use crate::report::median;
use crate::support::rig::Pod;

const QUEUE: &str = "consumers: {io: Http, command: [sleep, infinity]}\nbuffer: {capacity: 1000000, maxBytes: 128Mi}";
/// Fewer than 4 MiB of them.
const LINES_PER_PUT: usize = 100_000;

pub async fn calls(run: &Run) -> Vec<Figure> {
    let (pods, _rig) = start(run, QUEUE).await;
    let (pod, mut figures) = (&pods[0], Vec::new());
    for (items, words, times) in [(3, "three", 21), (100_000, "100,000", 3), (1_000_000, "1,000,000", 1)] {
        let (mut puts, mut answers) = (Vec::new(), Vec::new());
        for _ in 0..times {
            puts.push(time(put(pod, items)).await);
            answers.push(time(consume(pod, items)).await);
        }
        figures.push(untargeted(&format!("`POST /v1/items` of {words} lines"), median(&Ok(puts)), "ms"));
        figures.push(untargeted("Claiming and acknowledging them, up to 250 a call", median(&Ok(answers)), "ms"));
    }
    let mut adds = Vec::new();
    for _ in 0..201 {
        adds.push(time(async { assert_eq!(pod.call("POST /v1/counters/visits", "").await.status, 200) }).await);
    }
    figures.push(untargeted("`POST /v1/counters/NAME`", median(&Ok(adds)), "ms"));
    figures
}

async fn time(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    millis(began.elapsed())
}

async fn put(pod: &Pod, items: usize) {
    for first in (0..items).step_by(LINES_PER_PUT) {
        let lines: String =
            (first..items.min(first + LINES_PER_PUT)).map(|row| format!("user{row}@example.org\n")).collect();
        assert_eq!(pod.call("POST /v1/items?lines=true", lines).await.status, 201);
    }
}

async fn consume(pod: &Pod, mut left: usize) {
    let mut claims: Vec<Value> = Vec::new();
    while left > 0 {
        left -= claims.len();
        let call = format!("POST /v1/answers?next={}", left.min(250));
        let batch = pod.call(&call, json!({"ack": claims}).to_string()).await.json();
        assert_eq!(batch["lost"], json!([]));
        claims = batch["claims"].as_array().unwrap().iter().map(|claim| claim["claim"].clone()).collect();
    }
}

//! The jobs that are measured, here and on the cluster.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub struct Demo {
    /// Of each role.
    pub replicas: usize,
    pub workers: usize,
    pub item_bytes: usize,
    pub capacity: usize,
}

pub const DEMO: Demo = Demo { replicas: 4, workers: 1, item_bytes: 100, capacity: 1000 };
#[allow(dead_code, reason = "not measured on the cluster")]
pub const BUSY: Demo = Demo { workers: 16, ..DEMO };

/// With 64 permits.
fn spec(producers: Value, consumers: Value, capacity: usize) -> Value {
    let buffer = json!({"capacity": capacity, "maxBytes": if capacity > 100_000 { "128Mi" } else { "16Mi" }});
    json!({"producers": producers, "consumers": consumers, "buffer": buffer, "semaphore": {"permits": 64}})
}

pub fn demo(Demo { replicas, workers, item_bytes, capacity }: Demo) -> Value {
    let producers = json!({"replicas": replicas, "demo": {"items": 0, "interval": "0s", "itemBytes": item_bytes}});
    spec(producers, json!({"replicas": replicas, "workers": workers, "demo": {"duration": "0s"}}), capacity)
}

/// A demo job, and more with the same consumers and no producers. `room` is for the results of each.
#[allow(dead_code, reason = "not measured on the cluster")]
pub fn stages(first: Demo, count: usize, room: &str, last_has_results: bool) -> Vec<Value> {
    let stage = |number| {
        let mut spec = demo(first);
        if number > 1 {
            spec.as_object_mut().unwrap().remove("producers");
        }
        if number < count || last_has_results {
            spec["results"] = json!({"maxBytes": room});
        }
        spec
    };
    (1..=count).map(stage).collect()
}

/// One endless demo producer, pods of one worker, and no semaphore.
#[allow(dead_code, reason = "not measured on the cluster")]
pub fn consumers(pods: usize, item_time: Duration) -> Value {
    json!({
        "producers": {"demo": {"items": 0, "interval": "0s", "itemBytes": DEMO.item_bytes}},
        "consumers": {"replicas": pods, "workers": 1, "demo": {"duration": format!("{}ms", item_time.as_millis())}},
        "buffer": {"capacity": DEMO.capacity},
    })
}

/// 10,000 items for 4 pods. The backoff is so short that the time is the retries' cost, and not their wait.
#[allow(dead_code, reason = "not measured on the cluster")]
pub fn finite(workers: usize, each_fails_once: bool) -> Value {
    let mut spec = consumers(4, Duration::ZERO);
    spec["producers"]["demo"]["items"] = json!(10_000);
    spec["consumers"]["workers"] = json!(workers);
    spec["retry"] = json!({"backoff": "1ms"});
    if each_fails_once {
        spec["consumers"]["demo"]["failEvery"] = json!(1);
    }
    spec
}

#[allow(dead_code, reason = "not measured on the cluster")]
pub fn deduplicating(mode: &str) -> Value {
    let mut spec = demo(BUSY);
    spec["buffer"]["deduplicate"] = json!(mode);
    spec
}

pub fn batches() -> Value {
    let role = json!({"replicas": 4, "io": "Http", "image": "python:3-slim", "command": ["python3", "-c", include_str!("batches.py")]});
    spec(role.clone(), role, 1000)
}

/// One pod of 16 workers that runs `program ITEM`.
pub fn stdio(program: &str, item: &str) -> Value {
    let consumers = json!({"workers": 16, "image": "python:3-slim", "command": [program, "{}"]});
    spec(json!({"image": "python:3-slim", "command": ["yes", item]}), consumers, 1000)
}

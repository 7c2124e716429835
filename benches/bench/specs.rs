//! The jobs that are measured, here and on the cluster. All have 64 permits, and producers that never end.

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

fn spec(producers: Value, consumers: Value, capacity: usize) -> Value {
    let buffer = json!({"capacity": capacity, "maxBytes": if capacity > 100_000 { "128Mi" } else { "16Mi" }});
    json!({"producers": producers, "consumers": consumers, "buffer": buffer, "semaphore": {"permits": 64}})
}

pub fn demo(Demo { replicas, workers, item_bytes, capacity }: Demo) -> Value {
    let producers = json!({"replicas": replicas, "demo": {"items": 0, "interval": "0s", "itemBytes": item_bytes}});
    spec(producers, json!({"replicas": replicas, "workers": workers, "demo": {"duration": "0s"}}), capacity)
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

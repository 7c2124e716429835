//! NATS JetStream doing a job's work: a bounded work queue on disk, and one confirmed ack per item.

mod cluster;
mod connection;

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use self::cluster::Cluster;
use self::connection::Connection;
use crate::side::Rates;
use crate::specs::DEMO;
use crate::{Run, Servers, rate, report};

#[derive(Clone, Copy, Debug)]
struct Tuning {
    /// How many items a consumer asks for at once.
    fetch: usize,
    /// How many items the publisher sends before it waits for their confirmations.
    pipeline: u64,
}

const TUNINGS: [Tuning; 5] = [
    Tuning { fetch: 1, pipeline: 32 },
    Tuning { fetch: 1, pipeline: 256 },
    Tuning { fetch: 4, pipeline: 256 },
    Tuning { fetch: 16, pipeline: 32 },
    Tuning { fetch: 16, pipeline: 256 },
];

/// Tries each tuning, and measures the best.
pub async fn measure(run: &Run, consumers: usize) -> Rates {
    if run.servers == Servers::Slow {
        return Err("Go flushes without the C library, so its disk cannot be slowed");
    }
    if !Cluster::can_run().await {
        return Err("it needs nats-server 2.10 or later");
    }
    let (cluster, trial) = (Cluster::start(run.servers.count()), Run { windows: 1, ..run.clone() });
    let mut trials = Vec::new();
    for tuning in TUNINGS {
        let rate = report::median(&Ok(rates(&cluster, &trial, consumers, tuning).await));
        eprintln!("JetStream with {tuning:?}: {rate:.0} per second");
        trials.push((tuning, rate));
    }
    let (best, _) = trials.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).unwrap();
    Ok(rates(&cluster, run, consumers, best).await)
}

async fn rates(cluster: &Cluster, run: &Run, consumers: usize, tuning: Tuning) -> Vec<f64> {
    let stream = format!("items{:x}", rand::random::<u32>());
    let config = json!({
        "name": stream, "subjects": [stream], "storage": "file", "num_replicas": run.servers.count(),
        "retention": "workqueue", "max_msgs": DEMO.capacity, "discard": "new",
    });
    cluster.manage(&format!("STREAM.CREATE.{stream}"), &config).await;
    let config = json!({"durable_name": "all", "ack_policy": "explicit", "max_ack_pending": DEMO.capacity});
    cluster.manage(&format!("CONSUMER.CREATE.{stream}.all"), &json!({"stream_name": stream, "config": config})).await;

    let acked = Cell::new(0);
    let connect = async |client| cluster.connect(client).await.unwrap();
    let consumer = async |client| consume(connect(client).await, &stream, tuning.fetch, &acked).await;
    let publisher = async { publish(connect(0).await, &stream, tuning.pipeline, &acked).await };
    let rates = tokio::select! {
        rates = rate::in_windows(run, async || acked.get()) => rates,
        _ = futures::future::join(publisher, join_all((0..consumers).map(consumer))) => unreachable!(),
    };
    assert!(rates.iter().all(|rate| *rate > 0.0), "JetStream has stalled with {tuning:?}");
    rates
}

/// It sees the consumers' count, which spares the servers most refusals of a full stream.
async fn publish(mut connection: Connection, stream: &str, pipeline: u64, acked: &Cell<u64>) {
    let (item, mut stored) = (vec![b' '; DEMO.item_bytes], 0);
    loop {
        let room = (DEMO.capacity as u64 + acked.get()).saturating_sub(stored);
        let (batch, before) = (if room >= pipeline { pipeline } else { 0 }, stored);
        for _ in 0..batch {
            connection.request(stream, &item).await;
        }
        for _ in 0..batch {
            stored += u64::from(connection.outcome().await.is_ok());
        }
        if stored - before < pipeline {
            sleep(Duration::from_millis(2)).await;
        }
    }
}

/// Like a pod with one worker, it starts an item only once the last one's ack is confirmed.
async fn consume(mut connection: Connection, stream: &str, fetch: usize, acked: &Cell<u64>) {
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.all");
    let (mut held, mut asked_for, mut acking) = (VecDeque::<String>::new(), 0, false);
    loop {
        if !acking && let Some(item) = held.pop_front() {
            connection.request(&item, b"+ACK").await;
            acking = true;
        }
        // It fetches ahead, while the ack is under way.
        if held.len() + asked_for <= fetch / 2 {
            connection.request(&next, json!({"batch": fetch}).to_string().as_bytes()).await;
            asked_for += fetch;
        }
        if let Some(item) = connection.receive().await.reply_to {
            held.push_back(item);
            asked_for -= 1;
        } else {
            assert!(std::mem::take(&mut acking), "a reply to nothing");
            acked.set(acked.get() + 1);
        }
    }
}

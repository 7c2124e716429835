//! Probes and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::state::{Sidecar, State};

pub fn routes() -> Router<Arc<Sidecar>> {
    Router::new().route("/healthz", get("ok\n")).route("/healthz/worker", get(worker)).route("/metrics", get(metrics))
}

/// A frozen worker cannot stop its commands, so its items stay with it until this probe has it killed.
async fn worker(sidecar: State) -> impl IntoResponse {
    if sidecar.attachment.borrow().as_ref().is_some_and(|worker| worker.is_silent.load(Ordering::Relaxed)) {
        (StatusCode::SERVICE_UNAVAILABLE, "the worker has gone silent\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(sidecar: State) -> impl IntoResponse {
    let progress = sidecar.member.progress();
    let connected = sidecar.member.is_connected();
    let mut registry = Registry::with_prefix("prodcon");
    for (name, help, value) in [
        ("backlog_items", "Items of the whole job that wait for a consumer", progress.counts.buffered),
        ("dead_items", "Dead items of the whole job", progress.counts.dead),
        ("result_bytes", "Bytes of the whole job's results that are not taken yet", progress.result_bytes),
        ("result_room_bytes", "Bytes of results that the job has room for", progress.result_room),
        ("permits_in_use", "Permits that this pod holds", progress.permits as u64),
        ("session_connected", "1 while the ZooKeeper session is connected", u64::from(connected)),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    for (name, help, value) in [
        ("items_produced", "Items that this pod stored", progress.produced),
        ("items_consumed", "Items that this pod acknowledged", progress.consumed),
        ("items_redelivered", "Items that this pod took and that had been handed out before", progress.redelivered),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    registry.register("lock_wait_seconds", "Time from asking for the job's mutex to holding it", progress.lock_wait);
    crate::api::metrics_page(&registry)
}

//! The operator's `/metrics` and `/healthz`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::liveness::Liveness;
use crate::crd::{Phase, Status};
use crate::job::ResultsView;

pub struct Metrics {
    pub liveness: Arc<Liveness>,
    pub leader: Gauge,
    pub zookeeper_reachable: Gauge,
    pub status_writes: Counter,
    pub swept_jobs: Counter,
    failed_passes: Counter,
    pass_seconds: Histogram,
    jobs: Arc<Jobs>,
    registry: Registry,
}

/// By UID.
#[derive(Debug, Default)]
struct Jobs(Mutex<HashMap<String, JobSample>>);

#[derive(Debug)]
struct JobSample {
    namespace: String,
    name: String,
    phase: Phase,
    gauges: [Option<u64>; GAUGES.len()],
}

/// A name, its help, and its value for a job that has one.
type JobGauge = (&'static str, &'static str, fn(&Status, Option<&ResultsView>) -> Option<u64>);

const GAUGES: [JobGauge; 6] = [
    ("job_backlog_items", "Items buffered or in work, also while the job has no pods.", |it, _| {
        Some(it.counts.depth())
    }),
    ("job_dead_items", "Items that have used up their retries.", |it, _| Some(it.counts.dead)),
    ("job_reserved_bytes", "The job's share of its namespace's quota.", |it, _| Some(it.reserved_bytes.unwrap_or(0))),
    ("job_results", "Results that are stored and not yet taken.", |it, _| it.results),
    ("job_results_bytes", "The room that those use.", |it, results| {
        it.results.and(Some(results.map_or(0, |it| it.bytes)))
    }),
    ("job_results_max_bytes", "The room for results, while any can come or remain.", |_, results| {
        Some(results?.max_bytes)
    }),
];

impl Metrics {
    pub fn new() -> Self {
        let mut it = Self {
            liveness: Arc::default(),
            leader: Gauge::default(),
            zookeeper_reachable: Gauge::default(),
            status_writes: Counter::default(),
            swept_jobs: Counter::default(),
            failed_passes: Counter::default(),
            pass_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            jobs: Arc::default(),
            registry: Registry::with_prefix("prodcon"),
        };
        it.registry.register_collector(Box::new(it.jobs.clone()));
        let own = it.registry.sub_registry_with_prefix("operator");
        own.register_collector(Box::new(ResidentMemory));
        own.register("leader", "1 on the elected operator", it.leader.clone());
        own.register(
            "zookeeper_reachable",
            "1 if ZooKeeper answered the last check, which is made each minute",
            it.zookeeper_reachable.clone(),
        );
        own.register("status_writes", "Writes to the status of jobs", it.status_writes.clone());
        own.register("swept_jobs", "Deleted jobs whose data was removed", it.swept_jobs.clone());
        own.register("reconcile_errors", "Reconciliations that failed", it.failed_passes.clone());
        own.register("reconcile_seconds", "Time per reconciliation of a job", it.pass_seconds.clone());
        it
    }

    pub fn record_pass(&self, took: Duration, succeeded: bool) {
        self.pass_seconds.observe(took.as_secs_f64());
        self.failed_passes.inc_by((!succeeded).into());
    }

    pub fn record_job(&self, job: &ObjectMeta, status: &Status, results: Option<&ResultsView>) {
        let sample = JobSample {
            namespace: job.namespace.clone().unwrap_or_default(),
            name: job.name.clone().unwrap_or_default(),
            phase: status.phase,
            gauges: GAUGES.map(|(_, _, read)| read(status, results)),
        };
        let mut jobs = self.jobs.0.lock();
        // An earlier job of the same name would be the same series twice.
        jobs.retain(|_, other| other.name != sample.name || other.namespace != sample.namespace);
        jobs.insert(job.uid.clone().unwrap_or_default(), sample);
    }

    pub fn forget_job(&self, uid: &str) {
        self.jobs.0.lock().remove(uid);
    }
}

impl Collector for Jobs {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        // Prometheus keeps the labels `job` and `namespace` for the scraped pod.
        let labels = |job: &JobSample| vec![("job_namespace", job.namespace.clone()), ("job_name", job.name.clone())];
        let jobs = self.0.lock();
        let mut phases = encoder.encode_descriptor("job_phase", "1 for the job's phase.", None, MetricType::Gauge)?;
        for job in jobs.values() {
            phases
                .encode_family(&[labels(job), vec![("phase", job.phase.to_string())]].concat())?
                .encode_gauge(&1i64)?;
        }
        for (index, (name, help, _)) in GAUGES.into_iter().enumerate() {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for job in jobs.values() {
                if let Some(value) = job.gauges[index] {
                    gauge.encode_family(&labels(job))?.encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
struct ResidentMemory;

impl Collector for ResidentMemory {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        for (field, name, help) in [
            ("VmRSS:", "resident_bytes", "Resident memory."),
            ("VmHWM:", "peak_resident_bytes", "The most resident memory since the start."),
        ] {
            let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            if let Some(kilobytes) = line.and_then(|number| number.trim().parse::<u64>().ok()) {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(kilobytes * 1024))?;
            }
        }
        Ok(())
    }
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let liveness = metrics.liveness.clone();
    let health = async move || match liveness.is_alive() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the Kubernetes API server has not answered for a minute\n"),
    };
    let page = async move || crate::api::metrics_page(&metrics.registry);
    axum::serve(listener, Router::new().route("/healthz", get(health)).route("/metrics", get(page))).await
}

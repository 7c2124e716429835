//! What is no rate: latency, memory, the use of permits, and recovery from faults.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use nix::sys::signal::Signal;
use prodcon::job::Snapshot;
use serde_json::json;
use tokio::time::sleep;

use crate::jobs::Running;
use crate::specs::{self, DEMO, Demo};
use crate::support::eventually;
use crate::support::rig::{Part, Pod, Rig};
use crate::support::zookeeper::Ensemble;
use crate::{Run, Servers, commands, http, pipeline};

pub struct Figure {
    pub what: String,
    pub value: f64,
    pub unit: &'static str,
    pub target: Target,
}

pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

type Measure = for<'a> fn(&'a Ensemble, &'a Run) -> LocalBoxFuture<'a, Vec<Figure>>;

const ONE: &[Servers] = &[Servers::One];
const THREE: &[Servers] = &[Servers::Three];

/// The outage comes last, since it leaves the servers cold.
pub const ALL: [(&str, &[Servers], Measure); 16] = [
    ("command-run", ONE, |_, run| commands::three_items(run).boxed_local()),
    ("command-put", ONE, |_, run| commands::puts(run).boxed_local()),
    ("command-large", ONE, |_, run| commands::many_items(run).boxed_local()),
    ("http", ONE, |_, run| http::calls(run).boxed_local()),
    ("latency", THREE, |_, run| idle(run).boxed_local()),
    ("barrier", THREE, |_, run| start_together(run).boxed_local()),
    ("memory", THREE, |_, run| memory(run).boxed_local()),
    ("long-item", THREE, |_, run| long_item(run).boxed_local()),
    ("permits", THREE, |_, run| permits_in_use(run).boxed_local()),
    ("rate-limit", THREE, |_, run| rate_limits(run).boxed_local()),
    ("keys", THREE, |_, run| many_keys(run).boxed_local()),
    ("results-read", THREE, |_, run| pipeline::reading(run).boxed_local()),
    ("pipeline-volume", THREE, |ensemble, run| pipeline::volume(ensemble, run).boxed_local()),
    ("recovery-deletion", THREE, |_, run| deletion(run).boxed_local()),
    ("recovery-crash", THREE, |_, run| crash(run).boxed_local()),
    ("recovery-outage", THREE, |ensemble, run| outage(ensemble, run).boxed_local()),
];

const BUSY: &str = "producers: {demo: {items: 0, interval: 0s}}";

pub fn at_most(what: &str, value: f64, target: f64, unit: &'static str) -> Figure {
    Figure { what: what.into(), value, unit, target: Target::AtMost(target) }
}

pub fn untargeted(what: &str, value: f64, unit: &'static str) -> Figure {
    Figure { what: what.into(), value, unit, target: Target::None }
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// A job with all its pods.
pub async fn start(run: &Run, spec: &str) -> (Vec<Pod>, Rig) {
    let rig = Rig::new(&format!("{}{}", run.hosts, run.path), spec).await;
    let pods = start_pods(&rig);
    rig.until("the barrier to open", |job| job.barrier_open).await;
    (pods, rig)
}

/// They reach ZooKeeper directly.
pub fn start_pods(rig: &Rig) -> Vec<Pod> {
    let pod = |replica: prodcon::job::ReplicaId| {
        let mut pod = rig.pod(replica.role, replica.index, &rig.spec);
        pod.hosts.clone_from(&rig.hosts);
        pod.started()
    };
    rig.spec.settings().replica_ids().map(pod).collect()
}

/// Unlike `Rig::until`, this does none of the operator's work, and looks every few milliseconds.
async fn time_until(rig: &Rig, since: Instant, mut condition: impl FnMut(&Snapshot) -> bool) -> Duration {
    let job = rig.job().await.unwrap();
    while !condition(&job.snapshot().await.unwrap()) {
        assert!(since.elapsed() < crate::support::PATIENCE);
        sleep(Duration::from_millis(3)).await;
    }
    since.elapsed()
}

async fn idle(run: &Run) -> Vec<Figure> {
    let (pods, _rig) =
        start(run, "consumers: {io: Http, command: [sleep, infinity], replicas: 2}\nsemaphore: {permits: 64}").await;
    let mut waits = Vec::new();
    for _ in 0..200 {
        let put = async {
            sleep(Duration::from_millis(80)).await;
            let sent = Instant::now();
            pods[0].call("POST /v1/items", "item").await;
            sent
        };
        let (sent, (claim, claimed)) = tokio::join!(put, pods[1].claim().map(|claim| (claim, Instant::now())));
        waits.push(claimed - sent);
        pods[1].answer(&claim, "ack").await;
    }
    waits.sort();
    let what = |rank| format!("From a put to its claim in another pod of an idle job, {rank}");
    vec![at_most(&what("median"), millis(waits[99]), 20.0, "ms"), at_most(&what("p99"), millis(waits[197]), 20.0, "ms")]
}

async fn start_together(run: &Run) -> Vec<Figure> {
    let spec = "producers: {replicas: 20, command: [date, +%s%N]}\nconsumers: {command: [sh, -c, 'echo $1 >>starts', _, '{}']}";
    let (_pods, rig) = start(run, spec).await;
    let starts: Vec<u64> = rig.until_lines("starts", 20).await.iter().map(|line| line.parse().unwrap()).collect();
    let spread = starts.iter().max().unwrap() - starts.iter().min().unwrap();
    vec![at_most("From the first to the last command of 20 pods", spread as f64 / 1e6, 100.0, "ms")]
}

async fn memory(run: &Run) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (capacity, words) in [(1000, "1,000"), (1_000_000, "1,000,000")] {
        let run = Run { path: format!("{}/{capacity}", run.path), ..run.clone() };
        let spec = specs::demo(Demo { workers: 16, capacity, ..DEMO });
        let running = Running::start(&run, &spec).await;
        running.until_full(&spec).await;
        sleep(run.lead_in + run.window).await;
        for (role, target) in [("sidecar", 4.0), ("worker", 3.0)] {
            let most = running.processes(role).into_iter().filter_map(unshared_megabytes).reduce(f64::max).unwrap();
            let what = format!("Memory of a {role} that is not shared, with {words} items buffered");
            figures.push(at_most(&what, most, target, "MB"));
        }
        running.stop().await;
    }
    figures
}

/// `None` once the process has ended.
pub fn unshared_megabytes(pid: nix::unistd::Pid) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split("RssAnon:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// Items start in order and without a pause, so an item is late by the time since a later one started, or since any did.
async fn long_item(run: &Run) -> Vec<Figure> {
    const ITEMS: usize = 4000;
    let script = "echo $1 $EPOCHREALTIME >>starts; [ $1 != 1000 ] || sleep 10";
    let spec = json!({
        "producers": {"command": ["seq", ITEMS.to_string()]},
        "consumers": {"replicas": 4, "workers": 1, "command": ["bash", "-c", script, "_", "{}"]},
        "buffer": {"capacity": DEMO.capacity},
    });
    let running = Running::start(run, &spec).await;
    let log = || std::fs::read_to_string(running.folder.path().join("starts")).unwrap_or_default();
    eventually("every item to start", async || log().matches('\n').count() >= ITEMS).await;
    let parse = |(item, time): (&str, &str)| (item.parse().unwrap(), time.replace(',', ".").parse().unwrap());
    let mut starts: Vec<(usize, f64)> = log().lines().map(|line| parse(line.split_once(' ').unwrap())).collect();
    running.stop().await;

    starts.sort_by(|one, other| one.1.total_cmp(&other.1));
    let delay = |index: usize| {
        let (item, started) = starts[index];
        let overtaker = starts[..index].iter().find(|(other, _)| *other > item);
        started - overtaker.unwrap_or(&starts[index - 1]).1
    };
    let worst = (1..starts.len()).map(delay).fold(0.0, f64::max);
    vec![at_most("The longest delay of 4,000 quick items on 4 pods, beside one of 10 s", worst * 1000.0, 1000.0, "ms")]
}

async fn permits_in_use(run: &Run) -> Vec<Figure> {
    let mut spec = specs::demo(Demo { workers: 4, ..DEMO });
    (spec["consumers"]["demo"]["duration"], spec["semaphore"]["permits"]) = (json!("100ms"), json!(6));
    let running = Running::start(run, &spec).await;
    running.until_full(&spec).await;
    let rate = running.rates(&Run { window: Duration::from_secs(8), windows: 1, ..run.clone() }).await[0];
    let Snapshot { members, counts, .. } = running.job.snapshot().await.unwrap();
    running.stop().await;
    let in_use = rate * 0.1 / 6.0;
    let least = members
        .iter()
        .filter(|member| member.replica.role == prodcon::job::Role::Consumer)
        .map(|member| member.consumed)
        .min();
    let percent = |what: &str, share: f64, target| Figure {
        what: what.into(),
        value: 100.0 * share,
        unit: "%",
        target: Target::AtLeast(target),
    };
    vec![
        percent("Time in use of 6 permits, with 4 pods of 4 workers and items of 100 ms", in_use, 95.0),
        percent(
            "The least served of those pods, against an even share",
            least.unwrap() as f64 * 4.0 / counts.consumed as f64,
            50.0,
        ),
    ]
}

async fn deletion(run: &Run) -> Vec<Figure> {
    let (pods, rig) = start(
        run,
        &format!("{BUSY}\nconsumers: {{demo: {{duration: 1ms}}, workers: 4, replicas: 6}}\nsemaphore: {{permits: 64}}"),
    )
    .await;
    let mut worst = Duration::ZERO;
    for pod in &pods[2..] {
        let holds = |job: &Snapshot| {
            job.permits.as_ref().unwrap().holders.contains(&pod.name)
                || job.members.iter().any(|member| member.pod == pod.name && member.in_flight > 0)
        };
        time_until(&rig, Instant::now(), holds).await;
        let asked = Instant::now();
        pod.signal(Part::Worker, Signal::SIGTERM);
        worst = worst.max(time_until(&rig, asked, |job| pod.has_exited(Part::Worker) && !holds(job)).await);
    }
    vec![at_most("From SIGTERM until a pod holds no permit and no item, worst of 5", millis(worst), 200.0, "ms")]
}

async fn crash(run: &Run) -> Vec<Figure> {
    let (pods, rig) = start(
        run,
        &format!("{BUSY}\nconsumers: {{demo: {{duration: 2ms}}, workers: 4, replicas: 6}}\nsemaphore: {{permits: 16}}"),
    )
    .await;
    let (mut longest_gap, mut longest_wait) = (Duration::ZERO, Duration::ZERO);
    for pod in &pods[4..] {
        // A pod that is caught holding no item is tried again.
        let holds_items =
            |job: &Snapshot| job.members.iter().any(|member| member.pod == pod.name && member.in_flight > 0);
        let (killed, before) = loop {
            time_until(&rig, Instant::now(), holds_items).await;
            pod.signal(Part::Sidecar, Signal::SIGSTOP);
            let frozen = Instant::now();
            sleep(Duration::from_millis(50)).await;
            match rig.look().await {
                job if holds_items(&job) => break (frozen, job.counts),
                _ => pod.signal(Part::Sidecar, Signal::SIGCONT),
            }
        };
        pod.kill(Part::Sidecar);
        let mut last = (before.consumed, killed);
        let runs_again = |job: &Snapshot| {
            longest_gap = longest_gap.max(last.1.elapsed());
            if job.counts.consumed != last.0 {
                last = (job.counts.consumed, Instant::now());
            }
            job.counts.redelivered > before.redelivered
        };
        longest_wait = longest_wait.max(time_until(&rig, killed, runs_again).await);
    }
    vec![
        at_most("After kill -9 of a pod, the others' longest pause, worst of 3", longest_gap.as_secs_f64(), 2.0, "s"),
        at_most(
            "Until its items run again, with a session timeout of 10 s, worst of 3",
            longest_wait.as_secs_f64(),
            12.0,
            "s",
        ),
    ]
}

async fn outage(ensemble: &Ensemble, run: &Run) -> Vec<Figure> {
    let consumers = "consumers: {command: [sh, -c, 'echo >>starts; sleep 0.05'], workers: 2, replicas: 3}";
    let (_pods, rig) = start(run, &format!("{BUSY}\n{consumers}\nsemaphore: {{permits: 4}}")).await;
    let mut figures = Vec::new();
    for seconds in [3, 20] {
        rig.until_lines("starts", rig.lines("starts").len() + 20).await;
        ensemble.stop_all();
        sleep(Duration::from_secs(seconds)).await;
        let before = rig.lines("starts").len();
        (0..ensemble.size()).for_each(|server| ensemble.start(server));
        ensemble.wait_for_quorum().await;
        let back = Instant::now();
        eventually("work to resume", async || rig.lines("starts").len() > before).await;
        let what = format!("From the quorum's return after {seconds} s until a command starts");
        figures.push(at_most(&what, back.elapsed().as_secs_f64(), 3.0, "s"));
    }
    figures
}

async fn rate_limits(run: &Run) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (limit, item_time, permits) in [(50, "100ms", 8), (2000, "0s", 64)] {
        let mut spec = specs::demo(Demo { workers: 4, ..DEMO });
        (spec["rateLimit"], spec["semaphore"]) = (json!({"items": limit}), json!({"permits": permits}));
        spec["consumers"]["demo"]["duration"] = json!(item_time);
        let rates = crate::jobs::steady(&Run { window: 3 * run.window, ..run.clone() }, &spec).await;
        let what = format!(
            "The use of a limit of {limit} a second: 4 pods of 4 workers, {permits} permits, items of {item_time}"
        );
        let value = 100.0 * crate::report::median(&Ok(rates)) / f64::from(limit);
        figures.push(Figure { what, value, unit: "%", target: Target::AtLeast(90.0) });
        run.clean_up().await;
    }
    figures
}

/// The early stretch begins once a put seldom has two keys for one bucket.
async fn many_keys(run: &Run) -> Vec<Figure> {
    let (running, mut times) = (Running::start(run, &specs::deduplicating("Always")).await, Vec::new());
    for tenth in 1..=10 {
        times.push(running.until(|counts| counts.produced >= tenth * 100_000).await);
    }
    running.stop().await;
    let [early, late] = [times[2] - times[0], times[9] - times[7]].map(millis);
    vec![at_most(
        "With `Always`, the time for items 800,000 to 1,000,000 against 100,000 to 300,000",
        late / early,
        1.25,
        "x",
    )]
}

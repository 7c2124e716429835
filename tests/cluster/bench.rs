//! `make bench-cluster`: the job's rates across pods, how soon work starts and shows, and many small jobs at once.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::*;
use crate::sandbox::{Job, Sandbox, manifest};
use crate::specs::{self, DEMO, Demo};

const JOBS: usize = 100;

fn resident(page: &str, series: &str) -> f64 {
    metric(page, series).unwrap() / 1e6
}

#[test]
#[ignore = "a benchmark"]
fn hundred_jobs() {
    let sandbox = Sandbox::alone("hundred");
    kubectl(SYSTEM, &format!("delete pod --selector {OPERATOR}")).ok();
    let page = until("an operator at work", operator_metrics, |page| {
        metric(page, "prodcon_operator_zookeeper_reachable") == Some(1.0)
    });
    let idle = resident(&page, "prodcon_operator_resident_bytes");

    let spec = "{producers: {demo: {items: 20, interval: 0s}}, consumers: {demo: {duration: 0s}}}";
    let began = Instant::now();
    sandbox.apply(&(0..JOBS).map(|n| manifest(&format!("job-{n}"), spec)).collect::<String>());
    for n in 0..JOBS {
        sandbox.job(&format!("job-{n}")).succeeds(20);
    }
    let took = Duration::from_secs(began.elapsed().as_secs());

    let page = operator_metrics();
    println!("\n{JOBS} jobs of 20 items succeeded in {took:?}");
    println!(
        "operator resident: {idle:.1} MB idle, {:.1} MB at its peak",
        resident(&page, "prodcon_operator_peak_resident_bytes")
    );
    println!("status writes: {}", metric(&page, "prodcon_operator_status_writes_total").unwrap());
}

/// From the sidecars' own counters, since the status lags.
fn consumed(sandbox: &Sandbox, pods: &[serde_json::Value]) -> (f64, Instant) {
    let of = |pod| metric(&metrics(&sandbox.name, name(pod)), "prodcon_items_consumed_total").unwrap();
    (pods.iter().map(of).sum(), Instant::now())
}

/// The most that any of the job's processes of this subcommand has had resident, in MB.
fn peak_resident(subcommand: &str) -> f64 {
    let script = format!("for pid in $(pgrep -f '^[^ ]*/prodcon {subcommand}'); do grep VmHWM /proc/$pid/status; done");
    let lines = run("hack/local", ["exec", "sh", "-c", &script], "").ok();
    lines.split_whitespace().filter_map(|word| word.parse().ok()).fold(0.0, f64::max) * 1024.0 / 1e6
}

fn delete(sandbox: &Sandbox, job: &Job) {
    sandbox.kubectl(&format!("delete prodcon {} --cascade=foreground", job.name)).ok();
}

#[test]
#[ignore = "a benchmark"]
fn across_pods() {
    let (sandbox, busy) = (Sandbox::alone("rates"), Demo { workers: 16, ..DEMO });
    println!("\n| Work | Per second | Sidecar, MB | Worker, MB |\n|---|--:|--:|--:|");
    for (work, spec) in [
        ("Demo, 4 + 4 replicas, 1 worker each", specs::demo(DEMO)),
        ("The same with 16 workers each", specs::demo(busy)),
        ("Http batches of 250, in Python", specs::batches()),
        ("16 workers each, items of 10 bytes", specs::demo(Demo { item_bytes: 10, ..busy })),
        ("16 workers each, items of 10 KiB", specs::demo(Demo { item_bytes: 10 << 10, ..busy })),
        ("16 workers each, items of 256 KiB", specs::demo(Demo { item_bytes: 256 << 10, ..busy })),
        ("Stdio, `true` per item, 16 workers", specs::stdio("true", "x")),
        ("Stdio, 100 ms per item, 16 workers", specs::stdio("sleep", "0.1")),
        ("100,000 items buffered", specs::demo(Demo { capacity: 100_000, ..busy })),
        ("32 + 32 replicas, 1 worker each", specs::demo(Demo { replicas: 32, ..DEMO })),
    ] {
        let job = sandbox.start("job", &spec.to_string());
        let pods = job.ready_pods("consumer", spec["consumers"]["replicas"].as_u64().unwrap_or(1) as usize);
        job.progresses();
        std::thread::sleep(Duration::from_secs(4));
        let before = consumed(&sandbox, &pods);
        std::thread::sleep(Duration::from_secs(8));
        let after = consumed(&sandbox, &pods);
        let rate = (after.0 - before.0) / (after.1 - before.1).as_secs_f64();
        println!("| {work} | {rate:.0} | {:.1} | {:.1} |", peak_resident("sidecar"), peak_resident("worker"));
        delete(&sandbox, &job);
    }
}

#[test]
#[ignore = "a benchmark"]
fn first_items() {
    let sandbox = Sandbox::alone("first");
    let seconds = |job: &Job| -> Vec<f64> {
        job.reaches(json!({"phase": "Succeeded"}));
        job.logs("consumer", "main").lines().map(|line| line.parse().unwrap()).collect()
    };
    let applied = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let first = sandbox.start(
        "first",
        "{producers: {image: PYTHON, command: [echo, x]}, consumers: {image: PYTHON, command: [date, +%s.%N]}}",
    );
    println!("\nfrom kubectl apply until the first item is done: {:.1} s", seconds(&first)[0] - applied);

    let spec = "{producers: {image: PYTHON, command: [date, +%s.%N], replicas: 20}, consumers: {image: PYTHON, command: [cat]}}";
    let mut starts = seconds(&sandbox.start("gang", spec));
    starts.sort_by(f64::total_cmp);
    println!(
        "from the first to the last command of {} pods: {:.0} ms",
        starts.len(),
        (starts[starts.len() - 1] - starts[0]) * 1000.0
    );
}

#[test]
#[ignore = "a benchmark"]
fn whole_jobs() {
    let sandbox = Sandbox::alone("whole");
    for items in [3, 100_000, 1_000_000] {
        let spec = json!({
            "producers": {"image": PYTHON, "command": ["seq", items.to_string()]},
            "consumers": {"image": PYTHON, "command": ["printf", "%s\\n", "{}"], "workers": 16, "batch": {"size": 100}},
            "buffer": {"capacity": 10_000},
            "results": {},
        });
        let began = Instant::now();
        let job = sandbox.start(&format!("of-{items}"), &spec.to_string());
        let results = sandbox.prodcon(&format!("results {} --follow --take", job.name), "").ok();
        let seconds = began.elapsed().as_secs_f64();
        assert!(results.lines().eq((1..=items).map(|item| item.to_string())));
        println!("\nfrom kubectl apply until `prodcon results` has printed {items} results and ended: {seconds:.1} s");
    }
}

/// Fetches the page as its script does, with half a second between a reply and the next request.
#[test]
#[ignore = "a benchmark"]
fn dashboard_delay() {
    let sandbox = Sandbox::alone("page");
    let job = sandbox.start("job", "{producers: {demo: {items: 0}}, consumers: {demo: {}, replicas: 2}}");
    job.progresses();
    let mut command = Command::new(env!("CARGO_BIN_EXE_prodcon"));
    command.args(["dashboard", "--port", "0", "-n", &sandbox.name]).env("KUBECONFIG", KUBECONFIG);
    let mut dashboard = command.stdout(Stdio::piped()).spawn().unwrap();
    let told = BufReader::new(dashboard.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("{}jobs/job", told.rsplit(' ').next().unwrap());

    let delay = |kubectl: &str, shown: &dyn Fn(&str) -> bool| {
        let page = || run("curl", ["--silent", "--fail", &url], "").ok();
        assert!(!shown(&page()));
        let began = Instant::now();
        sandbox.kubectl(kubectl).ok();
        loop {
            std::thread::sleep(Duration::from_millis(500));
            if shown(&page()) {
                return began.elapsed();
            }
            assert!(began.elapsed() < PATIENCE, "the page does not show {kubectl}");
        }
    };
    let (mut scaling, mut deleting) = (Duration::ZERO, Duration::ZERO);
    for index in 2..7 {
        let (scale, replica) = (format!("scale prodcon/job --replicas {}", index + 1), format!("consumer-{index}"));
        scaling = scaling.max(delay(&scale, &|page| page.contains(&replica)));
        let pod = name(&job.ready_pods("consumer", index + 1)[0]).to_owned();
        let stays = |row: &str| row.contains(&format!("title=\"{pod}\"")) && !row.contains("leaving");
        let delete = format!("delete pod {pod} --wait=false");
        deleting = deleting.max(delay(&delete, &|page| !page.split("</li>").any(stays)));
        job.ready_pods("consumer", index + 1);
    }
    dashboard.kill().unwrap();
    dashboard.wait().unwrap();
    println!("\nuntil the page shows it, worst of 5: kubectl scale {scaling:.1?}, kubectl delete pod {deleting:.1?}");
}

#[test]
#[ignore = "a benchmark"]
fn autoscaling() {
    let sandbox = Sandbox::alone("scaling");
    let consumers = "image: PYTHON, command: [sh, -c, 'date +%s.%N; sleep $1', _, '{}']";
    let job = sandbox
        .start("job", &format!("{{consumers: {{{consumers}, autoscale: {{max: 8, idleAfter: 5s}}}}, results: {{}}}}"));
    job.says("Running");
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let prodcon = |args: &[&str], input: &str| run(PRODCON, [args, &["-n", &sandbox.name]].concat(), input);
    let mut first_start = 0.0_f64;
    for consumed in 1..=3 {
        let asked = now();
        prodcon(&["put", "job"], "0\n").ok();
        job.reaches(json!({"consumed": consumed}));
        let started: f64 = prodcon(&["results", "job", "--take"], "").stdout.trim().parse().unwrap();
        first_start = first_start.max(started - asked);
        job.ready_pods("", 0);
    }
    println!("\nfrom calling `prodcon put` with no pods until the command starts, worst of 3: {first_start:.1} s (5)");

    let asked = now();
    prodcon(&["put", "job"], &"2\n".repeat(80)).ok();
    job.ready_pods("consumer", 8);
    println!("from calling it with a burst until 8 pods are ready: {:.1} s (15)", now() - asked);
    job.reaches(json!({"consumed": 83}));
    let ended = now();
    job.ready_pods("", 0);
    println!("from the last item until no pod is left, with an idleAfter of 5 s: {:.1} s (15)", now() - ended);
}

#[test]
#[ignore = "a benchmark"]
fn backfill() {
    let crate::whole_backfill::Calls { most_at_once, most_in_a_second, per_second } =
        crate::whole_backfill::run_backfill(false);
    println!(
        "The backfill's service saw {per_second:.1} calls a second (target 45), at most {most_in_a_second} in one, and {most_at_once} at once."
    );
}

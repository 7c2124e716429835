//! Every file of manifests/examples, as a user would run it.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::{Job, Sandbox};

fn example<'a>(sandbox: &'a Sandbox, name: &str) -> Job<'a> {
    sandbox.apply(&read(&format!("manifests/examples/{name}.yaml")));
    sandbox.job(name)
}

fn checksum_lines(log: &str) -> Vec<&str> {
    let is_checksum =
        |line: &&str| line.split_once("  /").is_some_and(|(sum, _)| sum.trim_start_matches('\\').len() == 64);
    let mut lines: Vec<&str> = log.lines().filter(is_checksum).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn each_example_has_a_test() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/examples")).unwrap() {
        let path = file.unwrap().path();
        let call = format!("example(&sandbox, {:?})", path.file_stem().unwrap());
        assert!(include_str!("examples.rs").contains(&call), "{path:?}");
    }
}

#[test]
fn checksums_prints_what_find_and_sha256sum_print() {
    let sandbox = Sandbox::new("checksums");
    let job = example(&sandbox, "checksums");
    let command = ["find", "/usr/lib", "-type", "f", "-exec", "sha256sum", "{}", "+"];
    let expected = sandbox.run_pod(json!({"image": PYTHON, "command": command}));
    let expected = checksum_lines(&expected);
    assert!(expected.len() > 100);
    job.succeeds(expected.len() as u64);
    assert_eq!(checksum_lines(&job.logs("consumer", "main")), expected);
}

#[test]
fn the_demo_ends_alike_on_the_cluster_and_with_prodcon_run() {
    let sandbox = Sandbox::new("demo");
    let job = example(&sandbox, "demo");
    let local =
        run(env!("CARGO_BIN_EXE_prodcon"), ["run", "manifests/examples/demo.yaml", "--output", "json"], "").ok();
    let local: Value = serde_json::from_str(local.lines().last().unwrap()).unwrap();
    let status = job.succeeds(120);
    for field in ["phase", "produced", "consumed", "buffered", "inFlight", "dead", "dropped"] {
        assert_eq!(status[field], local[field], "{field}");
    }
    let table = sandbox.kubectl("get prodcon demo").ok();
    assert_eq!(
        table.split_whitespace().skip(8).take(7).collect::<Vec<_>>(),
        ["demo", "Succeeded", "120", "120", "0", "0", "0"]
    );
    job.event("BarrierOpened");
    job.event("Succeeded");
}

#[test]
fn the_lab_names_its_owner_on_every_line() {
    let sandbox = Sandbox::new("lab");
    let job = example(&sandbox, "lab");
    job.succeeds(20);
    let log = job.logs("", "sidecar") + &job.logs("", "main");
    assert!(log.lines().all(|line| line.contains("your-name")), "{log}");
    for word in ["barrier", "mutex", "full", "empty", "permit"] {
        assert!(log.contains(word), "no {word} in {log}");
    }
}

#[test]
fn the_queue_is_fed_and_closed_from_outside_also_with_no_pods() {
    let sandbox = Sandbox::new("queue");
    let job = example(&sandbox, "queue");
    job.reaches(json!({"phase": "Running"}));
    sandbox.prodcon("put queue", "6\n15\n").ok();
    job.reaches(json!({"consumed": 2}));

    sandbox.kubectl("scale prodcon queue --replicas 0").ok();
    job.ready_pods("", 0);
    sandbox.prodcon("put queue", "77\n").ok();
    sandbox.prodcon("close queue", "").ok();
    job.reaches(json!({"phase": "Draining", "buffered": 1}));
    sandbox.kubectl("scale prodcon queue --replicas 1").ok();
    job.succeeds(3);
    assert!(job.logs("consumer", "main").contains("77: 7 11"));
}

#[test]
fn the_http_worker_claims_every_item() {
    let sandbox = Sandbox::new("http");
    let job = example(&sandbox, "http");
    job.succeeds(50);
    let log = job.logs("consumer", "main");
    assert!((1..=50).all(|n| log.contains(&format!("{n} squared is {}\n", n * n))), "{log}");
}

#[test]
fn the_template_reaches_the_pods() {
    let sandbox = Sandbox::new("template");
    let job = example(&sandbox, "template");
    job.succeeds(3);
    assert!(job.logs("consumer", "main").contains("Hello, banana\n"));
    let pod = &job.pods("consumer")[0]["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 120);
    assert_eq!(pod["containers"][0]["resources"]["limits"]["memory"], "128Mi");
}

#[test]
fn an_autoscaler_and_kubectl_scale_see_the_consumers_alone() {
    let sandbox = Sandbox::new("hpa");
    let job = example(&sandbox, "hpa");
    // Raising the count to its minimum takes no metrics.
    job.ready_pods("consumer", 2);
    sandbox.kubectl("scale prodcon hpa --replicas 3").ok();
    let consumers = job.ready_pods("consumer", 3);
    let autoscaler = format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers/hpa", sandbox.name);
    until("the autoscaler to see 3", || get(&autoscaler), |it| it["status"]["currentReplicas"] == 3);

    job.reaches(json!({"replicas": 3}));
    let scale = get(&format!("/apis/prodcon.dev/v1alpha1/namespaces/{}/producerconsumers/hpa/scale", sandbox.name));
    assert_eq!((&scale["spec"]["replicas"], &scale["status"]["replicas"]), (&json!(3), &json!(3)));
    assert_eq!(restarts(&pods(&sandbox.name, scale["status"]["selector"].as_str().unwrap())), restarts(&consumers));

    job.progresses();
    let series = format!(r#"prodcon_job_backlog_items{{job_namespace="{}",job_name="hpa"}}"#, sandbox.name);
    assert!(metric(&operator_metrics(), &series).is_some());
    let connected = || metric(&metrics(&sandbox.name, name(&consumers[0])), "prodcon_session_connected");
    until("the sidecar's metrics", connected, |connected| *connected == Some(1.0));
}

#[test]
fn the_endless_job_fills_its_buffer_and_goes_on() {
    let sandbox = Sandbox::new("endless");
    let job = example(&sandbox, "endless");
    until("a backlog", || job.count("buffered"), |buffered| *buffered > 10);
    job.progresses();
}

//! Every file of manifests/examples, as a user would run it.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::{Job, Sandbox};

pub fn example<'a>(sandbox: &'a Sandbox, name: &str) -> Job<'a> {
    sandbox.apply(&with_installed_image(&read(&format!("manifests/examples/{name}.yaml"))));
    sandbox.job(name)
}

/// The output of a command that is to end by itself.
pub fn output_of(command: std::thread::JoinHandle<Output>) -> String {
    until("the command to end", || command.is_finished(), |ended| *ended);
    command.join().unwrap().ok()
}

/// Has a pod's sidecar exit with no word to anyone, as `prodcon chaos` does, and waits for its restart.
pub fn crash(sandbox: &Sandbox, pod: &str) {
    const CRASH: &str = r#"
import os, urllib.request as web
call = web.Request(os.environ["PRODCON_URL"] + "/v1/faults", b'"crash"', {"Content-Type": "application/json"})
print(web.urlopen(call).status, flush=True)
"#;
    let restarted = || restarts(&[get(&format!("/api/v1/namespaces/{}/pods/{pod}", sandbox.name))])[0].1 > 0;
    let ask = || run("kubectl", ["--namespace", &sandbox.name, "exec", pod, "--", "python3", "-c", CRASH], "");
    // The sidecar may crash before its reply is sent.
    until("the call for a crash", ask, |answer| answer.stdout.contains("204") || restarted());
    until("the restart", restarted, |restarted| *restarted);
}

#[test]
fn each_example_has_a_test() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/examples")).unwrap() {
        let path = file.unwrap().path();
        let call = format!("example(&sandbox, {:?})", path.file_stem().unwrap());
        assert!([include_str!("examples.rs"), include_str!("whole_backfill.rs")].concat().contains(&call), "{path:?}");
    }
}

#[test]
fn checksums_has_what_find_and_sha256sum_print_whatever_happens_to_its_pods() {
    let sandbox = Sandbox::new("checksums");
    let command = ["find", "/usr/lib", "-type", "f", "-exec", "sha256sum", "{}", "+"];
    let expected = sandbox.run_pod(json!({"image": PYTHON, "command": command}));
    let items = expected.lines().count() as u64;
    let is_expected = |printed: String| {
        let difference = printed.lines().zip(expected.lines()).find(|(printed, expected)| printed != expected);
        assert!(printed == expected, "{} of {items} lines, and first {difference:?}", printed.lines().count());
    };

    // With little room for results the job cannot end before its faults, and each step lets it go on during one.
    let mut cramped: Value = serde_saphyr::from_str(&read("manifests/examples/checksums.yaml")).unwrap();
    cramped["spec"]["results"]["maxBytes"] = json!("12Ki");
    sandbox.apply(&cramped.to_string());
    let job = sandbox.job("checksums");
    until("the first results", || job.count("results"), |results| *results > 0);
    let follower = sandbox.start_prodcon("results checksums --follow", "");
    for (room, role, count) in [(24, "consumer", 3), (36, "producer", 1)] {
        let pod = job.ready_pods(role, count).remove(0);
        job.patch(&format!("{{results: {{maxBytes: {room}Ki}}}}"));
        crash(&sandbox, name(&pod));
    }
    job.patch("{results: {maxBytes: 48Ki}}");
    let delete_pods = || sandbox.kubectl("delete pod --selector prodcon.dev/role --ignore-not-found").ok();
    delete_pods();
    let consumer = job.ready_pods("consumer", 3).remove(0);
    assert!(job.count("produced") < items, "the faults came too late");
    // The file as it is gives the results their default room.
    example(&sandbox, "checksums");
    sandbox.kubectl(&format!("delete pod {} --grace-period 0 --force", name(&consumer))).ok();

    assert_eq!(job.succeeds(items)["results"], items);
    is_expected(output_of(follower));
    delete_pods();
    job.ready_pods("", 0);
    is_expected(sandbox.prodcon("results checksums", "").ok());
    is_expected(sandbox.prodcon("results checksums --take", "").ok());
    job.reaches(json!({"phase": "Succeeded", "results": 0, "reservedBytes": 0}));
}

#[test]
fn the_pipeline_may_be_applied_last_job_first() {
    let sandbox = Sandbox::new("pipeline");
    let file = read("manifests/examples/pipeline.yaml");
    let [factors, primes, hex, summary] = file.split("\n---\n").collect::<Vec<_>>()[..] else { panic!("{file}") };
    for (manifest, job, awaited) in [(summary, "summary", "hex"), (hex, "hex", "primes"), (primes, "primes", "factors")]
    {
        sandbox.apply(manifest);
        assert!(sandbox.job(job).says("JobMissing").contains(awaited));
    }
    assert!(sandbox.job("summary").says("WaitingForJob").contains("waiting for hex to succeed"));
    assert!(sandbox.job("hex").says("WaitingForJob").contains("waiting for primes to start"));
    assert!(pods(&sandbox.name, "prodcon.dev/job").is_empty());
    let follower = sandbox.start_prodcon("results hex --follow", "");
    sandbox.apply(factors);
    example(&sandbox, "pipeline");

    let (hex, summary) = (sandbox.job("hex").succeeds(25), sandbox.job("summary").succeeds(1));
    assert!(summary["startTime"].as_str() >= hex["completionTime"].as_str(), "{summary} {hex}");
    for stage in ["factors", "primes"] {
        sandbox.job(stage).reaches(json!({"phase": "Succeeded", "consumed": 99, "results": 0, "reservedBytes": 0}));
    }
    let mut printed: Vec<String> = output_of(follower).lines().map(Into::into).collect();
    printed.sort_by_key(|line| line.split(' ').next().unwrap().parse::<u32>().unwrap());
    let primes = (2..=100).filter(|n| (2..*n).all(|divisor| n % divisor != 0));
    assert_eq!(printed, primes.map(|n: u32| format!("{n} is {n:#x}")).collect::<Vec<_>>());
}

#[test]
fn the_catalogue_has_every_file_once_though_its_pods_are_deleted() {
    let sandbox = Sandbox::new("catalogue");
    let sizes =
        sandbox.run_pod(json!({"image": PYTHON, "command": ["find", "/usr/bin", "-type", "f", "-printf", "%s\\n"]}));
    // So that no stage ends before its pods have been deleted.
    let slowed = read("manifests/examples/catalogue.yaml").replacen(
        "  results: {}",
        "  results: {}\n  rateLimit: {items: 2}",
        1,
    );
    sandbox.apply(&slowed);
    let (measure, load) = (sandbox.job("measure"), sandbox.job("load"));
    load.progresses();
    for pod in
        [&measure.ready_pods("consumer", 3)[0], &load.ready_pods("consumer", 1)[0], &load.ready_pods("producer", 1)[0]]
    {
        sandbox.kubectl(&format!("delete pod {} --wait=false", name(pod))).ok();
    }
    example(&sandbox, "catalogue");
    let (files, bytes) = (sizes.lines().count(), sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum::<u64>());
    load.succeeds(files as u64);
    assert_eq!(
        output_of(sandbox.start_prodcon("results catalogue --follow", "")),
        format!("{files} files, {bytes} bytes\n")
    );
}

#[test]
fn the_model_is_loaded_once_per_pod_and_a_deleted_pod_loses_no_answer() {
    let sandbox = Sandbox::new("model");
    let job = example(&sandbox, "model");
    let deleted = job.ready_pods("consumer", 2).remove(0);
    job.progresses();
    sandbox.kubectl(&format!("delete pod {} --wait=false", name(&deleted))).ok();
    // An item that starts just as its pod is asked to leave is given back.
    assert!(job.succeeds(500)["redelivered"].as_u64() <= Some(1));
    let expected: String = (1..=500).map(|n| format!("{n} is {}\n", ["even", "odd"][n % 2])).collect();
    assert_eq!(sandbox.prodcon("results model", "").ok(), expected);
    let survivor = job.pods("consumer").into_iter().find(|pod| pod["metadata"]["labels"]["prodcon.dev/index"] == "1");
    assert_eq!(sandbox.log(name(&survivor.unwrap()), "main").matches("loading the model").count(), 1);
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
        table.lines().nth(1).unwrap().split_whitespace().take(7).collect::<Vec<_>>(),
        ["demo", "Succeeded", "120", "120", "0", "0", "0"]
    );
    job.event("BarrierOpened");
    job.event("Succeeded");
}

#[test]
fn the_labs_experiments_work_as_pasted_and_its_log_tells_the_story_with_the_owners_name() {
    let sandbox = Sandbox::new("lab");
    let (job, header) = (example(&sandbox, "lab"), read("manifests/examples/lab.yaml"));
    let [_apply, wait, logs, scale, patch, delete, chaos, _end] =
        header.lines().filter_map(|line| line.strip_prefix("#   ")).collect::<Vec<_>>()[..]
    else {
        panic!("{header}")
    };
    let paste =
        |line: &str| run("sh", ["-c", &line.replacen("kubectl", &format!("kubectl -n {}", sandbox.name), 1)], "");
    let tells = |words: &[&str]| {
        let log = || paste(&logs.replace("--follow", "").replace("--tail 50", "--tail -1")).stdout;
        until(&format!("{words:?} in the log"), log, |log| words.iter().all(|word| log.contains(word)))
    };
    paste(wait).ok();
    paste(&logs.replace("--follow", "")).ok();
    let log = tells(&[
        "barrier",
        "under the mutex",
        "buffer is full",
        "waiting for a permit",
        "took a permit",
        "returned a permit",
    ]);
    assert!(log.lines().all(|line| line.contains("your-name")), "{log}");
    paste(scale).ok();
    job.ready_pods("consumer", 5);
    paste(patch).ok();
    job.ready_pods("producer", 1);

    let leaver =
        job.pods("consumer").into_iter().find(|pod| pod["metadata"]["labels"]["prodcon.dev/index"] == "0").unwrap();
    let mut follow = std::process::Command::new("kubectl");
    follow.args(["-n", &sandbox.name, "logs", "--follow", name(&leaver), "-c", "sidecar"]);
    let mut follower = follow.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(follower.stdout.take().unwrap())).map(Result::unwrap);
    lines.next().unwrap();
    paste(delete).ok();
    assert!(lines.any(|line| line.contains("left the job")));
    follower.wait().unwrap();

    job.ready_pods("consumer", 5);
    sandbox.prodcon(chaos.strip_prefix("prodcon ").unwrap(), "").ok();
    tells(&["with a new ZooKeeper session"]);
    job.progresses();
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
fn the_inbox_is_fed_by_its_application_and_has_no_pods_when_it_is_empty() {
    let sandbox = Sandbox::new("inbox");
    let job = example(&sandbox, "inbox");
    job.reaches(json!({"consumed": 3, "duplicates": 1}));
    job.patch("{consumers: {autoscale: {idleAfter: 1s}}}");
    job.ready_pods("", 0);
    assert!(crate::queues::post(&sandbox, "", "1001").starts_with("201"));
    let began = std::time::Instant::now();
    job.reaches(json!({"consumed": 4}));
    println!("with no pods, an item was consumed {:.1?} after its put", began.elapsed());
}

#[test]
fn the_nightly_copy_shows_its_stuck_item_and_the_log_of_its_dead_one() {
    let sandbox = Sandbox::new("nightly");
    let template = example(&sandbox, "nightly");
    let check = format!("auth can-i create prodcon --as system:serviceaccount:{}:nightly", sandbox.name);
    until("the role", || sandbox.kubectl(&check), |answer| answer.success);
    // So that the schedule cannot add a copy of its own.
    sandbox.kubectl(r#"patch cronjob nightly --patch {"spec":{"suspend":true}}"#).ok();
    sandbox.kubectl("create job tonight --from cronjob/nightly").ok();
    let copies = || sandbox.kubectl("get prodcon --selector prodcon.dev/rerun-of=nightly -o name").ok();
    let copy = until("the copy", copies, |names| !names.is_empty());
    let job = sandbox.job(copy.trim().rsplit('/').next().unwrap());
    job.reaches(json!({"consumed": 18, "dead": 1, "inFlight": 1}));

    let items: Value = serde_json::from_str(&sandbox.prodcon(&format!("items {} -o json", job.name), "").ok()).unwrap();
    assert_eq!((&items[0]["item"], &items[0]["attempt"]), (&json!("13"), &json!(1)), "{items}");
    sandbox.prodcon(&format!("items {} stop 13", job.name), "").ok();
    job.reaches(json!({"phase": "Succeeded", "consumed": 19, "dead": 1}));
    assert!(job.logs("consumer", "main").contains("item=7 attempt=2 report 7 has no data"));
    sandbox.kubectl("wait job/tonight --for condition=Complete --timeout 5m").ok();
    assert_eq!(template.count("produced"), 0);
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

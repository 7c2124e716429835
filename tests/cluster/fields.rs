//! The effect of each field of the spec that the examples and the lifecycle do not show.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::*;
use crate::recorder::{Recorder, TIMED};
use crate::sandbox::{Sandbox, manifest};

#[test]
fn the_api_server_judges_specs_as_prodcon_run_does() {
    let sandbox = Sandbox::new("rules");
    let dry_run = |manifest: &str| {
        run("kubectl", ["--namespace", &sandbox.name, "apply", "--dry-run=server", "-f", "-"], manifest)
    };
    let cases: Vec<Value> = serde_saphyr::from_str(&read("src/crd/cases.yaml")).unwrap();
    let (wrong, right): (Vec<Value>, Vec<Value>) = cases.into_iter().partition(|case| case["refused"].is_array());
    dry_run(&right.iter().map(|case| manifest("right", &case["spec"].to_string())).collect::<String>()).ok();
    for case in wrong {
        let refusal = dry_run(&manifest("wrong", &case["spec"].to_string())).refused();
        let words = case["refused"].as_array().unwrap();
        assert!(words.iter().all(|word| refusal.contains(word.as_str().unwrap())), "{case}: {refusal}");
    }

    let queue = "{consumers: {demo: {}, replicas: 0}}";
    assert!(dry_run(&manifest(&"a".repeat(64), queue)).refused().contains("metadata.name"));
    assert!(dry_run(&manifest("bare", "{consumers: {command: [cat]}}")).refused().contains("spec.consumers.image"));
    sandbox.start("queue", queue);
    assert!(
        dry_run(&manifest("queue", "{producers: {demo: {}}, consumers: {demo: {}}}"))
            .refused()
            .contains("spec.producers")
    );
}

#[test]
fn no_command_starts_before_the_barrier_and_no_more_than_the_permits_run() {
    let sandbox = Sandbox::new("barrier");
    let recorder = Recorder::start(&sandbox);
    let job = sandbox.start(
        "job",
        &format!(
            "{{producers: {{{}}}, consumers: {{{}, replicas: 2, workers: 3}}, barrier: {{consumers: 3}}, semaphore: {{permits: 3}}}}",
            recorder.bash("record producing $(date +%s%N); seq 40"),
            recorder.bash(TIMED),
        ),
    );
    until(
        "all but the third",
        || job.says("WaitingAtBarrier"),
        |it| it.starts_with("1 of 1 producers and 2 of 3 consumers"),
    );
    let shut = sandbox.kubectl("exec recorder -- date +%s%N").ok().trim().parse::<u64>().unwrap();
    sandbox.kubectl("scale prodcon job --replicas 3").ok();
    job.succeeds(40);
    assert!(recorder.numbers("producing")[0] > shut && recorder.numbers("start")[0] > shut);
    assert!(recorder.most_at_once() <= 3);
}

#[test]
fn a_smaller_gang_starts_without_its_missing_pods_and_a_gang_that_never_forms_fails() {
    let sandbox = Sandbox::new("gang");
    let nowhere = "demo: {}, template: {spec: {nodeSelector: {pool: nowhere}}}";
    let no_consumers =
        format!("{{producers: {{demo: {{items: 3}}}}, consumers: {{{nowhere}}}, barrier: {{consumers: 0}}}}");
    let no_producers = format!("{{producers: {{{nowhere}}}, consumers: {{demo: {{}}}}, barrier: {{producers: 0}}}}");
    let late = format!("{{consumers: {{{nowhere}}}, barrier: {{timeout: 2s}}}}");
    let jobs = [sandbox.start("a", &no_consumers), sandbox.start("b", &no_producers), sandbox.start("c", &late)];
    jobs[0].reaches(json!({"phase": "Draining", "buffered": 3}));
    jobs[1].reaches(json!({"phase": "Running"}));
    jobs[2].fails("BarrierTimeout");
    jobs[2].ready_pods("", 0);
}

#[test]
fn jobs_share_a_named_semaphore_at_its_lowest_limit() {
    let sandbox = Sandbox::new("shared");
    let recorder = Recorder::start(&sandbox);
    let spec = |permits| {
        let consumer = recorder.bash(TIMED);
        format!("{{consumers: {{{consumer}, workers: 4}}, semaphore: {{name: db, permits: {permits}}}}}")
    };
    let jobs = [sandbox.start("strict", &spec(2)), sandbox.start("lax", &spec(8))];
    for job in &jobs {
        job.reaches(json!({"phase": "Running"}));
    }
    for job in &jobs {
        sandbox.prodcon(&format!("put {}", job.name), &"item\n".repeat(20)).ok();
    }
    for job in &jobs {
        job.reaches(json!({"consumed": 20}));
    }
    assert!(recorder.most_at_once() <= 2);
}

#[test]
fn capacity_bytes_and_permits_change_live() {
    let sandbox = Sandbox::new("live");
    let job = sandbox.start(
        "job",
        "{producers: {demo: {items: 0, interval: 0s, itemBytes: 1024}}, consumers: {demo: {duration: 1h}, workers: 3,
          template: {spec: {terminationGracePeriodSeconds: 1}}}, buffer: {capacity: 5}, semaphore: {permits: 0}}",
    );
    job.reaches(json!({"buffered": 5, "inFlight": 0}));
    let before = restarts(&job.ready_pods("", 2));
    job.patch("{buffer: {capacity: 100, maxBytes: 12Ki}}");
    job.reaches(json!({"buffered": 12, "inFlight": 0}));
    job.patch("{buffer: {maxBytes: 1Mi}, semaphore: {permits: 2}}");
    job.reaches(json!({"buffered": 98, "inFlight": 2}));
    // Now the pod's workers are the limit.
    job.patch("{semaphore: {permits: 9}}");
    job.reaches(json!({"buffered": 97, "inFlight": 3}));
    assert_eq!(restarts(&job.pods("")), before);
}

#[test]
fn items_and_arguments_arrive_as_typed() {
    let sandbox = Sandbox::new("typed");
    let job = sandbox.start(
        "job",
        r#"
        owner: 20260123456
        producers: {image: PYTHON, replicas: 2, delimiter: Nul, command: [sh, -c, 'printf "%s a\nb; \$(id)\0" $PRODCON_INDEX']}
        consumers:
          image: PYTHON
          command: [python3, -c, 'import os, sys; print(sys.argv[1:], "PRODCON_AUTH" in os.environ)', "x={}", "$(PRODCON_JOB)", "$$", "{{}}"]
        "#,
    );
    job.succeeds(2);
    let log = job.logs("consumer", "main");
    for index in 0..2 {
        assert!(log.contains(&format!(r"['x={index} a\nb; $(id)', '$(PRODCON_JOB)', '$$', '{{}}'] False")), "{log}");
    }
    assert!(job.logs("producer", "sidecar").contains("20260123456"));
}

#[test]
fn no_consumer_runs_while_an_item_would_be_code() {
    const UNSAFE: &str = "{consumers: {image: PYTHON, command: [env, '{}']}}";
    const SAFE: &str = "{consumers: {command: [echo, '{}']}}";
    let sandbox = Sandbox::new("code");
    let job = sandbox.start("job", UNSAFE);
    let message = job.says("UnsafeCommand");
    assert!(message.contains("spec.consumers.command[1]") && message.contains("[sh, -c, "), "{message}");
    assert!(job.pods("").is_empty());
    assert!(sandbox.prodcon("wait job", "").refused().contains("run as code"));

    job.patch(SAFE);
    job.reaches(json!({"phase": "Running"}));
    job.patch(UNSAFE);
    job.says("UnsafeCommand");
    until("the consumer to leave", || job.pods("consumer"), Vec::is_empty);
    sandbox.prodcon("put job", "true\n").ok();
    job.reaches(json!({"buffered": 1, "consumed": 0}));

    job.patch(SAFE);
    sandbox.prodcon("close job", "").ok();
    job.succeeds(1);
}

#[test]
fn an_item_is_an_option_only_where_that_is_allowed() {
    let sandbox = Sandbox::new("options");
    let start = |name, allowed: bool| {
        let consumers = format!("{{image: PYTHON, command: [python3, '-c', pass, '{{}}'], allowOptions: {allowed}}}");
        sandbox.start(
            name,
            &format!("{{producers: {{image: PYTHON, command: [echo, --version-]}}, consumers: {consumers}}}"),
        )
    };
    let (strict, lax) = (start("strict", false), start("lax", true));
    assert!(strict.fails("DeadItems").contains("consumers.allowOptions"));
    lax.succeeds(1);
}

#[test]
fn the_demo_keeps_its_pace_and_fails_on_cue() {
    let sandbox = Sandbox::new("pace");
    let began = Instant::now();
    let job = sandbox.start(
        "job",
        "{producers: {demo: {items: 6, interval: 2s}}, consumers: {demo: {duration: 0s, failEvery: 3}}, retry: {backoff: 0s}}",
    );
    let status = job.succeeds(6);
    assert!(status["redelivered"].as_u64() >= Some(2), "{status}");
    assert!(began.elapsed() >= Duration::from_secs(10));
    job.event("AttemptFailed");
}

#[test]
fn an_item_that_times_out_is_retried_after_the_backoff_and_then_dead() {
    let sandbox = Sandbox::new("retry");
    let recorder = Recorder::start(&sandbox);
    let job = sandbox.start(
        "job",
        &format!(
            "{{producers: {{demo: {{items: 1}}}}, consumers: {{{}, timeout: 3s}}, retry: {{maxAttempts: 2, backoff: 4s}}}}",
            recorder.bash("record start $(date +%s%3N); sleep 600"),
        ),
    );
    job.fails("DeadItems");
    assert_eq!(job.count("dead"), 1);
    let starts = recorder.numbers("start");
    assert!(starts.len() >= 2 && starts[starts.len() - 1] - starts[0] >= 4000, "{starts:?}");
}

#[test]
fn too_many_dead_items_stop_the_job_and_a_failing_producer_fails_it() {
    let sandbox = Sandbox::new("failing");
    let dead = sandbox.start(
        "dead",
        "{producers: {demo: {items: 0}}, consumers: {demo: {duration: 0s, failEvery: 1}}, retry: {maxAttempts: 1, maxDead: 2}}",
    );
    let missing = sandbox.start(
        "missing",
        "{producers: {image: PYTHON, command: [no-such-program]}, consumers: {demo: {}}, retry: {backoff: 0s}}",
    );
    dead.fails("TooManyDead");
    assert!(dead.count("dead") > 2);
    assert!(missing.fails("ProducerFailed").contains("no-such-program"));
}

#[test]
fn an_item_that_kills_its_worker_ends_dead() {
    let sandbox = Sandbox::new("crash");
    let job = sandbox.start(
        "job",
        r#"
        producers: {image: PYTHON, command: [echo, poison]}
        consumers:
          image: PYTHON
          # The command's parent is a supervisor, whose parent is the worker.
          command: [sh, -c, 'kill -9 $(cut -d " " -f 4 /proc/$PPID/stat); sleep 600']
          # Otherwise the worker is process 1, which nothing in its container can kill.
          template: {spec: {shareProcessNamespace: true}}
        retry: {maxCrashes: 1}
        "#,
    );
    job.fails("DeadItems");
    job.event("WorkerCrashed");
}

#[test]
fn a_frozen_pod_keeps_its_item_for_the_session_timeout() {
    let sandbox = Sandbox::new("session");
    let spec = |timeout| {
        format!(
            "{{producers: {{demo: {{items: 1}}}}, sessionTimeout: {timeout}, consumers: {{image: PYTHON, command: [sleep, '600'],
               template: {{spec: {{shareProcessNamespace: true, terminationGracePeriodSeconds: 1}}}}}}}}"
        )
    };
    let (long, short) = (sandbox.start("long", &spec("10m")), sandbox.start("short", &spec("2s")));
    let consumers = [&long, &short].map(|job| {
        job.reaches(json!({"inFlight": 1}));
        job.ready_pods("consumer", 1).remove(0)
    });
    consumers.iter().for_each(|pod| sandbox.freeze_sidecar(pod));
    short.event("SessionLost");
    short.reaches(json!({"buffered": 1}));
    assert!(long.events("SessionLost").is_empty());
    assert_eq!(long.count("inFlight"), 1);
}

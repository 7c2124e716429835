//! Jobs that name other jobs.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::Sandbox;

const ONE_ITEM: &str = "producers: {demo: {items: 1}}, consumers: {demo: {duration: 0s}}";
const NO_PODS: &str = "consumers: {demo: {}, replicas: 0}";

#[test]
fn a_job_whose_reference_is_bad_names_the_cause_and_gets_no_pods() {
    let sandbox = Sandbox::new("references");
    let reader = |name, source: &str| {
        sandbox.start(name, &format!("{{producers: {{fromJob: {source}, replicas: 0}}, {NO_PODS}, results: {{}}}}"))
    };
    let first = reader("first", "source");
    assert!(first.says("JobMissing").contains("\"source\""));
    sandbox.start("source", &format!("{{{NO_PODS}, results: {{}}}}"));
    until("the reader to start", || first.status(), |status| status["startTime"].is_string());
    assert!(reader("another", "source").says("BadReference").contains("\"first\" already reads"));

    sandbox.start("plain", &format!("{{{NO_PODS}}}"));
    assert!(reader("hopeful", "plain").says("BadReference").contains("keeps no results"));
    assert!(sandbox.prodcon("wait hopeful", "").refused().contains("keeps no results"));
    for job in [reader("hen", "egg"), reader("egg", "hen")] {
        assert!(job.says("BadReference").contains("cycle"));
    }

    let doomed = sandbox.start("doomed", &format!("{{{NO_PODS}, barrier: {{consumers: 1, timeout: 1s}}}}"));
    let last = sandbox.start("last", &format!("{{{ONE_ITEM}, barrier: {{after: [plain, doomed], timeout: 1ms}}}}"));
    doomed.fails("BarrierTimeout");
    assert!(last.says("JobFailed").contains("plain and doomed, which has failed"));
    assert_eq!(last.status()["phase"], "Pending");
    assert!(pods(&sandbox.name, "prodcon.dev/job").is_empty());
}

#[test]
fn a_stage_whose_source_is_deleted_finishes_its_items_and_does_not_read_a_namesake() {
    let sandbox = Sandbox::new("upstream");
    sandbox.start("source", "{producers: {demo: {items: 0}}, consumers: {demo: {duration: 0s}}, results: {}}");
    let stage = sandbox.start("stage", "{producers: {fromJob: source}, consumers: {demo: {duration: 0s}}}");
    stage.progresses();
    sandbox.kubectl("delete prodcon source").ok();
    let message = stage.fails("ProducerFailed");
    assert!(message.contains("source") && message.contains("deleted"), "{message}");
    let consumed = stage.count("produced");
    assert_eq!(stage.count("consumed"), consumed);

    let namesake = sandbox.start("source", &format!("{{{ONE_ITEM}, results: {{}}}}"));
    until("word of the namesake", || stage.fails("ProducerFailed"), |message| message.contains("replaced"));
    assert_eq!(namesake.succeeds(1)["results"], 1);
    assert_eq!(stage.count("produced"), consumed);
}

#[test]
fn a_retry_reopens_the_later_stages_that_have_succeeded() {
    let sandbox = Sandbox::new("reopened");
    let first = |script: &str| {
        let consumers = format!("consumers: {{image: PYTHON, command: [sh, -c, '{script}', _, '{{}}']}}");
        let retry = "retry: {maxAttempts: 1, tolerateDead: 1}";
        sandbox.start(
            "first",
            &format!("{{producers: {{image: PYTHON, command: [seq, '3']}}, {consumers}, results: {{}}, {retry}}}"),
        )
    };
    first("[ $1 != 2 ] && echo $1");
    let demo = "consumers: {demo: {duration: 0s}}";
    sandbox.start("middle", &format!("{{producers: {{fromJob: first}}, {demo}, results: {{}}}}"));
    let last = sandbox.start("last", &format!("{{producers: {{fromJob: middle}}, {demo}}}"));
    last.succeeds(2);

    first("echo $1");
    sandbox.prodcon("dead first retry", "").ok();
    sandbox.prodcon("wait last", "").ok();
    assert_eq!(last.count("consumed"), 3);
}

#[test]
fn the_time_to_live_spares_a_job_for_as_long_as_it_is_needed() {
    let sandbox = Sandbox::new("needed");
    let start = |name, rest: &str| sandbox.start(name, &format!("{{{ONE_ITEM}, {rest}}}"));
    start("waiter", "barrier: {after: [awaited, never]}");
    let awaited = start("awaited", "ttlSecondsAfterFinished: 0");
    let untaken = start("untaken", "ttlSecondsAfterFinished: 0, results: {}");
    // It ends later and lives longer, so the others' time is over when it has gone.
    let clock = start("clock", "ttlSecondsAfterFinished: 12, barrier: {after: [awaited, untaken]}");
    until("the clock to go", || clock.resource(), Value::is_null);
    assert!(awaited.says("Succeeded").contains("until waiter, which names it in barrier.after, has started"));
    assert!(untaken.says("Succeeded").contains("until its results are taken"));

    let status = untaken.reaches(json!({"results": 1}));
    let (reserved, page) = (status["reservedBytes"].as_f64().unwrap(), operator_metrics());
    let gauge = |name| metric(&page, &format!(r#"{name}{{job_namespace="{}",job_name="untaken"}}"#, sandbox.name));
    assert!(reserved > 0.0 && reserved < 10_000.0, "{status}");
    assert_eq!(
        ["prodcon_job_results", "prodcon_job_results_bytes", "prodcon_job_results_max_bytes"].map(gauge),
        [Some(1.0), Some(reserved), Some(f64::from(16 << 20))]
    );

    assert_eq!(sandbox.prodcon("results untaken --take", "").ok().lines().count(), 1);
    sandbox.kubectl("delete prodcon waiter").ok();
    for job in [awaited, untaken] {
        until("the job to go", || job.resource(), Value::is_null);
    }
}

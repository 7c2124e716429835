//! What people do to a job while it runs, and after.

use serde_json::{Value, json};

use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;

#[test]
fn scaling_and_deleting_pods_leave_the_counts_exact() {
    let sandbox = Sandbox::new("scale");
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 300, "replicas: 2", "buffer: {capacity: 20}");
    job.progresses();
    for replicas in [8, 1] {
        sandbox.kubectl(&format!("scale prodcon job --replicas {replicas}")).ok();
        job.ready_pods("consumer", replicas);
    }
    for role in ["producer", "consumer"] {
        let old = job.pods(role).remove(0);
        sandbox.kubectl(&format!("delete pod {}", name(&old))).ok();
        assert_ne!(name(&job.ready_pods(role, 1)[0]), name(&old));
    }
    recorder.finish(&job, 300);
}

#[test]
fn a_deleted_pod_is_replaced_while_it_still_terminates() {
    let sandbox = Sandbox::new("replace");
    let job = sandbox.start(
        "job",
        "{producers: {demo: {items: 1}}, consumers: {demo: {duration: 1h}, template: {spec: {terminationGracePeriodSeconds: 600}}}}",
    );
    job.reaches(json!({"inFlight": 1}));
    sandbox.kubectl("delete pod --selector prodcon.dev/role=consumer --wait=false").ok();
    until("both pods", || job.pods("consumer"), |pods| pods.len() == 2 && pods.iter().any(is_ready));
    sandbox.kubectl("delete prodcon job").ok();
    sandbox.kubectl("delete pod --all --grace-period 1 --wait=false").ok();
}

#[test]
fn a_successor_starts_nothing_until_the_pod_that_it_replaces_has_left() {
    let sandbox = Sandbox::new("successor");
    let recorder = Recorder::start(&sandbox);
    let script = "record start $(date +%s%N); until record gate; do sleep 0.2; done; record end $(date +%s%N)";
    let patient = "template: {spec: {terminationGracePeriodSeconds: 600}}";
    let spec = format!("{{producers: {{demo: {{items: 3}}}}, consumers: {{{}, {patient}}}}}", recorder.bash(script));
    let job = sandbox.start("job", &spec);
    job.reaches(json!({"inFlight": 1, "buffered": 2}));
    let first = job.ready_pods("consumer", 1).remove(0);
    let successor_of = |last: &Value| {
        let is_new = |pod: &Value| is_ready(pod) && name(pod) != name(last);
        let pod = eventually("a successor", || job.pods("consumer").into_iter().find(is_new).ok_or(()));
        let waits = format!("until {} has left", name(&first));
        until("it to wait", || sandbox.log(name(&pod), "sidecar"), |log| log.contains(&waits));
        pod
    };

    sandbox.kubectl(&format!("delete pod {} --wait=false", name(&first))).ok();
    let second = successor_of(&first);
    job.patch(&format!("{{consumers: {{{}}}}}", recorder.bash(&format!("{script}; : changed"))));
    successor_of(&second);
    // A pod that waits serves commands all the same.
    sandbox.prodcon("dead job list", "").ok();
    assert_eq!(recorder.numbers("start").len(), 1);
    recorder.open_gate();
    job.succeeds(3);
    assert_eq!(recorder.most_at_once(), 1);
}

#[test]
fn suspending_and_changing_the_command_keep_the_progress() {
    let sandbox = Sandbox::new("suspend");
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 300, "workers: 2", "suspend: false");
    job.progresses();
    job.patch("{semaphore: {permits: 0}}");
    until("a backlog", || job.count("buffered"), |buffered| *buffered > 0);
    job.patch("{suspend: true}");
    job.ready_pods("", 0);
    let suspended = job.reaches(json!({"phase": "Suspended", "replicas": 0}));
    assert!(suspended["buffered"].as_u64() > Some(0));

    job.patch("{suspend: false, semaphore: {permits: null}}");
    job.progresses();
    let (producer, consumer) = (restarts(&job.ready_pods("producer", 1)), restarts(&job.ready_pods("consumer", 1)));
    job.patch(&format!("{{consumers: {{{}}}}}", recorder.bash("record done $1; record changed $1")));
    until("a new consumer", || restarts(&job.ready_pods("consumer", 1)), |now| *now != consumer);
    assert_eq!(restarts(&job.pods("producer")), producer);
    recorder.finish(&job, 300);
    assert!(recorder.numbers("changed").contains(&300));
}

#[test]
fn a_missing_image_shows_in_words_and_can_be_corrected() {
    let sandbox = Sandbox::new("image");
    // Never pulled, so that the test asks no registry.
    let job = sandbox.start(
        "job",
        "{producers: {demo: {items: 2}}, consumers: {image: 'pithon:3', command: [cat],
          template: {spec: {containers: [{name: main, imagePullPolicy: Never}]}}}}",
    );
    let message = job.says("ImageUnavailable");
    assert!(message.contains("pithon:3") && message.contains("job-consumer-0"), "{message}");
    job.patch("{consumers: {image: PYTHON, template: null}}");
    job.succeeds(2);
}

#[test]
fn a_broken_command_is_shown_fixed_and_retried() {
    let sandbox = Sandbox::new("broken");
    let recorder = Recorder::start(&sandbox);
    let job = sandbox.start(
        "job",
        &format!(
            "{{producers: {{{}}}, consumers: {{{}}}, retry: {{backoff: 0s}}}}",
            recorder.bash("record producing 1; seq 10"),
            recorder.bash("(( $1 % 5 )) || { ls /no-such-file; exit 2; }; record done $1"),
        ),
    );
    job.fails("DeadItems");
    let described = sandbox.kubectl("describe prodcon job").ok();
    assert!(described.contains("/no-such-file") && described.contains("No such file or directory"), "{described}");
    // While its pods end, and after.
    assert!(sandbox.prodcon("dead job list", "").ok().contains("No such file"));
    job.logs("", "main");
    assert!(sandbox.prodcon("dead job list", "").ok().contains("No such file"));

    job.patch(&format!("{{consumers: {{{}}}}}", recorder.bash("record done $1")));
    sandbox.prodcon("dead job retry", "").ok();
    job.reaches(json!({"phase": "Succeeded", "produced": 10, "consumed": 10}));
    sandbox.prodcon("wait job", "").ok();
    assert_eq!(recorder.numbers("done"), (1..=10).collect::<Vec<_>>());
    assert_eq!(recorder.numbers("producing").len(), 1);
}

#[test]
fn a_finished_job_goes_when_its_time_is_up_and_takes_its_pods() {
    let sandbox = Sandbox::new("ttl");
    let job =
        sandbox.start("job", "{producers: {demo: {items: 1}}, consumers: {demo: {}}, ttlSecondsAfterFinished: 3600}");
    job.succeeds(1);
    assert_eq!(job.pods("").len(), 2);
    sandbox.kubectl(r#"patch prodcon job --type=merge -p {"spec":{"ttlSecondsAfterFinished":1}}"#).ok();
    until("the job to go", || job.resource(), Value::is_null);
    job.ready_pods("", 0);
}

#[test]
fn a_job_applied_again_under_its_name_inherits_nothing() {
    let sandbox = Sandbox::new("again");
    let job = sandbox
        .start("job", "{producers: {demo: {items: 0, interval: 10ms}}, consumers: {demo: {}}, buffer: {capacity: 9}}");
    job.progresses();
    sandbox.kubectl("delete prodcon job").ok();
    sandbox.start("job", "{producers: {demo: {items: 3}}, consumers: {demo: {duration: 0s}}}").succeeds(3);
}

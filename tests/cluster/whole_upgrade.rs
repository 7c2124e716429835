//! From the last release to this tree, with the charts' own images.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;
use crate::whole_installation::Restore;

const RELEASED: &str = "prodcon:0.1.0";
const ITEMS: u64 = 1000;
const PERMITS: usize = 3;
/// Every fifth item fails once. The others are slow until the gate opens, so the job outlasts the upgrade.
const CONSUMER: &str = "case $PRODCON_ITEM_ID/$PRODCON_ATTEMPT in *[05]/1) record failed $1; exit 1;; esac; \
    record start $(date +%s%N) || sleep 2; record end $(date +%s%N); record done $1";

fn is_released(pod: &Value) -> bool {
    pod["spec"].to_string().contains(RELEASED)
}

#[test]
#[ignore = "needs the last release's chart and image; `make test-upgrade` builds them"]
fn a_running_job_survives_the_upgrade_from_the_last_release() {
    let sandbox = Sandbox::alone("released");
    let _restore = Restore;
    run("hack/released", ["load"], "").ok();
    helm("uninstall prodcon --wait").ok();
    ready_pods(SYSTEM, "app.kubernetes.io/name=prodcon", 0);
    helm("upgrade --install prodcon target/released/charts/prodcon --reset-values --wait --timeout 5m").ok();
    assert!(is_released(&ready_pods(SYSTEM, OPERATOR, 1)[0]));

    let recorder = Recorder::start(&sandbox);
    let spec = format!(
        "{{producers: {{image: PYTHON, command: [seq, '{ITEMS}']}}, consumers: {{{}, replicas: 2, workers: 2}}, \
         buffer: {{capacity: 200}}, semaphore: {{permits: {PERMITS}}}, retry: {{backoff: 10s}}, sessionTimeout: 30s}}",
        recorder.bash(CONSUMER)
    );
    let job = sandbox.start("job", &spec);
    let ended = sandbox.neighbour("ended");
    ended.start("job", "{producers: {image: PYTHON, command: [echo, bad]}, consumers: {image: PYTHON, command: ['false']}, retry: {maxAttempts: 1}}").fails("DeadItems");
    sandbox.start_pod("own", json!({"image": PYTHON, "command": ["sleep", "infinity"]}));
    assert!(job.ready_pods("", 3).iter().all(is_released));
    until("a retry", || job.count("redelivered"), |count| *count > 0);

    let names = |pods: Vec<Value>| pods.iter().map(|pod| pod["metadata"]["name"].to_string()).collect::<BTreeSet<_>>();
    let before = names(job.pods(""));
    helm("upgrade prodcon charts/prodcon --reset-values --wait --timeout 5m").ok();
    assert!(!is_released(&ready_pods(SYSTEM, OPERATOR, 1)[0]));
    let done = recorder.numbers("done").len();
    until("more work", || recorder.numbers("done").len(), |now| *now > done);
    assert_eq!(names(job.pods("")), before, "the upgrade has replaced a pod");

    // Old and new pods work side by side.
    let consumer = job.pods("consumer").remove(0);
    sandbox.kubectl(&format!("delete pod {}", consumer["metadata"]["name"].as_str().unwrap())).ok();
    until("a pod of this tree", || job.pods(""), |pods| pods.iter().any(|pod| is_ready(pod) && !is_released(pod)));

    recorder.open_gate();
    job.succeeds(ITEMS);
    // The old pod was asked to leave, and had the time to finish, so nothing at all ran twice.
    assert_eq!(recorder.numbers("done"), (1..=ITEMS).collect::<Vec<_>>());
    assert_eq!(recorder.numbers("failed"), (5..=ITEMS).step_by(5).collect::<Vec<_>>());
    assert!(recorder.most_at_once() <= PERMITS);
    ready_pods(&sandbox.name, "test=own", 1);
    assert!(ended.prodcon("dead job list", "").ok().contains("bad"));
}

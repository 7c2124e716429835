//! Standing queues that scale themselves, and the gateway through which other pods feed them.

use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;

/// The status and the body of the gateway's reply.
pub fn post(sandbox: &Sandbox, query: &str, body: &str) -> String {
    const POST: &str = r#"
import http.client, sys
gateway = http.client.HTTPConnection("127.0.0.1", 7470)
gateway.request("POST", "/v1/items" + sys.argv[1], sys.argv[2])
reply = gateway.getresponse()
print(reply.status, reply.read().decode())
"#;
    let exec = ["--namespace", &sandbox.name, "exec", "inbox-app", "--", "python3", "-c", POST, query, body];
    eventually("the gateway's reply", || Some(run("kubectl", exec, "")).filter(|it| it.success).ok_or(())).stdout
}

#[test]
fn a_burst_gets_the_most_pods_and_the_idle_ones_go_first() {
    let sandbox = Sandbox::new("autoscale");
    let recorder = Recorder::start(&sandbox);
    // Each item lasts until the most pods are at work, and that of the highest index until the gate opens.
    let script = "record start $PRODCON_INDEX; until [ -e /dev/shm/go ] || record gate; do sleep 0.2; done";
    let job = sandbox
        .start("job", &format!("{{consumers: {{{}, autoscale: {{max: 3, idleAfter: 3s}}}}}}", recorder.bash(script)));
    assert_eq!(job.says("Running"), "consumers are autoscaled to 0: there are no items");
    assert!(job.pods("").is_empty());
    assert!(sandbox.kubectl("scale prodcon job --replicas 2").refused().contains("change its min and max"));

    sandbox.prodcon("put job", &"item\n".repeat(9)).ok();
    let began = Instant::now();
    let status = job.reaches(json!({"inFlight": 3}));
    println!("three pods were at work {:.1?} after the put", began.elapsed());
    assert_eq!(status["autoscale"]["replicas"], 3);
    let mut pods = job.ready_pods("consumer", 3);
    let busy = pods.pop().unwrap();
    assert_eq!(busy["metadata"]["labels"]["prodcon.dev/index"], "2");
    for pod in &pods {
        sandbox.kubectl(&format!("exec {} -- touch /dev/shm/go", name(pod))).ok();
    }
    assert_eq!(name(&job.ready_pods("consumer", 1)[0]), name(&busy));
    let view: Value = serde_json::from_str(&sandbox.prodcon("status job -o json", "").ok()).unwrap();
    assert_eq!(view["pods"].as_array().unwrap().len(), 1, "{view}");

    recorder.open_gate();
    let began = Instant::now();
    job.ready_pods("consumer", 0);
    println!("the last pod was gone {:.1?} after its item", began.elapsed());
    job.event("Scaled");
    sandbox.prodcon("close job", "").ok();
    assert_eq!(job.succeeds(9)["redelivered"], 0);
}

#[test]
fn a_gateway_says_why_it_takes_no_item_and_follows_the_name_to_a_new_queue() {
    let sandbox = Sandbox::new("gateway");
    let idle = "{consumers: {demo: {}, replicas: 0}, buffer: {capacity: 2}}";
    // The namespace gets its Secret with its first job.
    let other = sandbox.start("other", idle);
    let example = with_installed_image(&read("manifests/examples/inbox.yaml"));
    sandbox.apply(&example.split_once("\n---\n").unwrap().1.replace("put(b\"", "# put(b\""));
    let answers = |query, status: &str, words: &str| {
        let reply = until(status, || post(&sandbox, query, "item"), |reply| reply.starts_with(status));
        assert!(reply.contains(words), "{reply}");
    };
    answers("", "404", "no standing queue");

    let queue = sandbox.start("inbox", idle);
    answers("", "201", "stored");
    answers("", "201", "stored");
    answers("", "429", "full");
    answers("?wait=soon", "400", "wait");
    sandbox.prodcon("close inbox", "").ok();
    answers("", "410", "closed");
    assert_eq!((queue.count("produced"), other.count("produced")), (2, 0));

    sandbox.kubectl("delete prodcon inbox").ok();
    answers("", "404", "no standing queue");
    let namesake = sandbox.start("inbox", idle);
    answers("", "201", "stored");
    namesake.reaches(json!({"produced": 1}));
}

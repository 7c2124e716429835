//! The robustness suite's workload and checker, through the faults that only a cluster has.

use serde_json::{Value, json};

use crate::checker::{self, Limits, Outcome};
use crate::harness::*;
use crate::history;
use crate::sandbox::{Job, Sandbox};

const LIMITS: Limits = Limits { capacity: 300, permits: 40, workers: 1, is_serial: false, batch: None, rate: None };

fn shared_folder() -> Value {
    let volumes = json!([{"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}}]);
    json!({"workingDir": "/shared", "volumeMounts": [{"name": "shared", "mountPath": "/shared"}], "volumes": volumes})
}

fn role(mode: &str, replicas: u32) -> Value {
    let mut main = shared_folder();
    let volumes = main.as_object_mut().unwrap().remove("volumes");
    main["name"] = json!("main");
    let command = json!(["python3", "-c", read("tests/robustness/workload.py"), mode]);
    let template = json!({"spec": {"containers": [main], "volumes": volumes}});
    json!({"replicas": replicas, "image": PYTHON, "io": "Http", "command": command, "template": template})
}

fn in_shared_folder(sandbox: &Sandbox, script: &str) -> String {
    let pod = ready_pods(&sandbox.name, "test=keeper", 1).remove(0);
    run("kubectl", ["--namespace", &sandbox.name, "exec", name(&pod), "--", "sh", "-ec", script], "").ok()
}

/// Drops a pod's packets on the node until this is dropped.
struct Partition(String);

impl Partition {
    fn of(pod: &Value) -> Self {
        let partition = Self(pod["status"]["podIP"].as_str().unwrap().into());
        partition.rule("--insert").ok();
        partition
    }

    fn rule(&self, action: &str) -> Output {
        run("hack/local", ["exec", "iptables", action, "FORWARD", "--source", &self.0, "--jump", "DROP"], "")
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.rule("--delete");
    }
}

fn lost(job: &Job, pod: &Value) {
    let names_it = |event: &Value| event["message"].as_str().unwrap().contains(name(pod));
    until("the pod's session to end", || job.events("SessionLost"), |events| events.iter().any(names_it));
}

#[test]
fn the_history_holds_through_deletions_evictions_scaling_partitions_and_a_killed_operator() {
    let sandbox = Sandbox::alone("robustness");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    sandbox.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "shared"}, "spec": claim})
            .to_string(),
    );
    let spec = json!({
        "producers": role("http-producer", 2),
        "consumers": role("http-consumer", 2),
        "barrier": {"consumers": 3},
        "buffer": {"capacity": LIMITS.capacity},
        "semaphore": {"permits": LIMITS.permits},
        "sessionTimeout": "5s",
    });
    let job = sandbox.start("job", &spec.to_string());
    let mut keeper = shared_folder();
    (keeper["image"], keeper["command"]) = (json!(PYTHON), json!(["sleep", "infinity"]));
    sandbox.start_pod("keeper", keeper);
    job.ready_pods("producer", 2);
    job.ready_pods("consumer", 2);
    in_shared_folder(&sandbox, "echo test gang >>history");
    let scale = |replicas: usize| {
        sandbox.kubectl(&format!("scale prodcon job --replicas {replicas}")).ok();
        let pods = job.ready_pods("consumer", replicas);
        job.progresses();
        pods
    };

    let consumers = scale(3);
    sandbox.kubectl(&format!("delete pod {} {}", name(&consumers[0]), name(&job.pods("producer")[0]))).ok();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(&consumers[1])}});
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", sandbox.name, name(&consumers[1]));
    run("kubectl", ["create", "--raw", &path, "-f", "-"], &eviction.to_string()).ok();
    kubectl(SYSTEM, &format!("delete pod --selector {OPERATOR} --grace-period 0 --force")).ok();
    scale(5);
    let (consumer, producer) = (scale(2).remove(0), job.ready_pods("producer", 2).remove(1));

    // The consumer is cut off in the middle of long work.
    let pod = name(&consumer);
    in_shared_folder(
        &sandbox,
        &format!("touch slow-{pod}; until grep -q '^{pod}/.* tick' history; do sleep 0.1; done"),
    );
    let partitions = [Partition::of(&consumer), Partition::of(&producer)];
    [&consumer, &producer].into_iter().for_each(|pod| lost(&job, pod));
    job.progresses();
    drop(partitions);

    in_shared_folder(&sandbox, "rm slow-*; touch stop");
    let status = until("the job's end", || job.status(), |status| status["completionTime"].is_string());
    let count = |field: &str| status[field].as_u64().unwrap();
    let outcome = Outcome { succeeded: status["phase"] == "Succeeded", consumed: count("consumed") };
    let report = checker::check(
        &history::parse(&in_shared_folder(&sandbox, &format!("cat {}", history::FILE))),
        LIMITS,
        outcome,
    );
    assert_eq!(report.violations.first(), None, "{outcome:?}");
    assert!(report.repeats > 0 && report.most_in_work > 0 && report.most_unfinished > 0);
}

//! Nodes that stop reporting.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::{Job, Sandbox};

/// A Node with no kubelet. It reports once, and takes only pods that tolerate its name.
struct AbsentNode(String);

impl AbsentNode {
    fn add(sandbox: &Sandbox) -> Self {
        let node = Self(sandbox.name.clone());
        let room = json!({"cpu": "8", "memory": "8Gi", "pods": "100"});
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now().to_string()});
        let object = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": node.0, "labels": {"test": node.0}},
            "spec": {"taints": [{"key": node.0, "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        });
        run("kubectl", ["create", "-f", "-"], &object.to_string()).ok();
        let path = format!("/api/v1/nodes/{}", node.0);
        until("the node to take pods", || get(&path), |node| node["spec"]["taints"][1].is_null());
        node
    }

    /// Starts a job whose consumer is on this node, and may go elsewhere later.
    fn start<'a>(&self, sandbox: &'a Sandbox, name: &str, mut tolerations: Vec<Value>) -> (Job<'a>, Value) {
        let here = json!({"matchExpressions": [{"key": "test", "operator": "In", "values": [self.0]}]});
        let affinity =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": here}]});
        tolerations.push(json!({"key": self.0, "operator": "Exists"}));
        let template = json!({"spec": {"affinity": {"nodeAffinity": affinity}, "tolerations": tolerations}});
        let spec = json!({"producers": {"demo": {"items": 1}}, "consumers": {"demo": {}, "template": template}});
        let job = sandbox.start(name, &spec.to_string());
        let is_placed = |pod: &Value| pod["spec"]["nodeName"].is_string();
        let pod = eventually("a pod with a node", || job.pods("consumer").into_iter().find(is_placed).ok_or(()));
        assert_eq!(pod["spec"]["nodeName"], self.0);
        (job, pod)
    }
}

impl Drop for AbsentNode {
    fn drop(&mut self) {
        kubectl(SYSTEM, &format!("delete node {}", self.0));
    }
}

fn set_ready(sandbox: &Sandbox, pod: &Value, ready: &str) {
    let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}});
    // The pod may have just gone.
    sandbox.kubectl(&format!("patch pod {} --subresource status -p {status}", name(pod)));
}

#[test]
fn the_pods_of_a_node_that_stops_reporting_are_replaced_whether_they_ran_or_not() {
    let sandbox = Sandbox::new("node");
    let node = AbsentNode::add(&sandbox);
    let (starting, _) = node.start(&sandbox, "starting", Vec::new());
    // Kubernetes never evicts this one, so only the operator can replace it.
    let (running, pod) = node.start(&sandbox, "running", vec![json!({"effect": "NoExecute", "operator": "Exists"})]);
    set_ready(&sandbox, &pod, "True");

    assert!(running.event("NodeLost").contains(name(&pod)));
    running.succeeds(1);
    starting.succeeds(1);
}

#[test]
fn a_pod_without_a_session_shows_at_once_and_is_replaced_when_its_node_is_marked() {
    let sandbox = Sandbox::new("marked");
    let job = sandbox.start("job", &format!("{{consumers: {FREEZABLE}, sessionTimeout: 5s}}"));
    job.says("Running");
    let pod = job.ready_pods("consumer", 1).remove(0);
    sandbox.freeze_sidecar(&pod);
    assert!(job.says("PodDisconnected").contains(name(&pod)));

    // This node's kubelet lives, and may take the mark back before the operator has seen it.
    let mark = || {
        set_ready(&sandbox, &pod, "False");
        job.pods("consumer")
    };
    until("a successor", mark, |pods| pods.iter().any(|other| name(other) != name(&pod)));
    sandbox.prodcon("put job", "item\n").ok();
    job.reaches(json!({"consumed": 1}));
    job.says("Running");
}

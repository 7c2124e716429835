//! The operator as a citizen of the cluster.

use serde_json::json;

use crate::harness::*;
use crate::sandbox::Sandbox;

const SMALL: &str = "{producers: {demo: {items: 2, interval: 0s}}, consumers: {demo: {duration: 0s}}}";

#[test]
fn awkward_jobs_say_what_is_wrong_and_hold_up_no_other() {
    let sandbox = Sandbox::new("awkward");
    let with = |template| format!("{{consumers: {{demo: {{}}, template: {template}}}}}");
    let refused = [
        (sandbox.start("label", &with("{metadata: {labels: {a: 'not a label'}}}")), "metadata.labels"),
        (sandbox.start("capital", &with("{spec: {containers: [{name: Worker, image: other}]}}")), "RFC 1123"),
        (sandbox.start("root", &with("{spec: {securityContext: {runAsUser: 0}}}")), "PodSecurity"),
    ];
    sandbox.start(&format!("0.{}.{}", "a".repeat(41), "b".repeat(19)), SMALL).succeeds(2);
    for (job, cause) in &refused {
        let message = job.says("PodRefused");
        assert!(message.contains(cause), "{message}");
    }
    refused[0].0.patch("{consumers: {template: null}}");
    refused[0].0.says("Running");
}

#[test]
fn a_job_waits_for_its_share_of_the_quota() {
    let sandbox = Sandbox::new("quota");
    let queue = |bytes| format!("{{consumers: {{demo: {{}}, replicas: 0}}, buffer: {{maxBytes: {bytes}}}}}");
    let hog = sandbox.start("hog", &queue("500Mi"));
    until("the reservation", || hog.count("reservedBytes"), |bytes| *bytes >= 500 << 20);
    let (waiting, huge) = (sandbox.start("waiting", SMALL), sandbox.start("huge", &queue("1Gi")));
    assert!(waiting.says("QuotaExceeded").contains("waits"));
    assert!(huge.says("QuotaExceeded").contains("never"));
    assert!(waiting.pods("").is_empty());

    hog.patch("{buffer: {maxBytes: 1Gi}}");
    hog.says("QuotaExceeded");
    assert!(hog.count("reservedBytes") < 512 << 20);
    sandbox.kubectl("delete prodcon hog").ok();
    waiting.succeeds(2);
    waiting.reaches(json!({"reservedBytes": 0}));
}

#[test]
fn viewers_read_jobs_and_the_operator_reads_no_other_secret() {
    let sandbox = Sandbox::new("roles");
    for role in ["view", "edit", "admin"] {
        sandbox.kubectl(&format!("create rolebinding {role} --clusterrole {role} --user {role}")).ok();
    }
    let operator = "system:serviceaccount:prodcon-system:prodcon-operator";
    for (user, action, allowed) in [
        ("view", "list prodcon", true),
        ("edit", "create prodcon", true),
        ("edit", "patch prodcon --subresource scale", true),
        ("admin", "delete prodcon", true),
        (operator, "get secret/prodcon-zookeeper", true),
        ("view", "create prodcon", false),
        ("admin", "patch prodcon --subresource status", false),
        (operator, "get secret/other", false),
        (operator, "list secrets", false),
        (operator, "create secrets", false),
        (operator, "create pods --subresource exec", false),
    ] {
        let ask = || sandbox.kubectl(&format!("auth can-i {action} --as {user}")).stdout;
        until(&format!("{user} to {action}: {allowed}"), ask, |answer| {
            answer.starts_with(if allowed { "yes" } else { "no" })
        });
    }
}

#[test]
fn helm_test_passes() {
    let _turn = Sandbox::new("helm");
    helm("test prodcon").ok();
}

#[test]
fn the_crd_and_the_manifest_go_through_plain_kubectl_apply() {
    let sandbox = Sandbox::new("plain");
    // Under another group, so that it is created and upgraded for real beside the one in use.
    let group = format!("{}.prodcon.dev", sandbox.name);
    let crd = read("crds/producerconsumers.prodcon.dev.yaml")
        .replace("group: prodcon.dev", &format!("group: {group}"))
        .replace("producerconsumers.prodcon.dev", &format!("copies.{group}"))
        .replace("plural: producerconsumers", "plural: copies")
        .replace("singular: producerconsumer", "singular: copy")
        .replace("kind: ProducerConsumer", "kind: Copy")
        .replace("    - prodcon\n", "    - cpy\n");
    sandbox.apply(&crd);
    sandbox.apply(&crd.replace("What runs", "All that runs"));
    sandbox.kubectl(&format!("delete crd copies.{group}")).ok();
    run("kubectl", ["apply", "--dry-run=server", "-f", "manifests"], "").ok();
}

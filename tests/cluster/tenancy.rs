//! Who can get at a job's data in ZooKeeper, asked with ZooKeeper's own client from a pod.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::Sandbox;

pub const IDLE: &str = "{producers: {demo: {items: 3, interval: 0s}}, consumers: {demo: {}, replicas: 0}}";

pub fn zookeeper_image() -> Value {
    let values: Value = serde_saphyr::from_str(&read("charts/prodcon/values.yaml")).unwrap();
    json!(format!("zookeeper:{}", values["zookeeper"]["image"]["tag"].as_str().unwrap()))
}

/// What `zkCli.sh` prints for `commands`, run in a pod of `from`.
pub fn zk_cli(from: &Sandbox, login: Option<&str>, commands: &[String]) -> String {
    let login = login.map(|login| format!("addauth digest {login}\n")).unwrap_or_default();
    // Its log goes, since it would mingle with the answers.
    let script = r#"printf '%s\nquit\n' "$0" | zkCli.sh -server prodcon-zookeeper.prodcon-system -waitforconnection 2>&1 | grep -v ' INFO '"#;
    from.run_pod(json!({"image": zookeeper_image(), "command": ["bash", "-c", script, login + &commands.join("\n")]}))
}

/// Checks that `owner`'s job can be read as `owner`, and neither read nor changed as `stranger` or as nobody.
pub fn assert_sealed(owner: &Sandbox, uid: &str, stranger: &Sandbox) {
    let root = format!("/prodcon/{}", owner.name);
    let tree = zk_cli(owner, Some(&owner.login()), &[format!("ls -R {root}")]);
    let nodes: Vec<&str> = tree.lines().filter(|line| line.starts_with(&root)).collect();
    assert!(nodes.iter().any(|node| node.contains(uid)), "{tree}");

    let mut attempts = vec!["create /intruder".to_owned(), "create /prodcon/intruder".into(), "ls /prodcon".into()];
    attempts.push("create /zookeeper/quota/intruder".into());
    for node in nodes {
        attempts.extend([
            format!("get {node}"),
            format!("ls {node}"),
            format!("set {node} x"),
            format!("delete {node}"),
        ]);
        attempts.extend([format!("create {node}/x"), format!("setAcl {node} world:anyone:r")]);
    }
    for login in [Some(stranger.login()), None] {
        let answers = zk_cli(stranger, login.as_deref(), &attempts);
        assert_eq!(answers.matches("Insufficient permission").count(), attempts.len(), "{attempts:?}\n{answers}");
    }
}

#[test]
fn strangers_can_neither_read_nor_change_a_job_whose_data_goes_with_it() {
    let owner = Sandbox::new("owner");
    let stranger = owner.neighbour("stranger");
    let jobs = [owner.start("job", IDLE), stranger.start("job", IDLE)];
    for job in &jobs {
        job.reaches(json!({"phase": "Draining"}));
        job.logs("producer", "main");
    }
    let uid = jobs[0].resource()["metadata"]["uid"].as_str().unwrap().to_owned();

    let login = owner.login();
    let password = login.split_once(':').unwrap().1;
    let operator_log = kubectl(SYSTEM, "logs deployment/prodcon-operator").ok();
    let shown =
        owner.kubectl("get prodcon,pods,events -o yaml").ok() + &jobs[0].logs("producer", "sidecar") + &operator_log;
    assert!(!shown.contains(password));
    assert_sealed(&owner, &uid, &stranger);

    owner.kubectl("delete prodcon job").ok();
    let tree = || zk_cli(&owner, Some(&login), &[format!("ls -R /prodcon/{}", owner.name)]);
    until("the data to go", tree, |tree| tree.contains(&owner.name) && !tree.contains(&uid));
}

#[test]
fn the_workload_api_and_the_admin_server_are_not_on_the_network() {
    let sandbox = Sandbox::new("ports");
    let job = sandbox.start("job", "{consumers: {demo: {}}}");
    job.says("Running");
    let pod = job.ready_pods("consumer", 1).remove(0);
    let address = pod["status"]["podIP"].as_str().unwrap();
    let zookeeper = "prodcon-zookeeper.prodcon-system";
    let targets = format!("{address}/7471 {address}/7470 {zookeeper}/2181 {zookeeper}/8080");
    let script = format!(
        "for to in {targets}; do timeout 10 bash -c \": </dev/tcp/$to\" 2>/dev/null && echo open || echo shut; done"
    );
    assert_eq!(
        sandbox.run_pod(json!({"image": PYTHON, "command": ["bash", "-c", script]})),
        "open\nshut\nopen\nshut\n"
    );
}

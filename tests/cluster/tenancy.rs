//! Who can get at a job's data in ZooKeeper, asked with ZooKeeper's own client from a pod.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::Sandbox;

pub const IDLE: &str = "{producers: {demo: {items: 3, interval: 0s}}, consumers: {demo: {}, replicas: 0}}";

pub fn zookeeper_image() -> Value {
    let values: Value = serde_saphyr::from_str(&read("charts/prodcon/values.yaml")).unwrap();
    json!(format!("zookeeper:{}", values["zookeeper"]["image"]["tag"].as_str().unwrap()))
}

/// A container that reaches ZooKeeper as docs/recipes.md tells a Java pod to.
pub fn java_container(command: Value) -> Value {
    let docs = read("docs/recipes.md");
    let yaml = docs.split("```yaml\n").find(|block| block.contains("JAVA_TOOL_OPTIONS")).unwrap();
    let mut pod: Value = serde_saphyr::from_str(yaml.split("```").next().unwrap()).unwrap();
    let mut container = pod["containers"][0].take();
    (container["image"], container["command"], container["volumes"]) =
        (zookeeper_image(), command, pod["volumes"].take());
    container
}

/// What `zkCli.sh` prints for `commands`, run in a pod of `from`.
pub fn zk_cli(from: &Sandbox, login: Option<&str>, commands: &[String]) -> String {
    let login = login.map(|login| format!("addauth digest {login}\n")).unwrap_or_default();
    // Its log goes, since it would mingle with the answers.
    let script = r#"printf '%s\nquit\n' "$0" | zkCli.sh -server $ZK_HOSTS -waitforconnection 2>&1 | grep -v ' INFO '"#;
    from.run_pod(java_container(json!(["bash", "-c", script, login + &commands.join("\n")])))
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

/// Prints for each server whether it answers in plain text, and whether over TLS.
const ASK: &str = r#"
import socket, ssl, sys
def answers(host, wrap):
    with wrap(socket.create_connection((host, 2181))) as server:
        server.sendall(b"srvr\n")
        try:
            return server.recv(100).startswith(b"Zookeeper")
        except ConnectionResetError:
            return False
for host in sys.argv[1:]:
    print(answers(host, lambda plain: plain), answers(host, ssl._create_unverified_context().wrap_socket))
"#;

#[test]
fn the_workload_api_the_admin_server_and_plain_zookeeper_are_not_on_the_network() {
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

    let servers = ready_pods(SYSTEM, ZOOKEEPER, 3);
    let mut command = vec!["python3", "-c", ASK];
    command.extend(servers.iter().map(|pod| pod["status"]["podIP"].as_str().unwrap()));
    assert_eq!(sandbox.run_pod(json!({"image": PYTHON, "command": command})), "False True\n".repeat(3));
}

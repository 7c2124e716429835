//! TLS to and among the bundled servers, and its certificates.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::certificates;
use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;
use crate::whole_ensemble::{SMALL, delete_servers, leader};
use crate::whole_installation::{INSTALL, Restore, install};

/// Writes what crosses the node to or from ZooKeeper's ports, and the recorder's, into a file per port.
const CAPTURE: &str = r#"
import socket, struct
files = {port: open(f"/tmp/{port}", "wb", buffering=0) for port in (2181, 2888, 3888, 9000)}
node = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
node.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
print("capturing", flush=True)
while True:
    packet, (_, protocol, *_) = node.recvfrom(1 << 17)
    if protocol == 0x800 and packet[9] == socket.IPPROTO_TCP:
        tcp = packet[(packet[0] & 15) * 4 :]
        for port in files.keys() & struct.unpack("!HH", tcp[:4]):
            files[port].write(tcp[(tcp[12] >> 4) * 4 :])
"#;

/// Prints a digest of the certificate that each server presents.
const PRESENTED: &str = r#"
import hashlib, ssl
for index in range(3):
    pem = ssl.get_server_certificate((f"prodcon-zookeeper-{index}.prodcon-system.svc", 2181))
    print(hashlib.sha256(pem.encode()).hexdigest())
"#;

fn exec(sandbox: &Sandbox, pod: &str, command: &[&str]) -> Output {
    run("kubectl", ["--namespace", &sandbox.name, "exec", pod, "--"].iter().chain(command), "")
}

/// Waits until all servers present one certificate that is none of the `earlier`.
fn next_certificate(sandbox: &Sandbox, earlier: &[String]) -> String {
    let presented = || -> BTreeSet<String> {
        std::thread::sleep(Duration::from_secs(1));
        // A name may not resolve for a moment.
        let ask = || exec(sandbox, "recorder", &["python3", "-c", PRESENTED]);
        until("every server to answer", ask, |output| output.success).stdout.lines().map(str::to_owned).collect()
    };
    let is_new = |all: &BTreeSet<String>| all.len() == 1 && earlier.iter().all(|it| !all.contains(it));
    until("a new certificate on every server", presented, is_new).pop_first().unwrap()
}

/// Makes the other servers, and every client, shake hands anew. Gives the server's name.
fn replace_the_leader() -> String {
    let leader = leader();
    delete_servers(&[&leader]);
    ready_pods(SYSTEM, ZOOKEEPER, 3);
    leader
}

#[test]
fn a_capture_shows_no_item_and_no_password_also_after_a_new_certificate() {
    let sandbox = Sandbox::alone("capture");
    let recorder = Recorder::start(&sandbox);
    let first = next_certificate(&sandbox, &[]);
    kubectl(SYSTEM, "delete secret prodcon-tls").ok();
    until("the Secret", || get(&format!("/api/v1/namespaces/{SYSTEM}/secrets/prodcon-tls")), Value::is_object);
    // Any change to a pod has the kubelet renew its files now, and not within a minute.
    kubectl(SYSTEM, &format!("annotate pods --selector {ZOOKEEPER} --overwrite test={}", sandbox.name)).ok();

    sandbox.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce-", sandbox.name)).ok();
    let container = json!({
        "name": "main",
        "image": PYTHON,
        "command": ["python3", "-c", CAPTURE],
        "securityContext": {"capabilities": {"add": ["NET_RAW"]}},
    });
    let spec = json!({"hostNetwork": true, "terminationGracePeriodSeconds": 0, "containers": [container]});
    sandbox
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "capture"}, "spec": spec}).to_string());
    until("the capture", || sandbox.log("capture", "main"), |log| log.contains("capturing"));
    next_certificate(&sandbox, &[first]);
    replace_the_leader();

    let mark = format!("marked-item-{:08x}", rand::random::<u32>());
    let producer = format!("image: PYTHON, command: [seq, -f, {mark}-%g, '20']");
    let consumer = recorder.bash("record $1");
    sandbox.start("job", &format!("{{producers: {{{producer}}}, consumers: {{{consumer}}}}}")).succeeds(20);

    let lines_with = |port: u16, text: &str| -> u64 {
        let count = exec(&sandbox, "capture", &["grep", "-acF", "-e", text, &format!("/tmp/{port}")]);
        count.stdout.trim().parse().unwrap()
    };
    // The consumer tells the recorder each item in plain text, which shows that the capture would see one.
    until("the last item", || lines_with(9000, &format!("{mark}-20")), |lines| *lines > 0);
    let login = sandbox.login();
    for port in [2181, 2888, 3888] {
        assert!(lines_with(port, "\x17\x03\x03") > 0, "no record of TLS on port {port}");
        for secret in [&mark, login.split_once(':').unwrap().1, "operator:", "/prodcon", "username="] {
            assert_eq!(lines_with(port, secret), 0, "{secret} on port {port}");
        }
    }
}

#[test]
#[ignore = "takes five minutes; `make test-certificates` runs it"]
fn a_job_runs_through_two_renewals_and_an_expiry_with_no_restart_and_no_redelivery() {
    const LIFETIME: Duration = Duration::from_secs(180);
    let sandbox = Sandbox::alone("renewal");
    let _restore = Restore;
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 1000, "replicas: 2", "sessionTimeout: 30s");
    job.progresses();
    let mut seen = vec![next_certificate(&sandbox, &[])];
    let running = || (restarts(&job.pods("")), restarts(&pods(SYSTEM, ZOOKEEPER)));
    let before = running();

    install(&format!("--set zookeeper.tls.lifetime={}m", LIFETIME.as_secs() / 60));
    seen.push(next_certificate(&sandbox, &seen));
    // A server that starts now knows only a certificate that expires within this test.
    let servers = ready_pods(SYSTEM, ZOOKEEPER, 3);
    assert_eq!(running(), before);
    let (leads, mut followers) = (leader(), servers.iter().map(name).collect::<Vec<_>>());
    followers.retain(|server| *server != leads);
    for follower in followers {
        delete_servers(&[follower]);
        ready_pods(SYSTEM, ZOOKEEPER, 3);
    }
    let (expiry, before) = (Instant::now() + LIFETIME, running());
    while seen.len() < 4 || Instant::now() < expiry {
        seen.push(next_certificate(&sandbox, &seen));
        job.progresses();
    }
    assert_eq!(running(), before);

    replace_the_leader();
    job.progresses();
    assert_eq!(restarts(&job.pods("")), before.0);
    recorder.finish(&job, 1000);
    assert_eq!(job.count("redelivered"), 0);
}

#[test]
#[ignore = "takes five minutes; `make test-certificates` runs it"]
fn a_secret_of_the_user_serves_once_it_names_the_servers() {
    let sandbox = Sandbox::alone("own");
    let _restore = Restore;
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 300, "replicas: 1", "");
    job.progresses();
    let pod_names = || job.pods("").iter().map(|pod| name(pod).to_owned()).collect::<Vec<_>>();
    let before = pod_names();

    let files = tempfile::tempdir().unwrap();
    certificates::authority(files.path(), "ca");
    let store = |hosts: &str| {
        certificates::certify(files.path(), "tls", "ca", hosts);
        let create =
            format!("create secret generic own --from-file {} --dry-run=client -o json", files.path().display());
        run("kubectl", ["--namespace", SYSTEM, "apply", "-f", "-"], &kubectl(SYSTEM, &create).ok()).ok();
    };
    store("DNS:elsewhere.example");
    helm(&format!("{INSTALL} --set zookeeper.tls.secret=own")).ok();
    let refuses = |server: &Value| {
        let log = kubectl(SYSTEM, &format!("logs {}", name(server))).stdout;
        server["metadata"]["annotations"]["prodcon.dev/tls"] == "own" && log.contains("Failed to verify hostname")
    };
    let servers =
        until("the names to be refused", || pods(SYSTEM, ZOOKEEPER), |all| all.len() == 3 && all.iter().all(refuses));
    assert!(!servers.iter().any(is_ready));

    store(&[0, 1, 2].map(|index| format!("DNS:prodcon-zookeeper-{index}.{SYSTEM}.svc")).join(","));
    assert_eq!(restarts(&ready_pods(SYSTEM, ZOOKEEPER, 3)), restarts(&servers));
    job.progresses();
    assert_eq!(pod_names(), before);
    recorder.finish(&job, 300);
    sandbox.start("new", SMALL).succeeds(3);

    install("");
    kubectl(SYSTEM, "delete secret own").ok();
}

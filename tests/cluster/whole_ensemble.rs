//! Faults of the bundled ZooKeeper.

use std::time::Duration;

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;
use crate::tenancy::{IDLE, zk_cli};

pub const SMALL: &str = "{producers: {demo: {items: 3, interval: 0s}}, consumers: {demo: {duration: 0s}}}";

fn on_server(server: &str, script: &str) -> Output {
    run("kubectl", ["--namespace", SYSTEM, "exec", server, "--", "bash", "-c", script], "")
}

pub fn leader() -> String {
    let leads = |server: &&str| {
        on_server(server, "exec 3<>/dev/tcp/127.0.0.1/2181; echo srvr >&3; cat <&3").stdout.contains("Mode: leader")
    };
    eventually("a leader", || pods(SYSTEM, ZOOKEEPER).iter().map(name).find(leads).map(str::to_owned).ok_or(()))
}

/// kubectl's own wait can miss a deletion and hang, when a new pod has taken the name by the time it looks.
pub fn delete_servers(servers: &[&str]) {
    let uids = || -> Vec<_> {
        let named = pods(SYSTEM, ZOOKEEPER).into_iter().filter(|pod| servers.contains(&name(pod)));
        named.map(|pod| pod["metadata"]["uid"].clone()).collect()
    };
    let old = uids();
    kubectl(SYSTEM, &format!("delete pod --wait=false {}", servers.join(" "))).ok();
    until("the old servers to go", uids, |now| now.iter().all(|uid| !old.contains(uid)));
}

fn scale_servers(replicas: usize) {
    kubectl(SYSTEM, &format!("scale statefulset prodcon-zookeeper --replicas {replicas}")).ok();
    until("the servers", || pods(SYSTEM, ZOOKEEPER).len(), |count| *count == replicas);
}

#[test]
#[ignore = "takes minutes; `make test-installation` runs it"]
fn jobs_outlast_the_loss_of_all_servers_and_a_rolling_restart() {
    let sandbox = Sandbox::alone("outage");
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 400, "replicas: 2", "retry: {maxAttempts: 1}");
    job.progresses();
    let clients = || restarts(&[job.pods(""), pods(SYSTEM, OPERATOR)].concat());
    let before = clients();
    for _ in 0..5 {
        delete_servers(&pods(SYSTEM, ZOOKEEPER).iter().map(name).collect::<Vec<_>>());
        assert!(restarts(&ready_pods(SYSTEM, ZOOKEEPER, 3)).iter().all(|(_, restarts)| *restarts == 0));
    }
    job.progresses();

    let addresses = || pods(SYSTEM, ZOOKEEPER).iter().map(|pod| pod["status"]["podIP"].clone()).collect::<Vec<_>>();
    let old = addresses();
    kubectl(SYSTEM, "rollout restart statefulset prodcon-zookeeper").ok();
    kubectl(SYSTEM, "rollout status statefulset prodcon-zookeeper --timeout 5m").ok();
    assert!(addresses().iter().zip(&old).all(|(new, old)| new != old));
    job.progresses();
    assert_eq!(clients(), before);
    recorder.finish(&job, 400);
}

#[test]
fn a_gang_with_a_pending_pod_stays_shut_and_names_it() {
    let sandbox = Sandbox::alone("pending");
    // The host port leaves room for one producer on the node.
    sandbox.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce-", sandbox.name)).ok();
    let job = sandbox.start(
        "job",
        "{producers: {replicas: 2, demo: {items: 2}, template: {spec: {containers: [{name: main, ports: [{containerPort: 9, hostPort: 39999}]}]}}},
          consumers: {replicas: 2, demo: {}}}",
    );
    let three_wait = || {
        until(
            "three at the barrier",
            || job.says("PodUnschedulable"),
            |it| it.starts_with("1 of 2 producers and 2 of 2"),
        )
    };
    three_wait();
    let bystanders = || restarts(&pods(&sandbox.name, "prodcon.dev/role=consumer,prodcon.dev/index=0"));
    let before = (bystanders(), restarts(&job.pods("producer")));
    for round in 0..3 {
        sandbox
            .kubectl("delete pod --selector prodcon.dev/role=consumer,prodcon.dev/index=1 --grace-period 0 --force")
            .ok();
        if round == 1 {
            delete_servers(&[&leader()]);
        }
        job.ready_pods("consumer", 2);
    }
    ready_pods(SYSTEM, ZOOKEEPER, 3);
    let message = three_wait();
    let pending = job.pods("producer").into_iter().find(|pod| pod["status"]["phase"] == "Pending").unwrap();
    assert!(message.contains(name(&pending)), "{message}");
    job.reaches(json!({"phase": "WaitingAtBarrier", "produced": 0}));
    assert_eq!((bystanders(), restarts(&job.pods("producer"))), before);

    job.patch("{producers: {template: null}}");
    job.succeeds(4);
}

#[test]
fn a_namespace_is_deleted_without_a_quorum_and_its_successor_inherits_nothing() {
    let sandbox = Sandbox::alone("deleted");
    let brief = "template: {spec: {terminationGracePeriodSeconds: 3}}";
    let job = sandbox
        .start("job", &format!("{{producers: {{demo: {{items: 0}}, {brief}}}, consumers: {{demo: {{}}, {brief}}}}}"));
    job.progresses();
    let (old_login, old_uid) = (sandbox.login(), job.resource()["metadata"]["uid"].as_str().unwrap().to_owned());

    scale_servers(1);
    let lone = until("the last server not to be ready", || pods(SYSTEM, ZOOKEEPER), |pods| !is_ready(&pods[0]));
    on_server(name(&lone[0]), "bash /scripts/zookeeper.sh alive").ok();
    job.says("ZooKeeperUnavailable");
    Dashboard::start(&["-n", &sandbox.name])
        .serves("/jobs/job", &["ZooKeeperUnavailable", "s ago: no pod can be asked"]);
    sandbox.kubectl(&format!("delete namespace {} --timeout 5m", sandbox.name)).ok();
    assert_eq!(restarts(&pods(SYSTEM, ZOOKEEPER)), restarts(&lone));

    sandbox.create_namespace();
    let job = sandbox.start("job", SMALL);
    scale_servers(3);
    job.succeeds(3);
    let list = [format!("ls -R /prodcon/{}", sandbox.name)];
    let tree = zk_cli(&sandbox, Some(&sandbox.login()), &list);
    assert!(tree.contains(job.resource()["metadata"]["uid"].as_str().unwrap()) && !tree.contains(&old_uid), "{tree}");
    assert!(zk_cli(&sandbox, Some(&old_login), &list).contains("Insufficient permission"));
    ready_pods(SYSTEM, ZOOKEEPER, 3);
}

#[test]
fn a_job_whose_volumes_are_deleted_fails_and_new_jobs_work() {
    let sandbox = Sandbox::alone("wiped");
    let (running, done) = (sandbox.start("running", IDLE), sandbox.start("done", SMALL));
    let busy = sandbox.start("busy", "{producers: {demo: {items: 0}}, consumers: {demo: {}}}");
    running.reaches(json!({"buffered": 3}));
    done.succeeds(3);
    busy.progresses();

    scale_servers(0);
    kubectl(SYSTEM, &format!("delete persistentvolumeclaims --selector {ZOOKEEPER}")).ok();
    scale_servers(3);
    for job in [&running, &busy] {
        assert!(job.fails("StoreWiped").contains("gone from ZooKeeper"));
    }
    until("its pods to stop", || busy.pods(""), |pods| pods.iter().all(|pod| pod["status"]["phase"] == "Succeeded"));
    sandbox.start("new", SMALL).succeeds(3);
    done.succeeds(3);
    ready_pods(SYSTEM, ZOOKEEPER, 3);
}

#[test]
fn logs_are_purged_as_fast_as_they_are_written() {
    let sandbox = Sandbox::alone("purge");
    let servers = ready_pods(SYSTEM, ZOOKEEPER, 3);
    let job = sandbox.start(
        "job",
        "{producers: {demo: {items: 0, interval: 0s, itemBytes: 262144}}, consumers: {demo: {duration: 0s}, workers: 8}}",
    );
    job.progresses();
    let oldest_log = |server| on_server(server, "ls -tr /data/version-2/log.* | head -1").ok();
    let first_logs: Vec<_> = servers.iter().map(name).map(|server| (server, oldest_log(server))).collect();
    for (server, first_log) in first_logs {
        let usage = || {
            std::thread::sleep(Duration::from_secs(1));
            on_server(server, "ls /data/version-2/log.*; du -sm /data/version-2").ok()
        };
        let usage = until("the purge", usage, |usage| !usage.contains(&first_log));
        let megabytes: u64 = usage.lines().last().unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(megabytes < 2048, "a quarter of the default volume is used: {usage}");
    }
    sandbox.kubectl("delete prodcon job --cascade=foreground").ok();
}

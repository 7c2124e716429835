//! Upgrading, removing and reconfiguring prodcon itself.

use std::time::Duration;

use serde_json::{Value, json};

use crate::certificates;
use crate::harness::*;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;
use crate::tenancy::{IDLE, assert_sealed, zookeeper_image};
use crate::whole_ensemble::SMALL;

/// The values name the image of this build, and nothing else.
pub const INSTALL: &str = "upgrade --install prodcon charts/prodcon --reset-values --values target/local-values.yaml";

/// Installs or upgrades to the chart's defaults but for `values`, and returns what Helm and the API server warned of.
pub fn install(values: &str) -> String {
    let output = helm(format!("{INSTALL} --wait --timeout 5m {values}").trim());
    assert!(output.success, "{output:?}");
    output.stderr
}

/// Puts the default installation back, also after a failure.
pub struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let output = helm(&format!("{INSTALL} --wait --timeout 5m"));
        assert!(output.success || std::thread::panicking(), "{output:?}");
    }
}

fn lease_holder() -> Value {
    get("/apis/coordination.k8s.io/v1/namespaces/prodcon-system/leases/prodcon-operator")["spec"]["holderIdentity"]
        .take()
}

#[test]
fn an_upgrade_and_a_lost_leader_restart_no_job_pod() {
    let sandbox = Sandbox::alone("upgrade");
    let _restore = Restore;
    let recorder = Recorder::start(&sandbox);
    let job = recorder.gated_job("job", 300, "replicas: 2", "semaphore: {permits: 2}");
    job.progresses();
    let bystanders = || restarts(&[job.pods(""), pods(SYSTEM, ZOOKEEPER)].concat());
    let before = bystanders();

    run("hack/local", ["alias", "docker.io/library/prodcon:next"], "").ok();
    install("--set image.tag=next,operator.replicas=2,logFormat=json");
    let operators = ready_pods(SYSTEM, OPERATOR, 2);
    until("the new image", || job.status(), |status| status["gateway"]["image"] == "prodcon:next");
    let leader = lease_holder();
    for pod in operators.iter().map(name) {
        assert_eq!(metric(&metrics(SYSTEM, pod), "prodcon_operator_leader"), Some(f64::from(leader == pod)));
        let log = kubectl(SYSTEM, &format!("logs {pod}")).ok();
        assert!(!log.is_empty() && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    }
    kubectl(SYSTEM, &format!("delete pod {}", leader.as_str().unwrap())).ok();
    until("a new leader", lease_holder, |holder| holder.is_string() && *holder != leader);
    job.progresses();

    // With no operator at all, only the commands can tell that work goes on.
    install("--set operator.replicas=0");
    ready_pods(SYSTEM, OPERATOR, 0);
    let done = recorder.numbers("done").len();
    until("work without an operator", || recorder.numbers("done").len(), |now| *now > done);
    install("");
    job.progresses();
    assert_eq!(bystanders(), before);
    recorder.finish(&job, 300);
    assert_eq!(job.events("BarrierOpened").len(), 1);
}

#[test]
fn nothing_is_written_while_nothing_changes() {
    let sandbox = Sandbox::alone("quiet");
    let job = sandbox.start("job", "{consumers: {demo: {}}}");
    job.says("Running");
    job.ready_pods("consumer", 1);
    let counter = |series| metric(&operator_metrics(), series).unwrap();
    let version = || job.resource()["metadata"]["resourceVersion"].clone();
    // Other tests' namespaces may still be on their way out, so the first quiet stretch counts.
    eventually("passes with no write", || {
        let (writes, before) = (counter("prodcon_operator_status_writes_total"), version());
        let passes = counter("prodcon_operator_reconcile_seconds_count");
        std::thread::sleep(Duration::from_secs(6));
        let idle = counter("prodcon_operator_reconcile_seconds_count") > passes;
        (idle && counter("prodcon_operator_status_writes_total") == writes && version() == before)
            .then_some(())
            .ok_or(())
    });
}

#[test]
#[ignore = "takes minutes; `make test-installation` runs it"]
fn data_stays_sealed_through_a_reinstall_as_another_restricted_user() {
    let owner = Sandbox::alone("reinstall");
    let _restore = Restore;
    let stranger = owner.neighbour("stranger");
    let jobs = [owner.start("job", IDLE), stranger.start("job", IDLE)];
    for job in &jobs {
        job.reaches(json!({"phase": "Draining"}));
        job.logs("producer", "main");
    }
    let resize = "upgrade --install prodcon charts/prodcon --set zookeeper.replicas=5";
    assert!(helm(resize).refused().contains("cannot change from 3 to 5"));

    helm("uninstall prodcon --wait").ok();
    ready_pods(SYSTEM, "app.kubernetes.io/name=prodcon", 0);
    assert!(helm(resize).refused().contains("cannot change from 3 to 5"));
    let labels = "pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted";
    kubectl(SYSTEM, &format!("label --overwrite namespace {SYSTEM} {labels}")).ok();
    let warnings = install("--set runAsUser=1000680000");
    let folder = kubectl(SYSTEM, "exec prodcon-zookeeper-0 -- stat --format %a,%g /data").ok();
    assert_eq!(folder, "777,0\n", "the volume is to be one that fsGroup leaves alone");
    assert!(!warnings.contains("PodSecurity"), "{warnings}");

    assert_sealed(&owner, jobs[0].resource()["metadata"]["uid"].as_str().unwrap(), &stranger);
    jobs[0].patch("{consumers: {replicas: 1, demo: null, image: PYTHON, command: [id, -u]}}");
    jobs[0].succeeds(3);
    assert!(jobs[0].logs("consumer", "main").contains("1000680000\n"));
}

#[test]
#[ignore = "takes minutes; `make test-installation` runs it"]
fn an_upgrade_repairs_an_installation_with_a_wrong_zookeeper_image() {
    let sandbox = Sandbox::alone("repair");
    let _restore = Restore;
    helm("uninstall prodcon --wait").ok();
    ready_pods(SYSTEM, "app.kubernetes.io/name=prodcon", 0);
    helm(&format!("{INSTALL} --set zookeeper.image.tag=misspelt,zookeeper.image.pullPolicy=Never")).ok();
    let has_no_image = |pod: &Value| pod["status"].to_string().contains("ErrImageNeverPull");
    until("three broken servers", || pods(SYSTEM, ZOOKEEPER), |pods| pods.len() == 3 && pods.iter().all(has_no_image));
    install("");
    sandbox.start("job", SMALL).succeeds(3);
}

/// A server that takes TLS with a client certificate and then SASL, and nothing less.
const EXTERNAL: &str = r#"
cat /tls/tls.key /tls/tls.crt >/tmp/server.pem
echo 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_prodcon="open-sesame"; };' >/tmp/jaas.conf
printf '%s\n' dataDir=/tmp/data secureClientPort=2281 admin.enableServer=false sessionRequireClientSASLAuth=true \
  serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory ssl.keyStore.location=/tmp/server.pem \
  ssl.trustStore.location=/tls/ca.crt ssl.trustStore.type=PEM ssl.hostnameVerification=false \
  authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider >/tmp/zoo.cfg
export ZOO_LOG_DIR=/tmp SERVER_JVMFLAGS="-Djava.security.auth.login.config=/tmp/jaas.conf -Dzookeeper.fips-mode=false"
exec zkServer.sh start-foreground /tmp/zoo.cfg
"#;

#[test]
#[ignore = "takes minutes; `make test-installation` runs it"]
fn an_external_zookeeper_with_tls_and_sasl_serves_the_named_namespaces() {
    let watched = Sandbox::alone("watched");
    let _restore = Restore;
    let (other, server) = (watched.neighbour("other"), watched.neighbour("server"));
    let host = format!("zookeeper.{}.svc", server.name);
    let files = tempfile::tempdir().unwrap();
    let folder = files.path().to_str().unwrap();
    certificates::authority(files.path(), "ca");
    certificates::certify(files.path(), "tls", "ca", &format!("DNS:{host}"));
    let secret = &server.name;
    for namespace in [&server.name, SYSTEM] {
        kubectl(
            namespace,
            &format!("create secret generic {secret} --from-file {folder} --from-literal sasl=prodcon:open-sesame"),
        )
        .ok();
    }
    server.start_pod(
        "zookeeper",
        json!({
            "image": zookeeper_image(),
            "command": ["bash", "-ec", EXTERNAL],
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
            "volumes": [{"name": "tls", "secret": {"secretName": secret}}],
        }),
    );
    server.kubectl("expose pod zookeeper --port 2281").ok();

    let external = json!({"hosts": format!("{host}:2281"), "root": "/apps", "saslSecret": secret, "tls": {"secret": secret, "clientCertificate": true}});
    install(&format!("--set-json externalZookeeper={external} --set watchNamespaces={{{}}}", watched.name));
    ready_pods(SYSTEM, OPERATOR, 1);
    let small = "{producers: {image: PYTHON, command: [seq, '5']}, consumers: {demo: {duration: 0s}}}";
    let ignored = other.start("job", small);
    watched.start("job", small).succeeds(5);
    assert!(ignored.status().is_null());
    other.kubectl("auth can-i list pods --as system:serviceaccount:prodcon-system:prodcon-operator").refused();
    ready_pods(SYSTEM, ZOOKEEPER, 0);
    other.kubectl("delete prodcon job").ok();
    kubectl(SYSTEM, &format!("delete secret {secret}")).ok();
}

//! Reaches the cluster, and waits for it.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

pub const SYSTEM: &str = "prodcon-system";
pub const OPERATOR: &str = "app.kubernetes.io/component=operator";
pub const ZOOKEEPER: &str = "app.kubernetes.io/component=zookeeper";
pub const PYTHON: &str = "python:3-slim";
pub const PRODCON: &str = env!("CARGO_BIN_EXE_prodcon");
/// Consumers whose sidecar a test can freeze.
pub const FREEZABLE: &str = "{image: PYTHON, command: [cat], template: {spec: {shareProcessNamespace: true, terminationGracePeriodSeconds: 1}}}";

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Only ever the local cluster's, whatever the environment names.
pub const KUBECONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/kubeconfig");
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Polling goes through a client, since a kubectl for each look would take the cores from the cluster.
static API: LazyLock<(tokio::runtime::Runtime, kube::Client)> = LazyLock::new(|| {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let file = Kubeconfig::read_from(KUBECONFIG).expect("no cluster; run these tests with `make test-cluster`");
    let client = runtime.block_on(async {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap().try_into().unwrap()
    });
    (runtime, client)
});

pub fn get_text(path: &str) -> Result<String, String> {
    let request = hyper::Request::get(path).body(Vec::new()).unwrap();
    API.0.block_on(API.1.request_text(request)).map_err(|error| error.to_string())
}

/// `Null` if there is no such object.
pub fn get(path: &str) -> Value {
    eventually(path, || match get_text(path) {
        Ok(text) => Ok(serde_json::from_str(&text).unwrap()),
        Err(error) if error.contains("NotFound") => Ok(Value::Null),
        Err(error) => Err(error),
    })
}

pub fn list(path: &str) -> Vec<Value> {
    get(path)["items"].as_array().cloned().unwrap_or_default()
}

pub fn pods(namespace: &str, selector: &str) -> Vec<Value> {
    list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && condition(&pod["status"], "Ready")["status"] == "True"
}

pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

/// Each pod's name, and how often its containers have restarted.
pub fn restarts(pods: &[Value]) -> Vec<(String, u64)> {
    let count = |pod: &Value| {
        let lists = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
        lists.into_iter().flatten().flatten().filter_map(|container| container["restartCount"].as_u64()).sum()
    };
    pods.iter().map(|pod| (name(pod).to_owned(), count(pod))).collect()
}

/// Waits for exactly `count` pods, all ready.
pub fn ready_pods(namespace: &str, selector: &str, count: usize) -> Vec<Value> {
    let what = format!("{count} ready pods of {selector}");
    until(&what, || pods(namespace, selector), |pods| pods.len() == count && pods.iter().all(is_ready))
}

pub fn eventually<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}; last saw {last:.3000?}"),
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub fn until<T: Debug>(what: &str, mut look: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let seen = look();
        if holds(&seen) { Ok(seen) } else { Err(seen) }
    })
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn refused(self) -> String {
        assert!(!self.success, "{}", self.stdout);
        self.stderr
    }
}

pub fn run(program: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>, input: &str) -> Output {
    run_as(KUBECONFIG.as_ref(), program, args, input)
}

pub fn command(kubeconfig: &OsStr, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(ROOT).env("KUBECONFIG", kubeconfig).env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.env("PATH", format!("{ROOT}/target/bin:{}", std::env::var("PATH").unwrap()));
    command
}

/// Every message of prodcon's that any test sees must pass this.
#[track_caller]
pub fn assert_in_words(text: &str) {
    let marks = ["Status {", "Output {", "Some(", "ApiError", "ServiceError", "HyperError"];
    assert!(!marks.iter().any(|mark| text.contains(mark)), "debug output in: {text}");
}

pub fn run_as(
    kubeconfig: &OsStr,
    program: &str,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    input: &str,
) -> Output {
    let mut child = command(kubeconfig, program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}"));
    // A program that refuses its arguments reads no input, and its status tells.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output {
        success: output.status.success(),
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// `args` are split at spaces.
pub fn kubectl(namespace: &str, args: &str) -> Output {
    run("kubectl", ["--namespace", namespace].into_iter().chain(args.split(' ')), "")
}

pub fn helm(args: &str) -> Output {
    run("helm", args.split(' ').chain(["--namespace", SYSTEM]), "")
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

/// Has a manifest that names prodcon's image name the one that this cluster has.
pub fn with_installed_image(manifest: &str) -> String {
    let operator = get(&format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments/prodcon-operator"));
    let image = operator["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    manifest.replace(concat!("prodcon:", env!("CARGO_PKG_VERSION")), image)
}

pub fn metrics(namespace: &str, pod: &str) -> String {
    eventually("metrics", || get_text(&format!("/api/v1/namespaces/{namespace}/pods/{pod}:7471/proxy/metrics")))
}

/// The value of the first series that starts with `series`.
pub fn metric(page: &str, series: &str) -> Option<f64> {
    page.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
}

pub fn operator_metrics() -> String {
    metrics(SYSTEM, name(&ready_pods(SYSTEM, OPERATOR, 1)[0]))
}

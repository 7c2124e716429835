//! A namespace for one test, and the jobs in it.

use std::any::Any;
use std::sync::{PoisonError, RwLock};
use std::thread::JoinHandle;
use std::time::Instant;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

static CLUSTER: RwLock<()> = RwLock::new(());

pub struct Sandbox {
    pub name: String,
    _turn: Box<dyn Any>,
}

impl Sandbox {
    /// Shares the cluster with other tests.
    pub fn new(purpose: &str) -> Self {
        Self::create(purpose, Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Has the cluster to itself.
    pub fn alone(purpose: &str) -> Self {
        Self::create(purpose, Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A further namespace for the same test.
    pub fn neighbour(&self, purpose: &str) -> Self {
        Self::create(purpose, Box::new(()))
    }

    fn create(purpose: &str, turn: Box<dyn Any>) -> Self {
        let sandbox = Self { name: format!("test-{purpose}-{:04x}", rand::random::<u16>()), _turn: turn };
        sandbox.create_namespace();
        sandbox
    }

    pub fn create_namespace(&self) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}})
                .to_string(),
        );
        let account = format!("/api/v1/namespaces/{}/serviceaccounts/default", self.name);
        until("the default service account", || get(&account), Value::is_object);
    }

    pub fn kubectl(&self, args: &str) -> Output {
        kubectl(&self.name, args)
    }

    pub fn apply(&self, manifest: &str) {
        run("kubectl", ["--namespace", &self.name, "apply", "-f", "-"], manifest).ok();
    }

    /// Applies a job. In `spec`, `PYTHON` stands for the workloads' image.
    pub fn start(&self, name: &str, spec: &str) -> Job<'_> {
        self.apply(&manifest(name, spec));
        self.job(name)
    }

    pub fn job(&self, name: &str) -> Job<'_> {
        Job { sandbox: self, name: name.to_owned() }
    }

    /// Starts a pod of the test's own. `container` has at least an image and a command.
    pub fn start_pod(&self, name: &str, mut container: Value) {
        container["name"] = json!("main");
        container["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let volumes = container.as_object_mut().unwrap().remove("volumes");
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            // The second label takes it through the NetworkPolicy, so that what is tested is ZooKeeper's own defence.
            "metadata": {"name": name, "labels": {"test": name, "prodcon.dev/job": "none"}},
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [container],
                "volumes": volumes,
            },
        });
        self.apply(&pod.to_string());
    }

    /// Runs a pod to its end, and returns its log.
    pub fn run_pod(&self, container: Value) -> String {
        let name = format!("once-{:04x}", rand::random::<u16>());
        self.start_pod(&name, container);
        let phase = || get(&format!("/api/v1/namespaces/{}/pods/{name}", self.name))["status"]["phase"].clone();
        until("the pod to end", phase, |phase| phase == "Succeeded" || phase == "Failed");
        self.log(&name, "main")
    }

    pub fn log(&self, pod: &str, container: &str) -> String {
        eventually("a log", || {
            get_text(&format!("/api/v1/namespaces/{}/pods/{pod}/log?container={container}", self.name))
        })
    }

    /// The `user:password` of this namespace in ZooKeeper.
    pub fn login(&self) -> String {
        let secret = get(&format!("/api/v1/namespaces/{}/secrets/prodcon-zookeeper", self.name));
        String::from_utf8(BASE64_STANDARD.decode(secret["data"]["auth"].as_str().unwrap()).unwrap()).unwrap()
    }

    /// Runs the `prodcon` command as someone who has Kubernetes' `edit` role in this namespace, and nothing else.
    pub fn prodcon(&self, args: &str, input: &str) -> Output {
        self.start_prodcon(args, input).join().unwrap()
    }

    /// The same, while the test goes on.
    pub fn start_prodcon(&self, args: &str, input: &str) -> JoinHandle<Output> {
        let (file, args, input) = (self.editor(), args.to_owned(), input.to_owned());
        std::thread::spawn(move || {
            let output = run_as(file.path().as_os_str(), PRODCON, args.split(' '), &input);
            assert_in_words(&output.stderr);
            output
        })
    }

    /// Runs a script as that user. It ends at the first command that fails.
    pub fn shell(&self, script: &str) -> Output {
        let script = format!("prodcon() {{ \"$0\" \"$@\"; }}; {script}");
        run_as(self.editor().path().as_os_str(), "bash", ["-ec", &script, PRODCON], "")
    }

    fn editor(&self) -> tempfile::NamedTempFile {
        // It exists already from the second call on.
        self.kubectl(&format!("create rolebinding editor --clusterrole edit --serviceaccount {}:default", self.name));
        let check = format!("auth can-i create pods --as system:serviceaccount:{}:default", self.name);
        until("the role", || self.kubectl(&check), |answer| answer.success);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.kubeconfig().to_string()).unwrap();
        file
    }

    /// That of the namespace's default service account.
    pub fn kubeconfig(&self) -> Value {
        let mut config: Value = serde_json::from_str(&self.kubectl("config view --raw --minify -o json").ok()).unwrap();
        config["users"][0]["user"] = json!({"token": self.kubectl("create token default").ok().trim()});
        config["contexts"][0]["context"]["namespace"] = json!(self.name);
        config
    }

    /// The pod must have `shareProcessNamespace`.
    pub fn freeze_sidecar(&self, pod: &Value) {
        const FREEZE: &str = r#"for p in /proc/[0-9]*; do grep -qa '^/prodcon.sidecar' $p/cmdline && kill -STOP ${p#/proc/}; done; true"#;
        run("kubectl", ["--namespace", &self.name, "exec", name(pod), "--", "sh", "-c", FREEZE], "").ok();
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in
                ["describe prodcon", "get pods", "logs --selector prodcon.dev/job --all-containers --prefix --tail 15"]
            {
                eprintln!("--- kubectl {args}\n{}", self.kubectl(args).stdout);
            }
            eprintln!("--- the operator\n{}", kubectl(SYSTEM, "logs deployment/prodcon-operator --tail 30").stdout);
        }
        self.kubectl(&format!("delete namespace {} --wait=false", self.name));
    }
}

pub fn manifest(name: &str, spec: &str) -> String {
    let spec: Value = serde_saphyr::from_str(&spec.replace("PYTHON", &format!("'{PYTHON}'"))).unwrap();
    json!({"apiVersion": "prodcon.dev/v1alpha1", "kind": "ProducerConsumer", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

pub struct Job<'a> {
    sandbox: &'a Sandbox,
    pub name: String,
}

impl Job<'_> {
    pub fn resource(&self) -> Value {
        get(&format!("/apis/prodcon.dev/v1alpha1/namespaces/{}/producerconsumers/{}", self.sandbox.name, self.name))
    }

    /// Every status that any test sees must add up.
    pub fn status(&self) -> Value {
        let status = self.resource()["status"].take();
        let count = |field: &str| status[field].as_u64().unwrap_or(0);
        let held: u64 = ["consumed", "buffered", "inFlight", "dead", "dropped"].into_iter().map(count).sum();
        assert_eq!(count("produced"), held, "{status}");
        assert_in_words(&status.to_string());
        status
    }

    pub fn count(&self, field: &str) -> u64 {
        self.status()[field].as_u64().unwrap_or(0)
    }

    /// Waits for a status that has all these fields.
    pub fn reaches(&self, fields: Value) -> Value {
        let holds = |status: &Value| fields.as_object().unwrap().iter().all(|(field, value)| status[field] == *value);
        until(&format!("{} to reach {fields}", self.name), || self.status(), holds)
    }

    /// Waits until one more item is consumed.
    pub fn progresses(&self) {
        let before = self.count("consumed");
        until("progress", || self.count("consumed"), |now| *now > before);
    }

    /// Waits for the `Ready` condition to give this reason, and returns its message.
    pub fn says(&self, reason: &str) -> String {
        let ready = until(reason, || condition(&self.status(), "Ready").clone(), |ready| ready["reason"] == reason);
        ready["message"].as_str().unwrap().to_owned()
    }

    /// Is patient for longer with a job that gets on, since the machine may be slow.
    fn ends(&self) -> Value {
        let (mut status, deadline) = (self.status(), Instant::now() + 4 * PATIENCE);
        while status["completionTime"].is_null() {
            assert!(Instant::now() < deadline, "{} does not end: {status}", self.name);
            let moved = |now: &Value| now["completionTime"].is_string() || now["consumed"] != status["consumed"];
            status = until(&format!("{} to end", self.name), || self.status(), moved);
        }
        status
    }

    #[track_caller]
    pub fn succeeds(&self, items: u64) -> Value {
        let status = self.ends();
        assert!(
            status["phase"] == "Succeeded" && status["produced"] == items && status["consumed"] == items,
            "{status}"
        );
        assert_eq!(condition(&status, "Complete")["status"], "True");
        status
    }

    /// Returns the message.
    #[track_caller]
    pub fn fails(&self, reason: &str) -> String {
        let status = self.ends();
        let failed = condition(&status, "Failed");
        assert!(status["phase"] == "Failed" && failed["status"] == "True" && failed["reason"] == reason, "{status}");
        failed["message"].as_str().unwrap().to_owned()
    }

    /// Merges YAML into the spec, and waits until the operator has seen it.
    pub fn patch(&self, spec: &str) {
        let patch = manifest(&self.name, spec);
        run(
            "kubectl",
            ["--namespace", &self.sandbox.name, "patch", "prodcon", &self.name, "--type=merge", "-p", &patch],
            "",
        )
        .ok();
        self.reaches(json!({"observedGeneration": self.resource()["metadata"]["generation"]}));
    }

    /// `role` is `producer`, `consumer`, or empty for both.
    fn selector(&self, role: &str) -> String {
        format!("prodcon.dev/job={},prodcon.dev/role{}{role}", self.name, if role.is_empty() { "" } else { "=" })
    }

    pub fn pods(&self, role: &str) -> Vec<Value> {
        pods(&self.sandbox.name, &self.selector(role))
    }

    pub fn ready_pods(&self, role: &str, count: usize) -> Vec<Value> {
        ready_pods(&self.sandbox.name, &self.selector(role), count)
    }

    /// The logs of a role's containers of one name, once its pods have completed.
    pub fn logs(&self, role: &str, container: &str) -> String {
        let done =
            |pod: &Value| pod["status"]["phase"] == "Succeeded" && pod["metadata"]["deletionTimestamp"].is_null();
        let pods = until("completed pods", || self.pods(role), |pods| pods.iter().all(done));
        pods.iter().map(|pod| self.sandbox.log(name(pod), container)).collect()
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        let selector = format!("involvedObject.name={},reason={reason}", self.name);
        list(&format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", self.sandbox.name))
    }

    /// Waits for an Event, and returns its message.
    pub fn event(&self, reason: &str) -> String {
        until(reason, || self.events(reason), |events| !events.is_empty())[0]["message"].as_str().unwrap().to_owned()
    }
}

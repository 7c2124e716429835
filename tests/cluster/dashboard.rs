//! The dashboard of a cluster, as Chromium shows it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::Sandbox;
use crate::watches::{Process, Proxy, fetch};

const BUSY: &str = "{producers: {demo: {items: 0, interval: 100ms}}, consumers: {demo: {duration: 100ms}}}";

pub struct Dashboard {
    address: String,
    _process: Process,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Dashboard {
    /// With the rights of the tests.
    pub fn start(args: &[&str]) -> Self {
        Self::with(&serde_json::from_str(&kubectl(SYSTEM, "config view --raw --minify -o json").ok()).unwrap(), args)
    }

    fn with(kubeconfig: &Value, args: &[&str]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let mut dashboard = command(file.path().as_os_str(), PRODCON);
        let mut process =
            Process(dashboard.args(["dashboard", "--port", "0"]).args(args).stdout(Stdio::piped()).spawn().unwrap());
        let greeting = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = greeting.split('/').nth(2).unwrap().to_owned();
        Self { address, _process: process, _kubeconfig: file }
    }

    /// Waits until the server sends a page with all these words, and returns that.
    pub fn serves(&self, path: &str, words: &[&str]) -> String {
        let has_all = |page: &String| words.iter().all(|word| page.contains(word));
        let page = until(&format!("{words:?} at {path}"), || fetch(&self.address, path).unwrap(), has_all);
        assert_in_words(page.split_once("<main>").unwrap().1);
        page
    }

    /// The same, and then Chromium must show them too.
    fn shows(&self, path: &str, words: &[&str]) {
        self.serves(path, words);
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --dump-dom";
        let profile = tempfile::tempdir().unwrap();
        let mut args: Vec<String> = flags.split_whitespace().map(Into::into).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium refuses to run as root with its sandbox.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        args.push(format!("http://{}{path}", self.address));
        until(
            "the same in Chromium",
            || run("chromium", &args, "").stdout,
            |page| words.iter().all(|word| page.contains(word)),
        );
    }
}

#[test]
fn a_failed_job_is_shown_whole_with_no_pod_to_ask_and_its_namesake_anew() {
    let sandbox = Sandbox::new("page");
    let command = r#"[sh, -c, 'echo "no order"; echo "named $1"; exit 3', _, 'item-{}']"#;
    let spec = format!(
        "{{producers: {{image: PYTHON, command: [seq, '30']}}, consumers: {{image: PYTHON, command: {command}}}, retry: {{maxAttempts: 1}}}}"
    );
    let job = sandbox.start("job", &spec);
    sandbox.start("pull", "{consumers: {image: localhost/none, command: [cat], template: {spec: {containers: [{name: main, imagePullPolicy: Never}]}}}}");
    job.fails("DeadItems");
    sandbox.kubectl("delete pod --selector prodcon.dev/job=job --ignore-not-found").ok();

    let (dashboard, path) = (Dashboard::start(&["-A"]), format!("/jobs/{}/job", sandbox.name));
    dashboard.shows(&path, &["no order\nnamed item-12", "and 18 more", "item 30 is dead", "the barrier opened"]);
    assert!(job.pods("").is_empty());
    let link = format!("href=\"/jobs/{}/pull\"", sandbox.name);
    dashboard
        .shows("/", &[&link, "all namespaces of the cluster at", "Failed: DeadItems", "cannot get the image", "s old"]);

    sandbox.kubectl("delete prodcon job").ok();
    dashboard.serves(&path, &["it has been removed since"]);
    sandbox.start("job", BUSY);
    assert!(!dashboard.serves(&path, &["Running", "the barrier opened"]).contains("is dead"));
}

#[test]
fn a_view_that_cannot_be_renewed_says_how_old_it_is_and_why() {
    let sandbox = Sandbox::new("stale");
    sandbox.start("job", BUSY).progresses();
    sandbox
        .kubectl(&format!("create rolebinding viewer --clusterrole view --serviceaccount {}:default", sandbox.name))
        .ok();
    let check = format!("auth can-i list prodcon --as system:serviceaccount:{}:default", sandbox.name);
    until("the role", || sandbox.kubectl(&check), |answer| answer.success);
    Dashboard::with(&sandbox.kubeconfig(), &[]).shows("/jobs/job", &["Running", "s ago: no pod can be asked"]);

    let proxy = Proxy::start();
    let config = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": sandbox.name}}],
        "clusters": [{"name": "it", "cluster": {"server": proxy.url}}],
    });
    let dashboard = Dashboard::with(&config, &[]);
    dashboard.serves("/jobs/job", &["Running", &format!("namespace {} of", sandbox.name)]);
    proxy.is_silent.store(true, SeqCst);
    dashboard.shows("/jobs/job", &["Running", "s ago: the API server or ZooKeeper does not answer"]);
}

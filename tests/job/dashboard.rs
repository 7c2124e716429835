//! The page in headless Chromium, beside a running job. With PRODCON_SCREENSHOTS set to a folder, it saves pictures.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use prodcon::job::{JobRef, Role, Settings};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::commands::HOSTILE;
use crate::support::http::call;
use crate::support::rig::{PRODCON, Part, Rig};
use crate::support::{eventually, soon};
use crate::{BRIEF, STEADY, rig};

/// Starts a server, and returns what follows `marker` in its output. It keeps reading the rest.
async fn start(command: &mut Command, marker: &str) -> (Child, String) {
    let mut child = command
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    loop {
        let line = soon(marker, lines.next_line()).await.unwrap().unwrap();
        if let Some((_, rest)) = line.split_once(marker) {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (child, rest.trim_end_matches(['.', '/']).to_owned());
        }
    }
}

struct Page {
    address: String,
    driver_address: String,
    session: String,
    driver: Child,
    _dashboard: Child,
    _profile: tempfile::TempDir,
}

impl Page {
    async fn of(rig: &Rig) -> Self {
        let (_dashboard, address) =
            start(Command::new(PRODCON).args(["dashboard", "--port", "0", "--zookeeper", &rig.hosts]), "http://").await;
        let (driver, port) =
            start(Command::new("chromedriver").arg("--port=0").process_group(0), "successfully on port ").await;
        let (driver_address, _profile) = (format!("127.0.0.1:{port}"), tempfile::tempdir().unwrap());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut args: Vec<String> = flags.split(' ').map(str::to_owned).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", _profile.path().display()));
        // Chromium refuses to run as root with its sandbox.
        if std::os::unix::fs::MetadataExt::uid(&_profile.path().metadata().unwrap()) == 0 {
            args.push("--no-sandbox".into());
        }
        let mut page = Self { address, driver_address, session: "/session".into(), driver, _dashboard, _profile };
        let opened = page
            .drive("POST", "", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}}}}))
            .await;
        page.session = format!("/session/{}", opened["sessionId"].as_str().unwrap());
        page.resize(1280, 1050).await;
        page.drive("POST", "/url", json!({"url": format!("http://{}/", page.address)})).await;
        page.run(&format!("document.querySelector('a[href*={}]').click()", json!(rig.name))).await;
        page
    }

    async fn drive(&self, method: &str, path: &str, body: Value) -> Value {
        let line = format!("{method} {}{path}", self.session);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = soon(&line, call(&self.driver_address, &line, &[], body)).await.unwrap();
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.json()["value"].take()
    }

    async fn run(&self, script: &str) -> Value {
        self.drive("POST", "/execute/sync", json!({"script": format!("return {script}"), "args": []})).await
    }

    async fn resize(&self, width: u32, height: u32) {
        self.drive("POST", "/window/rect", json!({"width": width, "height": height})).await;
    }

    async fn shows(&self, selector: &str, words: &str) {
        let script = format!("document.querySelector({})?.innerText ?? ''", json!(selector));
        eventually(&format!("{words:?} in {selector}"), async || {
            self.run(&script).await.as_str().unwrap().contains(words)
        })
        .await;
    }

    async fn picture(&self, name: &str) {
        assert_eq!(
            self.run("document.documentElement.scrollWidth <= innerWidth").await,
            true,
            "{name} scrolls sideways"
        );
        if let Some(folder) = std::env::var_os("PRODCON_SCREENSHOTS") {
            let png =
                BASE64_STANDARD.decode(self.drive("GET", "/screenshot", Value::Null).await.as_str().unwrap()).unwrap();
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), png).unwrap();
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.driver.id().unwrap() as i32);
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::Signal::SIGKILL);
    }
}

#[tokio::test]
async fn the_page_follows_a_job_from_the_barrier_through_a_crash_to_thirty_pods() {
    let spec = "producers: {demo: {items: 0, interval: 20ms}, replicas: 2}\nconsumers: {demo: {duration: 200ms}, replicas: 4, workers: 2}";
    let (rig, _server) = rig(&[BRIEF, spec, "buffer: {capacity: 60}\nsemaphore: {permits: 5}"]).await;
    let page = Page::of(&rig).await;
    let mut pods = vec![rig.producer(0), rig.producer(1), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    page.shows("#barrier", "5 of 6").await;
    page.shows("#barrier", "consumer-3").await;
    page.picture("barrier").await;

    pods.push(rig.consumer(3));
    page.shows("#barrier", "open").await;
    page.shows("#producers", "waits for room").await;
    page.shows("#permits", "5 of 5 held").await;
    page.picture("busy").await;

    pods[2].kill(Part::Sidecar);
    page.shows("#timeline", &format!("{} its ZooKeeper session ended", pods[2].name)).await;
    page.picture("crash").await;

    pods[2].start_sidecar();
    rig.change(|settings| settings.consumers = 28).await;
    page.shows("#consumers", "consumer-27").await;
    pods.extend((4..28).map(|index| rig.consumer(index)));
    page.shows("#consumers", &pods[29].name).await;
    page.picture("thirty").await;
    page.resize(420, 1500).await;
    page.picture("narrow").await;
    let foreign =
        "performance.getEntriesByType('resource').filter(entry => !entry.name.startsWith(location.origin)).length";
    assert_eq!(page.run(foreign).await, 0);
}

/// The next stage of the run that `before` belongs to.
async fn stage_after(before: &Rig, name: &str, spec: &str) -> Rig {
    let mut rig = Rig::new(&before.hosts, &format!("producers: {{fromJob: {}}}\n{spec}", before.name)).await;
    rig.job().await.unwrap().remove().await.unwrap();
    rig.name = format!("{name}-{:08x}", rand::random::<u32>());
    rig.uid = before.uid.replace(&before.name, &rig.name);
    let upstream = Some(JobRef { name: before.name.clone(), uid: before.uid.clone() });
    rig.job().await.unwrap().create(&Settings { upstream, ..rig.spec.settings() }).await.unwrap();
    rig
}

#[tokio::test]
async fn the_page_draws_a_pipeline_and_marks_the_stage_that_holds_it_back() {
    let spec = |consumer: &str| {
        format!("{STEADY}\nconsumers: {{{consumer}}}\nbuffer: {{capacity: 20}}\nresults: {{maxBytes: 16Ki}}")
    };
    let quick = spec("demo: {duration: 0s}");
    let (first, _server) = rig(&["producers: {demo: {items: 0, interval: 0s}}", &quick]).await;
    let middle =
        stage_after(&first, "convert", &spec("command: [sh, -c, 'until [ -e go ]; do sleep 0.1; done; cat']")).await;
    let last = stage_after(&middle, "load", &quick).await;
    let _pods = [&first, &middle, &last].map(|rig| {
        let mut producer = rig.pod(Role::Producer, 0, &rig.spec);
        producer.worker_args.extend(["--job".into(), rig.name.clone()]);
        (producer.started(), rig.consumer(0))
    });

    let page = Page::of(&first).await;
    page.shows(".stage:nth-child(3)", &last.name).await;
    page.shows("#results", &format!("full; {} reads them", middle.name)).await;
    page.shows("#consumers", "waits for room").await;
    page.shows(".stage:nth-child(2).bottleneck", "does not keep up").await;
    page.picture("pipeline").await;

    middle.touch("go");
    page.run("document.querySelector('.stage:nth-child(3)').click()").await;
    page.shows("h1", &last.name).await;
    page.shows(".stage:nth-child(1)", &first.name).await;
    page.shows(".stage:nth-child(3).bottleneck", "wait to be taken").await;
    page.resize(420, 1500).await;
    page.picture("pipeline-narrow").await;
}

#[tokio::test]
async fn users_text_shows_as_text_and_only_loopback_may_read() {
    let (rig, _server) = rig(&[
        STEADY,
        r#"consumers: {command: [sh, -c, 'cat >&2; exit 1']}"#,
        "retry: {maxAttempts: 2, backoff: 10ms}",
    ])
    .await;
    rig.job().await.unwrap().set_owner(HOSTILE).await.unwrap();
    let (page, pod) = (Page::of(&rig).await, rig.consumer(0));
    pod.call("POST /v1/items", HOSTILE).await;
    pod.call("POST /v1/close", "").await;
    for selector in ["#owner", "#message.bad", "#timeline"] {
        page.shows(selector, "<img src=x onerror=alert(1)>\\u{1b}[2J").await;
    }
    assert_eq!(page.run("document.images.length").await, 0);
    page.picture("failed").await;

    assert_eq!(call(&page.address, "GET /", &[("host", "example.test")], "").await.unwrap().status, 403);
    assert_eq!(call(&page.address, "POST /", &[], "").await.unwrap().status, 405);
    assert_eq!(call(&page.address, "GET /jobs/no-such-job", &[], "").await.unwrap().status, 404);
}

//! A dashboard, and headless Chromium showing it.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::http::call;
use crate::support::rig::{PRODCON, Rig};
use crate::support::{eventually, soon};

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

pub struct Page {
    pub address: String,
    driver_address: String,
    session: String,
    driver: Child,
    pub dashboard: Child,
    _profile: tempfile::TempDir,
}

impl Page {
    pub async fn of(rig: &Rig) -> Self {
        let page = Self::list(&rig.hosts).await;
        page.run(&format!("document.querySelector('a[href*={}]').click()", json!(rig.name))).await;
        page
    }

    pub async fn open(&self, path: &str) {
        self.drive("POST", "/url", json!({"url": format!("http://{}{path}", self.address)})).await;
    }

    /// The list of the runs in that ZooKeeper.
    pub async fn list(hosts: &str) -> Self {
        let (dashboard, address) =
            start(Command::new(PRODCON).args(["dashboard", "--port", "0", "--zookeeper", hosts]), "http://").await;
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
        let mut page = Self { address, driver_address, session: "/session".into(), driver, dashboard, _profile };
        let opened = page
            .drive("POST", "", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}}}}))
            .await;
        page.session = format!("/session/{}", opened["sessionId"].as_str().unwrap());
        page.resize(1280, 1050).await;
        page.open("/").await;
        page
    }

    pub async fn drive(&self, method: &str, path: &str, body: Value) -> Value {
        let line = format!("{method} {}{path}", self.session);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = soon(&line, call(&self.driver_address, &line, &[], body)).await.unwrap();
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.json()["value"].take()
    }

    pub async fn run(&self, script: &str) -> Value {
        self.drive("POST", "/execute/sync", json!({"script": format!("return {script}"), "args": []})).await
    }

    pub async fn resize(&self, width: u32, height: u32) {
        self.drive("POST", "/window/rect", json!({"width": width, "height": height})).await;
    }

    pub async fn shows(&self, selector: &str, words: &str) {
        let script = format!("document.querySelector({})?.innerText ?? ''", json!(selector));
        eventually(&format!("{words:?} in {selector}"), async || {
            self.run(&script).await.as_str().unwrap().contains(words)
        })
        .await;
    }

    pub async fn picture(&self, name: &str) {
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

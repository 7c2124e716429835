//! An operator of the test's own, on this machine, behind a proxy that goes silent. The jobs here never get as far as
//! ZooKeeper, so it can share them with the installed operator.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::spawn;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::Sandbox;

const OPERATOR_NAME: &str = "behind-a-proxy";

/// Killed on drop.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Passes requests on to `kubectl proxy`. It never answers a watch, and nothing at all once it `is_silent`.
pub struct Proxy {
    pub url: String,
    pub is_silent: Arc<AtomicBool>,
    _kubectl: Process,
}

impl Proxy {
    pub fn start() -> Self {
        let mut kubectl = command(KUBECONFIG.as_ref(), "kubectl");
        let mut kubectl = Process(kubectl.args(["proxy", "--port", "0"]).stdout(Stdio::piped()).spawn().unwrap());
        let greeting = BufReader::new(kubectl.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let target = greeting.rsplit(' ').next().unwrap().to_owned();
        let (listener, is_silent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let (url, silent) = (format!("http://{}", listener.local_addr().unwrap()), is_silent.clone());
        spawn(move || {
            for near in listener.incoming().flatten() {
                let (far, silent) = (TcpStream::connect(&target), silent.clone());
                spawn(move || relay(&near, &far?, &silent));
            }
        });
        Self { url, is_silent, _kubectl: kubectl }
    }
}

fn relay(mut near: &TcpStream, mut far: &TcpStream, is_silent: &AtomicBool) -> std::io::Result<()> {
    let (mut answers, mut back) = (far.try_clone()?, near.try_clone()?);
    spawn(move || std::io::copy(&mut answers, &mut back));
    let mut request = [0; 16 << 10];
    while let size @ 1.. = near.read(&mut request)? {
        if !is_silent.load(SeqCst) && !String::from_utf8_lossy(&request[..size]).contains("watch=true") {
            far.write_all(&request[..size])?;
        }
    }
    far.shutdown(Shutdown::Both)
}

pub fn fetch(address: &str, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    write!(stream, "GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    std::io::read_to_string(stream)
}

#[test]
fn an_edit_is_reconciled_though_every_watch_stalls_and_the_probe_fails_when_all_requests_do() {
    let sandbox = Sandbox::new("stalled");
    let job = sandbox.start("job", "{consumers: {demo: {}}, barrier: {after: [never]}}");
    job.says("JobMissing");
    let proxy = Proxy::start();
    let config = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": sandbox.name}}],
        "clusters": [{"name": "it", "cluster": {"server": proxy.url}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let no_zookeeper = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut operator = command(file.path().as_os_str(), PRODCON);
    operator.args(["operator", "--pod", OPERATOR_NAME, "--image", "none", "--watch", &sandbox.name, "--log", "off"]);
    operator.args(["--listen", &address, "--zookeeper", &no_zookeeper.local_addr().unwrap().to_string()]);
    let _operator = Process(operator.spawn().unwrap());
    let metrics = || fetch(&address, "/metrics");
    until("the first listing", metrics, |page| page.as_ref().is_ok_and(|it| it.contains("job_name=\"job\""))).unwrap();

    let edited = Instant::now();
    job.patch("{consumers: {demo: null, image: PYTHON, command: [env, '{}']}}");
    let is_ours = |event: &Value| event["reportingInstance"] == OPERATOR_NAME;
    until("its word on the edit", || job.events("UnsafeCommand"), |events| events.iter().any(is_ours));
    println!("the edit was reconciled after {:.1?}", edited.elapsed());
    assert!(fetch(&address, "/healthz").unwrap().contains(" 200 "));

    let silenced = Instant::now();
    proxy.is_silent.store(true, SeqCst);
    // An operator that has lost its lease meanwhile has exited, which fails the probe too.
    let probed = until(
        "a failing probe",
        || fetch(&address, "/healthz"),
        |it| !it.as_ref().is_ok_and(|it| it.contains(" 200 ")),
    );
    println!("the probe failed after {:.1?}: {probed:?}", silenced.elapsed());
}

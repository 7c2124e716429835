//! Jobs through `prodcon run`, with real sidecar and worker processes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use prodcon::job::{Counts, Job, local};
use prodcon::recipes::{Config, Session};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::support::rig::processes_in;
use crate::support::{PATIENCE, eventually};
use crate::{Run, rate};

/// Items per second of a job that never ends.
pub async fn steady(run: &Run, spec: &Value) -> Vec<f64> {
    let item_time = spec["consumers"]["demo"]["duration"].as_str().map(|text| humantime::parse_duration(text).unwrap());
    let running = Running::start(run, spec).await;
    running.until_full(spec).await;
    let rates = running.rates(&run.for_items_of(item_time.unwrap_or_default())).await;
    running.stop().await;
    rates
}

/// The same on an ensemble with TLS, which this job itself warms up.
pub async fn over_tls(run: &Run, spec: &Value) -> Vec<f64> {
    let ensemble = run.servers.start(true).await;
    let tls = Some((ensemble.secure_hosts(), ensemble.folder().join("ca.crt")));
    steady(&Run { hosts: ensemble.hosts(), tls, lead_in: run.lead_in + run.warm_up, ..run.clone() }, spec).await
}

/// Items per second from the first put to the last ack, with a new job for each window.
pub async fn whole(run: &Run, spec: &Value) -> Vec<f64> {
    let items = spec["producers"]["demo"]["items"].as_u64().unwrap();
    let mut rates = Vec::new();
    for _ in 0..run.windows {
        let running = Running::start(run, spec).await;
        // Otherwise a job that has succeeded is removed before its last count is read.
        running.job.announce_watcher().await.unwrap();
        let began = running.until(|counts| counts.produced > 0).await;
        let ended = running.until(|counts| counts.consumed == items).await;
        rates.push(items as f64 / (ended - began).as_secs_f64());
        running.stop().await;
        run.clean_up().await;
    }
    rates
}

pub async fn shell(run: &Run, command: &str, item: &str, guess: f64) -> Vec<f64> {
    let count = ((guess * run.window.as_secs_f64()) as usize).next_multiple_of(16);
    let (pipeline, mut rates) = (format!("yes {item} | head -n {count} | {command} >/dev/null"), Vec::new());
    for _ in 0..run.windows {
        let began = Instant::now();
        assert!(Command::new("sh").args(["-c", &pipeline]).status().await.unwrap().success());
        rates.push(count as f64 / began.elapsed().as_secs_f64());
    }
    rates
}

pub fn resource(spec: &Value) -> String {
    json!({"apiVersion": "prodcon.dev/v1alpha1", "kind": "ProducerConsumer", "metadata": {"name": "bench"}, "spec": spec})
        .to_string()
}

pub struct Running {
    runner: Child,
    /// Where the commands work.
    pub folder: TempDir,
    pub job: Job,
}

impl Running {
    /// Returns once the job exists.
    pub async fn start(run: &Run, spec: &Value) -> Self {
        let (folder, hosts) = (TempDir::new().unwrap(), format!("{}{}", run.hosts, run.path));
        std::fs::write(folder.path().join("job.json"), resource(spec)).unwrap();
        let session = Session::connect(&Config::new(&hosts)).await.unwrap();
        let mut command = Command::new(&run.prodcon);
        // The demo logs each item for people to watch, which is no part of the work on either side.
        command.args(["run", "job.json", "--log", "warn", "--zookeeper"]).current_dir(folder.path());
        match &run.tls {
            Some((hosts, authority)) => command.arg(format!("{hosts}{}", run.path)).arg("--tls-ca").arg(authority),
            None => command.arg(&hosts),
        };
        command.env("XDG_STATE_HOME", folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut runner = command.kill_on_drop(true).spawn().unwrap();

        let mut uids = Vec::new();
        eventually("the job to be created", async || {
            assert_eq!(runner.try_wait().unwrap(), None, "`prodcon run` has ended, with {spec}");
            uids = Job::list(&session, local::ROOT).await.unwrap();
            !uids.is_empty()
        })
        .await;
        let job = Job::new(session, local::ROOT, &uids[0]);
        eventually("the job's counts", async || job.counts().await.is_ok()).await;
        Self { runner, folder, job }
    }

    /// Waits until consumers work, and a large buffer has filled.
    pub async fn until_full(&self, spec: &Value) {
        let depth = spec["buffer"]["capacity"].as_u64().unwrap();
        self.until(|counts| counts.consumed > 0 && counts.buffered >= (depth * 9 / 10).saturating_sub(1000)).await;
    }

    /// When the counts were first seen to meet the condition.
    pub async fn until(&self, condition: impl Fn(Counts) -> bool) -> Instant {
        let began = Instant::now();
        loop {
            match self.job.counts().await.unwrap() {
                counts if condition(counts) => return Instant::now(),
                counts => assert!(began.elapsed() < PATIENCE, "the job is stuck at {counts:?}"),
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn rates(&self, run: &Run) -> Vec<f64> {
        rate::in_windows(run, async || self.job.counts().await.unwrap().consumed).await
    }

    /// Each process of this subcommand.
    pub fn processes(&self, subcommand: &str) -> Vec<Pid> {
        let processes = processes_in(self.folder.path()).into_iter();
        processes.filter(|(_, words)| words.split(' ').nth(1) == Some(subcommand)).map(|(pid, _)| pid).collect()
    }

    pub async fn stop(mut self) {
        self.runner.kill().await.unwrap();
        eventually("the job's processes to end", async || processes_in(self.folder.path()).is_empty()).await;
    }
}

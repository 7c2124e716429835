//! The job's rows: `prodcon run`, with real sidecar and worker processes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use prodcon::job::{Counts, Job, local};
use prodcon::recipes::{Config, Session};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::curator::{Pipeline, Work};
use crate::specs::{self, DEMO, Demo};
use crate::support::eventually;
use crate::support::rig::{PRODCON, processes_in};
use crate::{Row, Run, Side};

const BUSY: Demo = Demo { workers: 16, ..DEMO };

pub fn rows() -> Vec<Row> {
    let row =
        |work: &str, spec, beside, theirs, target| Row { work: work.into(), ours: job(spec), beside, theirs, target };
    let queue = |item_bytes| Side::Curator(Work::Queue(Pipeline { threads: 16, item_bytes, ..Pipeline::default() }));
    let demo = |demo| job(specs::demo(demo));
    // As many as fit in the job's 16 MiB.
    let large = Pipeline { threads: 16, item_bytes: 256 << 10, capacity: 64, ..Pipeline::default() };
    vec![
        by_replicas(4),
        row(
            "Job, the same with 16 workers each",
            specs::demo(BUSY),
            "that queue alone, 16 threads each",
            queue(100),
            10.0,
        ),
        row("Job, Http batches of 250, in Python", specs::batches(), "the same", queue(100), 25.0),
        row(
            "Job, 16 workers each, items of 10 bytes",
            specs::demo(Demo { item_bytes: 10, ..BUSY }),
            "the same",
            queue(10),
            10.0,
        ),
        row(
            "Job, 16 workers each, items of 10 KiB",
            specs::demo(Demo { item_bytes: 10 << 10, ..BUSY }),
            "the same",
            queue(10 << 10),
            2.0,
        ),
        row(
            "Job, 16 workers each, items of 256 KiB",
            specs::demo(Demo { item_bytes: 256 << 10, ..BUSY }),
            "the same",
            Side::Curator(Work::Queue(large)),
            2.0,
        ),
        row(
            "Job, Stdio, `true` per item, 16 workers",
            specs::stdio("true", "x"),
            "`xargs -n1 -P16`",
            xargs("true", "x", 2000.0),
            0.5,
        ),
        row(
            "Job, Stdio, 100 ms per item, 16 workers",
            specs::stdio("sleep", "0.1"),
            "the same",
            xargs("sleep", "0.1", 160.0),
            0.95,
        ),
        row(
            "Job, 100,000 items buffered",
            specs::demo(Demo { capacity: 100_000, ..BUSY }),
            "1,000 buffered",
            demo(BUSY),
            0.8,
        ),
        row(
            "Job, 1,000,000 items buffered",
            specs::demo(Demo { capacity: 1_000_000, ..BUSY }),
            "1,000 buffered",
            demo(BUSY),
            0.8,
        ),
        row(
            "Job, 32 + 32 replicas, 1 worker each",
            specs::demo(Demo { replicas: 32, ..DEMO }),
            "4 + 4",
            demo(DEMO),
            0.6,
        ),
    ]
}

pub fn by_replicas(replicas: usize) -> Row {
    Row {
        work: format!("Job, demo, {replicas} + {replicas} replicas, 1 worker each"),
        ours: job(specs::demo(Demo { replicas, ..DEMO })),
        beside: "that queue and that semaphore",
        theirs: Side::Curator(Work::Queue(Pipeline { sessions: replicas, permits: Some(64), ..Pipeline::default() })),
        target: 4.0,
    }
}

fn job(spec: Value) -> Side {
    Side::new(move |run: Run| {
        let spec = spec.clone();
        async move {
            let running = Running::start(&run, &spec).await;
            sleep(run.warm_up).await;
            let (before, began) = running.next_change().await;
            sleep(run.duration).await;
            let (after, ended) = running.next_change().await;
            running.stop().await;
            (after - before) as f64 / (ended - began).as_secs_f64()
        }
    })
}

/// `guess` is about its rate, and only sizes the input.
fn xargs(program: &'static str, item: &'static str, guess: f64) -> Side {
    Side::new(move |run: Run| async move {
        let (count, began) = (((guess * run.duration.as_secs_f64()) as usize).next_multiple_of(16), Instant::now());
        let pipeline = format!("yes {item} | head -n {count} | xargs -n1 -P16 {program}");
        assert!(Command::new("sh").args(["-c", &pipeline]).status().await.unwrap().success());
        count as f64 / began.elapsed().as_secs_f64()
    })
}

pub struct Running {
    runner: Child,
    folder: TempDir,
    pub job: Job,
}

impl Running {
    /// Returns once consumers work, and a large buffer has filled.
    pub async fn start(run: &Run, spec: &Value) -> Self {
        let (folder, hosts) = (TempDir::new().unwrap(), format!("{}{}", run.hosts, run.path));
        let resource = json!({"apiVersion": "prodcon.dev/v1alpha1", "kind": "ProducerConsumer", "metadata": {"name": "bench"}, "spec": spec});
        std::fs::write(folder.path().join("job.json"), resource.to_string()).unwrap();
        let session = Session::connect(&Config::new(&hosts)).await.unwrap();
        let mut command = Command::new(PRODCON);
        command.args(["run", "job.json", "--zookeeper", &hosts]).current_dir(folder.path()).stderr(Stdio::null());
        let runner = command.kill_on_drop(true).spawn().unwrap();

        let mut uids = Vec::new();
        eventually("the job to be created", async || {
            uids = Job::list(&session, local::ROOT).await.unwrap();
            !uids.is_empty()
        })
        .await;
        let job = Job::new(session, local::ROOT, &uids[0]);
        let depth = spec["buffer"]["capacity"].as_u64().unwrap().saturating_sub(1000);
        eventually("the job to run", async || {
            job.counts().await.is_ok_and(|counts| counts.consumed > 0 && counts.buffered >= depth)
        })
        .await;
        Self { runner, folder, job }
    }

    /// The count as it changes, so that items which end in bursts are measured from burst to burst.
    pub async fn next_change(&self) -> (u64, Instant) {
        let consumed = async || self.job.counts().await.map(|counts: Counts| counts.consumed).unwrap();
        let before = consumed().await;
        loop {
            sleep(Duration::from_millis(1)).await;
            match consumed().await {
                now if now != before => return (now, Instant::now()),
                _ => {}
            }
        }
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

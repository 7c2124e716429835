//! The pipeline under test, whose last results `prodcon results` takes.
//!
//! 1. Http and Stdio pods of both roles, with permits and the default retries.
//! 2. Pods with no permits, which keep a stock of items. Their results have no line, one or two.
//!    In a *limited* pipeline they take batches, under two permits and a rate limit.
//! 3. One worker, whose items must start in order.

use std::io::Write;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use prodcon::job::{self, Snapshot};
use tokio::process::Child;
use tokio::time::sleep;

use crate::checker::{Limits, Outcome};
use crate::history::{self, Name};
use crate::support::rig::{Part, Pod, Rig, parse};
use crate::support::zookeeper::Ensemble;

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
pub const OUTPUT: &str = "output";

const CAPACITY: u64 = 1000;
const PERMITS: usize = 100;
const WORKERS: usize = 4;
const LIMITS: Limits =
    Limits { capacity: CAPACITY, permits: usize::MAX, workers: WORKERS, is_serial: false, batch: None, rate: None };

const WORKLOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/robustness/workload.py");
/// It prints its result first, so that an attempt which is cut off has one too. Its child leaves the session and the
/// environment, and loses its parent when the command is killed.
const STDIO_CONSUMER: &str = "echo $1@$PRODCON_POD/$$; echo $PRODCON_POD/$$ start $PRODCON_ITEM_ID:$1 >>history; \
    env -i setsid sh -c \"while echo $PRODCON_POD/$$ child >>history; do sleep 0.2; done\" >/dev/null 2>&1 & \
    sleep 0.05; while [ -e slow-$PRODCON_POD ]; do sleep 0.05; done; \
    kill -9 $!; wait; echo $PRODCON_POD/$$ end >>history";

pub struct Traffic {
    reader: Child,
    pub stages: [Stage; 3],
}

pub struct Stage {
    pub pods: Vec<Pod>,
    pub rig: Rig,
    pub limits: Limits,
    /// The item in whose result a line is.
    pub source: fn(Name) -> Name,
}

impl Traffic {
    /// Without `faults` the sessions are long, so that a loaded machine ends none by accident. `room` is each stage's
    /// `results.maxBytes`, of which a result takes about 64.
    pub async fn start(ensemble: &Ensemble, faults: bool, room: &str, is_limited: bool) -> Self {
        let spec = |mode: &str, replicas: u32, session: Duration| {
            format!(
                "consumers: {{replicas: {replicas}, io: Http, command: [python3, '{WORKLOAD}', {mode}]}}
                 buffer: {{capacity: {CAPACITY}}}
                 results: {{maxBytes: {room}}}
                 sessionTimeout: {}s",
                if faults { session.as_secs() } else { 120 }
            )
        };
        let first = Stage::first(ensemble, &spec("first-stage", 5, SESSION_TIMEOUT)).await;
        let mut second = spec("second-stage", 3, 3 * SESSION_TIMEOUT);
        if is_limited {
            second = second.replace("io:", "batch: {size: 20, wait: 50ms}, io:");
            second += "\nsemaphore: {permits: 2}\nrateLimit: {items: 30}";
        }
        let mut second = first.next(&second).await;
        if is_limited {
            second.limits = Limits { permits: 2, batch: Some(20), rate: Some(30), ..LIMITS };
        }
        second.source = |name| Name { number: name.number + u64::from(name.number % 4 == 0), ..name };
        let mut last = second.next(&spec("last-stage", 1, SESSION_TIMEOUT)).await;
        last.limits.is_serial = true;

        tokio::join!(first.start(), second.start(), last.start());
        let [output, log] = [OUTPUT, "reader.log"].map(|name| std::fs::File::create(last.rig.path(name)).unwrap());
        let reader = last.rig.prodcon("results").args(["--follow", "--take"]).stdout(output).stderr(log).spawn();
        Self { reader: reader.unwrap(), stages: [first, second, last] }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.stages.iter().flat_map(|stage| &stage.pods)
    }

    async fn look(&self) -> [Snapshot; 3] {
        let [first, second, last] = &self.stages;
        tokio::join!(first.rig.look(), second.rig.look(), last.rig.look()).into()
    }

    /// The items that have passed through all stages, unless a stage has ended.
    pub async fn passed(&self) -> Option<u64> {
        let jobs = self.look().await;
        jobs.iter().all(|job| job.outcome.is_none()).then_some(jobs[2].counts.consumed)
    }

    /// Tells the producers to end, and waits for the jobs and the reader to.
    pub async fn finish(&mut self, patience: Duration) -> ([Outcome; 3], Option<ExitStatus>) {
        self.stages[0].rig.touch("stop");
        let (mut jobs, mut moved) = (self.look().await, Instant::now());
        while jobs.iter().any(|job| job.outcome.is_none()) && moved.elapsed() < patience {
            for (stage, job) in self.stages.iter().zip(&jobs) {
                stage.pods.iter().filter(|pod| !job.is_done(pod.replica)).for_each(tend);
            }
            sleep(Duration::from_millis(200)).await;
            let before = std::mem::replace(&mut jobs, self.look().await);
            if jobs.iter().zip(before).any(|(job, before)| job.counts != before.counts) {
                moved = Instant::now();
            }
        }
        let outcome = |job: Snapshot| {
            let succeeded = job.outcome == Some(job::Outcome::Succeeded);
            if !succeeded {
                println!("{job:#?}");
            }
            Outcome { succeeded, consumed: job.counts.consumed }
        };
        let exit = tokio::time::timeout(patience.saturating_sub(moved.elapsed()), self.reader.wait()).await;
        (jobs.map(outcome), exit.ok().map(Result::unwrap))
    }
}

impl Stage {
    fn new(rig: Rig, limits: Limits, pod: impl Fn(&Rig, job::ReplicaId) -> Pod) -> Self {
        let mut pods: Vec<Pod> = rig.spec.settings().replica_ids().map(|replica| pod(&rig, replica)).collect();
        pods.iter_mut().for_each(|pod| pod.worker_args.insert(0, "--grace=4s".into()));
        Self { pods, rig, limits, source: |name| name }
    }

    async fn first(ensemble: &Ensemble, spec: &str) -> Self {
        let http = format!(
            "producers: {{replicas: 3, io: Http, command: [python3, '{WORKLOAD}', http-producer]}}
             semaphore: {{permits: {PERMITS}}}
             {spec}"
        );
        let stdio = parse(&format!(
            "producers: {{command: [python3, '{WORKLOAD}', stdio-producer]}}
             consumers: {{workers: {WORKERS}, command: [sh, -c, '{STDIO_CONSUMER}', _, '{{}}']}}
             results: {{}}"
        ));
        Self::new(Rig::new(&ensemble.hosts(), &http).await, Limits { permits: PERMITS, ..LIMITS }, |rig, replica| {
            rig.pod(replica.role, replica.index, if replica.index == 0 { &stdio } else { &rig.spec })
        })
    }

    /// Crashes follow each other so closely on a pod which is alone that an innocent item could die of them.
    async fn next(&self, spec: &str) -> Self {
        let rig = self.rig.next_stage(&format!("{spec}\nretry: {{maxCrashes: 100}}")).await;
        Self::new(rig, LIMITS, |rig, replica| rig.pod(replica.role, replica.index, &rig.spec))
    }

    async fn start(&self) {
        let (last, others) = self.pods.split_last().unwrap();
        others.iter().for_each(tend);
        self.rig.until("all but one pod at the barrier", |job| job.arrived.len() == others.len()).await;
        // Time for a command that starts too early to show.
        sleep(Duration::from_secs(1)).await;
        record(last, "gang");
        tend(last);
        self.rig.until("the barrier to open", |job| job.barrier_open).await;
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.rig.path(file)).unwrap()
    }
}

pub fn record(pod: &Pod, verb: &str) {
    let mut file = std::fs::File::options().create(true).append(true).open(pod.folder.join(history::FILE)).unwrap();
    file.write_all(format!("{} {verb}\n", pod.name).as_bytes()).unwrap();
}

/// Makes the next items of these pods last as long as `meanwhile`. Only long work can show a stop that comes late.
pub async fn slowly<T>(pods: impl IntoIterator<Item = &Pod>, meanwhile: impl Future<Output = T>) -> T {
    let files: Vec<_> = pods.into_iter().map(|pod| pod.folder.join(format!("slow-{}", pod.name))).collect();
    files.iter().for_each(|file| std::fs::write(file, "").unwrap());
    sleep(Duration::from_millis(300)).await;
    let result = meanwhile.await;
    files.iter().for_each(|file| drop(std::fs::remove_file(file)));
    result
}

/// Starts whatever is not running, as a kubelet would.
pub fn tend(pod: &Pod) {
    if pod.has_exited(Part::Sidecar) {
        pod.start_sidecar();
    }
    if pod.has_exited(Part::Worker) {
        pod.start_worker();
    }
}

//! The job under test: Http and Stdio pods of both roles, with the default retries.

use std::io::Write;
use std::time::{Duration, Instant};

use prodcon::job::{self, Role};

use crate::checker::Outcome;
use crate::history;
use crate::support::PATIENCE;
use crate::support::rig::{Part, Pod, Rig, parse};
use crate::support::zookeeper::Ensemble;

pub const CAPACITY: u64 = 1000;
pub const PERMITS: usize = 100;
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

const WORKLOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/robustness/workload.py");
/// Its child leaves the session and the environment, and loses its parent when the command is killed.
const STDIO_CONSUMER: &str = "echo $PRODCON_POD/$$ start $PRODCON_ITEM_ID:$1 >>history; \
    env -i setsid sh -c \"while echo $PRODCON_POD/$$ child >>history; do sleep 0.2; done\" >/dev/null 2>&1 & \
    sleep 0.05; while [ -e slow-$PRODCON_POD ]; do sleep 0.05; done; \
    kill -9 $!; wait; echo $PRODCON_POD/$$ end >>history";

pub struct Traffic {
    pub pods: Vec<Pod>,
    pub rig: Rig,
}

impl Traffic {
    /// Without `faults` the sessions are long, so that a loaded machine ends none by accident.
    pub async fn start(ensemble: &Ensemble, faults: bool) -> Self {
        let http = format!(
            "producers: {{replicas: 3, io: Http, command: [python3, '{WORKLOAD}', http-producer]}}
             consumers: {{replicas: 5, io: Http, command: [python3, '{WORKLOAD}', http-consumer]}}
             buffer: {{capacity: {CAPACITY}}}
             semaphore: {{permits: {PERMITS}}}
             sessionTimeout: {}s",
            if faults { SESSION_TIMEOUT.as_secs() } else { 120 }
        );
        let stdio = parse(&format!(
            "producers: {{command: [python3, '{WORKLOAD}', stdio-producer]}}
             consumers: {{workers: 4, command: [sh, -c, '{STDIO_CONSUMER}', _, '{{}}']}}"
        ));
        let rig = Rig::new(&ensemble.hosts(), &http).await;
        let pod = |seat: job::Seat| {
            let mut pod = rig.pod(seat.role, seat.index, if seat.index == 0 { &stdio } else { &rig.spec });
            pod.worker_args.insert(0, "--grace=4s".into());
            pod
        };
        let traffic = Self { pods: rig.spec.settings().seats().map(pod).collect(), rig };

        let (last, others) = traffic.pods.split_last().unwrap();
        others.iter().for_each(|pod| traffic.tend(pod));
        traffic.rig.until("all but one pod at the barrier", |job| job.arrived.len() == others.len()).await;
        // Time for a command that starts too early to show.
        tokio::time::sleep(Duration::from_secs(1)).await;
        traffic.record("test", "gang");
        traffic.tend(last);
        traffic.rig.until("the barrier to open", |job| job.barrier_open).await;
        traffic
    }

    pub fn record(&self, pod: &str, verb: &str) {
        let mut file = std::fs::File::options().create(true).append(true).open(self.rig.path(history::FILE)).unwrap();
        file.write_all(format!("{pod} {verb}\n").as_bytes()).unwrap();
    }

    /// Makes the next items of these pods last as long as `meanwhile`. Only long work can show a stop that comes late.
    pub async fn slowly<T>(&self, pods: impl IntoIterator<Item = &Pod>, meanwhile: impl Future<Output = T>) -> T {
        let files: Vec<_> = pods.into_iter().map(|pod| self.rig.path(&format!("slow-{}", pod.name))).collect();
        files.iter().for_each(|file| std::fs::write(file, "").unwrap());
        tokio::time::sleep(Duration::from_millis(300)).await;
        let result = meanwhile.await;
        files.iter().for_each(|file| drop(std::fs::remove_file(file)));
        result
    }

    /// Starts whatever is not running, as a kubelet would.
    pub fn tend(&self, pod: &Pod) {
        if pod.has_exited(Part::Sidecar) {
            pod.start_sidecar();
        }
        if pod.has_exited(Part::Worker) {
            pod.start_worker();
        }
    }

    /// Tells the producers to end, and waits for the job to.
    pub async fn finish(&self) -> Outcome {
        self.rig.touch("stop");
        let mut last = (self.rig.look().await, Instant::now());
        while last.0.outcome.is_none() && last.1.elapsed() < PATIENCE {
            let has_work = |pod: &&Pod| pod.seat.role == Role::Consumer || !last.0.finished.contains(&pod.seat.index);
            self.pods.iter().filter(has_work).for_each(|pod| self.tend(pod));
            tokio::time::sleep(Duration::from_millis(200)).await;
            let job = self.rig.look().await;
            let moved = if job.counts == last.0.counts { last.1 } else { Instant::now() };
            last = (job, moved);
        }
        let (job, succeeded) = (&last.0, last.0.outcome == Some(job::Outcome::Succeeded));
        if !succeeded {
            println!("{job:#?}");
        }
        Outcome { succeeded, consumed: job.counts.consumed, redelivered: job.counts.redelivered }
    }
}

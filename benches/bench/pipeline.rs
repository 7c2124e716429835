//! Jobs that feed each other, with `prodcon results` at their end.

use std::process::Stdio;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use nix::unistd::Pid;
use prodcon::job::local;
use prodcon::recipes::zookeeper_client::Client;
use serde_json::{Value, json};
use tokio::process::Child;
use tokio::time::sleep;

use crate::figures::{Figure, at_most, millis, start_pods, unshared_megabytes, untargeted};
use crate::specs::{self, BUSY};
use crate::support::rig::{Part, Pod, Rig};
use crate::support::zookeeper::Ensemble;
use crate::support::{PATIENCE, eventually};
use crate::{Run, rate};

const READS_IN_FLIGHT: usize = 16;
/// What counts as flat: the late peak, as a multiple of the early one.
const MOST_GROWTH: f64 = 1.25;

struct Pipeline {
    reader: Option<Child>,
    pods: Vec<Pod>,
    rigs: Vec<Rig>,
}

impl Pipeline {
    /// Each spec after the first has no producers, and reads the results of the one before it.
    async fn start(run: &Run, specs: &[Value]) -> Self {
        let mut rigs = Vec::<Rig>::new();
        for spec in specs {
            let spec: Vec<_> = spec.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}")).collect();
            rigs.push(match rigs.last() {
                None => Rig::new(&format!("{}{}", run.hosts, run.path), &spec.join("\n")).await,
                Some(before) => before.next_stage(&spec.join("\n")).await,
            });
        }
        Self { reader: None, pods: rigs.iter().flat_map(start_pods).collect(), rigs }
    }

    fn last(&self) -> &Rig {
        self.rigs.last().unwrap()
    }

    fn with_reader(mut self) -> Self {
        let mut command = self.last().prodcon("results");
        command.args(["--follow", "--take"]).stdout(Stdio::null());
        self.reader = self.last().spec.results.is_some().then(|| command.spawn().unwrap());
        self
    }

    async fn consumed(&self) -> u64 {
        self.last().job().await.unwrap().counts().await.unwrap().consumed
    }

    fn megabytes(&self) -> f64 {
        let pods = self.pods.iter().flat_map(|pod| [Part::Sidecar, Part::Worker].map(|part| pod.pids(part)).concat());
        pods.chain(self.reader.as_ref().and_then(pid)).filter_map(unshared_megabytes).sum()
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Some(Pid::from_raw(child.id()?.cast_signed()))
}

/// Items per second of the last stage.
pub async fn steady(run: &Run, specs: &[Value]) -> Vec<f64> {
    let pipeline = Pipeline::start(run, specs).await.with_reader();
    eventually("the first item to pass", async || pipeline.consumed().await > 0).await;
    rate::in_windows(run, async || pipeline.consumed().await).await
}

/// So many items in all, from the first stage's producers.
fn finite(mut specs: Vec<Value>, items: u64) -> Vec<Value> {
    specs[0]["producers"]["demo"]["items"] = json!(items / BUSY.replicas as u64);
    specs
}

pub async fn reading(run: &Run) -> Vec<Figure> {
    const RESULTS: u64 = 100_000;
    let mut pipeline = Pipeline::start(run, &finite(specs::stages(BUSY, 1, "32Mi", true), RESULTS)).await;
    pipeline.last().ended().await;
    pipeline.pods.clear();
    let (rig, mut ours, mut bare, mut memory) = (pipeline.last(), Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..run.windows {
        let (began, output) = (Instant::now(), std::fs::File::create(rig.path("output")).unwrap());
        let mut reader = rig.prodcon("results").stdout(output).spawn().unwrap();
        while reader.try_wait().unwrap().is_none() {
            memory = memory.max(pid(&reader).and_then(unshared_megabytes).unwrap_or(0.0));
            sleep(Duration::from_millis(2)).await;
        }
        ours.push(millis(began.elapsed()));
        assert_eq!(rig.lines("output").len() as u64, RESULTS);

        let began = Instant::now();
        assert!(read_bare(rig).await >= RESULTS as usize * BUSY.item_bytes);
        bare.push(millis(began.elapsed()));
    }
    let [ours, bare] = [ours, bare].map(|times| crate::report::median(&Ok(times)));
    vec![
        untargeted("`prodcon results` of 100,000 results of 100 bytes", ours, "ms"),
        untargeted(&format!("A new session's bare reads of their nodes, {READS_IN_FLIGHT} at a time"), bare, "ms"),
        at_most("The first against the second", ours / bare, 3.0, "x"),
        untargeted("The peak of that command's memory that is not shared", memory, "MB"),
    ]
}

/// Returns the number of bytes.
async fn read_bare(rig: &Rig) -> usize {
    let (client, folder) =
        (Client::connect(&rig.hosts).await.unwrap(), format!("{}/jobs/{}/results", local::ROOT, rig.uid));
    let read = async |name| client.get_data(&format!("{folder}/{name}")).await.unwrap().0.len();
    let reads = stream::iter(client.list_children(&folder).await.unwrap()).map(read).buffered(READS_IN_FLIGHT);
    reads.collect::<Vec<_>>().await.iter().sum()
}

pub async fn volume(ensemble: &Ensemble, run: &Run) -> Vec<Figure> {
    const ITEMS: u64 = 1_000_000;
    let pipeline = Pipeline::start(run, &finite(specs::stages(BUSY, 3, "1Mi", true), ITEMS)).await.with_reader();
    // The peaks of memory and of znodes in each quarter of the items.
    let (mut peaks, mut consumed, mut moved) = ([[0.0_f64; 2]; 4], 0, Instant::now());
    while consumed < ITEMS {
        let now = [pipeline.megabytes(), znodes(ensemble).await.unwrap_or(0.0)];
        let peak = &mut peaks[(4 * consumed / ITEMS) as usize];
        *peak = [0, 1].map(|index| peak[index].max(now[index]));
        sleep(Duration::from_millis(200)).await;
        match pipeline.consumed().await {
            now if now > consumed => (consumed, moved) = (now, Instant::now()),
            _ => assert!(moved.elapsed() < PATIENCE, "the pipeline is stuck after {consumed} items"),
        }
    }
    let figures = |(index, (what, unit))| {
        let [early, .., late]: [f64; 4] = peaks.map(|peak: [f64; 2]| peak[index]);
        let first =
            format!("{what}, in the first quarter of 1,000,000 items through three stages with 1Mi for results");
        [
            untargeted(&first, early, unit),
            at_most("The same in the last quarter", late, (early * MOST_GROWTH).round(), unit),
        ]
    };
    let kinds = [("The peak of all processes' memory that is not shared", "MB"), ("The most znodes", "znodes")];
    kinds.into_iter().enumerate().flat_map(figures).collect()
}

async fn znodes(ensemble: &Ensemble) -> Option<f64> {
    ensemble.ask(0, "srvr").await?.lines().find_map(|line| line.strip_prefix("Node count: "))?.parse().ok()
}

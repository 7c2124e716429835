//! Runs prodcon and its rivals in turn on the same ZooKeeper, and prints medians and ratios as Markdown.

#[path = "../../tests/support/mod.rs"]
mod support;

mod curator;
mod figures;
mod jobs;
mod plot;
mod recipes;
mod report;
mod specs;

use std::time::Duration;

use clap::Parser;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use prodcon::recipes::zookeeper_client::Client;

use self::curator::Curator;
use self::support::zookeeper::Ensemble;

#[derive(Parser)]
struct Options {
    /// Run only the rows whose name has this text
    #[arg(default_value = "")]
    filter: String,
    /// How long each run is measured
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// How many runs of each side give a median. One more goes first, to warm up the JVMs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The sizes of the ensembles
    #[arg(long, default_value = "1,3", value_delimiter = ',')]
    servers: Vec<usize>,
    /// In place of the tables, draw throughput against replicas on the first ensemble
    #[arg(long, value_name = "SVG")]
    plot: Option<std::path::PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

const REPLICAS: [usize; 6] = [1, 2, 4, 8, 16, 32];

struct Row {
    work: String,
    ours: Side,
    beside: &'static str,
    theirs: Side,
    /// The least ratio of our rate to theirs that is good enough, or 0 for a row that only informs.
    target: f64,
}

/// A way to get one rate, in operations per second.
enum Side {
    Curator(curator::Work),
    Other(Box<dyn Fn(Run) -> LocalBoxFuture<'static, f64>>),
}

impl Side {
    fn new<F: Future<Output = f64> + 'static>(measure: impl Fn(Run) -> F + 'static) -> Self {
        Self::Other(Box::new(move |run| measure(run).boxed_local()))
    }
}

/// Where and for how long to measure.
#[derive(Clone)]
struct Run {
    hosts: String,
    /// Does not exist yet, and is deleted afterwards.
    path: String,
    warm_up: Duration,
    duration: Duration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let chosen = |name: &str| name.to_lowercase().contains(&options.filter.to_lowercase());
    let (mut rows, mut extras) = (recipes::rows(), figures::ALL.to_vec());
    rows.extend(jobs::rows());
    rows.retain(|row| chosen(&row.work));
    extras.retain(|(name, _)| chosen(name));
    assert!(!rows.is_empty() || !extras.is_empty(), "no row's name has {:?}", options.filter);
    if options.plot.is_some() {
        rows = REPLICAS.map(jobs::by_replicas).into();
    }

    let (mut curator, mut figure_lines) = (Curator::start(), Vec::new());
    println!("{}", report::HEADER);
    for &servers in &options.servers {
        let ensemble = Ensemble::for_benchmark(servers).await;
        let duration = Duration::from_secs_f64(options.seconds);
        let run = Run { hosts: ensemble.hosts(), path: "/bench".into(), warm_up: duration / 3, duration };
        for _ in 0..servers {
            warm_servers(&run, &mut curator).await;
        }
        let mut medians = Vec::new();
        for row in &rows {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..=options.runs {
                ours.push(measure(&row.ours, &run, &mut curator).await);
                theirs.push(measure(&row.theirs, &run, &mut curator).await);
            }
            println!("{}", report::line(row, servers, &ours[1..], &theirs[1..]));
            medians.push((report::median(&ours[1..]), report::median(&theirs[1..])));
        }
        if let Some(file) = &options.plot {
            let points: Vec<_> =
                REPLICAS.into_iter().zip(medians).map(|(replicas, (ours, theirs))| (replicas, ours, theirs)).collect();
            return std::fs::write(file, plot::svg(&points)).unwrap();
        }
        for (_, measure) in &extras {
            figure_lines
                .extend(measure(&ensemble, &run).await.iter().map(|figure| report::figure_line(figure, servers)));
            clean_up(&run).await;
        }
    }
    println!("\n{}\n{}", report::FIGURES_HEADER, figure_lines.join("\n"));
}

/// The servers' JIT compilers take many seconds over both sides' requests, and share the cores with them meanwhile.
async fn warm_servers(run: &Run, curator: &mut Curator) {
    let run = Run { duration: Duration::from_secs(2), ..run.clone() };
    for row in recipes::rows() {
        measure(&row.ours, &run, curator).await;
        measure(&row.theirs, &run, curator).await;
    }
}

async fn measure(side: &Side, run: &Run, curator: &mut Curator) -> f64 {
    let rate = match side {
        Side::Curator(work) => curator.measure(work, run).await,
        Side::Other(measure) => measure(run.clone()).await,
    };
    clean_up(run).await;
    rate
}

async fn clean_up(run: &Run) {
    let client = Client::connector().with_session_timeout(support::PATIENCE).connect(&run.hosts).await.unwrap();
    // A write that was in flight when its run ended can still add a node.
    support::eventually("the run's nodes to be deleted", async || {
        client.sync("/").await.unwrap();
        prodcon::job::delete_tree(&client, &run.path).await.is_ok()
            && client.check_stat(&run.path).await.unwrap().is_none()
    })
    .await;
}

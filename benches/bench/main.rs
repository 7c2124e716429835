//! Measures prodcon beside its peers and beside ZooKeeper's own limit, and prints the tables as Markdown.

#[path = "../../tests/support/mod.rs"]
mod support;

mod commands;
mod curator;
mod figures;
mod http;
mod jetstream;
mod jobs;
mod pipeline;
mod plot;
mod rate;
mod recipes;
mod report;
mod rows;
mod side;
mod specs;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use prodcon::recipes::zookeeper_client::Client;

use self::rows::Row;
use self::side::{Measurer, Side};
use self::support::zookeeper::{self, Ensemble};

/// For example, to try one row quickly: --on slow --warm-up 5s limit-64x100ms
#[derive(Parser)]
struct Options {
    /// Run only the rows whose name starts with one of these
    names: Vec<String>,
    /// List the rows, and the ensembles on which each usually runs
    #[arg(long)]
    list: bool,
    /// Use only these ensembles. Rows that are named run on each of them
    #[arg(long, value_delimiter = ',', value_name = "ENSEMBLES")]
    on: Vec<Servers>,
    /// Run a row of your own: this many pods beside their limit
    #[arg(long, conflicts_with = "names")]
    pods: Option<usize>,
    /// How long an item of that row takes
    #[arg(long, requires = "pods", default_value = "0s", value_parser = humantime::parse_duration)]
    item_time: Duration,
    /// The permits of that row's semaphore
    #[arg(long, requires = "pods")]
    permits: Option<usize>,
    /// The binary that `prodcon run` rows use. It must store jobs in this tree's format
    #[arg(long, value_name = "FILE", default_value = support::rig::PRODCON, hide_default_value = true)]
    prodcon: PathBuf,
    /// How long each ensemble is worked before its first row. Curator gets twice as long again, where it is used
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// How long a rate is measured, at least
    #[arg(long, default_value = "1500ms", value_parser = humantime::parse_duration)]
    window: Duration,
    /// How many windows give a median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    windows: u32,
    /// Also draw the row `scaling`
    #[arg(long, value_name = "SVG")]
    plot: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A kind of ensemble.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Servers {
    /// One server
    One,
    /// Three servers
    Three,
    /// Three servers whose flush takes 3 ms longer
    Slow,
}

impl Servers {
    fn title(self) -> &'static str {
        match self {
            Self::One => "One server",
            Self::Three => "Three servers",
            Self::Slow => "Three servers, slow disk",
        }
    }

    fn count(self) -> usize {
        if self == Self::One { 1 } else { 3 }
    }

    async fn start(self, tls: bool) -> Ensemble {
        let options = zookeeper::Options { benchmark: true, slow_disk: self == Self::Slow, tls, ..Default::default() };
        Ensemble::with(self.count(), options).await
    }
}

impl Options {
    /// Whether a row of this name, which usually runs on `usual`, is to run on `servers`.
    fn chooses(&self, name: &str, usual: &[Servers], servers: Servers) -> bool {
        let named = match self.pods {
            Some(_) => name == rows::CUSTOM,
            None => self.names.iter().any(|start| name.starts_with(start)),
        };
        let all = self.names.is_empty() && self.pods.is_none();
        match self.on.as_slice() {
            [] => (named || all) && usual.contains(&servers),
            on => on.contains(&servers) && (named || all && usual.contains(&servers)),
        }
    }
}

/// Where and for how long to measure.
#[derive(Clone)]
struct Run {
    servers: Servers,
    hosts: String,
    /// The hosts that a job's pods reach over TLS, and their authority's certificate.
    tls: Option<(String, PathBuf)>,
    warm_up: Duration,
    /// Does not exist yet, and is deleted afterwards.
    path: String,
    prodcon: PathBuf,
    /// The time from the start of the work to the first window.
    lead_in: Duration,
    window: Duration,
    windows: u32,
}

impl Run {
    /// Long enough that items which end in bursts hardly move a rate.
    fn for_items_of(&self, item_time: Duration) -> Self {
        Self {
            lead_in: self.lead_in.max(2 * self.lead_in.min(10 * item_time) + 6 * item_time),
            window: self.window.max(10 * item_time),
            ..self.clone()
        }
    }

    async fn clean_up(&self) {
        let client = Client::connector().with_session_timeout(support::PATIENCE).connect(&self.hosts).await.unwrap();
        // A write that was in flight when its run ended can still add a node.
        support::eventually("the run's nodes to be deleted", async || {
            client.sync("/").await.unwrap();
            prodcon::job::delete_tree(&client, &self.path).await.is_ok()
                && client.check_stat(&self.path).await.unwrap().is_none()
        })
        .await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let (options, began) = (Options::parse(), Instant::now());
    let mut rows = rows::all();
    rows.extend(options.pods.map(|pods| rows::custom(pods, options.item_time, options.permits)));
    let mut names: Vec<_> = rows.iter().map(|row| (row.name.as_str(), row.on)).collect();
    names.push(rows::SCALING);
    names.extend(figures::ALL.iter().map(|(name, on, _)| (*name, *on)));
    if options.list {
        names.iter().for_each(|(name, on)| println!("{name:<24} {}", format!("{on:?}").to_lowercase()));
        return Ok(());
    }
    for start in &options.names {
        anyhow::ensure!(names.iter().any(|(name, _)| name.starts_with(start)), "no row is named {start}: see --list");
    }
    let prodcon = anyhow::Context::with_context(options.prodcon.canonicalize(), || {
        format!("cannot find {}", options.prodcon.display())
    })?;

    let (mut measurer, mut curves, mut figures) = (Measurer::default(), Vec::new(), Vec::new());
    for &servers in Servers::value_variants() {
        let chosen = |name, usual| options.chooses(name, usual, servers);
        if !names.iter().any(|(name, usual)| chosen(name, usual)) {
            continue;
        }
        let rows: Vec<_> = rows.iter().filter(|row| chosen(&row.name, row.on)).collect();
        let ensemble = servers.start(false).await;
        let run = Run {
            servers,
            hosts: ensemble.hosts(),
            tls: None,
            warm_up: options.warm_up,
            path: "/bench".into(),
            prodcon: prodcon.clone(),
            lead_in: Duration::from_secs(1),
            window: options.window,
            windows: options.windows,
        };
        warm_up(&mut measurer, &rows, &run).await;
        if !rows.is_empty() {
            println!("{}:\n\n{}", servers.title(), report::HEADER);
            for row in rows {
                let ours = measurer.rates(&row.ours, &run).await;
                println!("{}", report::line(row, &ours, &measurer.rates(&row.theirs, &run).await));
            }
            println!();
        }
        if chosen(rows::SCALING.0, rows::SCALING.1) {
            let mut rates = Vec::new();
            for pods in rows::SCALING_PODS {
                rates.push(report::median(&measurer.rates(&rows::quick_items(pods), &run).await));
            }
            curves.push((servers, rates));
        }
        for (.., measure) in figures::ALL.iter().filter(|(name, on, _)| chosen(name, on)) {
            figures.extend(measure(&ensemble, &run).await.into_iter().map(|figure| (servers, figure)));
            run.clean_up().await;
        }
    }
    print!("{}{}", report::scaling(&curves), report::figures(&figures));
    if let Some(file) = options.plot {
        anyhow::ensure!(!curves.is_empty(), "nothing to draw, since the row `scaling` did not run");
        std::fs::write(file, plot::svg(&curves))?;
    }
    eprintln!("The benchmark took {} s.", began.elapsed().as_secs());
    Ok(())
}

/// The JIT compilers of the servers and of Curator take many seconds, and share the cores with the work meanwhile.
async fn warm_up(measurer: &mut Measurer, rows: &[&Row], run: &Run) {
    let time = run.warm_up;
    // A compiler counts calls, so these are the works that make the most.
    let bare_writes = Side::BareWrites { sessions: 32, item_time: Duration::ZERO };
    let mut works = vec![(bare_writes, time / 2), (rows::quick_items(16), time / 2)];
    if rows.iter().any(|row| matches!(row.theirs, Side::Curator(_))) {
        // Its rate grows for the first 25 s or so.
        works.push((Side::Curator(curator::Work::Queue(rows::busy_queue())), time));
        // The semaphore takes a mutex too, so this works the code of both.
        works.push((Side::Curator(curator::Work::Semaphore { sessions: 8, permits: 4 }), time));
    }
    for (side, window) in works.into_iter().filter(|_| !time.is_zero()) {
        let run = Run { lead_in: Duration::ZERO, window, windows: 1, ..run.clone() };
        measurer.measure(&side, &run).await.unwrap();
    }
}

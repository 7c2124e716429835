//! What is compared with what, and the targets.

use std::time::Duration;

use serde_json::json;

use crate::Servers::{self, One, Slow, Three};
use crate::curator::{self, Pipeline};
use crate::recipes;
use crate::side::Side;
use crate::specs::{self, BUSY, DEMO, Demo};

pub struct Row {
    /// For the command line.
    pub name: String,
    /// Where it usually runs.
    pub on: &'static [Servers],
    pub work: String,
    pub ours: Side,
    pub beside: String,
    pub theirs: Side,
    /// The least ratio of our rate to theirs that is good enough, unless the row only informs.
    pub target: Option<f64>,
}

pub const CUSTOM: &str = "custom";
pub const SCALING: (&str, &[Servers]) = ("scaling", &[Three, Slow]);
pub const SCALING_PODS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];

/// What warms Curator up.
pub fn busy_queue() -> Pipeline {
    Pipeline { threads: 16, ..Pipeline::default() }
}

pub fn all() -> Vec<Row> {
    [beside_the_limit(), beside_peers(), with_output(), beside_itself(), results(), recipes()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn custom(pods: usize, item_time: Duration, permits: Option<usize>) -> Row {
    Row { name: CUSTOM.into(), ..limit(&[Three, Slow], pods, item_time, permits, None) }
}

pub fn quick_items(pods: usize) -> Side {
    Side::Job(specs::consumers(pods, Duration::ZERO))
}

fn row(name: &str, on: &'static [Servers], ours: (&str, Side), theirs: (&str, Side), target: Option<f64>) -> Row {
    Row { name: name.into(), on, work: ours.0.into(), ours: ours.1, beside: theirs.0.into(), theirs: theirs.1, target }
}

fn limit(on: &'static [Servers], pods: usize, item_time: Duration, permits: Option<usize>, target: Option<f64>) -> Row {
    let (mut spec, millis) = (specs::consumers(pods, item_time), item_time.as_millis());
    let (mut name, mut work) = (format!("{pods}x{millis}ms"), format!("{pods} pods, items of {millis} ms"));
    if let Some(permits) = permits {
        spec["semaphore"] = json!({"permits": permits});
        (name, work) = (format!("permits-{name}"), format!("{work}, {permits} permits"));
    }
    let sessions = permits.map_or(pods, |permits| permits.min(pods));
    let theirs = (&*format!("the limit of {sessions} sessions"), Side::BareWrites { sessions, item_time });
    row(&format!("limit-{name}"), on, (&work, Side::Job(spec)), theirs, target)
}

fn beside_the_limit() -> Vec<Row> {
    let ms = Duration::from_millis;
    vec![
        limit(&[Slow], 64, ms(100), None, Some(0.95)),
        limit(&[Slow], 64, ms(100), Some(32), Some(0.9)),
        limit(&[Slow], 32, ms(0), None, Some(0.7)),
        limit(&[Three, Slow], 6, ms(5), None, None),
        limit(&[Three, Slow], 24, ms(20), None, None),
        limit(&[Slow], 48, ms(500), None, None),
    ]
}

fn beside_peers() -> Vec<Row> {
    let demo = |demo| Side::Job(specs::demo(demo));
    let queue = |pipeline| Side::Curator(curator::Work::Queue(pipeline));
    let busy = busy_queue();
    vec![
        row(
            "jetstream",
            &[Three],
            ("32 pods, items of 0 ms", quick_items(32)),
            ("NATS JetStream that flushes, 32 consumers", Side::JetStream { consumers: 32 }),
            Some(3.0),
        ),
        row(
            "curator-single",
            &[One],
            ("4 + 4 pods of 1 worker, 64 permits", demo(DEMO)),
            ("Curator's queue and semaphore", queue(Pipeline { permits: Some(64), ..Pipeline::default() })),
            Some(12.0),
        ),
        row(
            "curator-16",
            &[One],
            ("4 + 4 pods of 16 workers, 64 permits", demo(BUSY)),
            ("Curator's queue alone, 16 threads each", queue(busy)),
            Some(12.0),
        ),
        row(
            "curator-batches",
            &[One],
            ("4 + 4 pods, Http batches of 250, in Python", Side::Job(specs::batches())),
            ("Curator's queue alone, 16 threads each", queue(busy)),
            None,
        ),
        row(
            "curator-10k",
            &[One],
            ("4 + 4 pods of 16 workers, items of 10 KiB", demo(Demo { item_bytes: 10 << 10, ..BUSY })),
            ("Curator's queue alone, 16 threads each", queue(Pipeline { item_bytes: 10 << 10, ..busy })),
            Some(2.0),
        ),
        row(
            "curator-256k",
            &[One, Three],
            ("4 + 4 pods of 16 workers, items of 256 KiB", demo(Demo { item_bytes: 256 << 10, ..BUSY })),
            // As many as fit in the job's 16 MiB.
            ("Curator's queue alone, 16 threads each", queue(Pipeline { item_bytes: 256 << 10, capacity: 64, ..busy })),
            Some(1.0),
        ),
        row(
            "xargs-true",
            &[One],
            ("Stdio, `true` per item, 1 pod of 16 workers", Side::Job(specs::stdio("true", "x"))),
            ("`xargs -n1 -P16`", Side::Shell { command: "xargs -n1 -P16 true", item: "x", guess: 1300.0 }),
            Some(0.8),
        ),
        row(
            "xargs-100ms",
            &[One],
            ("Stdio, 100 ms per item, 1 pod of 16 workers", Side::Job(specs::stdio("sleep", "0.1"))),
            ("`xargs -n1 -P16`", Side::Shell { command: "xargs -n1 -P16 sleep", item: "0.1", guess: 160.0 }),
            Some(0.95),
        ),
    ]
}

/// Jobs whose results `prodcon run` prints in order.
fn with_output() -> Vec<Row> {
    let job = |consumers: serde_json::Value| {
        let mut spec = specs::stdio("echo", "x");
        spec["results"] = json!({});
        spec["consumers"].as_object_mut().unwrap().extend(consumers.as_object().unwrap().clone());
        Side::Job(spec)
    };
    let xargs = ("`xargs -n1 -P16 echo`", Side::Shell { command: "xargs -n1 -P16 echo", item: "x", guess: 1300.0 });
    let command = "parallel --will-cite --keep-order -j16 echo";
    let parallel = ("`parallel --keep-order -j16 echo`", Side::Shell { command, item: "x", guess: 600.0 });
    let lines = job(json!({"io": "Lines", "command": ["cat"]}));
    let batches = job(json!({"batch": {"size": 100}}));
    vec![
        row("output-lines", &[One], ("Lines with `cat`, 1 pod of 16 workers, results", lines), xargs, Some(8.0)),
        row(
            "output-batches",
            &[One],
            ("Stdio with `echo`, batches of 100, results", batches),
            parallel.clone(),
            Some(10.0),
        ),
        row("output-single", &[One], ("Stdio with `echo` per item, results", job(json!({}))), parallel, Some(1.0)),
    ]
}

fn beside_itself() -> Vec<Row> {
    let failing = |name, work, workers| {
        let side = |fails| Side::WholeJob(specs::finite(workers, fails));
        row(name, &[Three], (work, side(true)), ("no failure", side(false)), Some(0.25))
    };
    let deduplicating = |name, mode| {
        let work = format!("4 + 4 pods of 16 workers, `deduplicate: {mode}`");
        let (ours, theirs) = (Side::Job(specs::deduplicating(mode)), Side::Job(specs::demo(BUSY)));
        row(name, &[One], (&work, ours), ("`Never`", theirs), None)
    };
    vec![
        deduplicating("deduplicate-always", "Always"),
        deduplicating("deduplicate-pending", "WhilePending"),
        row(
            "tls",
            &[Three],
            ("4 + 4 pods of 16 workers, over TLS", Side::JobOverTls(specs::demo(BUSY))),
            ("no TLS", Side::Job(specs::demo(BUSY))),
            Some(0.67),
        ),
        failing("retries-16", "10,000 items that each fail once, 4 pods of 16 workers", 16),
        failing("retries-single", "10,000 items that each fail once, 4 pods of 1 worker", 1),
        row(
            "backlog",
            &[One],
            (
                "4 + 4 pods of 16 workers, 1,000,000 items buffered",
                Side::Job(specs::demo(Demo { capacity: 1_000_000, ..BUSY })),
            ),
            ("1,000 buffered", Side::Job(specs::demo(BUSY))),
            Some(0.8),
        ),
    ]
}

fn results() -> Vec<Row> {
    let stages = |demo, count, last_has_results| Side::Pipeline(specs::stages(demo, count, "16Mi", last_has_results));
    let taken = |name, pods, demo| {
        let work = format!("{pods}, with results of 100 bytes that `prodcon results` takes");
        row(name, &[Three], (&work, stages(demo, 1, true)), ("no results", stages(demo, 1, false)), Some(0.8))
    };
    vec![
        taken("results-single", "4 + 4 pods of 1 worker", DEMO),
        taken("results-16", "4 + 4 pods of 16 workers", BUSY),
        row(
            "pipeline-rate",
            &[Three],
            ("Three stages, each with 4 pods of 16 workers", stages(BUSY, 3, false)),
            ("one stage", stages(BUSY, 1, false)),
            Some(0.25),
        ),
    ]
}

fn recipes() -> Vec<Row> {
    let recipe = |name: &str, work: &str, ours, beside, theirs, target| {
        let (ours, theirs) = (Side::Recipe(ours), Side::Curator(theirs));
        row(&format!("recipe-{name}"), &[One], (work, ours), (beside, theirs), target)
    };
    let (sessions, permits) = (8, 4);
    let mut rows = vec![
        recipe(
            "mutex",
            "Mutex hand-overs with `commit_and_rejoin`, 8 sessions",
            recipes::Work::Mutex { sessions },
            "InterProcessMutex",
            curator::Work::Mutex { sessions },
            Some(1.7),
        ),
        recipe(
            "counter",
            "A counter changed under the mutex, 8 sessions",
            recipes::Work::Counter { sessions },
            "the same in Curator",
            curator::Work::Counter { sessions },
            Some(2.2),
        ),
    ];
    // The targets are for 8 sessions.
    for (sessions, permits, is_usual) in [(1, 1, false), (sessions, permits, true), (80, 40, false)] {
        let who = if sessions == 1 { "1 session".into() } else { format!("{sessions} sessions") };
        let queue = Pipeline { sessions: sessions.div_ceil(2), ..Pipeline::default() };
        rows.extend([
            recipe(
                &format!("mutex-drop-{sessions}"),
                &format!("Mutex acquire and drop, {who}"),
                recipes::Work::MutexSeparately { sessions },
                "InterProcessMutex",
                curator::Work::Mutex { sessions },
                is_usual.then_some(1.7),
            ),
            recipe(
                &format!("semaphore-{sessions}"),
                &format!("Semaphore acquire and drop, {who}, a limit of {permits}"),
                recipes::Work::Semaphore { sessions, permits },
                "InterProcessSemaphoreV2",
                curator::Work::Semaphore { sessions, permits },
                is_usual.then_some(2.0),
            ),
            recipe(
                &format!("queue-{sessions}"),
                &format!("Queue recipe, {0} + {0} sessions", queue.sessions),
                recipes::Work::Queue(queue),
                "DistributedQueue with lockPath and maxItems",
                curator::Work::Queue(queue),
                is_usual.then_some(2.0),
            ),
        ]);
    }
    rows
}

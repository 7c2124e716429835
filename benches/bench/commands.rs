//! The time that whole commands take, as a user at a shell sees it.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;
use tokio::process::Command;

use crate::Run;
use crate::figures::{Figure, at_most, millis, untargeted};
use crate::jobs::{Running, resource};
use crate::report::median;

const ROWS: usize = 300_000;

/// The median milliseconds of a shell's script, in which `$0` is prodcon and `$1` its ZooKeeper.
async fn time(run: &Run, folder: &Path, script: &str, times: usize) -> f64 {
    let mut all = Vec::new();
    for _ in 0..times {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(&run.prodcon).arg(format!("{}{}", run.hosts, run.path));
        shell.current_dir(folder).env("XDG_STATE_HOME", folder).stdin(Stdio::null());
        let began = Instant::now();
        let output = shell.output().await.unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        all.push(millis(began.elapsed()));
    }
    median(&Ok(all))
}

pub async fn three_items(run: &Run) -> Vec<Figure> {
    let folder = tempfile::tempdir().unwrap();
    let spec = json!({"producers": {"command": ["seq", "3"]}, "consumers": {"command": ["echo", "{}"]}});
    std::fs::write(folder.path().join("job.json"), resource(&spec)).unwrap();
    let time = |script| time(run, folder.path(), script, 7);
    vec![
        at_most(
            "`prodcon run` of three items, with a ZooKeeper of its own",
            time("\"$0\" run job.json").await,
            800.0,
            "ms",
        ),
        at_most("The same with `--zookeeper`", time("\"$0\" run job.json --zookeeper $1").await, 150.0, "ms"),
        untargeted("GNU parallel with three items", time("seq 3 | parallel --will-cite echo").await, "ms"),
    ]
}

pub async fn many_items(run: &Run) -> Vec<Figure> {
    let (folder, mut figures) = (tempfile::tempdir().unwrap(), Vec::new());
    for (items, words) in [(100_000, "100,000"), (1_000_000, "1,000,000")] {
        let consumers = json!({"command": ["printf", "%s\\n", "{}"], "workers": 16, "batch": {"size": 100}});
        let (buffer, producers) = (json!({"capacity": 10_000}), json!({"command": ["seq", items.to_string()]}));
        let spec = json!({"producers": producers, "consumers": consumers, "buffer": buffer, "results": {}});
        std::fs::write(folder.path().join("job.json"), resource(&spec)).unwrap();
        let script = format!("\"$0\" run job.json --zookeeper $1 >results && seq {items} | cmp - results");
        let what = format!("`prodcon run --zookeeper` of {words} items in batches of 100, with results");
        figures.push(untargeted(&what, time(run, folder.path(), &script, 1).await, "ms"));
    }
    figures
}

pub async fn puts(run: &Run) -> Vec<Figure> {
    let buffer = json!({"capacity": 1_000_000, "maxBytes": "128Mi"});
    let running = Running::start(run, &json!({"consumers": {"demo": {}, "replicas": 0}, "buffer": buffer})).await;
    let folder = running.folder.path();
    let rows: String = (0..ROWS).map(|row| format!("{row},user{row}@example.org,\"a, b\"\n")).collect();
    std::fs::write(folder.join("rows"), format!("order,email,note\n{rows}")).unwrap();
    let mut figures = Vec::new();
    for (what, script, times) in [
        ("`prodcon put` of three lines", "seq 3 | \"$0\" put bench --zookeeper $1", 7),
        ("`prodcon put` of 300,000 lines", "\"$0\" put bench rows --zookeeper $1", 1),
        ("The same as a table, with `--csv`", "\"$0\" put bench rows --csv --zookeeper $1", 1),
        ("`prodcon items` with 600,000 items buffered", "\"$0\" items bench --zookeeper $1", 7),
    ] {
        figures.push(untargeted(what, time(run, folder, script, times).await, "ms"));
    }
    running.stop().await;
    figures
}

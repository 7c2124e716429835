//! Jobs as real sidecar and worker processes on real ZooKeeper.

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod attempts;
mod commands;
mod dashboard;
mod faults;
mod http;
mod input;
mod items;
mod items_as_data;
mod layout;
mod lines;
mod local;
mod lost_replies;
mod migration;
mod output;
mod pipelines;
mod producers;
mod results;
mod run;
mod script;
mod supervision;

use std::process::Output;

use prodcon::job::{Counts, Snapshot};
use support::rig::Rig;
use support::zookeeper::Ensemble;

/// A consumer that does nothing, so that the test can make its calls.
const BY_HAND: &str = "consumers: {io: Http, command: [sleep, infinity]}";
/// Long enough that a loaded machine loses no session by accident.
const STEADY: &str = "sessionTimeout: 2m";
/// For sessions that a test wants to see expire.
const BRIEF: &str = "sessionTimeout: 4s";

/// A job on the server that tests share. Keep the server as long as the job.
async fn rig(spec: &[&str]) -> (Rig, std::sync::Arc<Ensemble>) {
    let server = Ensemble::shared().await;
    (Rig::new(&server.hosts(), &spec.join("\n")).await, server)
}

fn assert_succeeded(job: &Snapshot, items: u64) {
    assert_eq!(job.outcome, Some(prodcon::job::Outcome::Succeeded), "{job:#?}");
    assert_eq!(
        job.counts,
        Counts { produced: items, consumed: items, redelivered: job.counts.redelivered, ..Counts::default() }
    );
}

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    async fn of(command: &mut tokio::process::Command) -> Self {
        support::soon("a command's end", command.output()).await.unwrap().into()
    }

    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn fails_saying(self, words: &str) -> Self {
        assert!(
            self.code == Some(1) && self.stderr.contains(words),
            "exit {:?}, and no {words:?} in: {}",
            self.code,
            self.stderr
        );
        self
    }
}

fn sorted(lines: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(|line| line.to_string()).collect();
    lines.sort();
    lines
}

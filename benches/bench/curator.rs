//! Drives the Java program in `benches/curator`.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::Run;
use crate::support::java;

/// Each kind of work has code of its own for the JVM to compile.
const LEAD_IN: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// `InterProcessMutex`, acquired and released.
    Mutex {
        sessions: usize,
    },
    /// A number read and written under that mutex.
    Counter {
        sessions: usize,
    },
    /// `InterProcessSemaphoreV2`, acquired and released.
    Semaphore {
        sessions: usize,
        permits: u32,
    },
    Queue(Pipeline),
}

/// Items through a `DistributedQueue` with `lockPath` and `maxItems`.
#[derive(Clone, Copy, PartialEq)]
pub struct Pipeline {
    /// Of each role.
    pub sessions: usize,
    /// In each session.
    pub threads: usize,
    /// Of an `InterProcessSemaphoreV2` that consumers take for each item.
    pub permits: Option<u32>,
    pub capacity: usize,
    pub item_bytes: usize,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { sessions: 4, threads: 1, permits: None, capacity: 1000, item_bytes: 100 }
    }
}

pub struct Curator {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Curator {
    pub fn start() -> Self {
        let mut java = Command::from(java::command("benches/curator", &java::curator_classpath()));
        // Closing a queue interrupts its threads, which Curator logs as errors. Real failures end the program.
        java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "Bench"]);
        let mut process = java.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let input = process.stdin.take().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { _process: process, input, output }
    }

    pub async fn measure(&mut self, work: Work, run: &Run) -> Vec<f64> {
        let work = match work {
            Work::Mutex { sessions } => format!("mutex {sessions}"),
            Work::Counter { sessions } => format!("counter {sessions}"),
            Work::Semaphore { sessions, permits } => format!("semaphore {sessions} {permits}"),
            Work::Queue(Pipeline { sessions, threads, permits, capacity, item_bytes }) => {
                format!("queue {sessions} {threads} {} {capacity} {item_bytes}", permits.unwrap_or(0))
            }
        };
        let Run { hosts, path, lead_in, window, windows, .. } = run;
        let lead_in = LEAD_IN.max(*lead_in);
        let line = format!("{hosts} {path} {} {} {windows} {work}\n", lead_in.as_millis(), window.as_millis());
        self.input.write_all(line.as_bytes()).await.unwrap();
        serde_json::from_str(&self.output.next_line().await.unwrap().expect("Curator's side has failed")).unwrap()
    }
}

//! A pod to which commands report what they did, since the logs of deleted pods are gone. It also holds a gate.

use serde_json::json;

use crate::harness::*;
use crate::sandbox::{Job, Sandbox};

const SERVER: &str = r#"
import socket
server, gate = socket.create_server(("", 9000), backlog=512), "shut"
while True:
    with server.accept()[0] as client:
        line = client.makefile().readline().strip()
        gate = "open" if line == "open" else gate
        if line and line != "gate":
            print(line, flush=True)
        try:
            client.sendall(gate.encode() + b"\n")
        except OSError:
            pass
"#;

pub struct Recorder<'a> {
    sandbox: &'a Sandbox,
    /// Defines `record WORDS` for bash. It returns once the words are stored, and succeeds if the gate is open.
    prelude: String,
}

impl<'a> Recorder<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let probe = json!({"tcpSocket": {"port": 9000}, "periodSeconds": 1, "failureThreshold": 60});
        sandbox.start_pod(
            "recorder",
            json!({"image": PYTHON, "command": ["python3", "-c", SERVER], "startupProbe": probe}),
        );
        let address = ready_pods(&sandbox.name, "test=recorder", 1)[0]["status"]["podIP"].as_str().unwrap().to_owned();
        let prelude = format!(
            r#"record() {{ exec 3<>/dev/tcp/{address}/9000; echo "$*" >&3; read -r gate <&3; [ "$gate" = open ]; }}"#
        );
        Self { sandbox, prelude }
    }

    /// A role's `image` and `command`, in YAML's flow style, that run a bash script. `$1` is the item.
    pub fn bash(&self, script: &str) -> String {
        format!(
            "image: PYTHON, command: {}",
            json!(["bash", "-c", format!("{}; {script}; true", self.prelude), "_", "{}"])
        )
    }

    /// A job of the items 1 to `items`, which trickle ever more slowly until the gate is opened.
    pub fn gated_job(&self, name: &str, items: u64, consumers: &str, rest: &str) -> Job<'a> {
        let producer = self.bash(&format!("for i in $(seq {}); do echo $i; record gate || sleep $((i / 50)).3; done; until record gate; do sleep 0.2; done; echo {items}", items - 1));
        let consumer = self.bash("record done $1");
        self.sandbox
            .start(name, &format!("{{producers: {{{producer}}}, consumers: {{{consumer}, {consumers}}}, {rest}}}"))
    }

    pub fn open_gate(&self) {
        self.record("open");
    }

    fn record(&self, word: &str) {
        let script = format!("{}; record {word}; true", self.prelude);
        run("kubectl", ["--namespace", &self.sandbox.name, "exec", "recorder", "--", "bash", "-c", &script], "").ok();
    }

    /// The numbers that were recorded after `word`, sorted.
    pub fn numbers(&self, word: &str) -> Vec<u64> {
        // The log is written a moment after the command has its answer, and in order.
        let mark = format!("mark-{}", rand::random::<u32>());
        self.record(&mark);
        let log = until("the recorder's log", || self.sandbox.log("recorder", "main"), |log| log.contains(&mark));
        let mut numbers: Vec<u64> =
            log.lines().filter_map(|line| line.strip_prefix(word)?.trim().parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Lets a gated job end, and checks that every item was done, and again only as often as it was redelivered.
    #[track_caller]
    pub fn finish(&self, job: &Job, items: u64) {
        self.open_gate();
        let redelivered = job.succeeds(items)["redelivered"].as_u64().unwrap();
        let mut done = self.numbers("done");
        assert!(done.len() as u64 <= items + redelivered, "{done:?}");
        done.dedup();
        assert_eq!(done, (1..=items).collect::<Vec<_>>());
    }

    /// The most commands that were at once between their `start` and `end` times.
    pub fn most_at_once(&self) -> usize {
        let (starts, ends) = (self.numbers("start"), self.numbers("end"));
        let running_at = |time: &u64| starts.partition_point(|it| it <= time) - ends.partition_point(|it| it <= time);
        starts.iter().map(running_at).max().unwrap()
    }
}

/// A consumer's script whose times [`Recorder::most_at_once`] reads.
pub const TIMED: &str = "record start $(date +%s%N); sleep 0.3; record end $(date +%s%N)";

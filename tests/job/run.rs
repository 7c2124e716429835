//! `prodcon run`, as a user types it.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::http::call;
use crate::support::rig::{PRODCON, processes_in, resource};
use crate::support::zookeeper::Ensemble;
use crate::support::{eventually, soon};
use crate::{Ran, STEADY, sorted};

pub struct Run {
    pub folder: TempDir,
    pub server: std::sync::Arc<Ensemble>,
}

impl Run {
    pub async fn of(spec: &str) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("job.yaml"), resource("job", &format!("{STEADY}\n{spec}"))).unwrap();
        Self { folder, server: Ensemble::shared().await }
    }

    pub fn state(&self) -> std::path::PathBuf {
        self.folder.path().join("state")
    }

    pub fn in_folder(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("TMPDIR", self.folder.path()).env("XDG_STATE_HOME", self.state());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub fn prodcon(&self, words: &str) -> Command {
        let mut command = self.in_folder(PRODCON);
        command.args(words.split_whitespace());
        command
    }

    fn on_its_own_zookeeper(&self) -> Command {
        self.prodcon("run job.yaml --output json")
    }

    pub fn command(&self) -> Command {
        let mut command = self.on_its_own_zookeeper();
        command.args(["--zookeeper", &self.server.hosts()]);
        command
    }

    pub async fn finish(&self) -> Ran {
        Ran::of(&mut self.command()).await
    }

    /// Starts it with its log in the file `log`.
    pub fn logged(&self, command: &mut Command) -> Child {
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        command.stdout(Stdio::null()).stderr(log).spawn().unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    /// Every process that works in the run's folder, ZooKeeper too.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        processes_in(self.folder.path())
    }
}

pub fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().unwrap() as i32), signal).unwrap();
}

fn interrupt(child: &Child) {
    send(child, Signal::SIGINT);
}

/// What the commands printed, and the final status.
fn split(ran: &Ran) -> (Vec<&str>, Value) {
    let mut lines: Vec<&str> = ran.stdout.lines().collect();
    let status = serde_json::from_str(lines.pop().unwrap()).unwrap();
    (lines, status)
}

#[tokio::test]
async fn checksums_prints_what_find_and_sha256sum_do() {
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let run = Run::of(&format!(
        "producers: {{image: ignored, command: [find, '{sources}', -type, f]}}
         consumers: {{command: [sha256sum, '{{}}'], replicas: 3, workers: 2}}
         buffer: {{capacity: 10}}
         semaphore: {{permits: 4}}"
    ))
    .await;
    let ran = Ran::of(&mut run.on_its_own_zookeeper()).await.ok();
    let expected =
        Ran::of(Command::new("find").args([sources, "-type", "f", "-exec", "sha256sum", "{}", "+"])).await.ok();
    let (lines, status) = split(&ran);
    assert_eq!(
        (&status["phase"], &status["consumed"], &status["dead"]),
        (&"Succeeded".into(), &lines.len().into(), &0.into())
    );
    assert_eq!(sorted(lines), sorted(expected.stdout.lines()));
    eventually("every process to be gone", async || run.processes().is_empty()).await;
}

#[tokio::test]
async fn no_process_outlives_a_run_that_is_killed() {
    let run =
        Run::of("producers: {command: [seq, '5']}\nconsumers: {command: [sh, -c, 'sleep 1000 & touch began; wait']}")
            .await;
    let mut child = run.on_its_own_zookeeper().stderr(Stdio::null()).spawn().unwrap();
    eventually("a command to start", async || run.folder.path().join("began").exists()).await;
    let (java, _) = run
        .processes()
        .into_iter()
        .find(|(_, words)| words.contains("ZooKeeperServerMain") && !words.contains("sh -c"))
        .unwrap();
    assert!(
        listening_addresses(java).iter().all(|address| address.contains("0100007F:")),
        "it listens beyond loopback"
    );
    child.kill().await.unwrap();
    eventually("every process to be gone", async || run.processes().is_empty()).await;
}

fn listening_addresses(pid: Pid) -> Vec<String> {
    let links = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .flatten()
        .filter_map(|fd| std::fs::read_link(fd.path()).ok());
    let sockets: Vec<String> = links.map(|link| link.display().to_string()).collect();
    let tables =
        ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default()).concat();
    let rows = tables.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let ours: Vec<String> = rows
        .filter(|row| row[3] == "0A" && sockets.contains(&format!("socket:[{}]", row[9])))
        .map(|row| row[1].into())
        .collect();
    assert!(!ours.is_empty());
    ours
}

#[tokio::test]
async fn a_killed_or_frozen_worker_is_started_again_and_its_command_dies_with_it() {
    for (signal, timeout) in [(Signal::SIGKILL, STEADY), (Signal::SIGSTOP, crate::BRIEF)] {
        let run = Run::of("").await;
        let spec =
            "producers: {command: [seq, '1']}\nconsumers: {command: [sh, -c, 'mkdir once && sleep 1000; echo done']}";
        std::fs::write(run.folder.path().join("job.yaml"), resource("job", &format!("{timeout}\n{spec}"))).unwrap();
        let child = run.command().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually("the command to start", async || run.processes().iter().any(|(_, words)| words == "sleep 1000 "))
            .await;
        let (worker, _) = run
            .processes()
            .into_iter()
            .find(|(_, words)| words.contains(" worker ") && words.contains("once"))
            .unwrap();
        kill(worker, signal).unwrap();
        let ran = Ran::from(soon("the run's end", child.wait_with_output()).await.unwrap()).ok();
        assert_eq!((split(&ran).0, &split(&ran).1["redelivered"]), (vec!["done"], &1.into()));
        assert_eq!(run.processes(), []);
    }
}

#[tokio::test]
async fn without_java_it_says_how_to_get_it() {
    let run = Run::of("consumers: {demo: {}}").await;
    Ran::of(run.on_its_own_zookeeper().env("PATH", "/nowhere").env_remove("JAVA_HOME"))
        .await
        .fails_saying("apt install zookeeper");
    Ran::of(run.on_its_own_zookeeper().env("PRODCON_ZOOKEEPER_CLASSPATH", "/nowhere"))
        .await
        .fails_saying("ZOOKEEPER_HOME");
    assert_eq!(std::fs::read_dir(run.state()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_wrong_file_is_refused_with_its_cause() {
    Run::of("consumers: {demo: {}, replica: 2}").await.finish().await.fails_saying("spec.consumers.replica");
    Run::of("consumers: {demo: {duration: 5}}").await.finish().await.fails_saying("spec.consumers.demo.duration");
    Run::of("consumers: {command: [sh, -c, 'echo {}']}")
        .await
        .finish()
        .await
        .fails_saying(r#"[sh, -c, 'convert "$1"', _, "{}"]"#);
    let run = Run::of("").await;
    std::fs::write(run.folder.path().join("job.yaml"), b"\xFF\xFEa\0:\0").unwrap();
    run.finish().await.fails_saying("UTF-16");
}

#[tokio::test]
async fn the_commands_own_times_show_the_permit_limit() {
    let run = Run::of(
        "producers: {command: [seq, '40'], replicas: 2}
         consumers: {command: [sh, -c, 'echo + >>marks; sleep 0.05; echo - >>marks'], replicas: 3, workers: 3}
         semaphore: {permits: 4}",
    )
    .await;
    run.finish().await.ok();
    let running = run
        .read("marks")
        .lines()
        .scan(0, |running, mark| {
            *running += if mark == "+" { 1 } else { -1 };
            Some(*running)
        })
        .collect::<Vec<i32>>();
    assert_eq!(running.len(), 160);
    assert!((2..=4).contains(running.iter().max().unwrap()), "{running:?}");
}

#[tokio::test]
async fn items_reach_the_command_as_text_however_they_were_printed() {
    let items = r#"'\357\273\277a b\r\n\r\n\n$(touch hacked); "ñ" {}\n-n\n日本語'"#;
    let expected = ["[a b]", r#"[$(touch hacked); "ñ" {}]"#, "[-n]", "[日本語]"];
    for consumer in [r#"[sh, -c, 'printf "[%s]\n" "$1"', _, '{}']"#, r#"[sh, -c, 'printf "[%s]\n" "$(cat)"']"#] {
        let run =
            Run::of(&format!("producers: {{command: [printf, {items}]}}\nconsumers: {{command: {consumer}}}")).await;
        assert_eq!(split(&run.finish().await.ok()).0, expected);
    }
    let run = Run::of(r#"producers: {command: [printf, 'a\nb\0c'], delimiter: Nul}
        consumers: {command: [sh, -c, 'echo $PRODCON_JOB $PRODCON_ROLE $PRODCON_INDEX $PRODCON_ITEM_ID $PRODCON_ATTEMPT $(wc -c)']}"#).await;
    assert_eq!(split(&run.finish().await.ok()).0, ["job consumer 0 1 1 3", "job consumer 0 2 1 1"]);
}

#[tokio::test]
async fn long_lines_of_many_commands_stay_whole() {
    let run = Run::of(
        r#"producers: {command: [seq, '10', '33']}
        consumers: {command: [sh, -c, 'yes $1 | head -n 50000 | tr -d "\n"; echo', _, '{}'], replicas: 2, workers: 4}"#,
    )
    .await;
    let ran = run.finish().await.ok();
    assert!(sorted(split(&ran).0) == sorted((10..=33).map(|item| item.to_string().repeat(50_000))));
}

#[tokio::test]
async fn items_that_fail_or_cannot_be_arguments_end_dead_and_are_logged() {
    let run = Run::of(r#"producers: {command: [sh, -c, 'printf "ok\nbad\nslow\na\0b\n"; head -c 200000 /dev/zero | tr "\0" x']}
        consumers: {command: [sh, -c, 'case $1 in bad) echo no good >&2; exit 7;; slow) echo stuck >&2; sleep 1000;; esac', _, '{}'], timeout: 3s, workers: 5}
        retry: {maxAttempts: 2, backoff: 10ms}"#).await;
    let mut ran = Ran::of(&mut run.on_its_own_zookeeper()).await;
    for words in [
        r#""bad": exit code 7: no good"#,
        r#""slow": timed out after 3s: stuck"#,
        "NUL byte",
        "too long to be an argument",
    ] {
        ran = ran.fails_saying(words);
    }
    let status = split(&ran).1;
    assert_eq!(
        [&status["phase"], &status["consumed"], &status["dead"], &status["redelivered"]],
        [&Value::from("Failed"), &1.into(), &4.into(), &2.into()]
    );
}

#[tokio::test]
async fn a_broken_command_fails_the_job_in_its_own_words_and_kills_no_item() {
    let seq = "producers: {command: [seq, '3']}";
    for (spec, words) in [
        (format!("{seq}\nconsumers: {{command: [no-such-program]}}"), r#"the program "no-such-program" was not found"#),
        (
            format!("{seq}\nconsumers: {{io: Http, command: [sh, -c, 'echo no module >&2; exit 3']}}"),
            "exit code 3: no module",
        ),
        (
            "producers: {command: [sh, -c, 'echo no input >&2; exit 2']}\nconsumers: {command: [cat]}".into(),
            "attempt 3 of 3: exit code 2: no input",
        ),
        (
            "producers: {command: [cat, /dev/zero]}\nconsumers: {command: [cat]}".into(),
            "line 1 is longer than the limit of 256 KiB",
        ),
    ] {
        let ran = Run::of(&format!("{spec}\nretry: {{backoff: 10ms}}")).await.finish().await;
        let status = split(&ran).1;
        assert!(
            ran.code == Some(1) && status["conditions"][2]["message"].as_str().unwrap().contains(words),
            "{status}"
        );
        assert_eq!(status["dead"], 0);
    }
}

#[tokio::test]
async fn the_lab_log_tells_the_story_with_the_owner_on_every_line() {
    let run = Run::of(
        "owner: 20231234
         producers: {demo: {items: 8, interval: 100ms}}
         consumers: {demo: {duration: 400ms}, replicas: 2}
         buffer: {capacity: 3}
         semaphore: {permits: 1}",
    )
    .await;
    let log = run.finish().await.ok().stderr;
    assert!(log.lines().all(|line| line.contains(r#"owner="20231234""#)), "{log}");
    for words in [
        "the barrier opened",
        "under the mutex: produced 0 -> ",
        "consumed 7 -> 8",
        "buffer is full",
        "buffer is empty",
        "for a permit",
    ] {
        assert!(log.contains(words), "no {words:?} in {log}");
    }
    let log = Ran::of(run.command().args(["--log-format", "json"])).await.ok().stderr;
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["owner"] == "20231234"), "{log}");
}

#[tokio::test]
async fn an_interrupted_run_finishes_its_items_and_can_be_resumed() {
    let run = Run::of(
        r#"producers: {command: [seq, '30']}
        consumers: {command: [sh, -c, 'echo $1 >>began; until [ -e go ]; do sleep 0.02; done; echo $1 >>done', _, '{}']}
        buffer: {capacity: 5}"#,
    )
    .await;
    let mut child = run.logged(&mut run.command());
    eventually("an item to begin", async || !run.read("began").is_empty()).await;
    interrupt(&child);
    eventually("the producer to leave", async || run.processes().iter().all(|(_, words)| !words.contains("seq"))).await;
    std::fs::write(run.folder.path().join("go"), "").unwrap();
    assert_eq!(soon("the run's end", child.wait()).await.unwrap().code(), Some(130));
    let log = run.read("log");
    Ran::of(run.command().args(["--resume", log.rsplit("--resume ").next().unwrap().trim()])).await.ok();
    assert_eq!(sorted(run.read("done").lines()), sorted(1..=30));
}

#[tokio::test]
async fn a_second_interrupt_stops_the_items_in_work() {
    let run =
        Run::of("producers: {command: [seq, '3']}\nconsumers: {command: [sh, -c, 'echo >began; sleep 1000']}").await;
    let mut child = run.logged(&mut run.on_its_own_zookeeper());
    eventually("an item to begin", async || !run.read("began").is_empty()).await;
    interrupt(&child);
    eventually("the offer to stop at once", async || run.read("log").contains("interrupt again")).await;
    interrupt(&child);
    assert_eq!(soon("the run's end", child.wait()).await.unwrap().code(), Some(130));
    eventually("its processes to end", async || run.processes().is_empty()).await;
}

#[tokio::test]
async fn the_dashboard_of_a_run_shows_its_job() {
    let run = Run::of("producers: {demo: {items: 0}}\nconsumers: {demo: {}}").await;
    let mut child = run.logged(run.on_its_own_zookeeper().arg("--dashboard"));
    eventually("the page to show the job at work", async || {
        let log = run.read("log");
        let url = log.split_once("the dashboard is at http://").and_then(|(_, rest)| rest.split_once('\n'));
        let Some((address, path)) = url.and_then(|(url, _)| url.split_once('/')) else { return false };
        let page = call(address, &format!("GET /{path}"), &[], "").await.unwrap();
        page.status == 200 && page.text().contains("producers and consumers are at work")
    })
    .await;
    interrupt(&child);
    assert_eq!(soon("the run's end", child.wait()).await.unwrap().code(), Some(130));
}

#[tokio::test]
async fn the_printed_watch_command_sees_the_end() {
    let run = Run::of(
        "producers: {command: [seq, '1']}\nconsumers: {command: [sh, -c, 'until [ -e go ]; do sleep 0.02; done']}",
    )
    .await;
    let mut child = run.logged(&mut run.on_its_own_zookeeper());
    eventually("a look at the job", async || run.read("log").contains("Draining")).await;
    let log = run.read("log");
    let words = log.split_once("to watch it: prodcon ").unwrap().1.lines().next().unwrap();
    let shown = std::fs::File::create(run.folder.path().join("shown")).unwrap();
    let mut watcher = run.prodcon(words).stdout(shown).spawn().unwrap();
    eventually("the watcher to look", async || run.read("shown").contains("Phase")).await;
    std::fs::write(run.folder.path().join("go"), "").unwrap();
    assert!(soon("the watcher's end", watcher.wait()).await.unwrap().success());
    assert!(soon("the run's end", child.wait()).await.unwrap().success());
    assert!(run.read("shown").contains("Succeeded: 1 item consumed"));
}

#[tokio::test]
async fn a_run_that_cannot_go_on_says_why() {
    let run = Run::of("producers: {demo: {}}\nconsumers: {demo: {}}\nbarrier: {consumers: 2}").await;
    let _child = run.logged(&mut run.command());
    eventually("the reason", async || run.read("log").contains("asks for more pods than there are replicas")).await;
}

#[tokio::test]
async fn a_script_saved_with_crlf_is_not_called_missing() {
    let run = Run::of("producers: {command: [./list.sh]}\nconsumers: {command: [cat]}").await;
    let script = run.folder.path().join("list.sh");
    // Not written from this process, whose other threads may fork while it is open and so keep it busy.
    let write = r#"printf '#!/bin/sh\r\nseq 3\r\n' >"$0"; chmod +x "$0""#;
    Ran::of(Command::new("sh").args(["-c", write]).arg(script)).await.ok();
    run.finish().await.fails_saying("check its #! line, which must not end with CRLF");
}

#[tokio::test]
async fn the_status_has_a_line_of_its_own_after_output_that_is_written_in_pieces() {
    let run = Run::of("producers: {command: [seq, '1']}\nconsumers: {command: [head, -c, '1048577', /dev/zero]}").await;
    assert_eq!(split(&run.finish().await.ok()).1["phase"], "Succeeded");
}

#[tokio::test]
async fn an_item_that_crashes_a_long_lived_worker_dies_with_its_last_words() {
    let run = Run::of(
        "producers: {command: [echo, poison]}
         consumers: {io: Http, command: [sh, -c, 'curl -s -X POST $PRODCON_URL/v1/claims >&2; exit 9']}
         retry: {maxCrashes: 2}",
    )
    .await;
    let ran = Ran::of(&mut run.on_its_own_zookeeper()).await;
    ran.fails_saying(r#""poison": its worker died 2 times, the last time with exit code 9: poison"#);
}

#[tokio::test]
async fn the_example_http_workers_square_every_number() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/http");
    for (consumer, count) in [("python3, '{examples}/consumer.py'", 2000u64), ("sh, '{examples}/consumer.sh'", 40)] {
        let run = Run::of(&format!(
            "producers: {{io: Http, command: [python3, '{examples}/producer.py', '{count}']}}
             consumers: {{io: Http, command: [{}], replicas: 2}}
             semaphore: {{permits: 64}}",
            consumer.replace("{examples}", examples)
        ))
        .await;
        assert_eq!(sorted(split(&run.finish().await.ok()).0), sorted((0..count).map(|n| format!("{n} {}", n * n))));
    }
}

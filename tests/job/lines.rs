//! Commands that start once per worker, and answer each line with a line.

use serde_json::{Value, json};

use crate::script::{Script, seq};
use crate::{Ran, STEADY, assert_succeeded, rig, sorted};

const RESULTS: &str = "results: {}";

fn lines(script: &str, more: &str) -> String {
    format!("consumers: {{io: Lines, command: [bash, -c, {}], {more}}}", Value::from(script))
}

fn numbers(items: impl IntoIterator<Item = u32>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[tokio::test]
async fn each_worker_starts_once_and_python_needs_no_flush() {
    let script = "import os, sys\nopen('starts', 'a').write(os.environ['PRODCON_SLOT'] + '\\n')\n\
        for line in sys.stdin: print(int(line) * 2)\nprint('bye')";
    let consumers = format!("consumers: {{io: Lines, workers: 3, command: [python3, -c, {}]}}", Value::from(script));
    let run = Script::new(&[STEADY, &seq(300), &consumers, RESULTS]).await;
    let ran = run.run("$RUN").await.ok();
    assert_eq!(ran.stdout, numbers((1..=300).map(|item| item * 2)));
    assert_eq!(sorted(run.read("starts").lines()), sorted(0..3));
    assert_eq!(ran.stderr.matches("bye\n").count(), 3);
}

#[tokio::test]
async fn large_items_pass_through_cat_and_one_with_a_newline_is_dead() {
    let producer = r#"producers: {delimiter: Nul, command: [printf, 'a\0two\nlines\0%0200000d\0b\r\0z', '7']}"#;
    let run = Script::new(&[STEADY, producer, "consumers: {io: Lines, command: [cat]}"]).await;
    let ran = run.run("$RUN").await.fails_saying("holds a newline or a CR");
    assert!(ran.stdout == format!("a\n{}7\nz\n", "0".repeat(199_999)));
    assert!(ran.stderr.contains("2 of 5 items are dead"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_poison_item_costs_the_others_no_attempt() {
    let script = r#"while read -r x; do case $x in
        3) echo broken >&2; exit 9;; 5) sleep 999;; 7) printf '%s\n' extra$'\n'$x | cat;; 8) echo $x; exit;; 9) exit 65;;
        *) echo $x;; esac; done"#;
    let retry = "retry: {maxAttempts: 1, fatalExitCodes: [65]}";
    let (rig, _server) = rig(&[STEADY, &seq(12), &lines(script, "timeout: 5s, tagLogs: true"), RESULTS, retry]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    let ran = Ran::of(rig.prodcon("results").args(["--follow", "-o", "json"])).await.fails_saying("4 of 12");
    for entry in ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let reason = entry["failure"]["reason"].as_str().unwrap_or_default();
        match entry["id"].as_u64().unwrap() {
            3 => assert_eq!(entry["failure"], json!({"reason": "exit code 9", "exitCode": 9, "stderr": "broken"})),
            5 => assert_eq!(reason, "timed out after 5s"),
            7 => assert!(reason.contains("more than one line"), "{entry}"),
            9 => assert_eq!(reason, "exit code 65"),
            id => assert_eq!(entry["result"], format!("{id}\n")),
        }
    }
    assert!(pods[1].log().contains("item=3 attempt=1 broken\n"), "{}", pods[1].log());
}

#[tokio::test]
async fn a_line_that_nobody_asked_for_is_never_an_answer() {
    for (script, printed, cause) in [
        ("echo ready; exec cat", "", r#"before it had read an item: "ready""#),
        // The second line comes only once the next item has been sent.
        (
            "while read -r x; do echo $x; [ $x != 2 ] || { until read -t 0; do sleep 0.01; done; echo late; }; done",
            "1\n2\n",
            r#"after its answer for item 2, which may be the wrong line: "late""#,
        ),
    ] {
        let run = Script::new(&[STEADY, &seq(5), &lines(script, ""), RESULTS]).await;
        assert_eq!(run.run("$RUN").await.fails_saying(cause).stdout, printed);
    }
}

#[tokio::test]
async fn a_command_that_does_not_flush_is_told_what_to_try() {
    let script = "read -r x; until [ -e go ]; do sleep 0.05; done; echo $x; exec cat";
    let (rig, _server) = rig(&[STEADY, &seq(3), &lines(script, ""), RESULTS]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    rig.until("word of the silence", |job| job.members.iter().any(|member| member.unanswered)).await;
    let status = Ran::of(&mut rig.prodcon("status")).await.ok().stdout;
    assert!(status.lines().any(|line| line.starts_with("Phase") && line.contains("stdbuf -oL")), "{status}");
    assert!(pods[1].log().contains("stdbuf -oL"));
    rig.touch("go");
    let job = rig.ended().await;
    assert_succeeded(&job, 3);
    assert!(job.members.iter().all(|member| !member.unanswered));
}

#[tokio::test]
async fn a_slow_start_is_no_timeout_and_a_failed_one_is_not_the_items_fault() {
    let run =
        Script::new(&[STEADY, &seq(1), &lines("sleep 0.5; exec cat", "timeout: 100ms"), "retry: {maxAttempts: 1}"])
            .await;
    assert_eq!(run.run("$RUN").await.ok().stdout, "1\n");

    let broken = lines("echo start >>starts; echo no model >&2; exit 4", "workers: 8");
    let run = Script::new(&[STEADY, &seq(20), &broken, "retry: {backoff: 10ms}"]).await;
    let ran = run.run("$RUN -o json").await.fails_saying("exit code 4, before it had read an item: no model");
    let status: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&status["dead"], &status["conditions"][2]["reason"]), (&json!(0), &json!("ConsumerFailed")));
}

//! What `prodcon run` does with its standard streams.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};

use crate::script::{Script, consumer, seq};
use crate::support::{eventually, soon};
use crate::{STEADY, sorted};

const ECHO: &str = "consumers: {command: [echo, '{}']}";
const ONE_ATTEMPT: &str = "retry: {maxAttempts: 1, maxCrashes: 1}";

/// The run that wrote the file `log`.
fn run_id(run: &Script) -> String {
    let log = run.read("log");
    let id: String = log.split_once("job@").unwrap().1.chars().take_while(char::is_ascii_hexdigit).collect();
    format!("job@{id}")
}

#[tokio::test]
async fn output_that_cannot_be_written_fails_the_run_and_consumes_nothing() {
    for (script, cause) in [
        ("$RUN >/dev/full 2>log", "No space left"),
        ("$RUN 1</dev/null 2>log", "Bad file descriptor"),
        ("mkfifo gone; : <gone & exec >gone; wait; $RUN 2>log", "Broken pipe"),
    ] {
        let run = Script::new(&[STEADY, &seq(5), "consumers: {command: [echo, '{}'], replicas: 2}", ONE_ATTEMPT]).await;
        assert_eq!(run.run(script).await.code, Some(1));
        assert!(run.read("log").contains(&format!("cannot write to standard output: {cause}")), "{}", run.read("log"));
        let resumed = run.run(&format!("$RUN --resume {}", run_id(&run))).await.ok();
        assert_eq!(sorted(resumed.stdout.lines()), sorted(1..=5));
    }
}

#[tokio::test]
async fn a_write_that_fails_halfway_is_taken_back() {
    let run = Script::new(&[STEADY, &seq(5), &consumer("printf '%03000d\\n' $1", "")]).await;
    assert_eq!(run.run("(ulimit -f 8; $RUN >out) 2>&1 | cat >log").await.code, Some(1));
    assert!(run.read("log").contains("File too large"), "{}", run.read("log"));
    assert_eq!(run.read("out").len(), 2 * 3001);
    run.run(&format!("$RUN --resume {} >>out", run_id(&run))).await.ok();
    assert!(sorted(run.read("out").lines()) == sorted((1..=5).map(|item| format!("{item:03000}"))));
}

#[tokio::test]
async fn a_run_that_is_killed_twice_and_resumed_has_every_checksum() {
    kill_twice_and_resume("").await;
}

#[tokio::test]
async fn a_run_with_results_that_is_killed_twice_and_resumed_has_every_checksum() {
    kill_twice_and_resume("results: {}").await;
}

async fn kill_twice_and_resume(results: &str) {
    let run = Script::new(&[
        crate::BRIEF,
        results,
        "producers: {command: [find, files, -type, f]}
         consumers: {command: [sha256sum, '{}'], replicas: 3, workers: 2}
         buffer: {capacity: 100}
         semaphore: {permits: 4}",
    ])
    .await;
    let files = "mkdir files; for i in {1..1500}; do echo $i >files/$i; done; find files -type f -exec sha256sum {} +";
    let expected = run.run(files).await.ok().stdout;
    let mut resume = String::new();
    for _ in 0..2 {
        let before = run.read("sums").len();
        let mut child = run.start(&format!("exec $RUN {resume} >>sums 2>>log"));
        eventually("more checksums", async || run.read("sums").len() > before + 2000).await;
        child.kill().await.unwrap();
        run.until_all_ended().await;
        resume = format!("--resume {}", run_id(&run));
    }
    run.run(&format!("$RUN {resume} >>sums")).await.ok();
    assert!(run.read("sums").lines().collect::<BTreeSet<_>>() == expected.lines().collect());
}

#[tokio::test]
async fn the_half_that_a_killed_worker_has_written_does_not_run_into_the_next_line() {
    let run = Script::new(&[STEADY, &seq(1), &consumer("printf '%01000000d\\n' 7", "")]).await;
    let mut child = run.start("$RUN 2>log | { head -c 1 >began; until [ -e go ]; do sleep 0.02; done; cat >out; }");
    run.until_says("began", "0").await;
    kill(run.consumer_worker(), Signal::SIGKILL).unwrap();
    run.write("go", "");
    assert!(soon("the run's end", child.wait()).await.unwrap().success());
    assert_eq!(run.read("out").lines().last().map(str::len), Some(1_000_000));
}

#[tokio::test]
async fn bytes_pass_unchanged_and_each_attempts_stay_together() {
    let run = Script::new(&[STEADY, &seq(3), &consumer("printf '%s\\0' $1", "")]).await;
    assert_eq!(run.run("$RUN").await.ok().stdout, "1\x002\x003\0");

    let packs = consumer("yes $1 | head -n 400000 | gzip -c", "workers: 3");
    let run = Script::new(&[STEADY, &seq(3), &packs]).await;
    let counts = run.run("$RUN | gunzip | uniq -c | tr -d ' '").await.ok().stdout;
    assert_eq!(sorted(counts.lines()), ["4000001", "4000002", "4000003"]);

    let run = Script::new(&[STEADY, &seq(8), &consumer("yes $1 | head -n 400000", "replicas: 2, workers: 4")]).await;
    assert_eq!(sorted(run.run("$RUN | uniq").await.ok().stdout.lines()), sorted(1..=8));
}

#[tokio::test]
async fn a_failed_attempts_output_goes_to_the_log() {
    let flaky = consumer("echo row $1 of attempt $PRODCON_ATTEMPT; [ $PRODCON_ATTEMPT = 2 ]", "");
    let ran = Script::new(&[STEADY, &seq(1), &flaky, "retry: {backoff: 10ms}"]).await.run("$RUN").await.ok();
    assert_eq!(ran.stdout, "row 1 of attempt 2\n");
    assert!(ran.stderr.contains("row 1 of attempt 1\n"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_pods_log_shows_output_while_the_command_runs() {
    let (rig, _server) = crate::rig(&[STEADY, &seq(1), &consumer("echo begun; sleep 1000", "")]).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    eventually("the line", async || pod.log().contains("begun\n")).await;
}

#[tokio::test]
async fn a_reader_that_pauses_for_longer_than_the_timeout_costs_no_attempt() {
    let pause = "{ head -c 10000 >/dev/null; sleep 5; cat >/dev/null; }";
    let print = "yes | head -n 1000000";
    let claim_and_print = format!(
        "while claim=$(curl -si -X POST $PRODCON_URL/v1/claims | grep -i ^prodcon-claim | tr -d '\\r') && [ \"$claim\" ]
         do {print}; curl -s -X POST $PRODCON_URL/v1/claims/${{claim#* }}/ack; done"
    );
    let http = format!(
        "consumers: {{io: Http, timeout: 3s, startupTimeout: 0s, command: [bash, -c, {}]}}",
        serde_json::json!(claim_and_print)
    );
    let cases = [
        (consumer(print, "timeout: 3s, workers: 2"), format!("$RUN | {pause}")),
        (consumer(&format!("{print} >&2"), "timeout: 3s, workers: 2"), format!("$RUN 2>&1 | {pause}")),
        (http, format!("$RUN | {pause}")),
    ];
    let succeeds = async |(consumer, script): (String, String)| {
        Script::new(&[STEADY, &seq(2), &consumer, ONE_ATTEMPT]).await.run(&script).await.ok();
    };
    futures::future::join_all(cases.map(succeeds)).await;
}

#[tokio::test]
async fn a_producer_reads_the_runs_input() {
    let run = Script::new(&[STEADY, "producers: {command: [cat]}", ECHO]).await;
    assert_eq!(run.run("seq 3 | $RUN").await.ok().stdout, "1\n2\n3\n");

    // Each replica and each run reads a file from its start.
    let share = "if mkdir once-$PRODCON_INDEX; then cat >/dev/null; exit 1; fi; sed -n $((PRODCON_INDEX + 1))~2p";
    let producers = format!("producers: {{replicas: 2, command: [sh, -c, '{share}']}}");
    let run = Script::new(&[STEADY, &producers, ECHO, "retry: {backoff: 10ms}"]).await;
    assert_eq!(sorted(run.run("seq 6 >input; $RUN <input").await.ok().stdout.lines()), sorted(1..=6));
}

#[tokio::test]
async fn a_producer_that_reads_input_which_is_not_there_for_it_fails_the_job() {
    for producers in [
        "producers: {replicas: 2, command: [sed, s/^/x/]}",
        "producers: {command: [sh, -c, 'cat >/dev/null; ! mkdir once']}",
    ] {
        let run = Script::new(&[STEADY, producers, ECHO, "retry: {backoff: 10ms}"]).await;
        assert_eq!(run.run("seq 3 | $RUN").await.fails_saying("Give the input as a file").stdout, "");
    }
    let run = Script::new(&[STEADY, "producers: {command: [cat]}", ECHO]).await;
    for script in ["cat job.yaml | $PRODCON run - --zookeeper $HOSTS", "$PRODCON run - --zookeeper $HOSTS <job.yaml"] {
        run.run(script).await.fails_saying("Give the input as a file");
    }
}

#[tokio::test]
async fn a_run_that_is_resumed_without_its_input_does_not_succeed() {
    let run = Script::new(&[STEADY, "producers: {command: [cat]}", ECHO, "buffer: {capacity: 2}"]).await;
    assert_eq!(run.run("seq 9 | $RUN >/dev/full 2>log").await.code, Some(1));
    let resume = format!("$RUN --resume {}", run_id(&run));
    run.run(&format!("{resume} >out </dev/null")).await.fails_saying("needs it again with --resume");
    run.run(&format!("seq 9 | {resume} >>out")).await.ok();
    assert_eq!(sorted(run.read("out").lines()), sorted(1..=9));
}

#[tokio::test]
async fn input_that_no_producer_reads_is_left_for_the_next_command() {
    let producers = "producers: {command: [sh, -c, 'echo 1; ! mkdir once']}";
    let run = Script::new(&[STEADY, producers, ECHO, "retry: {backoff: 10ms}"]).await;
    assert_eq!(run.run("echo kept | { $RUN && cat; }").await.ok().stdout, "1\nkept\n");
}

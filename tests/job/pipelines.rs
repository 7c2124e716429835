//! `prodcon run` with results, and with several jobs in one file.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::run::send;
use crate::script::{Script, consumer, seq};
use crate::support::rig::resource;
use crate::support::{eventually, soon};
use crate::{BRIEF, STEADY, sorted};

const RESULTS: &str = "results: {}";
const LEAST_ROOM: &str = "results: {maxBytes: 1Mi}";
const ONE_ATTEMPT: &str = "retry: {maxAttempts: 1}";
const ECHO: &str = "consumers: {command: [echo, '{}']}";
const GO: &str = "until [ -e go ]; do sleep 0.02; done";

fn file(jobs: &[(&str, &[&str])]) -> String {
    let job = |(name, spec): &(&str, &[&str])| resource(name, &format!("{STEADY}\n{}", spec.join("\n")));
    jobs.iter().map(job).collect::<Vec<_>>().join("---\n")
}

async fn pipeline(jobs: &[(&str, &[&str])]) -> Script {
    let script = Script::new(&[]).await;
    script.write("job.yaml", &file(jobs));
    script
}

fn from(job: &str) -> String {
    format!("producers: {{fromJob: {job}}}")
}

fn lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// The ID of the run that wrote `log`.
fn id(log: &str) -> String {
    log.split_once('@').unwrap().1.chars().take_while(char::is_ascii_hexdigit).collect()
}

#[tokio::test]
async fn three_stages_in_any_order_move_more_than_their_room() {
    let demo = "consumers: {demo: {duration: 0s}}";
    let run = pipeline(&[
        ("last", &[&from("middle"), demo, LEAST_ROOM]),
        ("first", &[&seq(60), &consumer("printf '%0100000d\\n' $1", ""), LEAST_ROOM]),
        ("middle", &[&from("first"), demo, LEAST_ROOM]),
    ])
    .await;
    let ran = run.run("$PRODCON run job.yaml --local").await.ok();
    assert!(ran.stdout == lines((1..=60).map(|item| "0".repeat(99_998) + &format!("{item:02}"))));
    assert!(["first", "middle", "last"].iter().all(|name| ran.stderr.contains(&format!("{name}: Succeeded"))));
    assert!(!run.folder.path().join("prodcon").exists());
}

#[tokio::test]
async fn the_example_prints_the_primes_and_then_its_summary() {
    let run = pipeline(&[]).await;
    run.write("job.yaml", include_str!("../../manifests/examples/pipeline.yaml"));
    let stdout = run.run("$RUN").await.ok().stdout;
    let printed = stdout.strip_suffix("those are all the primes up to 100\n").expect(&stdout);
    let primes = (2..=100u32).filter(|number| (2..*number).all(|divisor| number % divisor != 0));
    assert_eq!(sorted(printed.lines()), sorted(primes.map(|prime| format!("{prime} is {prime:#x}"))));
}

#[tokio::test]
async fn results_come_in_item_order_and_the_status_on_a_line_of_its_own() {
    let first_ends_last = consumer(&format!("case $1 in 1) {GO};; 4) touch go;; esac; printf $1"), "workers: 2");
    let run = pipeline(&[("job", &[&seq(4), &first_ends_last, RESULTS])]).await;
    let stdout = run.run("$RUN -o json").await.ok().stdout;
    let (results, status) = stdout.split_once('\n').unwrap();
    assert_eq!((results, &serde_json::from_str::<Value>(status).unwrap()["phase"]), ("1234", &"Succeeded".into()));
}

#[tokio::test]
async fn the_output_of_jobs_side_by_side_never_mixes() {
    let rows = consumer("yes $PRODCON_JOB$1 | head -n 80000", "workers: 2");
    let run =
        pipeline(&[("a", &[&seq(5), &rows, RESULTS]), ("b", &[&seq(5), &rows, RESULTS]), ("c", &[&seq(5), &rows])])
            .await;
    let expected = ["a", "b", "c"].into_iter().flat_map(|job| (1..=5).map(move |item| format!("{job}{item}")));
    assert_eq!(sorted(run.run("$RUN | uniq").await.ok().stdout.lines()), sorted(expected));
}

#[tokio::test]
async fn a_job_waits_for_those_it_comes_after_and_each_is_reached_by_name() {
    let run = pipeline(&[
        ("load", &[&consumer("echo $1 >>rows; echo loaded $1", ""), RESULTS]),
        ("summary", &["barrier: {after: [load]}", "producers: {command: [grep, -c, ., rows]}", ECHO]),
    ])
    .await;
    let mut child = run.start("exec $PRODCON run job.yaml --local -o json >out 2>log");
    run.until_says("log", "summary: Pending").await;
    let status = run.run("$PRODCON status summary --local").await.ok().stdout;
    assert!(status.contains("Pending: waiting for load to succeed"), "{status}");
    run.run("seq 3 | $PRODCON put load --local && $PRODCON close load --local").await.ok();
    assert!(soon("the run's end", child.wait()).await.unwrap().success());
    let out = run.read("out");
    let status = out.strip_prefix("loaded 1\nloaded 2\nloaded 3\n3\n").expect(&out);
    assert_eq!(serde_json::from_str::<Value>(status).unwrap()["consumed"], 1);
}

#[tokio::test]
async fn after_a_failure_the_later_stages_finish_what_they_have_and_a_retry_continues_all() {
    let picky = consumer("[ $1 != 3 ] || [ -e fixed ] && echo $1", "");
    let run = pipeline(&[
        ("first", &["producers: {command: [cat]}", &picky, RESULTS, ONE_ATTEMPT]),
        ("middle", &[&from("first"), &consumer("sleep 0.2; echo $1", ""), RESULTS]),
        ("last", &[&from("middle"), ECHO, RESULTS]),
        ("summary", &["barrier: {after: [last]}", "producers: {command: [echo, done]}", ECHO]),
    ])
    .await;
    let failed = run.run("seq 5 | $RUN").await.fails_saying("first: Failed");
    assert_eq!(failed.stdout, "1\n2\n4\n5\n");
    let advice = failed.stderr.rsplit("To go on: ").next().unwrap().replace("prodcon ", "$PRODCON ");
    let resumed = run.run(&format!("touch fixed; {advice}")).await.ok();
    assert_eq!(resumed.stdout, "1 dead item retried\n3\ndone\n");
    assert!(!run.run("$PRODCON runs --zookeeper $HOSTS").await.ok().stdout.contains(&id(&failed.stderr)));
}

const TOLERANT: &str = "retry: {maxAttempts: 1, tolerateDead: 1}";

fn fails_until_fixed(item: u32) -> String {
    consumer(&format!("[ $1 != {item} ] || [ -e fixed ] && echo $1"), "")
}

#[tokio::test]
async fn the_result_of_a_tolerated_item_reaches_the_later_stages_however_they_have_ended() {
    let ends = [(ECHO.to_owned(), 0, "2\n"), (fails_until_fixed(3), 1, "2\n3\n")];
    for (middle, code, rest) in ends {
        let run = pipeline(&[
            ("last", &[&from("middle"), ECHO, RESULTS]),
            ("middle", &[&from("first"), &middle, RESULTS, ONE_ATTEMPT]),
            ("first", &[&seq(4), &fails_until_fixed(2), RESULTS, TOLERANT]),
        ])
        .await;
        let ended = run.run("$RUN").await;
        assert_eq!(ended.code, Some(code), "{}", ended.stderr);
        let advice = ended.stderr.rsplit("To go on: ").next().unwrap().replace("prodcon ", "$PRODCON ");
        let resumed = run.run(&format!("touch fixed; {advice}")).await.ok();
        assert_eq!(sorted(resumed.stdout.lines().filter(|line| !line.contains("retried"))), sorted(rest.lines()));
        assert!(!run.run("$PRODCON runs --zookeeper $HOSTS").await.ok().stdout.contains(&id(&ended.stderr)));
    }
}

#[tokio::test]
async fn a_retry_in_a_stage_that_has_ended_is_taken_up_by_the_run_that_still_goes_on() {
    let run = pipeline(&[
        ("first", &[&seq(3), &fails_until_fixed(2), RESULTS, TOLERANT]),
        ("middle", &[&from("first"), ECHO, RESULTS]),
        ("last", &[&from("middle"), &consumer(&format!("{GO}; echo $1"), ""), RESULTS]),
    ])
    .await;
    let mut child = run.start("exec $RUN >out 2>log");
    run.until_says("log", "last: Draining").await;
    let retry = format!("touch fixed; $PRODCON dead first@{} retry --zookeeper $HOSTS; touch go", id(&run.read("log")));
    run.run(&retry).await.ok();
    assert!(soon("the run's end", child.wait()).await.unwrap().success(), "{}", run.read("log"));
    assert_eq!(run.read("out"), lines([1, 3, 2]));
}

#[tokio::test]
async fn a_result_that_is_no_list_of_items_is_a_dead_item_of_the_next_job() {
    let progress = r#"[ $1 = 2 ] && printf "50%%\r100%%\r" || echo $1"#;
    let table = r#"echo n; echo $1; [ $1 != 2 ] || echo \"open"#;
    for (script, delimiter, printed) in [(progress, "Line", "1\n3\n"), (table, "Csv", "{\"n\":\"1\"}\n{\"n\":\"3\"}\n")]
    {
        let relay = format!("producers: {{fromJob: a, delimiter: {delimiter}}}");
        let run = pipeline(&[("a", &[&seq(3), &consumer(script, ""), RESULTS]), ("b", &[&relay, ECHO, RESULTS])]).await;
        let failed = run.run("$RUN").await.fails_saying("1 of 3 items is dead");
        assert_eq!(failed.stdout, printed);
        let b = format!("b@{}", id(&failed.stderr));
        let listed = run.run(&format!("$PRODCON dead {b} list --zookeeper $HOSTS")).await.ok().stdout;
        assert!(listed.contains("item 2: ") && listed.contains("the result of item 2 of the job a"), "{listed}");
        run.run(&format!("$PRODCON dead {b} drop --zookeeper $HOSTS && $RUN --resume {b}")).await.ok();
    }
}

#[tokio::test]
async fn a_run_whose_last_stage_fails_ends_and_is_kept_listed_and_deleted_as_a_whole() {
    let endless: &[&str] = &["producers: {demo: {items: 0}}", "consumers: {demo: {duration: 0s}}", RESULTS];
    let run = pipeline(&[("a", endless), ("b", &[&from("a"), "consumers: {command: [no-such-program]}"])]).await;
    run.write("fewer.yaml", &file(&[("a", endless)]));
    run.write("other.yaml", &file(&[("a", endless), ("b", &[&seq(1), ECHO])]));
    for home in ["--local", "--zookeeper $HOSTS"] {
        let prodcon = async |words: &str| run.run(&format!("$PRODCON {words} {home}")).await;
        let id = id(&prodcon("run job.yaml").await.fails_saying("b: Failed").stderr);
        let listed = async || {
            let list = prodcon("runs").await.ok().stdout;
            let rows = list.lines().filter(|row| row.contains(&id));
            rows.map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
        };
        assert_eq!(listed().await, [format!("a@{id} stopped"), format!("b@{id} failed")]);
        prodcon(&format!("run fewer.yaml --resume a@{id}")).await.fails_saying(r#"fewer.yaml holds the job "a""#);
        prodcon(&format!("run other.yaml --resume b@{id}")).await.fails_saying("fromJob cannot be changed");
        let deleted = prodcon(&format!("delete a@{id} b@{id}")).await.ok().stdout;
        assert_eq!(sorted(deleted.lines()), [format!("a@{id} is deleted"), format!("b@{id} is deleted")]);
        assert!(listed().await.is_empty());
    }
}

#[tokio::test]
async fn results_that_cannot_be_written_are_kept_for_the_next_run() {
    let run = pipeline(&[("a", &[&seq(5), ECHO, RESULTS]), ("b", &[&from("a"), ECHO, RESULTS])]).await;
    let failed = run.run("$RUN >/dev/full").await.fails_saying("No space left");
    assert_eq!(run.run(&format!("$RUN --resume a@{}", id(&failed.stderr))).await.ok().stdout, lines(1..=5));
}

#[tokio::test]
async fn a_reader_that_pauses_holds_the_job_back_but_not_an_interrupt() {
    let run = pipeline(&[("job", &[&seq(40), &consumer("printf '%0100000d\\n' $1", ""), LEAST_ROOM])]).await;
    run.run("mkfifo pipe").await.ok();
    let mut reader = run.start(&format!("exec <pipe; {GO}; cat >out"));
    let mut child = run.start("exec $RUN >pipe 2>log");
    run.until_says("log", "the results fill").await;
    send(&child, Signal::SIGINT);
    run.until_says("log", "interrupt again").await;
    run.write("go", "");
    assert_eq!(soon("the run's end", child.wait()).await.unwrap().code(), Some(130));
    soon("the reader's end", reader.wait()).await.unwrap();
    run.run(&format!("$RUN --resume job@{} >>out", id(&run.read("log")))).await.ok();
    assert!(run.read("out") == lines((1..=40).map(|item| "0".repeat(99_998) + &format!("{item:02}"))));
}

#[tokio::test]
async fn a_pipeline_that_is_killed_and_resumed_loses_no_result() {
    let slow = consumer(&format!("[ $1 -le 20 ] || {GO}; echo $1"), "");
    let run = pipeline(&[("a", &[&seq(40), ECHO, RESULTS]), ("b", &[&from("a"), &slow, RESULTS])]).await;
    run.write("job.yaml", &run.read("job.yaml").replace(STEADY, BRIEF));
    let mut child = run.start("exec $RUN >out 2>log");
    eventually("some results", async || run.read("out").lines().count() >= 10).await;
    child.kill().await.unwrap();
    run.until_all_ended().await;
    run.run(&format!("touch go; $RUN --resume a@{} >>out", id(&run.read("log")))).await.ok();
    assert_eq!(run.run("awk '!seen[$0]++' out").await.ok().stdout, lines(1..=40));
}

#[tokio::test]
async fn wrong_references_are_refused_before_anything_starts() {
    let source: &[&str] = &["producers: {command: [touch, began]}", ECHO, RESULTS];
    let (from_a, from_b, from_c) = (from("a"), from("b"), from("c"));
    let cases: [(&[&str], &[&str], &str); 7] = [
        (&[&from("x"), ECHO], &[ECHO], r#"in the job "b": spec.producers.fromJob: there is no job "x""#),
        (&[ECHO], &[&from_b, ECHO], r#"the job "b" keeps no results"#),
        (&[&from_a, ECHO], &[&from_a, ECHO], r#"the job "b" already reads the results of "a""#),
        (&[&from_c, ECHO, RESULTS], &[&from_b, ECHO, RESULTS], "b -> c -> b"),
        (&[ECHO, "barrier: {after: [x]}"], &[ECHO], r#"spec.barrier.after: there is no job "x""#),
        (&[&from_a, ECHO, RESULTS], &[&from_b, ECHO, "barrier: {after: [a]}"], r#"the job "a" feeds this one"#),
        (&[ECHO], &[ECHO, "suspend: true"], r#"spec.suspend is true in the job "c""#),
    ];
    for (b, c, words) in cases {
        let run = pipeline(&[("a", source), ("b", b), ("c", c)]).await;
        run.run("$PRODCON run job.yaml --local").await.fails_saying(words);
        assert_eq!(run.run("ls").await.stdout, "job.yaml\n");
    }
}

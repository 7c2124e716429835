//! Results, and one job reading another's.

use std::process::Stdio;

use prodcon::job::{Job, Outcome, Role, local};
use serde_json::{Value, json};

use crate::support::rig::{Part, Rig};
use crate::support::soon;
use crate::{BRIEF, BY_HAND, Ran, STEADY, assert_succeeded, rig, sorted};

fn seq(count: u32) -> String {
    format!("producers: {{command: [seq, '{count}']}}")
}

fn consumers(script: &str, more: &str) -> String {
    format!("consumers: {{command: [sh, -c, '{script}', _, '{{}}'], {more}}}")
}

async fn results(rig: &Rig, options: &[&str]) -> Ran {
    Ran::of(rig.prodcon("results").args(options)).await
}

fn lines(items: impl IntoIterator<Item = u32>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

async fn stage(before: &Rig, spec: &[&str]) -> Rig {
    before.next_stage(&spec.join("\n")).await
}

async fn status(rig: &Rig) -> String {
    Ran::of(&mut rig.prodcon("status")).await.ok().stdout
}

#[tokio::test]
async fn results_are_the_bytes_of_the_successful_attempt_in_item_order_and_outlast_the_pods() {
    let script = r#"[ $1 = 2 ] && exit; printf "%s\0%s," $1 $PRODCON_ATTEMPT; [ $1 != 1 ] || [ $PRODCON_ATTEMPT = 2 ]"#;
    let spec = [STEADY, &seq(4), &consumers(script, "workers: 4"), "results: {}\nretry: {backoff: 100ms}"];
    let (rig, _server) = rig(&spec).await;
    results(&rig, &[]).await.fails_saying("has not ended");
    let pods = [rig.producer(0), rig.consumer(0)];
    let expected = ["1\x002,", "3\x001,", "4\x001,"].concat();
    assert_eq!(results(&rig, &["--follow"]).await.ok().stdout, expected);
    drop(pods);
    let full = std::fs::File::create("/dev/full").unwrap();
    let unwritten = rig.prodcon("results").arg("--take").stdout(full).stderr(Stdio::piped()).spawn().unwrap();
    Ran::from(unwritten.wait_with_output().await.unwrap()).fails_saying("cannot write the results");
    assert_eq!(rig.look().await.results.unwrap().count, 4);
    assert_eq!(results(&rig, &["--take"]).await.ok().stdout, expected);
    let again = results(&rig, &[]).await.ok();
    assert!(again.stdout.is_empty() && again.stderr.contains("has taken them"));
    assert_eq!(rig.look().await.results.unwrap().bytes, 0);
}

#[tokio::test]
async fn dead_items_are_passed_and_listed_and_a_result_that_is_too_large_is_one() {
    let script = "case $1 in 2) [ -e fixed ] || exit 3;; 3) yes;; 4) head -c 262144 /dev/zero; exit;; esac; echo $1";
    let (rig, _server) = rig(&[STEADY, &seq(5), &consumers(script, ""), "results: {}\nretry: {maxAttempts: 1}"]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    let ran = results(&rig, &["--follow", "-o", "json"]).await.fails_saying("2 of 5 items are dead");
    let entries: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(entries[0], json!({"id": 1, "item": "1", "result": "1\n"}));
    assert_eq!((&entries[1]["item"], &entries[1]["failure"]["exitCode"]), (&json!("2"), &json!(3)));
    assert!(entries[2]["failure"]["reason"].as_str().unwrap().contains("larger than the limit of 256 KiB"));
    assert_eq!((entries[3]["result"].as_str().unwrap().len(), entries.len()), (262_144, 5));

    pods[1].delete().await;
    rig.touch("fixed");
    Ran::of(rig.prodcon("dead").args(["drop", "3"])).await.ok();
    Ran::of(rig.prodcon("dead").arg("retry")).await.ok();
    let _pod = rig.consumer(0);
    assert_eq!(results(&rig, &["--follow"]).await.ok().stdout.replace('\0', ""), "1\n2\n5\n");
}

#[tokio::test]
async fn full_results_stop_the_job_and_a_reader_that_waits_for_an_item_in_backoff_gets_it() {
    let script = "[ $1 != 1 ] || [ -e go ] || exit 1; echo $1";
    let more = "results: {maxBytes: 4Ki}\nretry: {backoff: 100ms, maxAttempts: 100}";
    let (rig, _server) = rig(&[STEADY, &seq(600), &consumers(script, "replicas: 2, workers: 2"), more]).await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1)];
    let job = rig.until("no room", |job| job.results.as_ref().unwrap().full && job.counts.in_flight == 0).await;
    assert!(job.counts.consumed < 400 && status(&rig).await.contains("fill results.maxBytes"), "{job:?}");
    let reader = rig.prodcon("results").args(["--follow", "--take"]).stdout(Stdio::piped()).spawn().unwrap();
    rig.until("the reader to wait", |job| job.results.as_ref().unwrap().awaited == Some(1)).await;
    rig.touch("go");
    assert_eq!(Ran::from(soon("all results", reader.wait_with_output()).await.unwrap()).ok().stdout, lines(1..=600));
}

#[tokio::test]
async fn an_http_consumers_result_is_the_body_of_its_ack_or_a_field_of_a_batch() {
    let (rig, _server) = rig(&[STEADY, BY_HAND, "results: {}"]).await;
    let pod = rig.consumer(0);
    pod.call("POST /v1/items?lines=true", "a\nb\nc\nd\ne\nf").await;
    for body in [b"one,".to_vec(), vec![0; 300_000], vec![0; 5 << 20]] {
        let claim = pod.claim().await;
        assert_eq!(pod.call(&format!("POST /v1/claims/{}/ack", claim.header("prodcon-claim")), body).await.status, 204);
    }
    let batch = pod.call("POST /v1/claims?max=3", "").await.json();
    let claim = |index: usize| &batch["claims"][index]["claim"];
    let misspelt = json!({"ack": [{"claim": claim(0), "output": "two,"}]});
    assert_eq!(pod.call("POST /v1/answers", misspelt.to_string()).await.status, 400);
    let acks = json!({"ack": [{"claim": claim(0), "result": "two,"}, claim(1), {"claim": claim(2), "resultBase64": "dGhyZWU="}]});
    assert_eq!(pod.call("POST /v1/answers", acks.to_string()).await.status, 200);
    pod.call("POST /v1/close", "").await;
    assert_eq!(results(&rig, &["--follow"]).await.fails_saying("2 of 6 items are dead").stdout, "one,two,three");
}

#[tokio::test]
async fn a_job_without_results_says_so() {
    let (rig, _server) = rig(&[STEADY, BY_HAND]).await;
    results(&rig, &[]).await.fails_saying("without spec.results");
}

#[tokio::test]
async fn the_next_job_gets_each_line_once_though_its_producer_is_killed() {
    let script = r#"printf "$1-a\r\n\n$1-b""#;
    let (first, _server) =
        rig(&[STEADY, &seq(300), &consumers(script, "workers: 4"), "results: {maxBytes: 4Ki}"]).await;
    let second =
        stage(&first, &[BRIEF, "consumers: {demo: {duration: 5ms}}\nresults: {}\nbuffer: {capacity: 20}"]).await;
    let _pods = [first.producer(0), first.consumer(0), second.consumer(0)];
    let mut relay = second.producer(0);
    for consumed in [50, 200, 350] {
        second.until("some work", |job| job.counts.consumed >= consumed).await;
        relay.kill(Part::Sidecar);
        relay = second.pod(Role::Producer, 0, &second.spec).started();
    }
    results(&first, &["--take"]).await.fails_saying("at most one reader");
    let expected = (1..=300).flat_map(|item| [format!("{item}-a"), format!("{item}-b")]);
    assert_eq!(sorted(results(&second, &["--follow"]).await.ok().stdout.lines()), sorted(expected));
    assert_eq!(first.look().await.results.unwrap().bytes, 0);
}

#[tokio::test]
async fn a_stage_waits_while_the_job_before_has_failed_and_a_retry_continues_both() {
    let script = "[ $1 != 2 ] || [ -e fixed ] && echo $1";
    let (first, _server) =
        rig(&[STEADY, &seq(3), &consumers(script, ""), "results: {}\nretry: {maxAttempts: 1}"]).await;
    let second = stage(&first, &[STEADY, "consumers: {demo: {duration: 0s}}\nresults: {}"]).await;
    let pods = [first.producer(0), first.consumer(0), second.producer(0), second.consumer(0)];
    first.ended().await;
    pods[1].delete().await;
    assert_eq!(second.until("what it has to be done", |job| job.counts.consumed == 2).await.outcome, None);
    assert!(status(&second).await.contains(&format!("waits for the job {}, which has failed", first.name)));
    first.touch("fixed");
    Ran::of(first.prodcon("dead").arg("retry")).await.ok();
    let _pod = first.consumer(0);
    assert_eq!(results(&second, &["--follow"]).await.ok().stdout, lines([1, 3, 2]));
    Ran::of(first.prodcon("dead").arg("retry")).await.ok();
    assert_succeeded(&second.look().await, 3);
}

#[tokio::test]
async fn a_stage_whose_job_before_is_deleted_or_has_a_reader_finishes_what_it_has_and_fails() {
    let (first, _server) = rig(&[STEADY, "consumers: {demo: {duration: 0s}}\nresults: {}"]).await;
    let gated = consumers("until [ -e go ]; do sleep 0.02; done", "");
    let (second, rival) = (stage(&first, &[STEADY, &gated]).await, stage(&first, &[STEADY, &gated]).await);
    let pods = [first.consumer(0), second.producer(0), second.consumer(0)];
    pods[0].call("POST /v1/items?lines=true", "a\nb").await;
    second.until("both items", |job| job.counts.produced == 2).await;
    let failure = async |rig: &Rig| {
        let job = rig.ended().await;
        let Some(Outcome::Failed { message, .. }) = job.outcome else { panic!("{job:?}") };
        (message, job.counts.consumed)
    };
    let _rival_pods = [rival.producer(0), rival.consumer(0)];
    assert!(failure(&rival).await.0.contains("at most one reader"));

    let session = prodcon::recipes::Session::connect(&prodcon::recipes::Config::new(&first.hosts)).await.unwrap();
    Job::new(session, local::ROOT, &first.uid).remove().await.unwrap();
    assert!(status(&second).await.contains("was deleted before all its results were read"));
    second.touch("go");
    std::assert_matches!(failure(&second).await, (message, 2) if message.contains("it was deleted"));
}

#[tokio::test]
async fn the_largest_items_and_results_fit_together() {
    let spec = "producers: {demo: {items: 24, interval: 0s, itemBytes: 262144}}\nconsumers: {demo: {duration: 0s}, workers: 24}";
    let (rig, _server) = rig(&[STEADY, spec, "results: {}"]).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    assert_eq!(results(&rig, &["--follow", "--take"]).await.ok().stdout.len(), 24 * 262_144);
    assert_succeeded(&rig.ended().await, 24);
}

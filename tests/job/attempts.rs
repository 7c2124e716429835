//! Batches, the rate limit, and exit codes that mean more than a failure.

use std::time::Instant;

use serde_json::{Value, json};

use crate::script::{Script, consumer, seq};
use crate::{BY_HAND, Ran, STEADY, assert_succeeded, rig, sorted};

const QUICK_RETRIES: &str = "retry: {backoff: 10ms}";

fn numbers(items: impl IntoIterator<Item = u32>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[tokio::test]
async fn a_batch_is_arguments_or_lines_and_its_output_is_in_the_order_of_the_items() {
    for command in
        [r#"[sh, -c, 'echo $# >>sizes; printf "%s\n" "$@"', _, '{}']"#, "[sh, -c, 'tee $$; wc -l <$$ >>sizes']"]
    {
        let consumers =
            format!("consumers: {{command: {command}, batch: {{size: 100, wait: 5m}}, workers: 2, replicas: 2}}");
        let run = Script::new(&[STEADY, &seq(2550), &consumers, "results: {}"]).await;
        assert_eq!(run.run("$RUN").await.ok().stdout, numbers(1..=2550));
        let sizes = sorted(run.read("sizes").lines());
        assert!(sizes.len() < 40 && sizes.iter().all(|size| size.parse::<u32>().unwrap() <= 100), "{sizes:?}");
    }
}

#[tokio::test]
async fn only_the_guilty_item_of_a_batch_uses_up_attempts() {
    let script = r#"echo $PRODCON_ATTEMPT "$@" >>runs; printf '%s\n' "$@"; [[ " $* " != *" 13 "* ]]"#;
    let producer = "producers: {command: [sh, -c, 'seq 20; echo --x; seq 22 40']}";
    let consumers = "consumers: {command: [./work, '{}'], batch: {size: 40}, workers: 2, tagLogs: true}";
    let run = Script::new(&[STEADY, producer, consumers, "results: {}\nretry: {backoff: 10ms, tolerateDead: 2}"]).await;
    run.write("work", &format!("#!/bin/bash\n{script}"));
    let ran = run.run("chmod +x work; $RUN").await.ok();
    assert_eq!(ran.stdout, numbers((1..=40).filter(|item| ![13, 21].contains(item))));
    let runs = run.read("runs");
    assert_eq!(runs.lines().filter(|run| !run.starts_with("1 ")).collect::<Vec<_>>(), ["2 13", "3 13"]);
    for words in ["item=13 attempt=3 13\n", "is split", "read it as an option", "2 dead within", "the run is kept"] {
        assert!(ran.stderr.contains(words), "no {words:?} in {}", ran.stderr);
    }
}

#[tokio::test]
async fn a_batch_whose_output_is_too_large_for_a_result_is_split() {
    let consumers = consumer("for x; do printf '%0100000d' $x; done", "batch: {size: 8}");
    let run = Script::new(&[STEADY, &seq(8), &consumers, "results: {}", QUICK_RETRIES]).await;
    assert_eq!(run.run("$RUN").await.ok().stdout.len(), 800_000);
}

#[tokio::test]
async fn over_http_a_claim_is_a_batch_with_one_permit_and_a_nack_can_name_its_delay() {
    let by_hand = BY_HAND.replace("io:", "batch: {size: 4, wait: 0s}, io:");
    let (rig, _server) = rig(&[STEADY, &by_hand, "semaphore: {permits: 1}\nretry: {backoff: 0s}"]).await;
    let pod = rig.consumer(0);
    rig.until("the barrier to open", |job| job.barrier_open).await;
    pod.call("POST /v1/items?lines=true", "a\nb\nc\nd\ne").await;
    let exchange = async |answers: Value| {
        let reply = pod.call("POST /v1/answers?next=9", answers.to_string()).await.json();
        let claims = reply["claims"].as_array().unwrap().clone();
        let summary = claims.iter().map(|it| format!("{}{}", it["item"].as_str().unwrap(), it["attempt"]));
        (summary.collect::<String>(), claims.iter().map(|it| it["claim"].clone()).collect::<Vec<_>>())
    };
    let (items, claims) = exchange(json!({})).await;
    assert_eq!(items, "a1b1c1d1");
    assert_eq!(pod.call("POST /v1/claims?wait=0s", "").await.status, 204);
    let (items, claims) =
        exchange(json!({"nack": claims.iter().map(|it| json!({"claim": it})).collect::<Vec<_>>()})).await;
    assert_eq!(items, "a1b1");
    let later = json!({"claim": claims[0], "delay": "5m"});
    pod.call("POST /v1/answers", json!({"nack": [later, {"claim": claims[1], "fatal": true}]}).to_string()).await;
    let job = rig.until("the nacks", |job| job.counts.dead == 1).await;
    assert!(job.notices.iter().any(|notice| notice.message == "item 1 is delayed for 5m"), "{job:#?}");

    let claim = pod.claim().await;
    assert_eq!(pod.answer(&claim, "ack?delay=1s").await.status, 400);
    assert_eq!(pod.answer(&claim, "nack?fatal=true").await.status, 204);
    rig.until("another dead item", |job| job.counts.dead == 2).await;
}

#[tokio::test]
async fn exit_codes_make_an_item_dead_at_once_or_put_it_off() {
    let script =
        "echo $1/$PRODCON_ATTEMPT >>runs; case $1 in 1) exit 65;; 2) [ $(grep -c ^2 runs) = 5 ] || exit 75;; esac";
    let retry = "retry: {backoff: 10ms, maxAttempts: 2, fatalExitCodes: [65], laterExitCodes: [75], tolerateDead: 1}";
    let (rig, _server) = rig(&[STEADY, &seq(3), &consumer(script, ""), retry]).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    let job = rig.ended().await;
    assert_eq!((job.outcome, job.counts.dead), (Some(prodcon::job::Outcome::Succeeded), 1));
    assert_eq!(sorted(rig.lines("runs")), ["1/1", "2/1", "2/1", "2/1", "2/1", "2/1", "3/1"]);
    assert!(Ran::of(rig.prodcon("dead").arg("list")).await.ok().stdout.contains("exit code 65"));
}

#[tokio::test]
async fn the_rate_limit_counts_the_attempts_of_all_pods_and_is_live() {
    let consumers = "consumers: {demo: {duration: 0s, failEvery: 2}, replicas: 3, workers: 4}";
    let limits = "rateLimit: {items: 1, per: 24h}\nsemaphore: {permits: 2}";
    let (rig, _server) = rig(&[STEADY, &seq(41), consumers, limits, QUICK_RETRIES]).await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    rig.until("the first start", |job| job.counts.consumed == 1 && job.counts.produced == 41).await;
    assert!(Ran::of(&mut rig.prodcon("status")).await.ok().stdout.contains("waits for the rate limit"));
    let began = Instant::now();
    let job = rig.change(|settings| settings.rate_limit.as_mut().unwrap().items = 30 * 86_400).await;
    assert!(job.counts.consumed < 41);
    assert_succeeded(&rig.ended().await, 41);
    // 40 items and 20 retries. A slow machine only makes this truer.
    assert!(began.elapsed().as_secs_f64() >= 59.0 / 30.0, "{:?}", began.elapsed());
}

//! An item never becomes code or an option.

use serde_json::Value;

use crate::run::Run;
use crate::script::{Script, consumer, seq};
use crate::{Ran, STEADY, rig, sorted};

#[tokio::test]
async fn a_command_that_would_run_an_item_is_refused_before_anything_starts() {
    for (command, advice) in [
        ("[bash, -Eec, './{}']", "[sh, -c, "),
        ("[flock, F, -c, './{}']", "[sh, -c, "),
        ("[awk, '/{}/', F]", "[awk, -v, "),
        ("[env, '{}']", "[sh, -c, "),
    ] {
        let run =
            Run::of(&format!("producers: {{command: [touch, started]}}\nconsumers: {{command: {command}}}")).await;
        run.finish().await.fails_saying("would let an item run as code").fails_saying(advice);
        assert!(!run.folder.path().join("started").exists());
    }
}

#[tokio::test]
async fn a_path_may_have_spaces() {
    let run = Run::of("producers: {command: [echo, job.yaml]}\nconsumers: {command: [cp, '{}', 'My Files/{}']}").await;
    std::fs::create_dir(run.folder.path().join("My Files")).unwrap();
    run.finish().await.ok();
    assert_eq!(run.read("My Files/job.yaml"), run.read("job.yaml"));
}

#[tokio::test]
async fn an_item_that_would_be_an_option_is_dead_at_once_unless_that_is_allowed() {
    let producers = r"producers: {command: [printf, '%s\n', '-', --version, job.yaml]}";
    let run = Run::of(&format!("{producers}\nconsumers: {{command: [sha256sum, '{{}}']}}")).await;
    let log = run.finish().await.fails_saying("consumers.allowOptions").stderr;
    let uid = log.rsplit("--resume ").next().unwrap().trim();
    let list = Ran::of(&mut run.prodcon(&format!("dead {uid} list -o json --zookeeper {}", run.server.hosts()))).await;
    let dead: Vec<Value> = serde_json::from_str(&list.ok().stdout).unwrap();
    assert_eq!(sorted(dead.iter().map(|item| item["item"].as_str().unwrap())), ["-", "--version"]);
    assert!(dead.iter().all(|item| item["attempts"] == 1), "{dead:?}");

    let run = Run::of(&format!("{producers}\nconsumers: {{command: [sha256sum, '{{}}'], allowOptions: true}}")).await;
    assert!(run.finish().await.ok().stdout.contains("sha256sum"));
}

#[tokio::test]
async fn an_item_that_is_not_one_line_stays_out_of_a_batch_and_is_one_line_in_all_json() {
    let (rig, _server) = rig(&[STEADY, "consumers: {command: [cat], batch: {size: 2}}", "results: {}"]).await;
    let pod = rig.consumer(0);
    pod.call("POST /v1/items?lines=true", "a\u{2028}b\nc\n").await;
    let job = rig.until("both items' end", |job| job.counts.consumed + job.counts.dead == 2).await;
    assert_eq!(job.counts.dead, 1);
    assert_eq!(Ran::of(&mut rig.prodcon("results")).await.stdout, "c\n");
    let reply = pod.call("GET /v1/dead", "").await.text().to_owned();
    assert!(reply.contains("holds a line separator (U+2028)"), "{reply}");
    let dead = Ran::of(rig.prodcon("dead").args(["list", "-o", "json"])).await.stdout;
    let results = Ran::of(rig.prodcon("results").args(["-o", "json"])).await.stdout;
    for json in [reply, dead, results] {
        assert!(json.contains(r#""item":"a\u2028b""#), "{json}");
    }
}

#[tokio::test]
async fn an_entry_of_a_json_log_is_one_line() {
    let consumers = consumer(r#"printf 'c\342\200\250d\n' >&2; exit 1"#, "");
    let run = Script::new(&[STEADY, r#"owner: "a\u2028b""#, &seq(1), &consumers, "retry: {maxAttempts: 1}"]).await;
    let log = run.run("$RUN --log-format json").await.stderr;
    let entries: String = log.lines().filter(|line| line.starts_with('{')).collect();
    assert!(entries.contains(r"a\u2028b") && entries.contains(r"c\u2028d") && !entries.contains('\u{2028}'), "{log}");
}

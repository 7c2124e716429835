//! An item never becomes code or an option.

use serde_json::Value;

use crate::run::Run;
use crate::{Ran, sorted};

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

//! The programs in `examples/`, each as real processes.

use std::path::Path;

use futures::future::join_all;
use nix::sys::signal::Signal;
use prodcon::recipes::SharedCount;
use tokio::process::Command;

use crate::fixture::Fixture;
use crate::program::{Program, peak};

fn example(fixture: &Fixture, name: &str, words: &str) -> Program {
    let program = Path::new(env!("CARGO_BIN_EXE_prodcon")).with_file_name("examples").join(name);
    assert!(program.exists(), "{name} is missing: `cargo test` builds it, and so does `cargo build --examples`");
    Program::start(Command::new(program).arg(fixture.hosts()).args(words.split(' ')))
}

fn assert_bounded(lines: &[String], owner: &str) {
    assert_eq!(lines.last(), Some(&format!("{owner}: done")));
    assert!(lines.iter().all(|line| line.starts_with(owner)), "{lines:?}");
    let mut values = lines.iter().filter_map(|line| line.split_once(" made it "));
    assert!(values.all(|(_, value)| (0..=10).contains(&value.parse::<i32>().unwrap())), "{lines:?}");
}

#[tokio::test]
async fn the_bounded_counter_rides_out_a_restart() {
    let (fixture, ensemble) = Fixture::private(1).await;
    let mut producers = example(&fixture, "bounded_counter", "ann produce 4 40");
    let mut consumers = example(&fixture, "bounded_counter", "bob consume 2 40");
    tokio::join!(producers.line(), consumers.line());
    ensemble.stop_all();
    ensemble.start_all().await;
    let latecomers = example(&fixture, "bounded_counter", "cyd consume 2 40");

    let outputs = join_all([producers, consumers, latecomers].map(Program::succeed)).await;
    outputs.iter().zip(["ann", "bob", "cyd"]).for_each(|(lines, owner)| assert_bounded(lines, owner));
    let counter = SharedCount::new(&fixture.observer, "/bounded-counter/value").unwrap().get().await.unwrap();
    assert_eq!((counter.value, counter.version), (0, 320));
}

#[tokio::test]
async fn the_scheduler_gets_every_result_although_a_worker_dies() {
    let fixture = Fixture::new().await;
    let mut doomed = example(&fixture, "scheduler", "work doomed");
    let scheduler = example(&fixture, "scheduler", "schedule 20");
    doomed.line().await;
    doomed.signal(Signal::SIGKILL);
    let _workers = ["work ann", "work bob"].map(|words| example(&fixture, "scheduler", words));

    let lines = scheduler.succeed().await;
    assert_eq!(lines.len(), 21);
    for number in 1..=20 {
        assert!(lines.iter().any(|line| line.starts_with(&format!("{number} squared is {},", number * number))));
    }
}

#[tokio::test]
async fn applications_wait_for_their_configuration() {
    let fixture = Fixture::new().await;
    let [ann, bob] = ["application ann", "application bob"].map(|words| example(&fixture, "start_together", words));
    fixture.await_children("/start-together/barrier", 2).await;
    let configuration = example(&fixture, "start_together", "configuration 12");
    for lines in join_all([ann, bob, configuration].map(Program::succeed)).await {
        assert!(lines.len() == 3 && lines[1].ends_with("starts with 12 threads"), "{lines:?}");
    }
}

#[tokio::test]
async fn the_approval_desk_keeps_its_limit_and_the_order() {
    let fixture = Fixture::new().await;
    let lines = example(&fixture, "approval_desk", "2 6").succeed().await;
    let marks = lines
        .iter()
        .filter(|line| !line.ends_with("arrives"))
        .map(|line| if line.ends_with("a desk") { "+" } else { "-" });
    assert!(lines.len() == 18 && peak(marks) <= 2, "{lines:?}");

    let mut lines = example(&fixture, "approval_desk", "1 4").succeed().await;
    lines.retain(|line| line.ends_with("is approved"));
    assert!(lines.len() == 4 && lines.is_sorted(), "{lines:?}");
}

#[tokio::test]
#[ignore = "compiles the recipes afresh, so `make test` runs it on its own"]
async fn an_outside_crate_needs_only_the_recipes() {
    let (checkout, outside) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let manifest = format!(
        "[package]\nname = \"outside\"\nedition = \"2024\"\n[[bin]]\nname = \"outside\"\npath = \"main.rs\"\n\
         [dependencies]\nprodcon = {{ path = {checkout:?}, default-features = false }}\n\
         tokio = {{ version = \"1\", features = [\"macros\", \"rt\"] }}\n"
    );
    std::fs::write(outside.path().join("Cargo.toml"), manifest).unwrap();
    std::fs::copy(checkout.join("Cargo.lock"), outside.path().join("Cargo.lock")).unwrap();
    std::fs::copy(checkout.join("examples/bounded_counter.rs"), outside.path().join("main.rs")).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--offline", "--quiet", "--target-dir"]).arg(&target).current_dir(&outside);
    assert!(build.status().await.unwrap().success());

    let packages = std::fs::read_to_string(outside.path().join("Cargo.lock")).unwrap();
    for (package, wanted) in [("zookeeper-client", true), ("kube", false), ("axum", false), ("clap", false)] {
        assert_eq!(packages.contains(&format!("name = \"{package}\"")), wanted, "{package}");
    }
    let fixture = Fixture::new().await;
    let counter = Program::start(Command::new(target.join("debug/outside")).arg(fixture.hosts()).arg("ann"));
    assert_bounded(&counter.succeed().await, "ann");
}

//! What becomes of a command's processes, and of a job on a machine that is at its limits.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::script::{Script, consumer, seq};
use crate::support::rig::{Part, lives};
use crate::support::{eventually, soon};
use crate::{BRIEF, STEADY, assert_succeeded, rig, sorted};

/// Leaves a process with another session, no environment and no parent, and writes its id to the file `detached-ITEM`.
const DETACH: &str = "(env -i setsid sleep 1000 >/dev/null 2>&1 & echo $! >detached-$1)";
const RETRY_SOON: &str = "retry: {backoff: 10ms}";

fn end(pid: &str) {
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
}

#[tokio::test]
async fn a_failed_attempts_processes_end_before_the_retry_and_no_others_do() {
    let script = format!(
        "case $1-$PRODCON_ATTEMPT in
         1-1) {DETACH}; until [ -e retried ]; do sleep 0.02; done;;
         2-1) until [ -s detached-1 ]; do sleep 0.02; done; {DETACH}; exit 1;;
         2-2) kill -0 $(cat detached-2) && touch overlap; touch retried;;
         esac"
    );
    let (rig, _server) = rig(&[STEADY, &seq(2), &consumer(&script, "workers: 2"), RETRY_SOON]).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    assert_succeeded(&rig.ended().await, 2);
    assert!(!rig.path("overlap").exists());
    pod.delete().await;
    let daemon = &rig.lines("detached-1")[0];
    assert!(lives(daemon), "the successful command's daemon was ended");
    end(daemon);
}

#[tokio::test]
async fn a_daemon_survives_the_failure_of_its_workers_next_item_and_of_a_supervisor() {
    let script = format!("{DETACH}; case $1 in 2) exit 1;; 3) kill -9 $PPID; sleep 1000;; esac");
    let (rig, _server) = rig(&[STEADY, &seq(3), &consumer(&script, ""), "retry: {maxAttempts: 1}"]).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    assert_eq!(rig.ended().await.counts.dead, 2);
    let [first, second, third] = [1, 2, 3].map(|item| rig.lines(&format!("detached-{item}")).remove(0));
    assert_eq!([lives(&first), lives(&second), lives(&third)], [true, false, false]);
    end(&first);
}

#[tokio::test]
async fn a_frozen_workers_commands_end_before_its_session_can() {
    let (rig, _server) = rig(&[BRIEF, &seq(1), &consumer(&format!("{DETACH}; sleep 1000"), "")]).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    let detached = rig.until_lines("detached-1", 1).await.remove(0);
    pod.signal(Part::Worker, Signal::SIGSTOP);
    pod.signal(Part::Sidecar, Signal::SIGSTOP);
    eventually("the detached process to end", async || !lives(&detached)).await;
}

#[tokio::test]
async fn a_detached_process_ends_with_a_killed_worker_and_with_a_killed_run() {
    let script =
        format!("[ -e detached-1 ] && ! kill -0 $(cat detached-1) && echo alone >second; {DETACH}; sleep 1000");
    let run = Script::new(&[STEADY, &seq(1), &consumer(&script, ""), RETRY_SOON]).await;
    let mut child = run.start("exec $RUN 2>log");
    run.until_says("detached-1", "\n").await;
    let first = run.read("detached-1");
    kill(run.consumer_worker(), Signal::SIGKILL).unwrap();
    eventually("the second attempt", async || ![first.as_str(), ""].contains(&run.read("detached-1").as_str())).await;
    assert_eq!(run.read("second"), "alone\n");
    child.kill().await.unwrap();
    run.until_all_ended().await;
}

#[tokio::test]
async fn an_item_lasts_while_a_process_holds_its_output_and_the_log_says_which() {
    let script = "echo x | tee >(exec >file; until [ -e go ]; do sleep 0.02; done; cat)";
    let (rig, _server) = rig(&[STEADY, &seq(1), &consumer(script, "")]).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    eventually("the log to tell", async || pod.log().contains(r#"holds its output open: "bash" (pid "#)).await;
    assert_eq!(rig.look().await.counts.consumed, 0);
    rig.touch("go");
    assert_succeeded(&rig.ended().await, 1);
    assert_eq!(rig.lines("file"), ["x"]);
}

#[tokio::test]
async fn a_command_that_times_out_may_clean_up_and_is_killed_if_it_goes_on() {
    let script =
        "trap 'echo cleaning; sleep 0.2; echo $1 >>cleaned; [ $1 = 1 ] && exit 0' TERM; while :; do sleep 0.05; done";
    let (rig, _server) =
        rig(&[STEADY, &seq(2), &consumer(script, "timeout: 2s, workers: 2"), "retry: {maxAttempts: 1}"]).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    assert_eq!(rig.ended().await.counts.dead, 2);
    assert_eq!((sorted(rig.lines("cleaned")), pod.pids(Part::Commands)), (sorted(1..=2), vec![]));
}

#[tokio::test]
async fn a_low_limit_on_open_files_costs_no_attempt_and_stays_the_commands_limit() {
    let together = "ulimit -Sn; touch up-$1; until set -- up-*; [ $# = 30 ]; do sleep 0.2; done";
    let run = Script::new(&[STEADY, &seq(30), &consumer(together, "workers: 30"), "retry: {maxAttempts: 1}"]).await;
    assert_eq!(run.run("ulimit -Sn 64; $RUN").await.ok().stdout, "64\n".repeat(30));

    let run = Script::new(&[STEADY, &seq(60), &consumer("sleep 0.1", "workers: 60"), "retry: {maxAttempts: 1}"]).await;
    let log = run.run("ulimit -n 128; $RUN").await.ok().stderr;
    assert!(log.contains("of 60 workers: the limit on open files (ulimit -n) is 128"), "{log}");
}

#[tokio::test]
async fn many_replicas_run_under_a_low_soft_limit_and_name_a_hard_one() {
    let run = Script::new(&[STEADY, &seq(3), "consumers: {command: ['true'], replicas: 12}"]).await;
    run.run("ulimit -Sn 40; $RUN").await.ok();
    run.run("ulimit -n 40; $RUN").await.fails_saying("ulimit -n");
    run.run("trap '' QUIT; ulimit -n 40; $RUN").await.fails_saying("ulimit -n");
}

#[tokio::test]
async fn a_command_that_cannot_start_yet_waits_and_costs_no_attempt() {
    let run = Script::new(&[STEADY, &seq(1), "consumers: {command: [./busy]}", "retry: {maxAttempts: 1}"]).await;
    let writer = "cp /bin/true busy; (exec 3>>busy; touch open; until [ -e go ]; do sleep 0.02; done) &";
    let mut child = run.start(&format!("{writer} until [ -e open ]; do sleep 0.02; done; $RUN 2>log"));
    run.until_says("log", "waiting to start the command: the program's file is being written").await;
    run.write("go", "");
    assert!(soon("the run's end", child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_run_goes_on_after_its_program_is_replaced() {
    let run =
        Script::new(&[STEADY, &seq(1), &consumer("mkdir once && echo up >began && sleep 1000; echo done", "")]).await;
    let mut child = run.start("cp $PRODCON copy; ./copy run job.yaml --zookeeper $HOSTS >out 2>log");
    run.until_says("began", "up").await;
    run.run("echo 'not the same' >new; mv new copy").await.ok();
    kill(run.consumer_worker(), Signal::SIGKILL).unwrap();
    assert!(soon("the run's end", child.wait()).await.unwrap().success(), "{}", run.read("log"));
    assert_eq!(run.read("out"), "done\n");
}

#[tokio::test]
async fn a_local_runs_commands_can_use_the_recipes() {
    let counts = consumer(r#""$PRODCON" counter "/count-$(basename "$PWD")" add 1"#, "");
    assert_eq!(Script::new(&[STEADY, &seq(3), &counts]).await.run("$RUN").await.ok().stdout, "1\n2\n3\n");
}

#[tokio::test]
async fn an_item_that_would_be_an_option_is_dead_unless_options_are_allowed() {
    let producers = "producers: {command: [printf, 'a\\n--version\\n']}";
    let run = Script::new(&[STEADY, producers, "consumers: {command: [basename, '{}']}"]).await;
    assert_eq!(run.run("$RUN").await.fails_saying("consumers.allowOptions").stdout, "a\n");
    let run = Script::new(&[STEADY, producers, "consumers: {command: [basename, '{}'], allowOptions: true}"]).await;
    assert!(run.run("$RUN").await.ok().stdout.starts_with("a\nbasename "));
}

#[tokio::test]
async fn a_long_lived_consumer_that_runs_past_the_timeout_may_clean_up() {
    let script = r#"trap "echo done >>cleaned; exit" TERM; curl -s -X POST $PRODCON_URL/v1/claims; sleep 1000 & wait"#;
    let consumers = format!("consumers: {{io: Http, timeout: 1s, startupTimeout: 0s, command: [sh, -c, '{script}']}}");
    let (rig, _server) = rig(&[STEADY, &seq(1), &consumers, "retry: {maxAttempts: 1}"]).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    assert_eq!(rig.ended().await.counts.dead, 1);
    assert!(!rig.lines("cleaned").is_empty());
}

//! The recipe commands, as a shell script uses them.

use futures::future::join_all;
use nix::sys::signal::Signal;

use crate::fixture::Fixture;
use crate::program::{Program, peak, prodcon, run};

/// Starts a grandchild that keeps the output open, so the output ends only if the whole group is stopped.
const LINGER: &str = "sleep 600 & echo started; wait";

fn shell(hosts: &str, words: &str, script: &str) -> Program {
    Program::start(prodcon(hosts, words).args(["--", "sh", "-c", script]))
}

#[tokio::test]
async fn a_command_gets_its_token_and_no_secrets_and_gives_its_exit_code() {
    let fixture = Fixture::new().await;
    let script = r#"echo "$PRODCON_TOKEN ${PRODCON_AUTH-none} $1"; exit 7"#;
    let mut lock = prodcon(&fixture.hosts(), "lock /lock -- sh -c");
    let (code, printed, _) = run(lock.args([script, "_", "--as typed"]).env("PRODCON_AUTH", "ann:secret")).await;
    let (token, rest) = printed.split_once(' ').unwrap();
    assert_eq!((code, rest), (7, "none --as typed\n"));
    assert!(token.parse::<i64>().unwrap() > 0);
}

#[tokio::test]
async fn commands_keep_to_the_limit() {
    let fixture = Fixture::new().await;
    for (words, limit) in [("lock /lock", 1), ("semaphore /semaphore --permits 2", 2)] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let script = format!("echo + >>{0}; sleep 0.1; echo - >>{0}", log.path().display());
        join_all((0..6).map(|_| shell(&fixture.hosts(), words, &script).succeed())).await;
        let log = std::fs::read_to_string(log).unwrap();
        assert!(log.lines().count() == 12 && peak(log.lines()) <= limit, "{log}");
    }
}

#[tokio::test]
async fn a_waiter_or_holder_that_is_stopped_frees_its_place_at_once() {
    let fixture = Fixture::new().await;
    let mut holder = shell(&fixture.hosts(), "lock /lock", LINGER);
    holder.line().await;
    assert_eq!(run(&mut prodcon(&fixture.hosts(), "lock /lock --timeout 0 -- true")).await.0, 124);

    let waiter = shell(&fixture.hosts(), "lock /lock", "echo never");
    fixture.await_children("/lock", 2).await;
    for (program, left) in [(waiter, 1), (holder, 0)] {
        program.signal(Signal::SIGTERM);
        assert_eq!(program.finish().await, (Some(143), Vec::new()));
        assert_eq!(fixture.children("/lock").await.len(), left);
    }
}

#[tokio::test]
async fn the_command_is_killed_when_the_hold_may_be_lost() {
    let fixture = Fixture::new().await;
    let proxy = fixture.proxy();
    let hosts = proxy.hosts() + &fixture.absolute("");
    let mut holder = shell(&hosts, "semaphore /s --permits 1 --session-timeout 4s", &format!("trap '' TERM; {LINGER}"));
    holder.line().await;
    proxy.blackhole();
    assert_eq!(holder.finish().await.0, Some(125));
}

#[tokio::test]
async fn the_command_dies_with_a_killed_holder() {
    let fixture = Fixture::new().await;
    let mut holder = shell(&fixture.hosts(), "lock /lock", LINGER);
    holder.line().await;
    holder.signal(Signal::SIGKILL);
    assert_eq!(holder.finish().await.0, None);
}

#[tokio::test]
async fn barriers_hold_commands_back() {
    let fixture = Fixture::new().await;
    let exit_code = async |words| run(&mut prodcon(&fixture.hosts(), words)).await.0;
    assert_eq!(exit_code("barrier /gate set").await, 0);
    let waiter = Program::start(&mut prodcon(&fixture.hosts(), "barrier /gate wait"));
    assert_eq!(exit_code("barrier /gate wait --timeout 100ms").await, 124);
    assert_eq!(exit_code("barrier /gate remove").await, 0);
    waiter.succeed().await;

    assert_eq!(exit_code("double-barrier /pair --members 2 --timeout 100ms -- true").await, 124);
    let members =
        ["echo a", "echo b; exit 3"].map(|script| shell(&fixture.hosts(), "double-barrier /pair --members 2", script));
    let ends = join_all(members.map(Program::finish)).await;
    assert_eq!(ends, [(Some(0), vec!["a".to_owned()]), (Some(3), vec!["b".to_owned()])]);
    assert!(fixture.children("/pair").await.is_empty());
}

#[tokio::test]
async fn the_counter_and_the_queue_print_bare_values() {
    let fixture = Fixture::new().await;
    for (words, code, printed) in [
        ("counter /n get", 0, "0\n"),
        ("counter /n add 5", 0, "5\n"),
        ("counter /n add -7", 0, "-2\n"),
        ("queue /q put first", 0, ""),
        ("queue /q put -- --second", 0, ""),
        ("queue /q put third --bound 2 --timeout 0", 124, ""),
        ("queue /q take", 0, "first\n"),
        ("queue /q take --timeout 0", 0, "--second\n"),
        ("queue /q take --timeout 100ms", 124, ""),
    ] {
        let (actual_code, actual, errors) = run(&mut prodcon(&fixture.hosts(), words)).await;
        assert_eq!((actual_code, actual.as_str()), (code, printed), "{words}: {errors}");
    }
}

#[tokio::test]
async fn bad_input_names_its_cause() {
    let fixture = Fixture::new().await;
    for (words, code, cause) in [
        ("lock lock -- true", 2, "must start with /"),
        ("lock /lock", 2, "<CMD>"),
        ("lock /lock --timeout 5 -- true", 2, "needs a unit"),
        ("lock /lock --auth ann -- true", 1, "USER:PASSWORD"),
        ("lock /lock --zookeeper= -- true", 1, "--zookeeper"),
        ("lock /lock --tls-ca /no/such/file -- true", 1, "/no/such/file"),
        ("lock /lock -- /no/such/program", 127, "/no/such/program"),
        ("semaphore /s -- true", 2, "--permits"),
        ("counter /n add", 2, "<N>"),
        ("queue /q put", 2, "<ITEM>"),
        ("queue /q take --lock-path /q/locks", 1, "outside"),
    ] {
        let (actual_code, _, errors) = run(&mut prodcon(&fixture.hosts(), words)).await;
        assert!(actual_code == code && errors.contains(cause), "{words}: {actual_code} {errors}");
    }
    assert!(fixture.children("/lock").await.is_empty());
}

#[tokio::test]
async fn an_item_that_cannot_be_printed_stays_in_the_queue() {
    let fixture = Fixture::new().await;
    assert_eq!(run(&mut prodcon(&fixture.hosts(), "queue /q put kept")).await.0, 0);
    for (redirection, code) in [(">&-", 1), (">/dev/full", 1), ("1</dev/null", 1), (">/dev/null", 0)] {
        let mut take = tokio::process::Command::new("sh");
        take.args(["-c", &format!(r#""$0" queue /q take --timeout 1m {redirection}"#), crate::support::rig::PRODCON]);
        let (actual, _, errors) = run(take.env("PRODCON_ZOOKEEPER", fixture.hosts())).await;
        assert_eq!((actual, fixture.children("/q").await.len()), (code, code as usize), "{redirection}: {errors}");
    }
}

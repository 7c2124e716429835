//! A command under `lock` and its like: its processes, its signals and its terminal.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::Command;

use crate::fixture::Fixture;
use crate::program::{Program, prodcon, run};
use crate::support::rig::{PRODCON, lives};

/// Leaves a process with another session, no environment and no parent, and prints its id.
const DETACH: &str = "(env -i setsid sleep 1000 >/dev/null 2>&1 & echo $!)";
const HOLDERS: [&str; 3] = ["lock /l", "semaphore /s --permits 1", "double-barrier /d --members 1"];

fn shell(hosts: &str, words: &str, script: &str) -> Program {
    Program::start(prodcon(hosts, words).args(["--", "bash", "-c", script]).env("PRODCON", PRODCON))
}

#[tokio::test]
async fn every_descendant_ends_with_a_hold_that_may_be_lost() {
    let fixture = Fixture::new().await;
    let cut_off = async |words| {
        let proxy = fixture.proxy();
        let (hosts, words) = (proxy.hosts() + &fixture.absolute(""), format!("{words} --session-timeout 4s"));
        let mut holder = shell(&hosts, &words, &format!("{DETACH}; timeout 1000 sleep 1000; true"));
        let detached = holder.line().await;
        proxy.blackhole();
        assert_eq!(holder.finish().await.0, Some(125));
        assert!(!lives(&detached));
    };
    futures::future::join_all(HOLDERS.map(cut_off)).await;
}

#[tokio::test]
async fn every_descendant_ends_before_the_next_holder_whatever_happens_to_prodcon() {
    let fixture = Fixture::new().await;
    let strike = async |(path, harm)| {
        let words = format!("lock {path} --session-timeout 4s");
        let script = format!("{DETACH}; read -r prodcon < <(cut -d' ' -f4 /proc/$PPID/stat); {harm}; sleep 1000");
        let mut command = prodcon(&fixture.hosts(), &words);
        let mut holder = Program::start(command.args(["--", "bash", "-c", &script]).process_group(0));
        let detached = holder.line().await;
        shell(&fixture.hosts(), &words, &format!("! test -e /proc/{detached}")).succeed().await;
    };
    let harms = [
        ("/a", "kill -KILL $prodcon"),
        ("/b", "kill -STOP $prodcon"),
        ("/c", "kill -KILL 0"),
        ("/d", "kill -KILL $PPID"),
        ("/e", "exit 1"),
    ];
    futures::future::join_all(harms.map(strike)).await;
}

#[tokio::test]
async fn a_successful_commands_daemon_stays_and_the_lock_is_free() {
    let fixture = Fixture::new().await;
    let daemon = shell(&fixture.hosts(), "lock /l", DETACH).succeed().await.remove(0);
    shell(&fixture.hosts(), "lock /l --timeout 0", "true").succeed().await;
    assert!(lives(&daemon));
    kill(Pid::from_raw(daemon.parse().unwrap()), Signal::SIGKILL).unwrap();
}

#[tokio::test]
async fn signals_are_passed_on_and_an_ignored_hangup_stays_ignored() {
    let fixture = Fixture::new().await;
    let script = "for s in HUP QUIT USR1 USR2; do trap \"echo SIG$s\" $s; done; echo up; while :; do sleep 0.02; done";
    let mut command = Command::new("env");
    command.args([
        "--default-signal",
        PRODCON,
        "lock",
        "/l",
        "--zookeeper",
        &fixture.hosts(),
        "--",
        "bash",
        "-c",
        script,
    ]);
    let mut holder = Program::start(&mut command);
    holder.line().await;
    for signal in [Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2] {
        holder.signal(signal);
        assert_eq!(holder.line().await, signal.as_str());
    }

    let mut command = Command::new("nohup");
    command.args([
        PRODCON,
        "lock",
        "/m",
        "--zookeeper",
        &fixture.hosts(),
        "--",
        "sh",
        "-c",
        "kill -HUP $$; echo alive",
    ]);
    assert_eq!(run(&mut command).await.1, "alive\n");
}

#[tokio::test]
async fn a_command_can_read_the_terminal_and_gets_one_interrupt_for_one_key() {
    const AT_A_TERMINAL: &str = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("bash", ["bash", "-c", sys.argv[1]])
seen = b""
for prompt, keys in [(b"name?", b"ann\n"), (b"hello ann", b"\x03"), (b"interrupts.", b"")]:
    while prompt not in seen:
        seen += os.read(terminal, 1024)
    os.write(terminal, keys)
print(seen.decode())
"#;
    const COMMAND: &str = r#"
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("name?", flush=True)
print("hello", open("/dev/tty").readline(), flush=True)
signal.sigwait([signal.SIGINT])
print(2 if signal.sigtimedwait([signal.SIGINT], 0.5) else 1, "interrupts.", flush=True)
"#;
    let fixture = Fixture::new().await;
    let mut command = Command::new("python3");
    command.args(["-c", AT_A_TERMINAL, r#"echo | "$PRODCON" lock /t -- python3 -c "$COMMAND""#]);
    command.env("PRODCON", PRODCON).env("COMMAND", COMMAND).env("PRODCON_ZOOKEEPER", fixture.hosts());
    let (_, seen, errors) = run(&mut command).await;
    assert!(seen.contains("1 interrupts."), "{seen} {errors}");
}

#[tokio::test]
async fn a_hold_that_is_taken_inside_itself_is_refused_unless_there_is_room() {
    let fixture = Fixture::new().await;
    let nest = async |(words, is_refused): (&str, bool)| {
        let mut command = prodcon(&fixture.hosts(), words);
        command.args(["--", PRODCON]).args(words.split(' ')).args(["--", "true"]);
        let (code, _, errors) = run(&mut command).await;
        assert_eq!((code, errors.contains("inside one that holds it")), (is_refused.into(), is_refused), "{errors}");
    };
    let cases = [("lock /l", true), ("semaphore /one --permits 1", true), ("semaphore /two --permits 2", false)];
    futures::future::join_all(cases.map(nest)).await;
}

#[tokio::test]
async fn a_long_wait_says_what_it_waits_for() {
    let fixture = Fixture::new().await;
    let mutex = prodcon::recipes::Mutex::new(&fixture.session("ann").await, "/l").unwrap();
    let _guard = mutex.acquire().await.unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$0" lock /l --zookeeper "$1" -- true 2>&1"#, PRODCON, &fixture.hosts()]);
    assert!(Program::start(&mut command).line().await.ends_with(r#"waiting for the lock /l, which "ann" holds"#));
}

#[tokio::test]
async fn waiters_outlast_an_outage_that_ends_their_sessions() {
    let fixture = Fixture::new().await;
    let (barrier, proxy) = (prodcon::recipes::Barrier::new(&fixture.observer, "/gate").unwrap(), fixture.proxy());
    barrier.set().await.unwrap();
    let guard = prodcon::recipes::Mutex::new(&fixture.observer, "/l").unwrap().acquire().await.unwrap();
    let start = |words: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", &format!(r#"exec "$0" {words} 2>&1"#), PRODCON]).env("PRODCON_SESSION_TIMEOUT", "3s");
        Program::start(command.env("PRODCON_ZOOKEEPER", proxy.hosts() + &fixture.absolute("")))
    };
    let mut waiters = ["barrier /gate wait", "lock /l -- true"].map(start);
    for waiter in &mut waiters {
        while !waiter.line().await.contains("waiting for the") {}
    }
    proxy.blackhole();
    for waiter in &mut waiters {
        while !waiter.line().await.contains("waiting for ZooKeeper") {}
    }
    // Time for tries to connect that fail.
    tokio::time::sleep(Duration::from_secs(2)).await;
    proxy.heal();
    barrier.remove().await.unwrap();
    drop(guard);
    futures::future::join_all(waiters.map(Program::succeed)).await;
}

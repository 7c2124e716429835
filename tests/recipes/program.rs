//! A child process that a test talks to by lines.

use std::process::{Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::support::soon;

/// Killed on drop.
pub struct Program {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        Self { child, input, output }
    }

    pub async fn send(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub async fn line(&mut self) -> String {
        self.next_line().await.expect("the program has ended")
    }

    pub async fn ask(&mut self, line: &str) -> String {
        self.send(line).await;
        self.line().await
    }

    /// The exit code, and the lines not read yet. The output ends only when the program's own children are gone too.
    pub async fn finish(mut self) -> (Option<i32>, Vec<String>) {
        let mut lines = Vec::new();
        while let Some(line) = self.next_line().await {
            lines.push(line);
        }
        (soon("the exit", self.child.wait()).await.unwrap().code(), lines)
    }

    /// The lines not read yet, of a program that must succeed.
    pub async fn succeed(self) -> Vec<String> {
        let (code, lines) = self.finish().await;
        assert_eq!(code, Some(0), "{lines:?}");
        lines
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
    }

    async fn next_line(&mut self) -> Option<String> {
        soon("a line of output", self.output.next_line()).await.unwrap()
    }
}

/// `prodcon` with these words, which are split at spaces.
pub fn prodcon(hosts: &str, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_prodcon"));
    command.env("PRODCON_ZOOKEEPER", hosts).env("PRODCON_SESSION_TIMEOUT", "60s").args(words.split(' '));
    command
}

/// The exit code, standard output and standard error.
pub async fn run(command: &mut Command) -> (i32, String, String) {
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let Output { status, stdout, stderr } = soon("the command", running).await.unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// The most holders at one time, in a log where each writes `+` on entering and `-` before leaving.
pub fn peak<'a>(log: impl IntoIterator<Item = &'a str>) -> i32 {
    let running = log.into_iter().scan(0, |inside, line| {
        *inside += i32::from(line.starts_with('+')) - i32::from(line.starts_with('-'));
        Some(*inside)
    });
    running.max().unwrap_or(0)
}

//! `prodcon run` within a user's shell script, for tests of what it does with its streams and limits.

use std::process::Stdio;
use std::sync::Arc;

use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::Ran;
use crate::support::eventually;
use crate::support::rig::{PRODCON, processes_in, resource};
use crate::support::zookeeper::Ensemble;

pub struct Script {
    pub folder: TempDir,
    server: Arc<Ensemble>,
}

impl Script {
    /// In its scripts, `$RUN` runs the job, and `$PRODCON` is the program.
    pub async fn new(spec: &[&str]) -> Self {
        let script = Self { folder: TempDir::new().unwrap(), server: Ensemble::shared().await };
        script.write("job.yaml", &resource("job", &spec.join("\n")));
        script
    }

    pub fn command(&self, script: &str) -> Command {
        let (mut command, hosts) = (Command::new("bash"), self.server.hosts());
        command.args(["-o", "pipefail", "-c", script]).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("RUN", format!("{PRODCON} run job.yaml --zookeeper {hosts}")).env("HOSTS", hosts);
        command.env("PRODCON", PRODCON).env("XDG_STATE_HOME", self.folder.path()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(script)).await
    }

    pub fn start(&self, script: &str) -> Child {
        self.command(script).spawn().unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join(name)).unwrap_or_default()).into()
    }

    pub async fn until_says(&self, name: &str, words: &str) {
        eventually(&format!("{words:?} in {name}"), async || self.read(name).contains(words)).await;
    }

    pub fn consumer_worker(&self) -> Pid {
        let mut processes = processes_in(self.folder.path()).into_iter();
        processes.find(|(_, words)| words.contains(" worker ") && words.contains("--workers")).unwrap().0
    }

    pub async fn until_all_ended(&self) {
        eventually("every process to end", async || processes_in(self.folder.path()).is_empty()).await;
    }
}

pub fn seq(count: u32) -> String {
    format!("producers: {{command: [seq, '{count}']}}")
}

/// A consumer whose script has the item as `$1`.
pub fn consumer(script: &str, more: &str) -> String {
    format!("consumers: {{command: [bash, -c, {}, _, '{{}}'], {more}}}", serde_json::Value::from(script))
}

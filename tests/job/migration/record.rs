//! Writes format-1.txt, given a build of commit 06dc44f:
//!
//! ```sh
//! PRODCON_RELEASED=path/to/prodcon cargo test --test job -- --ignored migration::record::
//! ```

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use prodcon::job::{Job, Role, Snapshot, local};
use prodcon::recipes::{Config, Session};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{BUSY, BUSY_ITEMS, FAILED, QUEUE, dump};
use crate::Ran;
use crate::support::eventually;
use crate::support::http::Reply;
use crate::support::rig::{Part, Pod, Rig, processes_in, resource};
use crate::support::zookeeper::Ensemble;

pub fn released_program() -> PathBuf {
    PathBuf::from(std::env::var_os("PRODCON_RELEASED").expect("PRODCON_RELEASED")).canonicalize().unwrap()
}

/// As in a power cut: no process sees another go.
pub fn cut_off(folder: &Path) {
    let processes = processes_in(folder);
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        processes.iter().for_each(|(pid, _)| _ = kill(*pid, signal));
    }
}

/// Writes a fixture, once the sessions have expired.
pub async fn save(server: &Ensemble, name: &str) {
    let session = Session::connect(&Config::new(server.hosts())).await.unwrap();
    let is_alone = async || server.ask(0, "dump").await.is_some_and(|dump| dump.contains("with Ephemerals (0)"));
    eventually("the sessions to expire", is_alone).await;
    std::fs::write(super::fixture_path(name), dump::format(&dump::read(session.client()).await)).unwrap();
}

/// A job that the released `prodcon run` has created and runs.
struct Released {
    program: PathBuf,
    runner: Child,
    rig: Rig,
}

impl Released {
    async fn run(hosts: &str, name: &str, spec: &str) -> Self {
        let (program, mut rig) = (released_program(), Rig::attach(hosts, name, spec));
        std::fs::write(rig.path("job.yaml"), resource(name, spec)).unwrap();
        let mut command = Command::new(&program);
        command.args(["run", "job.yaml", "--log=warn", "--zookeeper", hosts]).current_dir(rig.folder.path());
        let runner = command.kill_on_drop(true).spawn().unwrap();
        let session = Session::connect(&Config::new(hosts)).await.unwrap();
        eventually("the job", async || {
            let uids = Job::list(&session, local::ROOT).await.unwrap();
            uids.into_iter().find(|uid| local::name_of(uid) == name).map(|uid| rig.uid = uid).is_some()
        })
        .await;
        Self { program, runner, rig }
    }

    fn prodcon(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args([subcommand, &self.rig.name, "--zookeeper", &self.rig.hosts]);
        command.current_dir(self.rig.folder.path()).kill_on_drop(true);
        command
    }

    /// Unlike the rig's own, this look migrates nothing.
    async fn until(&self, what: &str, condition: impl Fn(&Snapshot) -> bool) {
        let job = self.rig.job().await.unwrap();
        eventually(what, async || job.snapshot().await.is_ok_and(|job| condition(&job))).await;
    }

    fn consumer(&self, index: u32) -> Pod {
        let mut pod = self.rig.pod(Role::Consumer, index, &self.rig.spec);
        pod.program.clone_from(&self.program);
        pod.worker_args = ["--io=http", "--", "sleep", "infinity"].map(Into::into).into();
        pod.started()
    }
}

async fn claim(pod: &Pod, id: u64) -> Reply {
    let claim = pod.claim().await;
    assert_eq!(claim.header("prodcon-item-id"), id.to_string());
    claim
}

/// Claims an item, and fails it so often before it holds it.
async fn claim_after_failures(pod: &Pod, id: u64, failures: u32) -> Reply {
    for _ in 0..failures {
        pod.answer(&claim(pod, id).await, "nack").await;
        // Until its backoff is over, a claim would get the next item.
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    claim(pod, id).await
}

async fn busy(hosts: &str) {
    let job = Released::run(hosts, "busy", &format!("{BUSY}\nconsumers: {{replicas: 0, demo: {{}}}}")).await;
    job.until("the producer's items", |job| job.counts.produced == BUSY_ITEMS).await;
    let [holder, failing, lost] = [0, 1, 2].map(|index| job.consumer(index));
    for id in 1..=3 {
        holder.answer(&claim(&holder, id).await, "ack").await;
    }
    for id in [4, 5] {
        let last = claim_after_failures(&holder, id, 2).await;
        holder.call(&format!("POST /v1/claims/{}/nack", last.header("prodcon-claim")), "no good").await;
    }
    Ran::of(job.prodcon("dead").args(["drop", "5"])).await.ok();
    claim(&holder, 6).await;
    claim_after_failures(&holder, 7, 1).await;
    claim(&holder, 8).await;
    let answers = [
        (claim_after_failures(&failing, 9, 1).await, "nack"),
        (claim(&failing, 10).await, "nack"),
        (claim(&failing, 11).await, "nack"),
        (claim(&failing, 12).await, "release"),
    ];
    claim(&lost, 13).await;
    for (claim, answer) in &answers {
        failing.answer(claim, answer).await;
    }
    lost.kill(Part::Sidecar);
    job.until("a lost member", |job| job.members.iter().all(|member| member.pod != lost.name)).await;
    cut_off(job.rig.folder.path());
}

async fn queue(hosts: &str) {
    let job =
        Released::run(hosts, "queue", &format!("{QUEUE}\nconsumers: {{demo: {{}}}}\nbarrier: {{consumers: 2}}")).await;
    job.until("a pod at the barrier", |job| job.arrived.len() == 1).await;
    let mut put = job.prodcon("put").args(["--id", "rows"]).stdin(Stdio::piped()).spawn().unwrap();
    put.stdin.as_mut().unwrap().write_all(super::lines(10).as_bytes()).await.unwrap();
    job.until("the put's items", |job| job.counts.produced == 10).await;
    cut_off(job.rig.folder.path());
}

async fn failed(hosts: &str) {
    let consumers = "consumers: {command: [sh, -c, '[ $1 != 3 ] || { echo no good >&2; exit 7; }', _, '{}']}";
    let mut job = Released::run(hosts, "failed", &format!("{FAILED}\n{consumers}")).await;
    assert_eq!(job.runner.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
#[ignore = "rewrites the fixture, and needs the released binary"]
async fn record() {
    let server = Ensemble::new(1).await;
    let hosts = server.hosts();
    tokio::join!(busy(&hosts), queue(&hosts), failed(&hosts));
    save(&server, "format-1.txt").await;
}

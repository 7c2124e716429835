//! A job whose sidecars and workers are real processes, with the test as their operator and their kubelet.

use std::fs::File;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};
use parking_lot::Mutex;
use prodcon::crd::Spec;
use prodcon::job::{Job, JobRef, ReplicaId, Role, Settings, Snapshot, local};
use prodcon::recipes::{Config, Connection};
use tempfile::TempDir;

use super::http::{self, Reply};
use super::proxy::Proxy;
use super::{PATIENCE, soon};

pub const PRODCON: &str = env!("CARGO_BIN_EXE_prodcon");

/// A whole resource around the lines of a spec.
pub fn resource(name: &str, spec: &str) -> String {
    let spec: String = spec.lines().map(|line| format!("  {}\n", line.trim_start())).collect();
    format!("apiVersion: prodcon.dev/v1alpha1\nkind: ProducerConsumer\nmetadata: {{name: {name}}}\nspec:\n{spec}")
}

pub fn parse(spec: &str) -> Spec {
    prodcon::crd::load(&resource("job", spec)).unwrap_or_else(|error| panic!("{error}")).spec
}

fn new_uid() -> String {
    local::new_uid(&format!("job-{:08x}", rand::random::<u32>()))
}

pub struct Rig {
    pub hosts: String,
    pub name: String,
    pub uid: String,
    pub spec: Spec,
    /// The commands' working folder. The pods' logs are there too.
    pub folder: TempDir,
    settings: Mutex<Settings>,
    connection: Connection,
}

impl Rig {
    pub async fn new(hosts: &str, spec: &str) -> Self {
        Self::attach(hosts, &new_uid(), spec).created().await
    }

    /// For a job whose data is there already, or is about to be.
    pub fn attach(hosts: &str, uid: &str, spec: &str) -> Self {
        let spec = parse(spec);
        Self {
            hosts: hosts.into(),
            name: local::name_of(uid).into(),
            uid: uid.into(),
            settings: Mutex::new(spec.settings()),
            spec,
            folder: TempDir::new().unwrap(),
            connection: Connection::new(
                Config::new(hosts).session_timeout(Duration::from_secs(10)).connect_timeout(super::PATIENCE),
            ),
        }
    }

    /// A job that reads this one's results. Its spec has no `producers`.
    pub async fn next_stage(&self, spec: &str) -> Self {
        let rig = Self::attach(&self.hosts, &new_uid(), &format!("producers: {{fromJob: {}}}\n{spec}", self.name));
        rig.settings.lock().upstream = Some(JobRef { name: self.name.clone(), uid: self.uid.clone() });
        rig.created().await
    }

    async fn created(self) -> Self {
        let settings = self.settings.lock().clone();
        self.job().await.unwrap().create(&settings).await.unwrap();
        self
    }

    pub async fn job(&self) -> prodcon::job::Result<Job> {
        Ok(Job::new(self.connection.session().await?, local::ROOT, &self.uid))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The lines of a file that commands write, which may not be there yet.
    pub fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub async fn until_lines(&self, name: &str, count: usize) -> Vec<String> {
        super::eventually(&format!("{count} lines in {name}"), async || self.lines(name).len() >= count).await;
        self.lines(name)
    }

    pub fn touch(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    pub async fn change(&self, change: impl FnOnce(&mut Settings)) -> Snapshot {
        change(&mut self.settings.lock());
        self.look().await
    }

    pub async fn try_look(&self) -> prodcon::job::Result<Snapshot> {
        let settings = self.settings.lock().clone();
        self.job().await?.configure(&settings).await
    }

    pub async fn look(&self) -> Snapshot {
        self.until("a look at the job", |_| true).await
    }

    pub async fn until(&self, what: &str, condition: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let began = std::time::Instant::now();
        loop {
            match self.try_look().await {
                Ok(job) if condition(&job) => return job,
                last => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}: {last:#?}"),
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub async fn ended(&self) -> Snapshot {
        self.until("the job's end", |job| job.outcome.is_some()).await
    }

    pub fn producer(&self, index: u32) -> Pod {
        self.pod(Role::Producer, index, &self.spec).started()
    }

    pub fn consumer(&self, index: u32) -> Pod {
        self.pod(Role::Consumer, index, &self.spec).started()
    }

    /// A pod that is not started yet, and may run another spec's command.
    pub fn pod(&self, role: Role, index: u32, spec: &Spec) -> Pod {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (replica, proxy) = (ReplicaId { role, index }, Proxy::new(&self.hosts));
        Pod {
            name: format!("{replica}-{:04x}", rand::random::<u16>()),
            replica,
            address: listener.local_addr().unwrap().to_string(),
            hosts: proxy.hosts(),
            proxy,
            program: PRODCON.into(),
            worker_args: spec.worker_args(role),
            session_timeout: self.spec.session_timeout(),
            uid: self.uid.clone(),
            folder: self.folder.path().into(),
            listener,
            sidecar: Mutex::default(),
            worker: Mutex::default(),
        }
    }

    /// A command that finds this job with `--zookeeper`.
    pub fn prodcon(&self, subcommand: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(PRODCON);
        command
            .args([subcommand, &self.name])
            .env("PRODCON_ZOOKEEPER", &self.hosts)
            .current_dir(self.folder.path())
            .kill_on_drop(true);
        command
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let logs = std::fs::read_dir(self.folder.path()).into_iter().flatten().flatten().map(|entry| entry.path());
        for log in logs.filter(|path| std::thread::panicking() && path.extension().is_some_and(|it| it == "log")) {
            let text = std::fs::read_to_string(&log).unwrap_or_default();
            let lines: Vec<&str> = text.lines().collect();
            eprintln!("--- {}\n{}", log.display(), lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Sidecar,
    Worker,
    /// The commands' processes, wherever they have moved.
    Commands,
}

/// Killed on drop.
pub struct Pod {
    pub name: String,
    pub replica: ReplicaId,
    pub address: String,
    /// Between this pod and ZooKeeper.
    pub proxy: Proxy,
    /// The proxy's address, unless a benchmark goes around it.
    pub hosts: String,
    pub program: PathBuf,
    pub worker_args: Vec<String>,
    session_timeout: Duration,
    uid: String,
    pub folder: PathBuf,
    listener: TcpListener,
    sidecar: Mutex<Option<Child>>,
    worker: Mutex<Option<Child>>,
}

impl Pod {
    pub fn started(self) -> Self {
        self.start_sidecar();
        self.start_worker();
        self
    }

    fn command(&self, subcommand: &str) -> Command {
        let log =
            File::options().create(true).append(true).open(self.folder.join(format!("{}.log", self.name))).unwrap();
        let mut command = Command::new(&self.program);
        command.args([subcommand, "--parent", &std::process::id().to_string()]).current_dir(&self.folder);
        command.env("PRODCON_POD", &self.name).env("PRODCON_ROLE", self.replica.role.to_string());
        command
            .env("PRODCON_INDEX", self.replica.index.to_string())
            .env("PRODCON_URL", format!("http://{}", self.address));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command
    }

    pub fn start_sidecar(&self) {
        let mut command = self.command("sidecar");
        command.args(["--listen-on-stdin", "--root", local::ROOT, "--uid", &self.uid, "--zookeeper", &self.hosts]);
        command.args(["--session-timeout", &format!("{}ms", self.session_timeout.as_millis())]);
        *self.sidecar.lock() = Some(command.stdin(OwnedFd::from(self.listener.try_clone().unwrap())).spawn().unwrap());
    }

    pub fn start_worker(&self) {
        *self.worker.lock() =
            Some(self.command("worker").args(&self.worker_args).stdin(Stdio::null()).spawn().unwrap());
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.join(format!("{}.log", self.name))).unwrap()
    }

    fn child(&self, part: Part) -> &Mutex<Option<Child>> {
        if part == Part::Sidecar { &self.sidecar } else { &self.worker }
    }

    pub fn pids(&self, part: Part) -> Vec<Pid> {
        let Some(pid) = self.child(part).lock().as_ref().map(|child| Pid::from_raw(child.id() as i32)) else {
            return vec![];
        };
        match part {
            // The worker's own children are its supervisors.
            Part::Commands => generations(pid).into_iter().skip(1).flatten().collect(),
            _ => vec![pid],
        }
    }

    pub fn signal(&self, part: Part, signal: Signal) {
        for pid in self.pids(part) {
            let _ = kill(pid, signal);
        }
    }

    /// A worker takes all its descendants with it, like the end of a container. Of the commands' processes, those that
    /// have left the worker's session are spared: it is for their supervisors to end them.
    pub fn kill(&self, part: Part) {
        let Some(&pid) = self.pids(if part == Part::Sidecar { part } else { Part::Worker }).first() else { return };
        if part == Part::Commands {
            return kill_each(self.pids(part).into_iter().filter(|other| getsid(Some(*other)) == Ok(pid)));
        }
        self.signal(part, Signal::SIGSTOP);
        while let descendants @ [_, ..] = &generations(pid).concat()[..] {
            kill_each(descendants.iter().copied());
        }
        self.signal(part, Signal::SIGKILL);
        self.child(part).lock().take().map(|mut child| child.wait());
    }

    pub fn has_exited(&self, part: Part) -> bool {
        let mut child = self.child(part).lock();
        child.take_if(|child| child.try_wait().unwrap().is_some());
        child.is_none()
    }

    /// As Kubernetes deletes a pod: the worker is asked first, and the sidecar once that has gone.
    pub async fn delete(&self) {
        for part in [Part::Worker, Part::Sidecar] {
            self.signal(part, Signal::SIGTERM);
            super::eventually("a pod's exit", async || self.has_exited(part)).await;
        }
    }

    pub async fn call(&self, line: &str, body: impl Into<Bytes>) -> Reply {
        self.call_with(line, &[], body).await
    }

    pub async fn call_with(&self, line: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
        soon(line, http::call(&self.address, line, headers, body)).await.unwrap()
    }

    /// Waits for an item. Between two of its worker's attachments, a pod says stop.
    pub async fn claim(&self) -> Reply {
        let claim = async {
            loop {
                match self.call("POST /v1/claims", "").await {
                    reply if reply.status == 200 => return reply,
                    _ => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        soon("an item", claim).await
    }

    /// `answer` is ack, nack or release, with any query.
    pub async fn answer(&self, claim: &Reply, answer: &str) -> Reply {
        self.call(&format!("POST /v1/claims/{}/{answer}", claim.header("prodcon-claim")), "").await
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.kill(Part::Worker);
        self.kill(Part::Sidecar);
    }
}

fn kill_each(pids: impl Iterator<Item = Pid>) {
    for pid in pids {
        let _ = kill(pid, Signal::SIGKILL);
    }
}

/// Each with its parent, zombies aside.
fn living_processes() -> impl Iterator<Item = (Pid, Pid)> {
    let with_parent = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        Some((pid, Pid::from_raw(fields.next()?.parse().ok()?)))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(with_parent)
}

/// Its children, their children, and so on.
fn generations(ancestor: Pid) -> Vec<Vec<Pid>> {
    let all: Vec<_> = living_processes().collect();
    let children = |parents: &Vec<Pid>| {
        let children: Vec<_> = all.iter().filter(|(_, parent)| parents.contains(parent)).map(|(pid, _)| *pid).collect();
        (!children.is_empty()).then_some(children)
    };
    std::iter::successors(Some(vec![ancestor]), children).skip(1).collect()
}

/// Whether the process whose id a command has written down is still there.
pub fn lives(pid: &str) -> bool {
    let pid = Pid::from_raw(pid.trim().parse().unwrap());
    living_processes().any(|(other, _)| other == pid)
}

/// The processes that work in a folder or below it, with their command lines.
pub fn processes_in(folder: &std::path::Path) -> Vec<(Pid, String)> {
    let is_there = |pid: &Pid| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(folder));
    let words = |pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default().replace('\0', " ");
    living_processes().map(|(pid, _)| pid).filter(is_there).map(|pid| (pid, words(pid))).collect()
}

//! Real ZooKeeper servers on loopback, which never outlive the test.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::link::Link;
use super::{certificates, eventually, java};

/// Becomes the server, and leaves a shell behind that kills its process group once standard input closes.
/// That happens however the test ends.
const WATCHDOG: &str = r#"exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@""#;

#[derive(Clone, Default)]
pub struct Options {
    /// Uses the whole JIT, and connects the servers directly, so that none can be isolated.
    pub benchmark: bool,
    /// Adds 3 ms to each flush of the servers, as a cloud volume does.
    pub slow_disk: bool,
    /// Uses TLS among the servers, and on a second client port, as the chart does.
    pub tls: bool,
    /// Lines for `zoo.cfg`, which override the defaults.
    pub settings: Vec<String>,
    pub jvm_flags: Vec<String>,
}

/// One server, or several that form a quorum. Servers are numbered from 0, and killed on drop.
pub struct Ensemble {
    servers: Vec<Server>,
    /// Each with the servers at its two ends.
    links: Vec<([usize; 2], Link)>,
    options: Options,
    files: TempDir,
}

struct Server {
    dir: PathBuf,
    client: Port,
    secure_client: Port,
    quorum: Port,
    election: Port,
    process: Mutex<Option<Process>>,
}

impl Ensemble {
    /// Returns once the servers take requests.
    pub async fn new(size: usize) -> Self {
        Self::with(size, Options::default()).await
    }

    /// One server for the tests that run at the same time, since starting one takes longer than most of them run.
    pub async fn shared() -> Arc<Self> {
        static SHARED: tokio::sync::Mutex<Weak<Ensemble>> = tokio::sync::Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        // A sweep of empty containers would upset the tests that count nodes and writes.
        let jvm_flags = vec!["-Dznode.container.checkIntervalMs=86400000".into()];
        let ensemble = match shared.upgrade() {
            Some(running) => running,
            None => Arc::new(Self::with(1, Options { jvm_flags, ..Options::default() }).await),
        };
        *shared = Arc::downgrade(&ensemble);
        ensemble
    }

    pub async fn with(size: usize, options: Options) -> Self {
        let files = tempfile::Builder::new().prefix("zookeeper-").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let server = |index: usize| Server {
            dir: files.path().join(index.to_string()),
            client: Port::reserve(),
            secure_client: Port::reserve(),
            quorum: Port::reserve(),
            election: Port::reserve(),
            process: Mutex::default(),
        };
        let mut ensemble = Self { servers: (0..size).map(server).collect(), links: Vec::new(), options, files };
        if ensemble.options.slow_disk {
            build_slow_disk(&ensemble.slow_disk_library());
        }
        if ensemble.options.tls {
            ensemble.replace_certificates();
        }
        for index in 0..size {
            ensemble.configure(index);
        }
        ensemble.start_all().await;
        ensemble
    }

    /// The connection string.
    pub fn hosts(&self) -> String {
        (0..self.size()).map(|index| self.host(index)).collect::<Vec<_>>().join(",")
    }

    pub fn host(&self, index: usize) -> String {
        format!("127.0.0.1:{}", self.servers[index].client.number)
    }

    /// The connection string for TLS.
    pub fn secure_hosts(&self) -> String {
        let hosts = self.servers.iter().map(|server| format!("127.0.0.1:{}", server.secure_client.number));
        hosts.collect::<Vec<_>>().join(",")
    }

    /// Holds the authority for TLS, as `ca.crt` and `ca.key`.
    pub fn folder(&self) -> &Path {
        self.files.path()
    }

    /// Makes a new authority, and from it the servers' certificate, which new clients see at once.
    pub fn replace_certificates(&self) {
        certificates::authority(self.folder(), "ca");
        certificates::certify(self.folder(), "server", "ca", "IP:127.0.0.1");
        let pem = ["server.key", "server.crt"].map(|file| fs::read(self.folder().join(file)).unwrap());
        fs::write(self.folder().join("server.pem"), pem.concat()).unwrap();
    }

    pub fn size(&self) -> usize {
        self.servers.len()
    }

    /// Kills a server, which keeps its data.
    pub fn stop(&self, index: usize) {
        self.servers[index].process.lock().unwrap().take();
    }

    /// Starts a server unless it runs, without waiting for it.
    pub fn start(&self, index: usize) {
        let server = &self.servers[index];
        server.process.lock().unwrap().get_or_insert_with(|| {
            let log = File::options().create(true).append(true).open(server.dir.join("log")).unwrap();
            let main = if self.size() == 1 { "ZooKeeperServerMain" } else { "quorum.QuorumPeerMain" };
            let mut command = Command::new("sh");
            command.args(["-c", WATCHDOG, "sh", "java", "-cp", &java::zookeeper_classpath()]);
            command.args(if self.options.benchmark { &["-Xmx2g"] } else { java::QUICK_START });
            command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true"]);
            command.args(["-Dzookeeper.admin.enableServer=false", "-Dzookeeper.preAllocSize=4096"]);
            command.args(&self.options.jvm_flags).arg(format!("org.apache.zookeeper.server.{main}"));
            command.arg(server.dir.join("zoo.cfg")).process_group(0);
            if self.options.slow_disk {
                command.env("LD_PRELOAD", self.slow_disk_library());
            }
            Process(command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
        });
    }

    pub fn stop_all(&self) {
        (0..self.size()).for_each(|index| self.stop(index));
    }

    /// Starts every stopped server, and waits until all take requests.
    pub async fn start_all(&self) {
        (0..self.size()).for_each(|index| self.start(index));
        eventually("every ZooKeeper server", async || self.modes().await.iter().all(Option::is_some)).await;
    }

    /// Deletes a stopped server's data.
    pub fn wipe(&self, index: usize) {
        fs::remove_dir_all(self.servers[index].dir.join("version-2")).unwrap();
    }

    /// Stops a server in its tracks, with its connections open.
    pub fn freeze(&self, index: usize) {
        self.signal(index, Signal::SIGSTOP);
    }

    pub fn thaw(&self, index: usize) {
        self.signal(index, Signal::SIGCONT);
    }

    /// Silences a server's replication links. For `syncLimit` (5 s) it goes on answering pings and reads.
    pub fn isolate(&self, index: usize) {
        assert!(!self.links.is_empty(), "this ensemble has no links to cut");
        self.links.iter().filter(|(ends, _)| ends.contains(&index)).for_each(|(_, link)| link.set_cut(true));
    }

    /// Undoes every [`isolate`](Self::isolate).
    pub fn heal(&self) {
        self.links.iter().for_each(|(_, link)| link.set_cut(false));
    }

    /// Waits until a majority takes requests.
    pub async fn wait_for_quorum(&self) {
        self.leader().await;
    }

    /// Waits until a majority takes requests, and gives its leader.
    pub async fn leader(&self) -> usize {
        let mut leader = None;
        eventually("a ZooKeeper quorum", async || {
            let modes = self.modes().await;
            leader = modes.iter().position(|mode| mode.as_deref().is_some_and(|mode| mode != "follower"));
            leader.is_some() && modes.iter().flatten().count() > self.size() / 2
        })
        .await;
        leader.unwrap()
    }

    pub async fn follower(&self) -> usize {
        (self.leader().await + 1) % self.size()
    }

    /// Restarts the ensemble with `next` as the number of the next sequential child of these existing nodes.
    pub async fn set_sequence(&self, paths: &[&str], next: i32) {
        self.stop_all();
        for server in &self.servers {
            let mut java = java::command("tests/support", &java::zookeeper_classpath());
            java.args(java::QUICK_START).arg("SetSequence").arg(&server.dir).arg(next.to_string()).args(paths);
            assert!(tokio::process::Command::from(java).status().await.unwrap().success());
        }
        self.start_all().await;
    }

    /// A server's answer to a four-letter word such as `mntr`, if it gives one within a second.
    pub async fn ask(&self, index: usize, word: &str) -> Option<String> {
        let exchange = async {
            let mut stream = TcpStream::connect(self.host(index)).await.ok()?;
            stream.write_all(word.as_bytes()).await.ok()?;
            let mut answer = String::new();
            stream.read_to_string(&mut answer).await.ok().map(|_| answer)
        };
        tokio::time::timeout(Duration::from_secs(1), exchange).await.ok()?
    }

    async fn modes(&self) -> Vec<Option<String>> {
        let mode = async |index: usize| {
            self.servers[index].assert_not_crashed();
            self.ask(index, "srvr").await?.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
        };
        futures::future::join_all((0..self.size()).map(mode)).await
    }

    fn slow_disk_library(&self) -> PathBuf {
        self.files.path().join("slow_disk.so")
    }

    fn signal(&self, index: usize, signal: Signal) {
        let process = self.servers[index].process.lock().unwrap();
        kill(Pid::from_raw(process.as_ref().expect("a running server").0.id().cast_signed()), signal).unwrap();
    }

    fn configure(&mut self, index: usize) {
        let Server { dir, client, secure_client, .. } = &self.servers[index];
        let mut config =
            format!("dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={}\n", dir.display(), client.number);
        config += "tickTime=250\ninitLimit=120\nsyncLimit=20\nminSessionTimeout=1000\nmaxSessionTimeout=600000\n";
        config += "maxClientCnxns=0\n4lw.commands.whitelist=*\n";
        if self.options.tls {
            writeln!(config, "secureClientPortAddress=127.0.0.1\nsecureClientPort={}", secure_client.number).unwrap();
            config += "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\nsslQuorum=true\n";
            let folder = self.folder().display();
            for side in ["ssl", "ssl.quorum"] {
                writeln!(config, "{side}.keyStore.location={folder}/server.pem\n{side}.clientAuth=none").unwrap();
                writeln!(config, "{side}.trustStore.location={folder}/ca.crt\n{side}.trustStore.type=PEM").unwrap();
            }
        }
        for (peer, server) in self.servers.iter().enumerate().filter(|_| self.servers.len() > 1) {
            let mut quorum = server.quorum.number;
            if peer != index && !self.options.benchmark {
                let link = Link::to(quorum);
                quorum = link.port;
                self.links.push(([index, peer], link));
            }
            writeln!(config, "server.{}=127.0.0.1:{quorum}:{}", peer + 1, server.election.number).unwrap();
        }
        fs::create_dir(dir).unwrap();
        fs::write(dir.join("myid"), (index + 1).to_string()).unwrap();
        fs::write(dir.join("zoo.cfg"), config + &self.options.settings.join("\n")).unwrap();
    }
}

fn build_slow_disk(library: &Path) {
    // The loader would split the path there, and go on without the library.
    assert!(!library.to_string_lossy().contains([' ', ':']), "cannot preload {}", library.display());
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/slow_disk.c");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(library).arg(source);
    let output = cc.output().expect("cc is missing: install a C compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl Server {
    fn assert_not_crashed(&self) {
        let exit = self.process.lock().unwrap().as_mut().and_then(|process| process.0.try_wait().unwrap());
        if let Some(status) = exit {
            panic!("ZooKeeper ended with {status}:\n{}", fs::read_to_string(self.dir.join("log")).unwrap_or_default());
        }
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        for server in self.servers.iter().filter(|_| std::thread::panicking()) {
            let log = fs::read_to_string(server.dir.join("log")).unwrap_or_default();
            let mut last: Vec<_> = log.lines().rev().filter(|line| !line.starts_with('\t')).take(10).collect();
            last.reverse();
            eprintln!("The last warnings of the ZooKeeper at port {}:\n{}", server.client.number, last.join("\n"));
        }
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// A TCP port that stays free for a server to take, also across its restarts.
///
/// It lies below the range from which the kernel picks ports. Other tests keep off it, in whatever process, because
/// they find its UDP twin bound.
pub struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok().map(|_| Self { number, _claim: claim })
        };
        // A random start keeps a new server away from the stragglers of an old one.
        (rand::random_range(20_000..29_000)..30_000).find_map(claim).expect("a free port")
    }
}

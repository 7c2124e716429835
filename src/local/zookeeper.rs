//! A real ZooKeeper for one run: on loopback, with its data in the run's folder, and closed to all who cannot read the
//! password there.
//!
//! It runs for as long as some process uses it, be that the runner or a command that looks at a kept run. Each user
//! holds a named pipe open for writing, and a shell, the *watchdog*, ends the server when the pipe has no writer left.
//! That works even after `kill -9`. The watchdog and the server hold a lock, so there is only ever one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::stat::Mode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::folder::{RunFolder, RunLock, is_locked, lock_within};
use super::installation::Installation;
use super::{Error, purge, server_log};
use crate::recipes::Config;

const USER: &str = "prodcon";
const USERS_PIPE: &str = "users";
const SERVER_LOCK: &str = "server.lock";
const LOG: &str = "zookeeper.log";
const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(30);
const START_INTERVAL: Duration = Duration::from_millis(10);
const PROBE_LIMIT: Duration = Duration::from_secs(2);
/// How the answer to `srvr` begins once the server takes sessions.
const READY: &[u8] = b"Zookeeper version";
const CARE_INTERVAL: Duration = Duration::from_millis(500);
/// With less room than this, the disk is tried with a write. Root may use more than is said to be free.
const LITTLE_ROOM: u64 = 1 << 20;
const PROBE_BYTES: usize = 256 * 1024;

/// A new user writes a word to the pipe. The answer, a file with the address, proves that the watchdog has not seen the
/// pipe's end, which it then cannot while that user lives. A server that dies is started again, twice.
const WATCHDOG: &str = r#"address=$1; shift
exec 3>&1 >zookeeper.log 2>&1
{ for try in 1 2 3; do "$@" </dev/null; echo "ZooKeeper ended with code $?"; done; kill -9 0; } &
while read -r user && [ "$user" != stop ]; do echo "$address" >"user-$user"; done
kill -9 0"#;

/// One process's use of the server.
pub struct PrivateZooKeeper {
    folder: RunFolder,
    address: SocketAddr,
    password: String,
    /// It was started for this use, so no earlier process is connected to it.
    pub is_new: bool,
    _in_use: File,
}

impl PrivateZooKeeper {
    /// Joins the run's server, and starts it if nobody has.
    pub async fn open(folder: &RunFolder) -> Result<Self, Error> {
        let failed = |cause| Error::at(&folder.path)(cause);
        let password = folder.password().map_err(failed)?;
        let mut pipe = open_pipe(folder).map_err(failed)?;
        let user = format!("{:016x}", rand::random::<u64>());
        pipe.write_all(format!("{user}\n").as_bytes()).map_err(failed)?;
        let answer = folder.path.join(format!("user-{user}"));

        let mut has_started = false;
        let serving = async {
            loop {
                let address = fs::read_to_string(&answer).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok());
                let lock = File::create(folder.path.join(SERVER_LOCK)).map_err(failed)?;
                match (lock.try_lock().is_ok(), address) {
                    (true, None) if !has_started => start(folder, &password, lock)?,
                    (true, _) => return Ok::<_, Error>(None),
                    (false, Some(address)) if is_serving(address).await => return Ok(Some(address)),
                    (false, _) => {
                        sleep(START_INTERVAL).await;
                        continue;
                    }
                }
                has_started = true;
            }
        };
        let address = timeout(START_LIMIT, serving).await.unwrap_or(Ok(None));
        let _ = fs::remove_file(&answer);
        let address = address?.ok_or_else(|| why_down(folder, "ZooKeeper did not start"))?;
        Ok(Self { folder: folder.clone(), address, password, is_new: has_started, _in_use: pipe })
    }

    pub fn hosts(&self) -> String {
        self.address.to_string()
    }

    /// `user:password`, both for SASL, without which the server grants no request, and for the nodes' digest ACLs.
    pub fn login(&self) -> String {
        format!("{USER}:{}", self.password)
    }

    pub fn config(&self) -> Config {
        Config::new(self.hosts()).sasl(USER, &self.password).digest(self.login())
    }

    pub fn is_up(&self) -> bool {
        is_locked(&self.folder.path.join(SERVER_LOCK))
    }

    /// Resolves when the server can no longer store anything, which its clients would take for an outage to wait out.
    pub async fn failed(&self) -> Error {
        loop {
            sleep(CARE_INTERVAL).await;
            let room =
                rustix::fs::statvfs(&self.folder.path).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            if !self.is_up() || (room < LITTLE_ROOM && try_disk(&self.folder.path).is_err()) {
                return why_down(&self.folder, "the run's ZooKeeper has ended");
            }
        }
    }

    /// Never ends.
    pub async fn keep_purging(&self) -> ! {
        loop {
            let data = self.folder.path.join("data/version-2");
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || purge::purge(&data)).await {
                tracing::debug!("cannot delete ZooKeeper's old files: {error}");
            }
            sleep(4 * CARE_INTERVAL).await;
        }
    }
}

/// Stops a run's server, whoever uses that, and deletes its folder.
pub async fn remove_run(folder: &RunFolder, held: &RunLock) -> Result<(), Error> {
    stop(folder).await.and_then(|_no_server| folder.remove(held)).map_err(Error::at(&folder.path))
}

/// Ends the run's server, if it has one. None starts while the file that this returns is open.
async fn stop(folder: &RunFolder) -> io::Result<File> {
    let (mut pipe, lock) = (open_pipe(folder)?, File::create(folder.path.join(SERVER_LOCK))?);
    pipe.write_all(b"stop\n")?;
    match lock_within(&lock, STOP_LIMIT).await? {
        true => Ok(lock),
        false => Err(io::Error::other("its ZooKeeper does not stop")),
    }
}

/// The port opens some time before the server is ready, and a client that connects too early waits seconds in vain.
async fn is_serving(address: SocketAddr) -> bool {
    let ask = async {
        let (mut stream, mut answer) = (TcpStream::connect(address).await?, [0; READY.len()]);
        stream.write_all(b"srvr").await?;
        stream.read_exact(&mut answer).await.map(|_| answer == READY)
    };
    matches!(timeout(PROBE_LIMIT, ask).await, Ok(Ok(true)))
}

/// The pipe is opened for reading too, so that it neither blocks nor breaks while there is no watchdog.
fn open_pipe(folder: &RunFolder) -> io::Result<File> {
    let path = folder.path.join(USERS_PIPE);
    match nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
        Ok(()) | Err(nix::Error::EEXIST) => File::options().read(true).write(true).open(path),
        Err(error) => Err(error.into()),
    }
}

fn start(folder: &RunFolder, password: &str, lock: File) -> Result<(), Error> {
    let Installation { java, classpath } = Installation::find()?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    let address = address.map_err(|cause| Error::Start { what: "ZooKeeper", cause })?;
    let settings = format!(
        "clientPortAddress={}\nclientPort={}\ndataDir=./data\ntickTime=500\nmaxSessionTimeout=600000\nmaxClientCnxns=0\n\
         admin.enableServer=false\nsnapSizeLimitInKb=262144\npreAllocSize=4096\nsessionRequireClientSASLAuth=true\n\
         authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n",
        address.ip(),
        address.port()
    );
    let logins = format!(
        r#"Server {{ org.apache.zookeeper.server.auth.DigestLoginModule required user_{USER}="{password}"; }};"#
    );
    let prepare = || {
        fs::write(folder.path.join("zoo.cfg"), settings)?;
        fs::write(folder.path.join("jaas.conf"), logins)?;
        fs::write(folder.path.join(server_log::LOGBACK_FILE), server_log::LOGBACK_SETTINGS)?;
        File::open(folder.path.join(USERS_PIPE))
    };
    let users = prepare().map_err(Error::at(&folder.path))?;
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG, "prodcon-zookeeper", &address.to_string()]).arg(java);
    watchdog.args(["-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.security.auth.login.config=jaas.conf"]);
    watchdog.args(server_log::java_options());
    watchdog.args(["-cp", &classpath, "org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]);
    watchdog.current_dir(&folder.path).stdin(users).stdout(lock).stderr(Stdio::null()).process_group(0);
    watchdog.spawn().map(drop).map_err(|cause| Error::Start { what: "ZooKeeper", cause })
}

fn try_disk(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&vec![0; PROBE_BYTES])
}

/// The server's own error may be missing, since its log is on the same disk.
fn why_down(folder: &RunFolder, what: &str) -> Error {
    if let Err(cause) = try_disk(&folder.path) {
        return Error::at(&folder.path)(cause);
    }
    let log = String::from_utf8_lossy_owned(fs::read(folder.path.join(LOG)).unwrap_or_default());
    Error::NoZooKeeper(server_log::explain(what, &log))
}

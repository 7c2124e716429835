//! A real ZooKeeper for one run: on loopback, in a temporary folder, and gone with this process however that ends.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::Error;

const START_LIMIT: Duration = Duration::from_secs(60);

const HOW_TO_GET: &str = "Install both with `sudo apt install zookeeper` (Debian, Ubuntu) or `brew install zookeeper`, \
    or unpack a release from zookeeper.apache.org and set ZOOKEEPER_HOME to it. Or give --zookeeper HOSTS";

/// Keeps the server running until standard input ends, which the kernel sees to even after `kill -9`.
///
/// ZooKeeper's own purge runs at most hourly, and a fast job writes gigabytes in less. Files that are no newer than the
/// third newest snapshot are needed by neither of the other two.
const KEEPER: &str = r#"folder=$1; shift
while :; do "$@" </dev/null; echo "ZooKeeper ended"; sleep 1; done >"$folder/log" 2>&1 &
while sleep 2; do
  third=$(ls -t data/version-2/snapshot.* | sed -n 3p)
  [ -z "$third" ] || find data/version-2 -type f ! -newer "$third" -exec rm -f {} +
done &
read -r _; rm -rf "$folder"; kill -9 0"#;

pub struct PrivateZooKeeper {
    address: SocketAddr,
    keeper: Child,
    folder: TempDir,
}

impl PrivateZooKeeper {
    pub async fn start() -> Result<Self, Error> {
        let missing = |what| {
            Error::NoZooKeeper(format!("a local run needs Java and ZooKeeper, and {what} was not found. {HOW_TO_GET}"))
        };
        let java = find_java().ok_or_else(|| missing("`java`"))?;
        let classpath = find_classpath().ok_or_else(|| missing("ZooKeeper"))?;
        let server = Self::spawn(&java, &classpath).map_err(|cause| Error::Start { what: "ZooKeeper", cause })?;
        let log = || std::fs::read_to_string(server.folder.path().join("log")).unwrap_or_default();
        let began = tokio::time::Instant::now();
        while TcpStream::connect(server.address).await.is_err() {
            if began.elapsed() > START_LIMIT || log().contains("ZooKeeper ended") {
                return Err(Error::NoZooKeeper(format!("ZooKeeper did not start. {HOW_TO_GET}. It said:\n{}", log())));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(server)
    }

    fn spawn(java: &Path, classpath: &str) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("prodcon-zookeeper-").tempdir()?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        // The data ends with the run, so waiting for the disk would protect nothing.
        let config = format!(
            "clientPortAddress={}\nclientPort={}\ndataDir=./data\ntickTime=500\nmaxSessionTimeout=600000\nmaxClientCnxns=0\n\
             forceSync=no\nadmin.enableServer=false\nsnapSizeLimitInKb=262144\n",
            address.ip(),
            address.port()
        );
        std::fs::write(folder.path().join("zoo.cfg"), config)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", KEEPER, "prodcon-zookeeper"]).arg(folder.path()).arg(java);
        command.args([
            "-XX:+UseSerialGC",
            "-XX:-UsePerfData",
            "-cp",
            classpath,
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            "./zoo.cfg",
        ]);
        command.current_dir(folder.path()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { address, keeper: command.process_group(0).spawn()?, folder })
    }

    pub fn hosts(&self) -> String {
        self.address.to_string()
    }

    pub async fn stop(mut self) {
        // Waiting closes the keeper's standard input.
        let _ = self.keeper.wait().await;
    }
}

fn find_java() -> Option<PathBuf> {
    let homes =
        std::env::var_os("JAVA_HOME").map(PathBuf::from).into_iter().chain(["/opt/homebrew/opt/openjdk".into()]);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = homes.map(|home| home.join("bin")).chain(std::env::split_paths(&path));
    folders.filter_map(|folder| std::path::absolute(folder.join("java")).ok()).find(|java| java.is_file())
}

fn find_classpath() -> Option<String> {
    const DEBIAN: &str = "/usr/share/java/zookeeper.jar";
    if let Ok(classpath) = std::env::var("PRODCON_ZOOKEEPER_CLASSPATH") {
        return Some(classpath);
    }
    let home =
        std::env::var_os("ZOOKEEPER_HOME").and_then(|home| std::path::absolute(Path::new(&home).join("lib")).ok());
    let folders = home
        .into_iter()
        .chain(["/opt/homebrew/opt/zookeeper/libexec".into(), "/usr/local/opt/zookeeper/libexec".into()]);
    let unpacked = folders.into_iter().find(|folder| folder.is_dir()).map(|folder| format!("{}/*", folder.display()));
    unpacked.or_else(|| Path::new(DEBIAN).is_file().then(|| DEBIAN.to_owned()))
}

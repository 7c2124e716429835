//! Finds the machine's Java and ZooKeeper.

use std::path::{Path, PathBuf};

use super::Error;

pub const HOW_TO_GET: &str = "Install both with `sudo apt install zookeeper` (Debian, Ubuntu) or `brew install zookeeper`, \
    or unpack a release from zookeeper.apache.org and set ZOOKEEPER_HOME to it. Or give --zookeeper HOSTS";

pub struct Installation {
    pub java: PathBuf,
    pub classpath: String,
}

impl Installation {
    pub fn find() -> Result<Self, Error> {
        let missing = |what| {
            Error::NoZooKeeper(format!("a local run needs Java and ZooKeeper, and {what} was not found. {HOW_TO_GET}"))
        };
        let java = find_java().ok_or_else(|| missing("`java`"))?;
        Ok(Self { java, classpath: find_classpath().ok_or_else(|| missing("ZooKeeper"))? })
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
    /// Debian's jar names no logger, and without one the server's errors are dropped.
    const DEBIAN_LOGGER: &str = "/usr/share/java/slf4j-simple.jar";
    if let Ok(classpath) = std::env::var("PRODCON_ZOOKEEPER_CLASSPATH") {
        return Some(classpath);
    }
    let home =
        std::env::var_os("ZOOKEEPER_HOME").and_then(|home| std::path::absolute(Path::new(&home).join("lib")).ok());
    let folders = home
        .into_iter()
        .chain(["/opt/homebrew/opt/zookeeper/libexec".into(), "/usr/local/opt/zookeeper/libexec".into()]);
    let unpacked = folders.into_iter().find(|folder| folder.is_dir()).map(|folder| format!("{}/*", folder.display()));
    unpacked.or_else(|| Path::new(DEBIAN).is_file().then(|| format!("{DEBIAN}:{DEBIAN_LOGGER}")))
}

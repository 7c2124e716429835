//! Compiles and starts Java programs against the installed ZooKeeper and Curator.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// For programs that live for seconds: the quick compiler only, and a small heap.
pub const QUICK_START: &[&str] = &["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"];

/// The server and its client. `PRODCON_ZOOKEEPER_CLASSPATH` overrides Debian's.
pub fn zookeeper_classpath() -> String {
    // Debian's jar names all that it needs but the codec, without which TLS fails.
    classpath("PRODCON_ZOOKEEPER_CLASSPATH", &["zookeeper", "slf4j-simple", "netty-codec"], "zookeeper")
}

/// Curator and all it needs. `PRODCON_CURATOR_CLASSPATH` overrides Debian's.
pub fn curator_classpath() -> String {
    let jars = ["curator-recipes", "curator-framework", "curator-client", "guava"];
    format!("{}:{}", classpath("PRODCON_CURATOR_CLASSPATH", &jars, "libcurator-recipes-java"), zookeeper_classpath())
}

fn classpath(variable: &str, jars: &[&str], package: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        let jars: Vec<_> = jars.iter().map(|jar| format!("/usr/share/java/{jar}.jar")).collect();
        for jar in &jars {
            assert!(
                Path::new(jar).exists(),
                "{jar} is missing: install {package} and libslf4j-java, or set {variable}"
            );
        }
        jars.join(":")
    })
}

/// A `java` command whose class path has the compiled sources of a directory of the repository.
pub fn command(source_dir: &str, classpath: &str) -> Command {
    let classes = compile(source_dir, classpath);
    let mut java = Command::new("java");
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
    java.arg("-cp").arg(format!("{}:{classpath}", classes.display()));
    java
}

/// Compiles each version of the sources once, for the Java of ZooKeeper's image, and gives the folder of the classes.
pub fn compile(source_dir: &str, classpath: &str) -> PathBuf {
    let source_dir = Path::new(env!("CARGO_MANIFEST_DIR")).join(source_dir);
    let files = source_dir.read_dir().expect("a source directory").map(|entry| entry.unwrap().path());
    let mut sources: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "java")).collect();
    sources.sort();
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| (classpath, std::fs::read(source).unwrap()).hash(&mut hasher));
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let classes = scratch.join(format!("classes-{:x}", hasher.finish()));

    let lock = std::fs::File::create(classes.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !classes.exists() {
        let staging = tempfile::tempdir_in(scratch).unwrap();
        let mut javac = Command::new("javac");
        javac.args(["--release", "17"]);
        // The two lints left out judge the installed jars, which name optional jars and annotations that are absent.
        javac
            .args(["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", classpath, "-d"])
            .arg(staging.path());
        let output = javac.args(&sources).output().expect("javac is missing: install a JDK");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(staging.keep(), &classes).unwrap();
    }
    classes
}

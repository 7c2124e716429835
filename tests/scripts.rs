//! What the scripts of hack/ do on other machines. Each test gives a copy of them the programs of such a machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Machine(TempDir);

impl Machine {
    /// A recent Linux whose programs all succeed, and do nothing.
    fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        let mut copy = Command::new("cp");
        copy.args(["-R", "hack", "charts", "Makefile", "Cargo.toml"]).arg(machine.0.path()).current_dir(ROOT);
        assert!(copy.status().unwrap().success());
        fs::create_dir_all(machine.0.path().join("target/bin")).unwrap();
        for program in ["cargo", "docker", "kind", "minikube", "helm", "kubectl", "apt-get", "apt-cache", "sudo"] {
            machine.has(program, "");
        }
        machine.has("uname", "echo Linux");
        machine
    }

    /// Makes `program` a shell script that records its calls.
    fn has(&self, program: &str, script: &str) {
        let path = self.0.path().join("target/bin").join(program);
        // Written by another process: a file that this one has open may be busy in the child of another test's thread.
        let text = format!("#!/bin/sh\necho \"{program} $*\" >>calls\n{script}\n");
        let written = Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(&path).arg(text).status();
        assert!(written.unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn has_docker(&self, node: &str, image: &str) {
        self.has("docker", &format!("case $1 in container) echo {node};; image) echo sha256:{image};; esac"));
    }

    /// Whether it succeeded, and what it said.
    fn run(&self, script: &str) -> (bool, String) {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(self.0.path()).env_clear().env("PATH", "/usr/bin:/bin:/usr/local/bin");
        let output = bash.output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn succeeds(&self, script: &str) -> String {
        let (success, said) = self.run(script);
        assert!(success, "{said}");
        said
    }

    /// Checks that it fails with one line, before any build.
    #[track_caller]
    fn refuses(&self, script: &str) -> String {
        let (success, said) = self.run(script);
        assert!(!success && said.lines().filter(|line| !line.starts_with("make")).count() == 1, "{said}");
        assert!(self.calls("cargo").is_empty() && self.calls("docker build ").is_empty());
        said
    }

    fn calls(&self, start: &str) -> Vec<String> {
        self.read("calls").lines().filter(|call| call.starts_with(start)).map(str::to_owned).collect()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }
}

#[test]
fn a_docker_without_its_builder_is_refused_at_once() {
    let machine = Machine::new();
    machine.has("docker", "[ $1 != buildx ]");
    for target in ["demo", "test", "cluster", "image"] {
        assert!(machine.refuses(&format!("make {target}")).contains("install the package docker-buildx"));
    }
}

#[test]
fn an_old_zookeeper_is_named_with_the_way_out() {
    let machine = Machine::new();
    let offers = |version| format!("echo '  Installed: (none)'; echo '  Candidate: {version}'");
    machine.has("apt-cache", &offers("3.4.13-6ubuntu4.1"));
    let said = machine.refuses("PROVIDER=none make demo");
    assert!(said.contains("ZooKeeper is 3.4") && said.contains("ZOOKEEPER_HOME"), "{said}");
    assert!(machine.refuses("CI=true make test").contains("ZooKeeper is 3.4"));
    machine.succeeds("PROVIDER=none ZOOKEEPER_HOME=/opt/zookeeper make demo");
    assert_eq!(machine.calls("apt-get"), [""; 0]);

    for version in ["3.8.0-11", "3.10.0-1"] {
        machine.has("apt-cache", &offers(version));
        assert_eq!(machine.succeeds("CI=true hack/needs test"), "");
    }
}

#[test]
fn on_macos_the_tests_that_cannot_run_are_named_and_fail_ci() {
    let machine = Machine::new();
    machine.has("uname", "echo Darwin");
    assert!(machine.refuses("CI=true make test").contains("they need Linux"));
    let said = machine.succeeds("PROVIDER=none make test");
    let last: Vec<_> = said.lines().rev().take(2).collect();
    assert!(last[0].contains("NOT RUN: the tests on real ZooKeeper") && last[1].contains("NOT RUN: the cluster tests"));
    assert_eq!(machine.calls("cargo"), ["cargo test --locked --lib"]);
}

#[test]
fn a_stopped_kind_cluster_is_started_and_a_missing_one_created() {
    for (node, is_running, starts, creations) in [("running", true, 0, 0), ("exited", false, 1, 0), ("", false, 0, 1)] {
        let machine = Machine::new();
        machine.has_docker(node, "0123");
        assert_eq!(machine.run("hack/local running").0, is_running);
        machine.succeeds("make cluster");
        assert_eq!((machine.calls("docker start").len(), machine.calls("kind create").len()), (starts, creations));
    }
}

#[test]
fn each_build_runs_under_a_tag_of_its_own() {
    let machine = Machine::new();
    for build in ["aaaaaaaaaaaa", "bbbbbbbbbbbb"] {
        machine.has_docker("running", &build.repeat(5));
        machine.succeeds("PROVIDER=minikube make cluster");
        let tag = format!("{}-{build}", env!("CARGO_PKG_VERSION"));
        assert!(machine.calls("minikube").iter().any(|call| call.contains("image load") && call.ends_with(&tag)));
        assert_eq!(machine.read("target/local-values.yaml"), format!("image: {{tag: {tag}}}\n"));
        assert!(machine.calls("helm").pop().unwrap().contains("--values target/local-values.yaml"));
    }
}

/// With `--help` they check the subcommand and the flags, and do nothing.
#[test]
#[ignore = "needs kind and minikube; `make test-providers` fetches them"]
fn the_real_kind_and_minikube_take_every_call() {
    for (provider, expected) in
        [("kind", ["create", "export", "load", "delete"]), ("minikube", ["start", "status", "load", "delete"])]
    {
        let machine = Machine::new();
        machine.has_docker("", "0123");
        machine.succeeds(&format!("export PROVIDER={provider}; hack/local running; make cluster cluster-down"));
        let calls = machine.calls(provider);
        assert!(expected.iter().all(|word| calls.iter().any(|call| call.contains(word))), "{calls:?}");
        let help = |call: &str| {
            let mut real = Command::new(Path::new(ROOT).join("target/providers").join(provider));
            real.args(call.split(' ').skip(1)).arg("--help").env("HOME", machine.0.path()).output().unwrap()
        };
        for call in calls {
            let output = help(&call);
            let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
            // For a subcommand that they do not know, they may print the help of its parent.
            let words = call.replace("-p prodcon ", "");
            let subcommand = words.split(" -").next().unwrap().split(" docker.io").next().unwrap();
            assert!(output.status.success() && text.contains(&format!("  {subcommand} ")), "{call}: {text}");
            assert!(!help(&format!("{call} --no-such-flag")).status.success(), "{call}");
        }
    }
}

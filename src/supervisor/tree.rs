//! Finding and adopting descendants.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use nix::unistd::{Pid, getpid};

/// Makes this process the parent of each descendant whose own parent ends, where the system can.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

pub fn children() -> Vec<Pid> {
    Tree::read().children(getpid())
}

/// Each comes after its parent.
pub fn descendants(ancestor: Pid) -> Vec<Pid> {
    let mut tree = Tree::read();
    let (mut found, mut next) = (tree.children(ancestor), 0);
    while let Some(&parent) = found.get(next) {
        found.extend(tree.children(parent));
        next += 1;
    }
    found
}

/// The process's name and id, for a log.
pub fn describe(pid: Pid) -> String {
    match fs::read(format!("/proc/{pid}/comm")) {
        Ok(name) => format!("{:?} (pid {pid})", String::from_utf8_lossy(&name).trim_end()),
        Err(_) => format!("pid {pid}"),
    }
}

enum Tree {
    /// The kernel lists each thread's children, which spares a look at every process of the machine.
    Listed,
    Scanned(HashMap<Pid, Vec<Pid>>),
}

impl Tree {
    fn read() -> Self {
        if Path::new("/proc/thread-self/children").exists() {
            return Self::Listed;
        }
        let mut children = HashMap::<Pid, Vec<Pid>>::new();
        for (pid, parent) in if cfg!(target_os = "linux") { parents_from_proc() } else { parents_from_ps() } {
            children.entry(parent).or_default().push(pid);
        }
        Self::Scanned(children)
    }

    fn children(&mut self, parent: Pid) -> Vec<Pid> {
        if let Self::Scanned(children) = self {
            return children.remove(&parent).unwrap_or_default();
        }
        let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let lists: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        lists.split_whitespace().filter_map(parse).collect()
    }
}

pub fn parse(pid: &str) -> Option<Pid> {
    pid.parse().ok().map(Pid::from_raw)
}

/// The fields of /proc/PID/stat from the state on, which the parent follows. The name before them may hold anything.
pub fn after_name(stat: &str) -> impl Iterator<Item = &str> {
    stat.rsplit_once(')').map_or("", |(_, fields)| fields).split_whitespace()
}

fn parents_from_proc() -> Vec<(Pid, Pid)> {
    let with_parent = |entry: fs::DirEntry| {
        let pid = parse(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        Some((pid, parse(after_name(&String::from_utf8_lossy(&stat)).nth(1)?)?))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect()
}

fn parents_from_ps() -> Vec<(Pid, Pid)> {
    let listing = std::process::Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
    let with_parent = |line: &str| {
        let mut pids = line.split_whitespace().filter_map(parse);
        pids.next().zip(pids.next())
    };
    String::from_utf8_lossy(&listing.map(|ps| ps.stdout).unwrap_or_default()).lines().filter_map(with_parent).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_finds_this_process_and_its_parent() {
        let scanned = if cfg!(target_os = "linux") { parents_from_proc() } else { parents_from_ps() };
        assert!(scanned.contains(&(getpid(), nix::unistd::getppid())));
    }
}

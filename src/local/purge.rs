//! Deletes a private ZooKeeper's old files. Its own purge runs at most hourly, and a fast job writes gigabytes in less.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// The newest may still be in writing, and ZooKeeper falls back on the one before a damaged one.
const SNAPSHOTS_KEPT: usize = 3;

pub fn purge(folder: &Path) -> io::Result<()> {
    let names: Vec<String> =
        fs::read_dir(folder)?.flatten().filter_map(|it| it.file_name().into_string().ok()).collect();
    let obsolete = obsolete(&names);
    if !obsolete.is_empty() {
        // ZooKeeper flushes its logs and not its snapshots.
        numbered(&names, "snapshot.").iter().try_for_each(|(_, name)| File::open(folder.join(name))?.sync_all())?;
    }
    obsolete.into_iter().try_for_each(|name| fs::remove_file(folder.join(name)))
}

/// A snapshot is named after the transaction at which it began, and a log after its first.
fn obsolete(names: &[String]) -> Vec<&str> {
    let (snapshots, logs) = (numbered(names, "snapshot."), numbered(names, "log."));
    let Some(old) = snapshots.len().checked_sub(SNAPSHOTS_KEPT) else { return Vec::new() };
    let old_logs = logs.windows(2).filter(|pair| pair[1].0 <= snapshots[old].0).map(|pair| &pair[0]);
    snapshots[..old].iter().chain(old_logs).map(|(_, name)| *name).collect()
}

fn numbered<'a>(names: &'a [String], prefix: &str) -> Vec<(u64, &'a str)> {
    let number = |name: &'a String| Some((u64::from_str_radix(name.strip_prefix(prefix)?, 16).ok()?, name.as_str()));
    let mut files: Vec<_> = names.iter().filter_map(number).collect();
    files.sort_unstable();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_three_snapshots_and_every_log_that_they_need() {
        let names = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
        assert!(obsolete(&names("snapshot.0 snapshot.a log.1 log.5 log.b")).is_empty());
        let files = names("snapshot.100 snapshot.0 snapshot.f snapshot.20 log.1 log.a log.10 log.21 other");
        assert_eq!(obsolete(&files), ["snapshot.0", "log.1"]);
    }
}

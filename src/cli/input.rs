//! Where a command reads from.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

/// A file, or standard input for none or `-`.
pub fn open(path: Option<&Path>) -> std::io::Result<File> {
    match path.filter(|path| *path != "-") {
        Some(path) => File::open(path),
        None => std::io::stdin().as_fd().try_clone_to_owned().map(File::from),
    }
}

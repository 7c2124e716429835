use std::sync::Arc;

use super::{Error, Result};

/// Keeps every request that names a path far below the size at which the server drops the connection.
const MAX_BYTES: usize = 4096;

pub(super) fn checked(path: &str) -> Result<Arc<str>> {
    check_path(path).map(|()| path.into())
}

/// Checks a recipe's path by the server's rules. Every recipe does this before it sends anything.
pub fn check_path(path: &str) -> Result<()> {
    match fault(path) {
        None => Ok(()),
        Some(reason) => Err(Error::InvalidPath { path: path.chars().take(200).collect(), reason }),
    }
}

fn fault(path: &str) -> Option<&'static str> {
    let Some(names) = path.strip_prefix('/') else { return Some("it must start with /") };
    if names.is_empty() {
        Some("the root cannot be a recipe")
    } else if path.len() > MAX_BYTES {
        Some("it is longer than 4096 bytes")
    } else if names.split('/').any(str::is_empty) {
        Some("it has a doubled or trailing /")
    } else if names.split('/').any(|name| matches!(name, "." | "..")) {
        Some("it has a . or .. segment")
    } else if path.chars().any(|c| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)) {
        Some("it has a character that ZooKeeper forbids")
    } else {
        None
    }
}

pub(super) fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty())
}

pub(super) fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_what_the_server_accepts() {
        for good in ["/a", "/a/b.c/..d", "/größe/名前", "/with space"] {
            assert_eq!(fault(good), None, "{good}");
        }
        let long = "/x".repeat(MAX_BYTES);
        for bad in ["", "/", "a", "/a/", "/a//b", "/a/./b", "/..", "/a\0", "/a\u{7f}", "/😀", &long] {
            assert!(fault(bad).is_some(), "{bad}");
        }
    }
}

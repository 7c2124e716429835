//! How jobs without Kubernetes are named in ZooKeeper.

/// Stands in for a namespace's node.
pub const ROOT: &str = "/prodcon-local";

/// A UID that begins with the job's name, and sorts after those of earlier runs.
pub fn new_uid(name: &str) -> String {
    format!("{name}@{:011x}{:04x}", super::now_ms(), rand::random::<u16>())
}

pub fn name_of(uid: &str) -> &str {
    uid.split_once('@').map_or(uid, |(name, _)| name)
}

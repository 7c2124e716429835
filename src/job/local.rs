//! Jobs without Kubernetes: how they are named in ZooKeeper, and whether somebody runs them.
//!
//! Beside the job's own data, a run has two nodes. `origin` says how it was started. `runner` is ephemeral, and names
//! the process that runs it. That node outlives a killed process by a session timeout, so whoever must be sure empties
//! it, and the runner answers by writing its name again.
//!
//! The jobs of one file are one run. Each has these nodes, and their UIDs, `NAME@ID`, have the same ID. A job that is
//! held back by `barrier.after` is stored as suspended, with a third node, `after`, that names what it waits for.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zookeeper_client::{self as zk, CreateMode};

use super::layout::{self, Layout};
use super::{Result, optional};
use crate::recipes::Session;

/// Stands in for a namespace's node.
pub const ROOT: &str = "/prodcon-local";

const AFTER: &str = "after";
const ORIGIN: &str = "origin";
const RUNNER: &str = "runner";
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

/// A UID that begins with the job's name, and sorts after those of earlier runs.
pub fn new_uid(name: &str) -> String {
    format!("{name}@{:011x}{:04x}", super::now_ms(), fastrand::u16(..))
}

pub fn name_of(uid: &str) -> &str {
    uid.split_once('@').map_or(uid, |(name, _)| name)
}

/// When the run first started, in milliseconds since the Unix epoch.
pub fn started_at(uid: &str) -> Option<u64> {
    u64::from_str_radix(id_of(uid).get(..11)?, 16).ok()
}

/// What the UIDs of one run's jobs have in common.
pub fn id_of(uid: &str) -> &str {
    uid.split_once('@').map_or(uid, |(_, id)| id)
}

/// The UID of the job of that name in the same run.
pub fn sibling(uid: &str, name: &str) -> String {
    format!("{name}@{}", id_of(uid))
}

/// Whether the text has the form of a UID, which makes it safe in a path.
pub fn is_uid(text: &str) -> bool {
    text.split_once('@').is_some_and(|(name, id)| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
            && !id.is_empty()
            && id.chars().all(|c| c.is_ascii_hexdigit())
    })
}

/// How a run was last started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The commands' working folder.
    pub folder: String,
    /// The resource's file, as it was given.
    pub file: String,
    /// Standard input has been a file or a pipe, then or in an earlier start.
    pub had_input: bool,
}

#[derive(Debug, PartialEq)]
pub enum Claim {
    Granted,
    /// By this process, which has just answered.
    Taken(String),
    /// A runner's session lasts, and it does not answer.
    Unanswered,
}

/// The nodes that one job has as part of a run.
pub struct Run {
    session: Session,
    layout: Layout,
}

impl Run {
    pub fn new(session: Session, uid: &str) -> Self {
        Self { session, layout: Layout::new(ROOT, uid) }
    }

    /// The UIDs of all the jobs of the run that `uid` has the ID of, in the order of their names.
    pub async fn jobs(session: &Session, uid: &str) -> Result<Vec<String>> {
        let mut uids = super::Job::list(session, ROOT).await?;
        uids.retain(|other| id_of(other) == id_of(uid));
        uids.sort();
        Ok(uids)
    }

    /// `None` for a run of a version that did not record it.
    pub async fn origin(&self) -> Result<Option<Origin>> {
        self.read(ORIGIN).await
    }

    pub async fn set_origin(&self, origin: &Origin) -> Result<()> {
        self.write(ORIGIN, origin).await
    }

    /// The jobs that must succeed before the runner starts this one. It counts only while the job is suspended.
    pub async fn waits_for(&self) -> Result<Vec<String>> {
        Ok(self.read(AFTER).await?.unwrap_or_default())
    }

    pub async fn set_waits_for(&self, names: &[String]) -> Result<()> {
        self.write(AFTER, &names).await
    }

    async fn read<T: DeserializeOwned + Default>(&self, child: &str) -> Result<Option<T>> {
        let node = optional(self.session.client().get_data(&self.layout.child(child)).await)?;
        Ok(node.map(|(data, _)| serde_json::from_slice(&data).unwrap_or_default()))
    }

    async fn write(&self, child: &str, value: &impl Serialize) -> Result<()> {
        let (client, path) = (self.session.client(), self.layout.child(child));
        client.mkdir(&path, &CreateMode::Persistent.with_acls(self.session.acls())).await?;
        client.set_data(&path, &serde_json::to_vec(value).unwrap_or_default(), None).await?;
        Ok(())
    }

    /// Makes the run's node, so that it can be claimed before the job's data is there.
    pub async fn prepare(&self) -> Result<()> {
        let options = CreateMode::Persistent.with_acls(self.session.acls());
        Ok(self.session.client().mkdir(&self.layout.job, &options).await?)
    }

    /// Makes this session the only one that runs the job.
    pub async fn claim(&self) -> Result<Claim> {
        let (client, path) = (self.session.client(), self.layout.child(RUNNER));
        let options = CreateMode::Ephemeral.with_acls(self.session.acls());
        loop {
            match client.create(&path, self.session.owner().as_bytes(), &options).await {
                Ok(_) => return Ok(Claim::Granted),
                Err(zk::Error::NodeExists) => {}
                Err(zk::Error::NoNode) => return Err(super::Error::Missing),
                Err(error) => return Err(error.into()),
            }
            let Some(stat) = client.check_stat(&path).await? else { continue };
            if stat.ephemeral_owner == client.session_id().0 {
                return Ok(Claim::Granted);
            }
            match self.call_runner().await? {
                Some(runner) => return Ok(Claim::Taken(runner)),
                None if self.has_runner().await? => return Ok(Claim::Unanswered),
                None => {}
            }
        }
    }

    /// For a caller that knows by other means that the last runner is dead.
    pub async fn evict_runner(&self) -> Result<()> {
        optional(self.session.client().delete(&self.layout.child(RUNNER), None).await).map(drop)
    }

    /// Answers those who ask, until the claim is no longer this session's.
    pub async fn answer_calls(&self) -> Result<()> {
        let (client, path) = (self.session.client(), self.layout.child(RUNNER));
        while let Some((name, stat, watcher)) = optional(client.get_and_watch_data(&path).await)?
            && stat.ephemeral_owner == client.session_id().0
        {
            if name.is_empty() {
                client.set_data(&path, self.session.owner().as_bytes(), None).await?;
            }
            watcher.changed().await;
        }
        Ok(())
    }

    /// The runner's name, if it answers.
    async fn call_runner(&self) -> Result<Option<String>> {
        let (client, path) = (self.session.client(), self.layout.child(RUNNER));
        optional(client.set_data(&path, &[], None).await)?;
        let answer = async {
            while let Some((name, _, watcher)) = optional(client.get_and_watch_data(&path).await)? {
                if !name.is_empty() {
                    return Ok(Some(String::from_utf8_lossy_owned(name)));
                }
                watcher.changed().await;
            }
            Ok(None)
        };
        tokio::time::timeout(ANSWER_LIMIT, answer).await.unwrap_or(Ok(None))
    }

    async fn has_runner(&self) -> Result<bool> {
        Ok(self.session.client().check_stat(&self.layout.child(RUNNER)).await?.is_some())
    }

    async fn has_any(&self, folder: &str) -> Result<bool> {
        Ok(self
            .session
            .client()
            .check_stat(&self.layout.child(folder))
            .await?
            .is_some_and(|stat| stat.num_children > 0))
    }

    /// Whether any replica's session lasts. A command such as `put` is a member too, but no replica.
    pub async fn has_replicas(&self) -> Result<bool> {
        let job = super::Job::new(self.session.clone(), ROOT, &self.layout.uid);
        Ok(self.has_any(layout::ALIVE).await? && job.snapshot().await?.members.iter().any(|replica| replica.alive))
    }

    /// Whether every session that worked for the run has ended. It writes nothing.
    pub async fn is_abandoned(&self) -> Result<bool> {
        if self.has_runner().await? || self.has_replicas().await? {
            return Ok(false);
        }
        // An older prodcon has no `runner` node, so the only sign of its death is the replicas that it has left on
        // record.
        Ok(self.origin().await?.is_some() || self.has_any(layout::MEMBERS).await?)
    }

    /// Whether somebody seems to run it. It writes nothing, and is wrong for a session timeout after a `kill -9`.
    pub async fn seems_running(&self) -> Result<bool> {
        if self.origin().await?.is_some() {
            return self.has_runner().await;
        }
        let job = super::Job::new(self.session.clone(), ROOT, &self.layout.uid);
        match job.snapshot().await {
            Err(super::Error::Missing) => Ok(false),
            snapshot => Ok(!snapshot?.settings.suspended && !self.is_abandoned().await?),
        }
    }

    /// Whether somebody runs it at this moment.
    pub async fn is_running(&self) -> Result<bool> {
        if self.has_runner().await? { Ok(self.call_runner().await?.is_some()) } else { self.seems_running().await }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_have_been_made_is_a_uid() {
        assert!(is_uid(&new_uid("a.b-1")));
        assert!(["job", "job@", "@1", "../job@1", "job@1/..", ".job@1", "a@1@2"].iter().all(|text| !is_uid(text)));
    }
}

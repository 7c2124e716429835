//! Where a run's data is: in a folder and a ZooKeeper of its own, or in the ZooKeeper that the user has named.

use std::ffi::OsString;
use std::time::Duration;

use crate::advice::Place;
use crate::cli::connect;
use crate::local::{self, PrivateZooKeeper, RunFolder, RunLock};
use crate::remote::Private;
use crate::sidecar::Variable;

pub struct Store {
    pub connect: connect::Args,
    pub private: Option<PrivateStore>,
}

pub struct PrivateStore {
    pub folder: RunFolder,
    pub server: PrivateZooKeeper,
    pub lock: RunLock,
}

impl Store {
    /// `uid` names the run, and `uids` are those of all its jobs.
    pub async fn private(connect: connect::Args, uid: &str, uids: &[String], resumes: bool) -> anyhow::Result<Self> {
        let (folder, lock) = if resumes {
            let folder = Private::named(uid).await?;
            let lock = folder.lock().await?;
            (folder, lock)
        } else {
            RunFolder::create(uid, uids)?
        };
        let server = PrivateZooKeeper::open(&folder).await;
        if server.is_err() && !resumes {
            // There is nothing in it to keep.
            let _ = local::remove_run(&folder, &lock).await;
        }
        let server = server?;
        let (zookeeper, login) = (Some(server.hosts()), Some(server.login()));
        let connect = connect::Args { zookeeper, auth: login.clone(), sasl: login, ..connect };
        Ok(Self { connect, private: Some(PrivateStore { folder, server, lock }) })
    }

    /// Looks after a private ZooKeeper, and resolves if that fails for good.
    pub async fn failed(&self) -> local::Error {
        let Some(PrivateStore { server, .. }) = &self.private else { return std::future::pending().await };
        tokio::select! {
            error = server.failed() => error,
            never = server.keep_purging() => never,
        }
    }

    pub fn is_up(&self) -> bool {
        self.private.as_ref().is_none_or(|private| private.server.is_up())
    }

    pub fn place(&self) -> Place {
        if self.private.is_some() { Place::Private } else { self.connect.place() }
    }

    /// The same ZooKeeper, for a job with that `sessionTimeout`.
    pub fn connect_with(&self, session_timeout: Duration) -> connect::Args {
        connect::Args { session_timeout, ..self.connect.clone() }
    }

    pub fn sidecar_env(&self, session_timeout: Duration) -> Vec<(Variable, OsString)> {
        let connect = self.connect.clone();
        let timeout = humantime::format_duration(session_timeout).to_string();
        let words = [
            (Variable::ZooKeeper, connect.zookeeper),
            (Variable::Auth, connect.auth),
            (Variable::Sasl, connect.sasl),
            (Variable::SessionTimeout, Some(timeout)),
        ];
        let files = [
            (Variable::TlsCa, connect.tls_ca),
            (Variable::TlsCert, connect.tls_cert),
            (Variable::TlsKey, connect.tls_key),
        ];
        let words = words.into_iter().filter_map(|(name, word)| Some((name, word?.into())));
        words.chain(files.into_iter().filter_map(|(name, file)| Some((name, file?.into())))).collect()
    }
}

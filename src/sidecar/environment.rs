//! The environment of a sidecar and its worker. The operator and the local runner set it, and the commands read it.

use std::ffi::OsStr;

use crate::job::ReplicaId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    // Who they are.
    Job,
    Owner,
    Pod,
    Role,
    Index,
    // How they log.
    Log,
    LogFormat,
    // The worker's own.
    Url,
    Spool,
    // Where the sidecar finds the job.
    Root,
    Uid,
    ZooKeeper,
    SessionTimeout,
    Auth,
    Sasl,
    TlsCa,
    TlsCert,
    TlsKey,
}

impl Variable {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Job => "PRODCON_JOB",
            Self::Owner => "PRODCON_OWNER",
            Self::Pod => "PRODCON_POD",
            Self::Role => "PRODCON_ROLE",
            Self::Index => "PRODCON_INDEX",
            Self::Log => "PRODCON_LOG",
            Self::LogFormat => "PRODCON_LOG_FORMAT",
            Self::Url => "PRODCON_URL",
            Self::Spool => "PRODCON_SPOOL",
            Self::Root => "PRODCON_ROOT",
            Self::Uid => "PRODCON_UID",
            Self::ZooKeeper => "PRODCON_ZOOKEEPER",
            Self::SessionTimeout => "PRODCON_SESSION_TIMEOUT",
            Self::Auth => "PRODCON_AUTH",
            Self::Sasl => "PRODCON_SASL",
            Self::TlsCa => "PRODCON_TLS_CA",
            Self::TlsCert => "PRODCON_TLS_CERT",
            Self::TlsKey => "PRODCON_TLS_KEY",
        }
    }

    /// What says whom a process works for. A gateway has no replica.
    pub fn identity(job: &str, owner: Option<String>, replica: Option<ReplicaId>) -> Vec<(Self, String)> {
        let mut values = vec![(Self::Job, job.to_owned())];
        values.extend(owner.map(|owner| (Self::Owner, owner)));
        if let Some(ReplicaId { role, index }) = replica {
            values.extend([(Self::Role, role.to_string()), (Self::Index, index.to_string())]);
        }
        values
    }
}

impl AsRef<OsStr> for Variable {
    fn as_ref(&self) -> &OsStr {
        self.name().as_ref()
    }
}

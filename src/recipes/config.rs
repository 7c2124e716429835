use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use zookeeper_client::{self as zk, Acl, Acls, Client, Connector, SessionInfo};

use super::backend::Machine;
use super::{Error, Result, check_path};

const MAX_OWNER_BYTES: usize = 1024;

/// How to reach ZooKeeper, and as whom.
#[derive(Clone)]
#[must_use]
pub struct Config {
    hosts: String,
    pub(super) chroot: Option<String>,
    pub(super) session_timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) owner: String,
    digest: Option<String>,
    acl: Option<Vec<Acl>>,
    /// Set only in a simulation.
    pub(super) machine: Option<Arc<dyn Machine>>,
    #[cfg(feature = "sasl")]
    sasl: Option<zk::SaslOptions>,
    #[cfg(feature = "tls")]
    tls: Option<zk::TlsOptions>,
}

impl Config {
    /// Takes a connection string as Curator does: `host:port,host:port`, then an optional `/chroot`.
    pub fn new(hosts: impl AsRef<str>) -> Self {
        let (hosts, chroot) = split_chroot(hosts.as_ref().trim());
        Self {
            hosts: hosts.to_owned(),
            chroot: chroot.map(str::to_owned),
            session_timeout: Duration::from_secs(10),
            connect_timeout: Duration::from_secs(10),
            owner: format!("pid {}", std::process::id()),
            digest: None,
            acl: None,
            machine: None,
            #[cfg(feature = "sasl")]
            sasl: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// How long a silent client keeps its holds: 10 s by default. The server may grant another value.
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// How long to try for a new session: 10 s by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Puts every path below this one, which is created if it is missing.
    pub fn chroot(self, path: impl Into<String>) -> Self {
        Self { chroot: Some(path.into()).filter(|path| path != "/"), ..self }
    }

    /// The name that others see on this client's locks and permits.
    pub fn owner(self, name: impl Into<String>) -> Self {
        Self { owner: name.into(), ..self }
    }

    /// Authenticates with the digest scheme, given `user:password`. New nodes are then closed to other users.
    pub fn digest(self, credentials: impl Into<String>) -> Self {
        Self { digest: Some(credentials.into()), ..self }
    }

    /// Authenticates with SASL (DIGEST-MD5). New nodes are then closed to other users.
    #[cfg(feature = "sasl")]
    pub fn sasl(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { sasl: Some(zk::SaslOptions::digest_md5(user.into(), password.into()).into()), ..self }
    }

    /// Connects over TLS. The options name the authorities to trust, and the client's certificate if it has one.
    ///
    /// Connecting makes aws-lc-rs the process's provider for rustls, unless one is installed by then.
    #[cfg(feature = "tls")]
    pub fn tls(self, options: zk::TlsOptions) -> Self {
        Self { tls: Some(options), ..self }
    }

    /// The ACL of every node that the recipes create, in place of the default.
    pub fn acl(self, acl: Vec<Acl>) -> Self {
        Self { acl: Some(acl), ..self }
    }

    pub(super) fn acls(&self) -> Acls<'_> {
        let authenticated = self.digest.is_some();
        #[cfg(feature = "sasl")]
        let authenticated = authenticated || self.sasl.is_some();
        match &self.acl {
            Some(acl) => Acls::new(acl),
            None if authenticated => Acls::creator_all(),
            None => Acls::anyone_all(),
        }
    }

    #[doc(hidden)]
    pub fn on_machine(self, machine: Arc<dyn Machine>) -> Self {
        Self { machine: Some(machine), ..self }
    }

    #[doc(hidden)]
    pub fn wall_clock(&self) -> u64 {
        let own = || std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
        self.machine.as_ref().map_or_else(own, |machine| machine.wall_clock())
    }

    fn validate(&self) -> Result<()> {
        if self.hosts.split(',').any(|host| host.trim().is_empty()) {
            return Err(self.invalid_hosts());
        }
        if !(Duration::from_millis(500)..=Duration::from_secs(24 * 3600)).contains(&self.session_timeout) {
            return Err(Error::invalid("session timeout", "it must be between 500 ms and 24 h"));
        }
        if self.digest.as_ref().is_some_and(|credentials| !credentials.contains(':')) {
            return Err(Error::invalid("credentials", "expected user:password"));
        }
        if self.acl.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("ACL", "it is empty"));
        }
        if self.owner.len() > MAX_OWNER_BYTES {
            return Err(Error::invalid("owner", format_args!("it is longer than {MAX_OWNER_BYTES} bytes")));
        }
        self.chroot.as_deref().map_or(Ok(()), check_path)
    }

    fn invalid_hosts(&self) -> Error {
        Error::invalid("hosts", format_args!("expected host:port[,host:port...], got {:?}", self.hosts))
    }

    pub(super) fn unreachable(&self) -> Error {
        let hint = "";
        #[cfg(feature = "tls")]
        let hint = if self.tls.is_some() { " (a certificate that either side rejects looks the same)" } else { hint };
        Error::Unreachable { hosts: self.hosts.clone(), waited: self.connect_timeout, hint }
    }

    /// Connects a client to a new session, or to the given one. It tries until it is dropped.
    /// Also gives an instant before the server heard of it.
    pub(super) async fn dial(&self, resume: Option<&SessionInfo>) -> Result<(Client, Instant)> {
        self.validate()?;
        let hosts = repeat_hosts(&self.hosts, self.session_timeout);
        loop {
            let connector = resume.cloned().into_iter().fold(self.connector(), Connector::with_session);
            let began = Instant::now();
            // Start afresh before the client's pauses grow, and before its own deadline, past which it can spin.
            let restart = began + (self.session_timeout * 9 / 10).min(Duration::from_secs(10));
            tokio::select! {
                biased;
                () = sleep_until(restart) => {}
                connected = self.connect(connector, &hosts) => match connected {
                    Ok(client) => return Ok((client, began)),
                    Err(zk::Error::Timeout) => {}
                    Err(zk::Error::AuthFailed) => return Err(Error::AuthFailed),
                    Err(zk::Error::BadArguments(_)) => return Err(self.invalid_hosts()),
                    Err(zk::Error::Custom(cause)) => return Err(Error::invalid("connection options", cause)),
                    Err(error) => return Err(error.into()),
                },
            }
        }
    }

    pub(super) fn confine(&self, client: Client) -> Result<Client> {
        let Some(chroot) = &self.chroot else { return Ok(client) };
        client.chroot(chroot.clone()).map_err(|_| Error::invalid("chroot", chroot))
    }

    fn connector(&self) -> Connector {
        let mut connector = Client::connector()
            .with_session_timeout(self.session_timeout)
            .with_connection_timeout(silence_limit(self.session_timeout));
        if let Some(credentials) = &self.digest {
            connector = connector.with_auth("digest", credentials.as_bytes());
        }
        #[cfg(feature = "sasl")]
        if let Some(sasl) = &self.sasl {
            connector = connector.with_sasl(sasl.clone());
        }
        connector
    }

    async fn connect(&self, connector: Connector, hosts: &str) -> Result<Client, zk::Error> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            // rustls panics if a program has two providers and has chosen neither. This fails if it has chosen.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            return connector.with_tls(tls.clone()).secure_connect(hosts).await;
        }
        connector.connect(hosts).await
    }
}

/// Leaves out the credentials.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("hosts", &self.hosts)
            .field("chroot", &self.chroot)
            .field("session_timeout", &self.session_timeout)
            .field("owner", &self.owner)
            .finish_non_exhaustive()
    }
}

fn split_chroot(text: &str) -> (&str, Option<&str>) {
    let last_host = text.rfind("://").map_or(0, |scheme| scheme + "://".len());
    match text[last_host..].find('/').map(|slash| text.split_at(last_host + slash)) {
        Some((hosts, chroot)) => (hosts, Some(chroot).filter(|&chroot| chroot != "/")),
        None => (text, None),
    }
}

/// The client doubles its pause after each pass over the hosts, and can sleep a session away. Within one pass the
/// pause only grows by 50 ms per host, so a pass over n hosts takes n²/40 seconds. This makes the list so long that
/// one pass outlasts the client's patience of 1.4 timeouts. The pause is then √(t/10) s after t seconds of outage.
fn repeat_hosts(hosts: &str, session_timeout: Duration) -> String {
    let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
    let entries = (40.0 * 1.4 * session_timeout.as_secs_f64()).sqrt().ceil() as usize;
    hosts.repeat(entries.div_ceil(hosts.len())).join(",")
}

/// How long a server may be silent before the client tries another. The client's default, 0.4 timeouts, would
/// spend a holder's whole trust on one frozen server that it happens to try twice.
fn silence_limit(session_timeout: Duration) -> Duration {
    (session_timeout / 5).clamp(Duration::from_secs(1), Duration::from_secs(4)).min(session_timeout * 2 / 5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_chroot() {
        assert_eq!(split_chroot("a:1,b:2"), ("a:1,b:2", None));
        assert_eq!(split_chroot("a:1,b:2/"), ("a:1,b:2", None));
        assert_eq!(split_chroot("a:1,b:2/x/y"), ("a:1,b:2", Some("/x/y")));
        assert_eq!(split_chroot("tcp://a:1,tcp://b:2/x"), ("tcp://a:1,tcp://b:2", Some("/x")));
    }

    #[test]
    fn repeats_every_host_equally() {
        assert_eq!(repeat_hosts("a, b,c", Duration::from_secs(10)), ["a,b,c"; 8].join(","));
    }

    #[test]
    fn debug_output_has_no_password() {
        assert!(!format!("{:?}", Config::new("a:1").digest("user:hunter2")).contains("hunter2"));
    }
}

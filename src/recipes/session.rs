use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, debug, info, warn};
use uuid::Uuid;
use zookeeper_client::{self as zk, Acls, Client, CreateMode, SessionId, SessionState, StateWatcher};

use super::dropped::Dropped;
use super::error::report_cleanup;
use super::trust::{Heartbeat, Trust};
use super::{Config, Error, Result, path};

/// How long a close waits for the server. After that the session is left to expire.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// One ZooKeeper session, shared by its clones.
///
/// It reconnects by itself and keeps its holds through any outage shorter than its timeout. Once it is lost, it
/// stays lost: a [`Connection`](super::Connection) supplies the next one. Dropping the last clone ends the session in
/// the background, so call [`close`](Self::close) before the process exits.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    client: Client,
    config: Config,
    trust: Arc<Trust>,
    dropped: Dropped,
    /// Guards clean up when dropped, which may happen on any thread.
    runtime: Handle,
}

impl Session {
    /// Starts a session, or fails within the [connect timeout](Config::connect_timeout).
    pub async fn connect(config: &Config) -> Result<Self> {
        timeout(config.connect_timeout, Self::start(config)).await.map_err(|_| config.unreachable())?
    }

    pub(super) async fn start(config: &Config) -> Result<Self> {
        let (mut client, began) = config.dial(None).await?;
        if let Some(chroot) = &config.chroot {
            // A client that is confined to its chroot may not be allowed to ask.
            if let Ok(None) = retry(|| client.check_stat(chroot)).await {
                let options = CreateMode::Persistent.with_acls(config.acls());
                retry(|| client.mkdir(chroot, &options)).await?;
            }
            client = client.chroot(chroot.clone()).map_err(|_| Error::invalid("chroot", chroot))?;
        }
        let (id, states) = (client.session_id(), client.state_watcher());
        debug!(session = %id, timeout = ?client.session_timeout(), "connected to ZooKeeper");
        let trust = Arc::new(Trust::new(client.session_timeout(), began));
        let (dropped, runtime) = (Dropped::default(), Handle::current());
        let inner = Inner { client, config: config.clone(), trust: trust.clone(), dropped, runtime };
        let session = Self(Arc::new(inner));
        session.spawn(follow_state(id, states, trust.clone()));
        session.spawn(send_heartbeats(Arc::downgrade(&session.0), trust));
        Ok(session)
    }

    /// The client, for requests that no recipe covers. They follow the release of any guard that was dropped before
    /// this call.
    pub fn client(&self) -> &Client {
        self.replace_dropped(None);
        &self.0.client
    }

    /// The ACL that the recipes give to new nodes.
    pub fn acls(&self) -> Acls<'_> {
        self.0.config.acls()
    }

    /// The name on this session's locks and permits.
    pub fn owner(&self) -> &str {
        &self.0.config.owner
    }

    /// The session timeout that the server granted.
    pub fn timeout(&self) -> Duration {
        self.client().session_timeout()
    }

    /// Whether a server is answering now.
    pub fn is_connected(&self) -> bool {
        !self.0.trust.has_ended() && self.client().state() == SessionState::SyncConnected
    }

    /// Whether the session is over for good.
    pub fn is_lost(&self) -> bool {
        self.0.trust.has_ended() || self.client().state().is_terminated()
    }

    /// Resolves once the session is over for good. The server may have expired it earlier, so a holder should watch
    /// its guard instead.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.trust.ended()
    }

    /// Keeps [`trust`](Self::trust) fresh while the result exists, with a write that changes nothing whenever no other
    /// was proved for a tenth of the timeout. Every guard keeps one. Without any, the session writes nothing.
    pub fn keep_heartbeat(&self) -> Heartbeat {
        self.0.trust.keep_heartbeat()
    }

    /// Reports that a write, sent at this instant, succeeded.
    pub fn proved(&self, sent: Instant) {
        self.0.trust.extend(sent);
    }

    /// The instant until which the server cannot have expired the session. It is in the past once the session is lost.
    pub fn trust(&self) -> watch::Receiver<Instant> {
        self.0.trust.until.subscribe()
    }

    /// How far one proved write extends the trust: the timeout, less a safety margin.
    pub fn trust_window(&self) -> Duration {
        self.0.trust.window
    }

    /// Ends the session for all its clones, and waits up to 3 s for the server to remove its ephemeral nodes.
    pub async fn close(self) {
        self.0.trust.end();
        let closing = async {
            // The client says goodbye only when its last clone is dropped.
            if Arc::strong_count(&self.0) > 1 {
                let nodes = retry(|| self.client().list_ephemerals("/")).await.unwrap_or_default();
                join_all(nodes.iter().map(|node| retry(|| self.client().delete(node, None)))).await;
            }
            if let Some(inner) = Arc::into_inner(self.0) {
                hang_up(inner.client).await;
            }
        };
        if timeout(CLOSE_TIMEOUT, closing).await.is_err() {
            debug!("ZooKeeper did not confirm the close, so the session is left to expire");
        }
    }

    /// Repeats a request that is safe to repeat, until the server answers or the session is lost.
    pub async fn retry<T, E, F>(&self, request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Error>,
    {
        self.ensure_live()?;
        retry(request).await
    }

    pub(super) fn ensure_live(&self) -> Result<()> {
        if self.is_lost() { Err(Error::SessionLost) } else { Ok(()) }
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.runtime.spawn(task.in_current_span());
    }

    /// Deletes a node in the background, and ahead of whatever the caller sends next.
    pub(super) fn delete_soon(&self, path: String) {
        self.replace_dropped(Some(path));
        let session = self.clone();
        self.spawn(async move { session.replace_dropped(None) });
    }

    pub(super) fn take_dropped(&self, dir: &str) -> Option<String> {
        self.0.dropped.take_child_of(dir)
    }

    fn replace_dropped(&self, next: Option<String>) {
        self.0.dropped.replace(next, |path| {
            // The call queues the request.
            let (session, mut first) = (self.clone(), Some(self.0.client.delete(&path, None)));
            self.spawn(async move {
                let deleted = retry(|| first.take().unwrap_or_else(|| session.0.client.delete(&path, None))).await;
                report_cleanup(&path, deleted);
            });
        });
    }

    pub(super) async fn doubted(&self) {
        self.0.trust.lapsed().await;
    }

    /// Makes a write that changes nothing. Every earlier write of this session has then landed or never will, and
    /// later reads see everything committed before it.
    pub(super) async fn heartbeat(&self) -> Result<()> {
        self.retry(|| async {
            let mut multi = self.client().new_multi_writer();
            multi.add_check_version("/", -1)?;
            let sent = Instant::now();
            match multi.commit().await.map_err(zk::Error::from) {
                // The leader checks the session first, so these refusals prove as much as success.
                Ok(_) | Err(zk::Error::NoAuth | zk::Error::NoNode) => self.proved(sent),
                Err(error) => return Err(error),
            }
            Ok(())
        })
        .await
    }

    /// Makes sure that a hold does not start out in doubt, as it would after a long wait without writes.
    pub(super) async fn refresh_trust(&self) -> Result<()> {
        let mut stale = self.0.trust.next_heartbeat() <= Instant::now();
        while stale {
            self.heartbeat().await?;
            // A heartbeat that waited out a reconnect proves only the past.
            stale = self.0.trust.deadline() <= Instant::now() + self.trust_window() / 2;
        }
        self.ensure_live()
    }

    /// Creates what is missing of the path as containers, which the server removes once they have been emptied.
    pub(super) async fn create_containers(&self, path: &str) -> Result<()> {
        let options = CreateMode::Container.with_acls(self.acls());
        self.retry(|| self.client().mkdir(path, &options)).await
    }

    /// Creates a node and its ancestors. A node that exists is left as it is, and gives `false`.
    pub(super) async fn create_if_missing(&self, node: &str, data: &[u8], mode: CreateMode) -> Result<bool> {
        let options = mode.with_acls(self.acls());
        loop {
            match (self.retry(|| self.client().create(node, data, &options)).await, path::parent(node)) {
                (Ok(_), _) => return Ok(true),
                (Err(Error::ZooKeeper(zk::Error::NodeExists)), _) => return Ok(false),
                (Err(Error::ZooKeeper(zk::Error::NoNode)), Some(parent)) => self.create_containers(parent).await?,
                (Err(error), _) => return Err(error),
            }
        }
    }

    /// Lets the server catch up with the leader, so that the next read sees what other clients have finished.
    pub(super) async fn catch_up(&self) -> Result<()> {
        self.retry(|| self.client().sync("/")).await
    }

    /// A unique id that starts with the session's, so that the session knows its own nodes by name.
    pub(super) fn new_id(&self) -> Uuid {
        Uuid::from_u64_pair(self.client().session_id().0.cast_unsigned(), Uuid::new_v4().as_u64_pair().1)
    }

    /// The session that made an id, if [`new_id`](Self::new_id) made it.
    pub(super) fn issuer(id: Uuid) -> i64 {
        id.as_u64_pair().0.cast_signed()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({})", self.client().session_id())
    }
}

/// Needs no pause: the client holds requests back while it is disconnected, and fails them once it gives up.
pub(super) async fn retry<T, E, F>(mut request: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<Error>,
{
    loop {
        match request().await.map_err(Into::into) {
            Err(Error::Interrupted(_)) => {}
            answer => return answer,
        }
    }
}

/// Ends the session of a client that has no clones, and waits for the server.
pub(super) async fn hang_up(client: Client) {
    let mut states = client.state_watcher();
    drop(client);
    while !states.state().is_terminated() {
        states.changed().await;
    }
}

async fn follow_state(session: SessionId, mut states: StateWatcher, trust: Arc<Trust>) {
    let mut state = states.state();
    while !state.is_terminated() {
        let was_connected = state == SessionState::SyncConnected;
        state = states.changed().await;
        if trust.has_ended() {
            return;
        }
        // Only the latest state is kept, so a quick reconnect shows as a change from connected to connected.
        if was_connected && !state.is_terminated() {
            warn!(%session, "ZooKeeper connection suspended");
        }
        if state == SessionState::SyncConnected {
            info!(%session, "ZooKeeper connection is back, with the same session");
        }
    }
    if trust.end() && state != SessionState::Closed {
        warn!(%session, %state, "ZooKeeper session lost");
    }
}

/// Holds the session weakly, so that dropping the last clone ends it.
async fn send_heartbeats(session: Weak<Inner>, trust: Arc<Trust>) {
    let beat = async {
        loop {
            trust.heartbeat_due().await;
            let Some(session) = session.upgrade().map(Session) else { return };
            if let Err(error) = session.heartbeat().await {
                debug!(%error, "heartbeat failed");
                drop(session);
                sleep(trust.heartbeat_interval).await;
            }
        }
    };
    tokio::select! {
        biased;
        () = trust.ended() => {}
        () = beat => {}
    }
}

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, debug, info, warn};
use uuid::Uuid;
use zookeeper_client::{self as zk, Acls, Client, CreateMode, SessionInfo, SessionState, StateWatcher};

use super::backend::{Backend, Kind, Operation};
use super::clients::Clients;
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

enum Server {
    ZooKeeper(Clients),
    Simulated(Box<dyn Backend>),
}

impl Server {
    fn clients(&self) -> Option<&Clients> {
        if let Self::ZooKeeper(clients) = self { Some(clients) } else { None }
    }

    fn backend(&self) -> &dyn Backend {
        match self {
            Self::ZooKeeper(clients) => clients.latest(),
            Self::Simulated(backend) => &**backend,
        }
    }
}

struct Inner {
    server: Server,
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
        if let Some(machine) = &config.machine {
            let (began, (backend, ended)) = (Instant::now(), machine.connect(config.session_timeout).await);
            let session = Self::on(Server::Simulated(backend), config, began);
            let trust = session.0.trust.clone();
            session.spawn(ended.map(move |()| _ = trust.end()));
            return Ok(session);
        }
        let (client, began) = config.dial(None).await?;
        if let Some(chroot) = &config.chroot {
            // A client that is confined to its chroot may not be allowed to ask.
            if let Ok(None) = retry(|| client.check_stat(chroot)).await {
                let options = CreateMode::Persistent.with_acls(config.acls());
                retry(|| client.mkdir(chroot, &options)).await?;
            }
        }
        let client = config.confine(client)?;
        let (info, states) = (client.session().clone(), client.state_watcher());
        debug!(session = %info.id(), timeout = ?client.session_timeout(), "connected to ZooKeeper");
        let session = Self::on(Server::ZooKeeper(Clients::new(client)), config, began);
        session.spawn(follow_state(Arc::downgrade(&session.0), info, states, session.0.trust.clone()));
        Ok(session)
    }

    fn on(server: Server, config: &Config, began: Instant) -> Self {
        let trust = Arc::new(Trust::new(server.backend().session_timeout(), began));
        let (dropped, runtime) = (Dropped::default(), Handle::current());
        let session = Self(Arc::new(Inner { server, config: config.clone(), trust: trust.clone(), dropped, runtime }));
        session.spawn(send_heartbeats(Arc::downgrade(&session.0), trust));
        session
    }

    /// The client, for requests that no recipe covers. They follow the release of any guard that was dropped before
    /// this call.
    ///
    /// Ask for it anew for each request, within [`retry`](Self::retry). Where the servers demand SASL, a reconnect
    /// replaces the client, and fires its watchers.
    pub fn client(&self) -> &Client {
        self.replace_dropped(None);
        self.0.server.clients().expect("only tests make simulated sessions, and those have no client").latest()
    }

    /// The same for our own requests, which a simulation can serve too.
    pub(crate) fn backend(&self) -> &dyn Backend {
        self.replace_dropped(None);
        self.0.server.backend()
    }

    #[doc(hidden)]
    pub fn config(&self) -> &Config {
        &self.0.config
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
        self.backend().session_timeout()
    }

    /// Whether a server is answering now.
    pub fn is_connected(&self) -> bool {
        !self.0.trust.has_ended() && self.backend().state() == SessionState::SyncConnected
    }

    /// Whether the session is over for good.
    pub fn is_lost(&self) -> bool {
        self.0.trust.has_ended() || matches!(self.backend().state(), SessionState::Expired | SessionState::Closed)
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
            if Arc::strong_count(&self.0) > 1 && self.0.server.clients().is_some() {
                let nodes = self.repeat(|| self.client().list_ephemerals("/")).await.unwrap_or_default();
                join_all(nodes.iter().map(|node| self.repeat(|| self.client().delete(node, None)))).await;
            }
            if let Some(Inner { server: Server::ZooKeeper(clients), .. }) = Arc::into_inner(self.0) {
                hang_up(clients.into_latest()).await;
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
        self.repeat(request).await
    }

    /// The same, but also while the session is being closed.
    async fn repeat<T, E, F>(&self, mut request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<Error>,
    {
        loop {
            self.until_usable().await?;
            match retry(&mut request).await {
                Err(Error::Interrupted(_)) => {}
                answer => return answer,
            }
        }
    }

    /// Waits while the client is being replaced. The old one fails each request at once.
    pub(super) async fn until_usable(&self) -> Result<()> {
        let Some(clients) = self.0.server.clients().filter(|clients| clients.needs_replacement()) else {
            return Ok(());
        };
        tokio::select! {
            () = clients.until_replaced() => Ok(()),
            () = self.lost() => Err(Error::SessionLost),
        }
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
            let (session, mut first) = (self.clone(), Some(self.0.server.backend().delete(&path)));
            self.spawn(async move {
                let delete = || first.take().unwrap_or_else(|| session.0.server.backend().delete(&path));
                report_cleanup(&path, session.repeat(delete).await);
            });
        });
    }

    pub(super) async fn doubted(&self) {
        self.0.trust.lapsed().await;
    }

    /// Makes a write that changes nothing. Every earlier write of this session has then landed or never will, and
    /// later reads see everything committed before it.
    pub(super) async fn heartbeat(&self) -> Result<()> {
        self.retry(|| write_nothing(self.backend())).await.map(|sent| self.proved(sent))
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
        self.retry(|| self.backend().mkdir(path, CreateMode::Container, self.acls())).await
    }

    /// Creates a node and its ancestors. A node that exists is left as it is, and gives `false`.
    pub(super) async fn create_if_missing(&self, node: &str, data: &[u8], mode: CreateMode) -> Result<bool> {
        loop {
            match (self.retry(|| self.backend().create(node, data, mode, self.acls())).await, path::parent(node)) {
                (Ok(_), _) => return Ok(true),
                (Err(Error::ZooKeeper(zk::Error::NodeExists)), _) => return Ok(false),
                (Err(Error::ZooKeeper(zk::Error::NoNode)), Some(parent)) => self.create_containers(parent).await?,
                (Err(error), _) => return Err(error),
            }
        }
    }

    /// Lets the server catch up with the leader, so that the next read sees what other clients have finished.
    pub(super) async fn catch_up(&self) -> Result<()> {
        self.retry(|| self.backend().sync("/")).await
    }

    /// A unique id that starts with the session's, so that the session knows its own nodes by name.
    pub(super) fn new_id(&self) -> Uuid {
        Uuid::from_u64_pair(self.backend().session_id().0.cast_unsigned(), Uuid::new_v4().as_u64_pair().1)
    }

    /// The session that made an id, if [`new_id`](Self::new_id) made it.
    pub(super) fn issuer(id: Uuid) -> i64 {
        id.as_u64_pair().0.cast_signed()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({})", self.backend().session_id())
    }
}

/// Repeats a request on one client. That needs no pause: the client holds requests back while it is disconnected, and
/// fails them once it gives up.
async fn retry<T, E, F>(mut request: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<Error>,
{
    loop {
        match request().await.map_err(Into::into) {
            Err(Error::Interrupted(cause)) if cause != zk::Error::AuthFailed => {}
            answer => return answer,
        }
    }
}

/// Gives the instant at which the write was sent.
async fn write_nothing(backend: &dyn Backend) -> Result<Instant, zk::Error> {
    let (check, sent) = (Operation { path: "/".into(), data: Vec::new(), kind: Kind::Check(-1) }, Instant::now());
    match backend.write(&[check], Acls::anyone_all()).await.map_err(zk::Error::from) {
        // The leader checks the session first, so these refusals prove as much as success.
        Ok(_) | Err(zk::Error::NoAuth | zk::Error::NoNode) => Ok(sent),
        Err(error) => Err(error),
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

async fn follow_state(inner: Weak<Inner>, info: SessionInfo, mut states: StateWatcher, trust: Arc<Trust>) {
    let (session, mut state) = (info.id(), states.state());
    let mut was_connected = state == SessionState::SyncConnected;
    loop {
        if state == SessionState::AuthFailed
            && let Some(resumed) = replace_client(&inner, &info, &trust).await
        {
            states = resumed;
            state = states.state();
        } else if state.is_terminated() {
            break;
        } else {
            state = states.changed().await;
            // Only the latest state is kept, so a quick reconnect shows as a change from connected to connected.
            if !state.is_terminated() && !trust.has_ended() && std::mem::take(&mut was_connected) {
                warn!(%session, "ZooKeeper connection suspended");
            }
        }
        if trust.has_ended() {
            return;
        }
        if state == SessionState::SyncConnected && !std::mem::replace(&mut was_connected, true) {
            info!(%session, "ZooKeeper connection is back, with the same session");
        }
    }
    if trust.end() && state != SessionState::Closed {
        warn!(%session, %state, "ZooKeeper session lost");
    }
}

/// Resumes the session with a new client, and gives that client's states.
async fn replace_client(inner: &Weak<Inner>, info: &SessionInfo, trust: &Trust) -> Option<StateWatcher> {
    let (config, patience) = inner.upgrade().map(|it| (it.config.clone(), it.server.backend().session_timeout()))?;
    let resume = async {
        let client = config.confine(config.dial(Some(info)).await?.0)?;
        // The new client may have reached a server that lags behind what the old one has seen.
        trust.extend(retry(|| write_nothing(&client)).await?);
        Ok::<_, Error>(client)
    };
    let client = timeout(patience, resume).await.ok()?.inspect_err(|error| debug!(%error, "cannot resume")).ok()?;
    let states = client.state_watcher();
    inner.upgrade()?.server.clients()?.replace(client).then_some(states)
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

use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tracing::info;
use zookeeper_client::SessionState::{AuthFailed, Expired};

use super::session::hang_up;
use super::{Config, Error, Result, Session};

/// A supply of sessions for a program that outlives them: it starts a new one whenever the last is lost.
#[derive(Clone, Debug)]
pub struct Connection(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    config: Config,
    current: Mutex<Option<Session>>,
    closed: watch::Sender<bool>,
}

impl Connection {
    /// Connects to nothing until a session is asked for.
    pub fn new(config: Config) -> Self {
        Self(Arc::new(Inner { config, current: Mutex::new(None), closed: watch::Sender::new(false) }))
    }

    /// The live session, or a new one. Fails within the [connect timeout](Config::connect_timeout), and can then be
    /// called again.
    pub async fn session(&self) -> Result<Session> {
        let mut closed = self.0.closed.subscribe();
        tokio::select! {
            biased;
            _ = closed.wait_for(|&closed| closed) => Err(Error::SessionLost),
            session = timeout(self.0.config.connect_timeout, self.current_or_new()) => {
                session.map_err(|_| self.0.config.unreachable())?
            }
        }
    }

    #[doc(hidden)]
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Closes the session, and starts no more.
    pub async fn close(&self) {
        self.0.closed.send_replace(true);
        if let Some(session) = self.0.current.lock().await.take() {
            session.close().await;
        }
    }

    async fn current_or_new(&self) -> Result<Session> {
        let mut current = self.0.current.lock().await;
        match &*current {
            Some(session) if !session.is_lost() => return Ok(session.clone()),
            Some(_) if self.0.config.machine.is_some() => {}
            Some(session) if matches!(session.client().state(), Expired | AuthFailed) => self.bury(session).await?,
            _ => {}
        }
        let session = Session::start(&self.0.config).await?;
        if current.replace(session.clone()).is_some() {
            info!(session = %session.backend().session_id(), "ZooKeeper connection is back, with a new session");
        }
        Ok(session)
    }

    /// A restarted ensemble gives every session a fresh timeout, also one that its client has given up, whose nodes
    /// would then block others. Resuming it only to close it removes them all. Its holders were told long ago.
    async fn bury(&self, abandoned: &Session) -> Result<()> {
        match self.0.config.dial(Some(abandoned.client().session())).await {
            Ok((client, _)) => hang_up(client).await,
            Err(Error::SessionLost) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

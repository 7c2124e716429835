//! `POST /v1/items` of one standing queue, for a pod that is not the job's.
//!
//! It finds the queue by its name in ZooKeeper, so the pod needs no right in Kubernetes, and outlasts the job.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Problem;
use super::extract::{Query, Wait};
use super::items::{self, PutQuery};
use super::server::{admit, serve};
use super::state::Sidecar;
use crate::job::{self, Job, Member};
use crate::recipes::Connection;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(1);
/// How long a put waits for room, unless it says otherwise. It is short, since the caller is often serving a request
/// itself.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
/// How long a put waits for a queue that is just being created, or for ZooKeeper to elect a leader.
const QUEUE_PATIENCE: Duration = Duration::from_secs(3);
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Gateway {
    connection: Connection,
    root: String,
    name: String,
    pod: String,
    queue: watch::Sender<Queue>,
}

#[derive(Clone)]
enum Queue {
    Unreachable,
    Missing,
    /// Why this prodcon cannot work on it.
    Unreadable(String),
    Found(Arc<Sidecar>),
}

impl Gateway {
    /// `root` is the namespace's node.
    pub fn new(connection: Connection, root: String, name: String, pod: String) -> Self {
        Self { connection, root, name, pod, queue: watch::Sender::new(Queue::Unreachable) }
    }

    pub async fn run(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let gateway = Arc::new(self);
        let routes = Router::new()
            .route("/v1/items", post(put))
            .with_state(Arc::clone(&gateway))
            .fallback(async || Problem::new(StatusCode::NOT_FOUND, "a gateway serves only POST /v1/items"))
            .layer(middleware::from_fn_with_state(watch::Sender::new(0), admit));
        let leave = async {
            shutdown.await;
            let queue = gateway.queue.borrow().clone();
            if let Queue::Found(sidecar) = queue {
                sidecar.leave().await;
            }
        };
        tokio::select! {
            () = serve(listener, routes) => {}
            never = gateway.follow_name() => never,
            () = leave => {}
        }
        gateway.connection.close().await;
    }

    /// Serves each job that has the name, in turn.
    async fn follow_name(&self) -> ! {
        loop {
            match self.find().await {
                Ok(Some(uid)) => {
                    info!("serving the queue {}", self.name);
                    let (member, loops) = Member::new(self.connection.clone(), &self.root, &uid, &self.pod, None);
                    self.queue.send_replace(Queue::Found(Arc::new(Sidecar::new(member, Duration::MAX))));
                    if let Err(error) = loops.await {
                        warn!("no longer serving the queue {}: {error}", self.name);
                    }
                    self.queue.send_replace(Queue::Unreachable);
                }
                Ok(None) => drop(self.queue.send_replace(Queue::Missing)),
                Err(error @ job::Error::Format { .. }) => {
                    let message = format!("this gateway cannot serve the queue {}: {error}", self.name);
                    if !matches!(self.queue.send_replace(Queue::Unreadable(message.clone())), Queue::Unreadable(_)) {
                        warn!("{message}");
                    }
                }
                Err(error) => {
                    warn!("cannot look for the queue {}: {error}", self.name);
                    self.queue.send_replace(Queue::Unreachable);
                }
            }
            sleep(LOOKUP_INTERVAL).await;
        }
    }

    async fn find(&self) -> job::Result<Option<String>> {
        let session = self.connection.session().await?;
        let Some(uid) = Job::find_named(&session, &self.root, &self.name).await? else { return Ok(None) };
        match Job::new(session, &self.root, &uid).counts().await {
            Err(job::Error::Missing) => Ok(None),
            read => read.map(|_| Some(uid)),
        }
    }

    async fn connected_queue(&self) -> Result<Arc<Sidecar>, Problem> {
        let connected = async {
            loop {
                let queue = self.queue.borrow().clone();
                match queue {
                    Queue::Found(sidecar) if sidecar.member.is_connected() => return sidecar,
                    _ => sleep(POLL_INTERVAL).await,
                }
            }
        };
        timeout(QUEUE_PATIENCE, connected).await.map_err(|_| match &*self.queue.borrow() {
            Queue::Unreadable(message) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, message),
            Queue::Missing => {
                let message = format!("there is no standing queue {:?} in this namespace that has started", self.name);
                Problem::new(StatusCode::NOT_FOUND, message)
            }
            _ => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "ZooKeeper cannot be reached; nothing is stored, so try again",
            ),
        })
    }
}

async fn put(
    gateway: State<Arc<Gateway>>,
    Query(mut query): Query<PutQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let sidecar = gateway.connected_queue().await?;
    let (mut queue, wait) = (gateway.queue.subscribe(), query.wait.get_or_insert(Wait(DEFAULT_WAIT)).0);
    let cause = tokio::select! {
        reply = items::put(State(sidecar), Query(query), headers, body) => return Ok(reply.into_response()),
        _ = queue.changed() => "the queue has gone",
        () = sleep(wait + COMMIT_PATIENCE) => "ZooKeeper has not answered",
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}, so the items may or may not be stored")))
}

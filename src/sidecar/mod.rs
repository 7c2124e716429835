//! The sidecar: the one process of a pod that talks to ZooKeeper.
//!
//! It serves the workload's API on loopback, and health and metrics on a port of their own. Neither its start nor its
//! health depends on ZooKeeper.

mod attachment;
mod claims;
mod environment;
mod extract;
mod gateway;
mod health;
mod items;
mod manage;
pub mod peer;
mod problem;
pub mod recipes;
mod relay;
mod results;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::{Listener, ListenerExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::job::{self, Member, ReplicaId, Role};
use crate::recipes::Connection;
use attachment::Attachment;
pub use environment::Variable;
pub use gateway::Gateway;
use problem::Problem;

/// Calls that may wait at once.
const MAX_CALLS: usize = 4096;
/// Bytes of request bodies that may wait for room in the buffer.
const MAX_WAITING_BYTES: usize = 2 * job::MAX_REQUEST_BYTES;
const WORKER_STOP_LIMIT: Duration = Duration::from_secs(2);
const LEAVE_LIMIT: Duration = Duration::from_secs(3);

pub struct Options {
    pub connection: Connection,
    /// The namespace's node.
    pub root: String,
    pub uid: String,
    pub pod: String,
    /// `None` for a gateway, which has no worker and only serves commands from outside.
    pub replica: Option<ReplicaId>,
    /// A worker that says nothing for this long fails its liveness probe.
    pub session_timeout: Duration,
    /// Ends the sidecar once nobody has called it for this long.
    pub idle_limit: Option<Duration>,
}

struct Sidecar {
    member: Member,
    attachment: watch::Sender<Option<Arc<Attachment>>>,
    /// Held by the one attached worker.
    attached_worker: tokio::sync::Mutex<()>,
    silence_limit: Duration,
    closing: CancellationToken,
    calls: watch::Sender<usize>,
    waiting_bytes: Semaphore,
}

type State = axum::extract::State<Arc<Sidecar>>;

/// Serves until `shutdown`, then leaves the job. Without a `health` listener, `api` serves those routes too.
pub async fn run(
    options: Options,
    api: TcpListener,
    health: Option<TcpListener>,
    shutdown: impl Future<Output = ()>,
) -> job::Result<()> {
    let Options { connection, root, uid, pod, replica, session_timeout, idle_limit } = options;
    let (member, engine) = Member::new(connection.clone(), &root, &uid, &pod, replica);
    let sidecar = Arc::new(Sidecar::new(member, session_timeout));
    // A pod has its loopback to itself, and its containers may run as different users.
    let shares_loopback = root == job::local::ROOT;
    let recipe_routes = recipes::router(connection.clone(), root);
    let (api_routes, health_routes) =
        (routes(&sidecar, recipe_routes), health::routes().with_state(Arc::clone(&sidecar)));
    let servers = async {
        match health {
            Some(health) => tokio::join!(serve(api, api_routes), serve(health, health_routes)).0,
            None if shares_loopback => serve(peer::OwnerOnly::new(api), api_routes.merge(health_routes)).await,
            None => serve(api, api_routes.merge(health_routes)).await,
        }
    };
    let leave = async {
        tokio::select! {
            () = shutdown => {}
            () = sidecar.idle(idle_limit) => {}
        }
        sidecar.leave().await
    };
    let left = tokio::select! {
        // The engine ends without error only when the member has left.
        result = engine => result.map(|()| true)?,
        left = leave => left,
        () = servers => false,
    };
    // Closing the session frees its permits, so it stays open if a command may still be running.
    if left {
        connection.close().await;
    }
    Ok(())
}

fn routes(sidecar: &Arc<Sidecar>, recipes: Router) -> Router {
    Router::new()
        .route("/v1/items", post(items::put))
        .route("/v1/items/{id}/stop", post(manage::stop_item))
        .route("/v1/cursor", get(items::next_number).post(items::move_cursor))
        .route("/v1/claims", post(claims::claim))
        .route("/v1/claims/{claim}/{answer}", post(claims::answer))
        .route("/v1/answers", post(claims::answer_many))
        .route("/v1/job", get(manage::snapshot))
        .route("/v1/close", post(manage::close))
        .route("/v1/dead", get(manage::list_dead))
        .route("/v1/dead/{action}", post(manage::settle_dead))
        .route("/v1/results", get(results::read))
        .route("/v1/results/take", post(results::take))
        .route("/v1/faults", post(manage::inject))
        .route("/v1/worker", get(attachment::attach))
        .route("/v1/worker/answers", post(claims::answer_many_raw))
        .route("/v1/worker/relay", post(relay::relay))
        .route("/v1/worker/failure", post(attachment::command_failed))
        .route("/v1/worker/no-answer", post(attachment::no_answer))
        .route("/v1/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"))))
        .with_state(Arc::clone(sidecar))
        .merge(recipes)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "no such call; /v1/openapi.json lists them"))
        .layer(middleware::from_fn_with_state(sidecar.calls.clone(), admit))
}

async fn serve(listener: impl Listener<Io = TcpStream, Addr = SocketAddr>, routes: Router) {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // This never ends: axum waits and retries when it cannot accept.
    let _ = axum::serve(listener, routes).await;
}

/// Keeps web pages out, which can reach the loopback of a machine that runs a job locally, and bounds the open calls.
async fn admit(calls: axum::extract::State<watch::Sender<usize>>, request: Request, next: Next) -> Response {
    if request.headers().contains_key(header::ORIGIN) || !crate::api::is_addressed_to_loopback(request.headers()) {
        return Problem::new(StatusCode::FORBIDDEN, "call this API at PRODCON_URL, and not from a web page")
            .into_response();
    }
    let call = Call::open(&calls);
    if call.count > MAX_CALLS {
        return Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("more than {MAX_CALLS} calls are open"))
            .into_response();
    }
    next.run(request).await
}

struct Call<'a> {
    calls: &'a watch::Sender<usize>,
    count: usize,
}

impl<'a> Call<'a> {
    fn open(calls: &'a watch::Sender<usize>) -> Self {
        calls.send_modify(|count| *count += 1);
        Self { calls, count: *calls.borrow() }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.calls.send_modify(|count| *count -= 1);
    }
}

impl Sidecar {
    fn new(member: Member, silence_limit: Duration) -> Self {
        Self {
            member,
            attachment: watch::Sender::new(None),
            attached_worker: tokio::sync::Mutex::new(()),
            silence_limit,
            closing: CancellationToken::new(),
            calls: watch::Sender::new(0),
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
        }
    }

    fn role(&self) -> Option<Role> {
        self.member.identity().replica.map(|replica| replica.role)
    }

    async fn idle(&self, limit: Option<Duration>) {
        let Some(limit) = limit else { return std::future::pending().await };
        let mut calls = self.calls.subscribe();
        while timeout(limit, calls.changed()).await.is_ok() || *calls.borrow() > 0 {}
    }

    /// Says whether all work is known to have stopped.
    async fn leave(&self) -> bool {
        self.closing.cancel();
        if timeout(WORKER_STOP_LIMIT, self.attached_worker.lock()).await.is_err() {
            return false;
        }
        let _ = timeout(LEAVE_LIMIT, self.member.leave()).await;
        true
    }
}

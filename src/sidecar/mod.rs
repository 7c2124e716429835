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
pub mod openapi;
pub mod peer;
mod problem;
pub mod recipes;
mod relay;
mod results;
mod server;
mod state;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware;
use axum::routing::{get, post};
use tokio::net::TcpListener;

use crate::job::{self, Member, ReplicaId};
use crate::recipes::Connection;
pub use environment::Variable;
pub use gateway::Gateway;
use problem::Problem;
use server::{admit, serve};
use state::Sidecar;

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
    /// The path of `PRODCON_URL` in a local run: a secret, or empty.
    pub path: String,
}

/// Serves until `shutdown`, then leaves the job. Without a `health` listener, `api` serves those routes too.
pub async fn run(
    options: Options,
    api: TcpListener,
    health: Option<TcpListener>,
    shutdown: impl Future<Output = ()>,
) -> job::Result<()> {
    let Options { connection, root, uid, pod, replica, session_timeout, idle_limit, path } = options;
    let (member, loops) = Member::new(connection.clone(), &root, &uid, &pod, replica);
    let sidecar = Arc::new(Sidecar::new(member, session_timeout));
    // A pod has its loopback to itself, and its containers may run as different users.
    let shares_loopback = root == job::local::ROOT;
    let recipe_routes = recipes::router(connection.clone(), root);
    let (api_routes, health_routes) =
        (routes(&sidecar, recipe_routes), health::routes().with_state(Arc::clone(&sidecar)));
    let servers = async {
        match health {
            Some(health) => tokio::join!(serve(api, api_routes), serve(health, health_routes)).0,
            None if shares_loopback => {
                serve(peer::OwnerOnly::new(api), peer::only_below(&path, api_routes.merge(health_routes))).await
            }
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
        // The member's loops end without error only when the member has left.
        result = loops => result.map(|()| true)?,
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
        .route("/v1/claims/{claim}/ack", post(claims::ack))
        .route("/v1/claims/{claim}/nack", post(claims::nack))
        .route("/v1/claims/{claim}/release", post(claims::release))
        .route("/v1/answers", post(claims::answer_many))
        .route("/v1/job", get(manage::snapshot))
        .route("/v1/close", post(manage::close))
        .route("/v1/dead", get(manage::list_dead))
        .route("/v1/dead/retry", post(manage::retry_dead))
        .route("/v1/dead/drop", post(manage::drop_dead))
        .route("/v1/results", get(results::read))
        .route("/v1/results/take", post(results::take))
        .route("/v1/faults", post(manage::inject))
        .route("/v1/worker", get(attachment::attach))
        .route("/v1/worker/answers", post(claims::answer_many_raw))
        .route("/v1/worker/relay", post(relay::relay))
        .route("/v1/worker/failure", post(attachment::command_failed))
        .route("/v1/worker/no-answer", post(attachment::no_answer))
        .route("/v1/openapi.json", get(openapi::describe))
        .with_state(Arc::clone(sidecar))
        .merge(recipes)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "no such call; /v1/openapi.json lists them"))
        .layer(middleware::from_fn_with_state(sidecar.calls.clone(), admit))
}

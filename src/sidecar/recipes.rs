//! Locks, semaphores, barriers and counters for the workload, shared by name within the namespace.

use std::sync::Arc;
use std::time::Duration;

use axum::RequestExt;
use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequest, Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Problem;
use super::extract::{self, Query, Wait};
use crate::job::{self, limit::SemaphorePath};
use crate::recipes::{self, AtomicLong, Barrier, Connection, Mutex, Session};

const MAX_NAME_BYTES: usize = 253;

struct Namespace {
    connection: Connection,
    root: String,
}

pub fn router(connection: Connection, namespace_root: String) -> Router {
    Router::new()
        .route("/v1/locks/{name}", get(hold_lock).post(hold_lock))
        .route("/v1/semaphores/{name}", get(hold_permit).post(hold_permit))
        .route("/v1/barriers/{name}", get(pass_barrier).put(set_barrier).delete(remove_barrier))
        .route("/v1/counters/{name}", get(read_counter).post(add_to_counter))
        .with_state(Arc::new(Namespace { connection, root: namespace_root }))
}

/// The recipe that a call names.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
struct Named {
    #[param(ignore, value_type = String)]
    namespace: Arc<Namespace>,
    /// Shared within the namespace.
    #[param(max_length = 253)]
    name: String,
}

impl FromRequest<Arc<Namespace>> for Named {
    type Rejection = Problem;

    async fn from_request(mut request: Request, namespace: &Arc<Namespace>) -> Result<Self, Problem> {
        let Path::<String>(name) = request.extract_parts().await.map_err(Problem::bad_request)?;
        if name.contains('/') || name.len() > MAX_NAME_BYTES {
            return Err(Problem::bad_request(format!("a name has at most {MAX_NAME_BYTES} bytes, and no /")));
        }
        recipes::check_path(&format!("/{name}"))?;
        // A hang-up goes unnoticed behind a body that was not read. And a body is most likely a misplaced parameter.
        if !extract::read(request.into_body()).await?.is_empty() {
            return Err(Problem::bad_request("this call takes its parameters in the URL, and no body"));
        }
        Ok(Self { namespace: namespace.clone(), name })
    }
}

impl Named {
    async fn locate(&self, kind: &str) -> recipes::Result<(Session, String)> {
        let Namespace { connection, root } = &*self.namespace;
        Ok((connection.session().await?, format!("{root}/{kind}/{}", self.name)))
    }

    async fn barrier(&self) -> recipes::Result<Barrier> {
        self.locate("barriers").await.and_then(|(session, path)| Barrier::new(&session, path))
    }

    async fn counter(&self) -> recipes::Result<AtomicLong> {
        self.locate("counters").await.and_then(|(session, path)| AtomicLong::new(&session, path))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Waiting {
    /// How long to wait. 0s tries once. The default is for ever.
    wait: Option<Wait>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Permits {
    /// As for a lock.
    wait: Option<Wait>,
    /// Sets the limit, unless a running job names the semaphore. The first caller must give it.
    #[param(minimum = 1)]
    permits: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Addition {
    /// The default is 1.
    add: Option<i64>,
}

fn limit(wait: Option<Wait>) -> Duration {
    wait.map_or(Duration::MAX, |wait| wait.0)
}

fn time_was_up(why: &str) -> Problem {
    Problem::new(StatusCode::CONFLICT, format!("the wait is over, and {why}"))
}

/// Hold a lock until this connection closes. GET does the same
#[utoipa::path(post, path = "/v1/locks/{name}", params(Named, Waiting), responses(
    (
        status = 200,
        description = "Acquired. The body is the fencing token on one line. It stays open, and is cut off if the lock may be lost.",
        body = i64,
        headers(("Prodcon-Token" = i64, description = "The fencing token.")),
    ),
    (status = 409, description = "The wait is over."),
))]
async fn hold_lock(Query(query): Query<Waiting>, named: Named) -> Result<Response, Problem> {
    let (session, path) = named.locate("locks").await?;
    let guard = Mutex::new(&session, path)?.acquire_timeout(limit(query.wait)).await?;
    let guard = guard.ok_or_else(|| time_was_up("the lock is still held"))?;
    Ok(held(guard.token(), guard.lost(), guard))
}

/// Hold a permit until this connection closes. GET does the same
#[utoipa::path(post, path = "/v1/semaphores/{name}", params(Named, Permits), responses(
    (
        status = 200,
        description = "Acquired. The body is as for a lock.",
        body = i64,
        headers(("Prodcon-Token" = i64), ("Prodcon-Permits" = u32, description = "The limit in force.")),
    ),
    (status = 409, description = "The wait is over."),
))]
async fn hold_permit(Query(query): Query<Permits>, named: Named) -> Result<impl IntoResponse, Problem> {
    let permits = query.permits.map(|permits| i32::try_from(permits).ok().filter(|&permits| permits > 0));
    let permits =
        permits.map(|valid| valid.ok_or_else(|| Problem::bad_request("permits must be from 1 to 2147483647")));
    let (permits, session) = (permits.transpose()?, named.namespace.connection.session().await?);
    let path = SemaphorePath::named(&named.namespace.root, &named.name);
    let semaphore = job::limit::semaphore(&session, &path)?;
    if !job::limit::propose(&session, &path, permits).await? {
        return Err(Problem::bad_request("this semaphore has no limit yet: give ?permits=N"));
    }
    let permit = semaphore.acquire_timeout(limit(query.wait)).await?;
    let permit = permit.ok_or_else(|| time_was_up("no permit is free"))?;
    Ok(([("prodcon-permits", permit.limit())], held(permit.token(), permit.lost(), permit)))
}

/// A reply that gives the token, and then keeps the guard for as long as the caller keeps the connection.
fn held(token: i64, lost: impl Future<Output = ()> + Send + 'static, guard: impl Send + 'static) -> Response {
    let ending = async move {
        // The token is sent when the body first waits.
        tokio::task::yield_now().await;
        lost.await;
        drop(guard);
        // An error cuts the reply short, which no client can take for success.
        Err("the lock or permit may be lost")
    };
    let body = stream::iter([Ok(format!("{token}\n"))]).chain(stream::once(ending));
    ([("prodcon-token", token)], [(header::CONTENT_TYPE, "text/plain")], Body::from_stream(body)).into_response()
}

/// Wait until a barrier is down
#[utoipa::path(get, path = "/v1/barriers/{name}", params(Named, Waiting), responses(
    (status = 204, description = "It is down."),
    (status = 409, description = "The wait is over."),
))]
async fn pass_barrier(Query(query): Query<Waiting>, named: Named) -> Result<StatusCode, Problem> {
    let passed = named.barrier().await?.wait_timeout(limit(query.wait)).await?;
    passed.then_some(StatusCode::NO_CONTENT).ok_or_else(|| time_was_up("the barrier is still up"))
}

/// Put a barrier up
#[utoipa::path(put, path = "/v1/barriers/{name}", params(Named), responses(
    (status = 204, description = "It is up."),
))]
async fn set_barrier(named: Named) -> Result<StatusCode, Problem> {
    Ok(named.barrier().await?.set().await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Take a barrier down
#[utoipa::path(delete, path = "/v1/barriers/{name}", params(Named), responses(
    (status = 204, description = "It is down."),
))]
async fn remove_barrier(named: Named) -> Result<StatusCode, Problem> {
    Ok(named.barrier().await?.remove().await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Read a counter
#[utoipa::path(get, path = "/v1/counters/{name}", params(Named), responses(
    (status = 200, description = "The value, which starts at 0.", body = i64),
    (status = 409, description = "The node holds no counter."),
))]
async fn read_counter(named: Named) -> Result<String, Problem> {
    Ok(format!("{}\n", named.counter().await?.get().await?))
}

/// Add to a counter
#[utoipa::path(post, path = "/v1/counters/{name}", params(Named, Addition), responses(
    (status = 200, description = "The sum.", body = i64),
    (status = 409, description = "The sum would overflow, or the node holds no counter."),
    (status = 500, description = "The session was lost, and the add may or may not have taken effect."),
))]
async fn add_to_counter(Query(query): Query<Addition>, named: Named) -> Result<String, Problem> {
    Ok(format!("{}\n", named.counter().await?.add(query.add.unwrap_or(1)).await?))
}

impl From<recipes::Error> for Problem {
    fn from(error: recipes::Error) -> Self {
        let status = match error {
            recipes::Error::InvalidPath { .. } => StatusCode::BAD_REQUEST,
            recipes::Error::Overflow { .. } | recipes::Error::Malformed { .. } => StatusCode::CONFLICT,
            // Clients repeat a 503, which is safe only if nothing has happened.
            recipes::Error::OutcomeUnknown => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

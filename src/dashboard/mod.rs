//! A live, read-only page of jobs.
//!
//! The server draws everything, with every value escaped. The page's one script only fetches the drawing again.

mod history;
mod job;
mod page;
mod plot;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::job::now_ms;
use crate::remote::{self, Observer, Site};
use crate::sidecar::peer::OwnerOnly;
use history::History;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// Jobs whose plots are remembered.
const MAX_WATCHED: usize = 32;

struct Dashboard {
    site: Site,
    watched: Mutex<HashMap<String, Watched>>,
}

#[derive(Clone)]
struct Watched {
    state: Arc<tokio::sync::Mutex<(Observer, History)>>,
    asked_at: u64,
}

pub async fn serve(listener: TcpListener, site: Site) -> std::io::Result<()> {
    let file = |kind, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    let routes = Router::new()
        .route("/", get(list))
        .route("/jobs/{name}", get(one))
        .route("/style.css", file("text/css", include_str!("style.css")))
        .route("/refresh.js", file("text/javascript", include_str!("refresh.js")))
        .with_state(Arc::new(Dashboard { site, watched: Mutex::default() }))
        .layer(middleware::from_fn(guard));
    axum::serve(OwnerOnly::new(listener), routes).await
}

async fn guard(request: Request, next: Next) -> Response {
    if !crate::api::is_addressed_to_loopback(request.headers()) {
        return (StatusCode::FORBIDDEN, "the dashboard answers only at localhost or 127.0.0.1\n").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn list(State(dashboard): State<Arc<Dashboard>>) -> Response {
    respond("Jobs", dashboard.site.list().await.map(|jobs| page::list(&jobs)))
}

async fn one(State(dashboard): State<Arc<Dashboard>>, Path(name): Path<String>) -> Response {
    let state = dashboard.watch(&name);
    // Spawned, so that a browser which hangs up cannot leave a look half done.
    let look = tokio::spawn(async move {
        let (observer, history) = &mut *state.lock().await;
        let (view, now) = (observer.look().await?, now_ms());
        history.record(&view, now);
        Ok(job::draw(&view, history, now))
    });
    respond(&name, look.await.unwrap_or_else(|error| Err(std::io::Error::other(error).into())))
}

fn respond(title: &str, content: remote::Result<maud::Markup>) -> Response {
    let (status, content) = match content {
        Ok(content) => (StatusCode::OK, content),
        Err(error @ (remote::Error::NotFound { .. } | remote::Error::NotRunning { .. })) => {
            (StatusCode::NOT_FOUND, page::problem(&error))
        }
        Err(error) => (StatusCode::BAD_GATEWAY, page::problem(&error)),
    };
    (status, Html(page::frame(title, content).into_string())).into_response()
}

impl Dashboard {
    fn watch(&self, name: &str) -> Arc<tokio::sync::Mutex<(Observer, History)>> {
        let mut watched = self.watched.lock();
        if watched.len() >= MAX_WATCHED && !watched.contains_key(name) {
            let oldest = watched.iter().min_by_key(|(_, job)| job.asked_at).map(|(name, _)| name.clone());
            oldest.map(|name| watched.remove(&name));
        }
        let new = || Watched { state: Arc::new((self.site.observe(name), History::default()).into()), asked_at: 0 };
        let job = watched.entry(name.to_owned()).or_insert_with(new);
        job.asked_at = now_ms();
        Arc::clone(&job.state)
    }
}

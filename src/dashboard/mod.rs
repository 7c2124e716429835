//! A live, read-only page of jobs.
//!
//! The server draws everything, with every value escaped. The page's one script only fetches the drawing again.

mod history;
mod items;
mod job;
mod page;
mod pipeline;
mod plot;
mod watched;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::job::now_ms;
use crate::remote::{self, Site};
use crate::sidecar::peer::{self, OwnerOnly};
use crate::view::JobView;
use pipeline::Stage;
use watched::Watched;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// Jobs whose plots are remembered.
const MAX_WATCHED: usize = 32;
/// Stages that are drawn before a job, and after it.
const MAX_STAGES_EACH_WAY: usize = 8;

type SharedJob = Arc<tokio::sync::Mutex<Watched>>;

/// Where the page is served.
pub struct Port {
    pub listener: TcpListener,
    /// A secret that begins each path, or empty.
    pub path: String,
}

impl Port {
    pub fn url(&self) -> std::io::Result<String> {
        Ok(format!("http://{}{}/", self.listener.local_addr()?, self.path))
    }
}

struct Dashboard {
    site: Site,
    /// Begins each link.
    base: String,
    /// By address, each with the time when it was last asked for.
    watched: Mutex<HashMap<String, (SharedJob, u64)>>,
}

pub async fn serve(Port { listener, path }: Port, site: Site) -> std::io::Result<()> {
    let file = |kind, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    let to_list = get(Redirect::temporary(&format!("{path}/")));
    let routes = Router::new()
        .route("/", get(list))
        .route("/jobs", to_list.clone())
        .route("/jobs/", to_list)
        .route("/jobs/{*address}", get(one))
        .route("/style.css", file("text/css", include_str!("style.css")))
        .route("/refresh.js", file("text/javascript", include_str!("refresh.js")))
        .fallback(missing)
        .with_state(Arc::new(Dashboard { site, base: path.clone(), watched: Mutex::default() }))
        .layer(middleware::from_fn(guard));
    axum::serve(OwnerOnly::new(listener), peer::only_below(&path, routes)).await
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
    let (site, jobs) = (&dashboard.site, remote::briefly(dashboard.site.list()).await);
    dashboard.respond("Jobs", jobs.map(|jobs| page::list(&jobs, |job| dashboard.link(&site.address(job)), now_ms())))
}

async fn one(State(dashboard): State<Arc<Dashboard>>, Path(address): Path<String>) -> Response {
    // Spawned, so that a browser which hangs up cannot cancel a refresh halfway.
    let drawing = tokio::spawn(async move { dashboard.respond(&address, dashboard.draw(&address).await) });
    drawing.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn missing(State(dashboard): State<Arc<Dashboard>>) -> Response {
    let content = page::problem(&"There is no such page. The link above leads to the list of jobs.");
    (
        StatusCode::NOT_FOUND,
        Html(page::frame("Not found", &dashboard.site.place(), &dashboard.base, content).into_string()),
    )
        .into_response()
}

impl Dashboard {
    fn link(&self, address: &str) -> String {
        format!("{}/jobs/{address}", self.base)
    }

    fn respond(&self, title: &str, content: remote::Result<maud::Markup>) -> Response {
        let (status, content) = match content {
            Ok(content) => (StatusCode::OK, content),
            Err(error) if error.is_absence() => (StatusCode::NOT_FOUND, page::problem(&error)),
            Err(error) => (StatusCode::BAD_GATEWAY, page::problem(&error)),
        };
        (status, Html(page::frame(title, &self.site.place(), &self.base, content).into_string())).into_response()
    }

    async fn draw(&self, name: &str) -> remote::Result<maud::Markup> {
        let state = self.watch(name);
        let view = state.lock().await.look().await?;
        let mut stages = self.stages_from(name, &view, |stage| stage.from_job.as_ref()).await;
        stages.reverse();
        stages.push(Stage { link: self.link(name), view: view.clone() });
        for stage in self.stages_from(name, &view, |stage| stage.reader.as_ref()).await {
            // In a cycle, both ways lead to the same jobs.
            if stages.iter().all(|known| known.view.name != stage.view.name) {
                stages.push(stage);
            }
        }
        let history = &state.lock().await.history;
        Ok(job::draw(&view, history, now_ms(), pipeline::draw(&stages, &view)))
    }

    /// The stages that `next` leads to from a job, as far as they can be seen.
    async fn stages_from(&self, name: &str, start: &JobView, next: fn(&JobView) -> Option<&String>) -> Vec<Stage> {
        let mut stages: Vec<Stage> = Vec::new();
        while stages.len() < MAX_STAGES_EACH_WAY
            && let Some(other) = next(stages.last().map_or(start, |stage| &stage.view))
            && *other != start.name
            && stages.iter().all(|stage| stage.view.name != *other)
            && let Ok(address) = remote::briefly(self.site.beside(name, other)).await
            && let Ok(view) = self.watch(&address).lock().await.look().await
        {
            stages.push(Stage { link: self.link(&address), view });
        }
        stages
    }

    fn watch(&self, address: &str) -> SharedJob {
        let mut watched = self.watched.lock();
        if watched.len() >= MAX_WATCHED && !watched.contains_key(address) {
            let oldest = watched.iter().min_by_key(|(_, (_, asked_at))| *asked_at).map(|(address, _)| address.clone());
            oldest.map(|address| watched.remove(&address));
        }
        let new = || (Arc::new(Watched::new(&self.site, address).into()), 0);
        let (job, asked_at) = watched.entry(address.to_owned()).or_insert_with(new);
        *asked_at = now_ms();
        Arc::clone(job)
    }
}

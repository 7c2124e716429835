//! Serving HTTP, and which calls are let in.

use super::problem::Problem;
use crate::line;
use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, map_response};
use axum::response::{IntoResponse, Response};
use axum::serve::{Listener, ListenerExt};
use std::borrow::Cow;
use std::net::SocketAddr;
use tokio::net::TcpStream;
use tokio::sync::watch;

/// Calls that may wait at once.
const MAX_CALLS: usize = 4096;

pub async fn serve(listener: impl Listener<Io = TcpStream, Addr = SocketAddr>, routes: Router) {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // This never ends: axum waits and retries when it cannot accept.
    let _ = axum::serve(listener, routes.layer(map_response(keep_json_on_one_line))).await;
}

async fn keep_json_on_one_line(response: Response) -> Result<Response, Problem> {
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "application/json") {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let json = to_bytes(body, usize::MAX).await.map_err(|error| Problem::new(StatusCode::BAD_GATEWAY, error))?;
    head.headers.remove(header::CONTENT_LENGTH);
    let body = match str::from_utf8(&json).map(line::escape_in_json) {
        Ok(Cow::Owned(escaped)) => escaped.into(),
        _ => json.into(),
    };
    Ok(Response::from_parts(head, body))
}

/// Keeps web pages out, which can reach the loopback of a machine that runs a job locally, and bounds the open calls.
pub async fn admit(calls: axum::extract::State<watch::Sender<usize>>, request: Request, next: Next) -> Response {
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

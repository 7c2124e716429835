//! Calls a sidecar, over TCP or over any other stream such as a Kubernetes port forward.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::Retryable;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::http::request::Builder;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::link::{self, Beat, Channel, Hello, Report};
use super::{Answer, CommandFailure, DeadEntry, DeadSelection, Fault, Problem, RawBatch, Relay, Stored, Take};
use crate::job::items::Listing;
use crate::job::ledger::{Cursor, CursorAction, DeadAction, Failure};
use crate::job::{Page, Snapshot};

/// A connection that lasted this long must have reached a sidecar.
const SOUND_CONNECTION: Duration = Duration::from_secs(5);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Cause = Box<dyn std::error::Error + Send + Sync>;
type Dial = dyn Fn() -> BoxFuture<'static, Result<Box<dyn Stream>, Cause>> + Send + Sync;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no answer from the sidecar: {0}")]
    Unreachable(Cause),
    /// The connection was made, and did not last.
    #[error("no answer from the sidecar: {0}")]
    Broken(Cause),
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
}

impl Error {
    fn broken(cause: impl Into<Cause>) -> Self {
        Self::Broken(cause.into())
    }
}

/// One process that puts a source's items.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// `None` for the pod's own producer.
    pub source: Option<&'a str>,
    pub epoch: u64,
    /// Its items come as lines.
    pub lines: bool,
}

#[derive(Clone)]
pub struct Client {
    dial: Arc<Dial>,
    /// Not hyper-util's pool, which dials while it waits for an idle connection. Here a dial may create a pod.
    idle: Arc<Mutex<Vec<SendRequest<Full<Bytes>>>>>,
    has_posted: Arc<AtomicBool>,
    /// Stands before the path of each call.
    path: Arc<str>,
}

impl Client {
    pub fn new<S, E, F>(dial: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: Stream + 'static,
        E: Into<Cause>,
        F: Future<Output = Result<S, E>> + Send + 'static,
    {
        let boxed = |stream| Box::new(stream) as Box<dyn Stream>;
        let dial = move || dial().map(move |result| result.map(boxed).map_err(Into::into)).boxed();
        Self { dial: Arc::new(dial), idle: Arc::default(), has_posted: Arc::default(), path: Arc::default() }
    }

    /// Whether this client has sent a request that may have changed the job.
    pub fn has_posted(&self) -> bool {
        self.has_posted.load(Ordering::Relaxed)
    }

    /// `url` is one like `PRODCON_URL`.
    pub fn tcp(url: &str) -> Self {
        let (address, path) = super::split_url(url);
        let address = address.to_owned();
        let dial = move || {
            TcpStream::connect(address.clone())
                .map(|stream| stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)))
        };
        Self { path: path.into(), ..Self::new(dial) }
    }

    async fn connection(&self) -> Result<SendRequest<Full<Bytes>>, Error> {
        loop {
            let Some(mut idle) = self.idle.lock().pop() else { break };
            if idle.ready().await.is_ok() {
                return Ok(idle);
            }
        }
        let stream = (self.dial)().await.map_err(Error::Unreachable)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(Error::broken)?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }

    /// Dropping the future closes the connection, which is how the sidecar learns that the caller has gone.
    async fn send(
        &self,
        request: Builder,
        body: Bytes,
    ) -> Result<(Response<Incoming>, SendRequest<Full<Bytes>>), Error> {
        let mut request = request.header(header::HOST, "localhost").body(Full::new(body)).map_err(Error::broken)?;
        if !self.path.is_empty() {
            *request.uri_mut() = format!("{}{}", self.path, request.uri()).parse().map_err(Error::broken)?;
        }
        let mut connection = self.connection().await?;
        self.has_posted.fetch_or(request.method() == Method::POST, Ordering::Relaxed);
        let response = connection.send_request(request).await.map_err(Error::broken)?;
        let status = response.status();
        if status.is_client_error() || status.is_server_error() {
            let body = response.collect().await.map_err(Error::broken)?.to_bytes();
            let message =
                serde_json::from_slice(&body).map_or_else(|_| status.to_string(), |problem: Problem| problem.error);
            return Err(Error::Refused { status, message });
        }
        Ok((response, connection))
    }

    async fn fetch(&self, request: Builder, body: Bytes) -> Result<Bytes, Error> {
        let (response, connection) = self.send(request, body).await?;
        let body = response.collect().await.map_err(Error::broken)?.to_bytes();
        self.idle.lock().push(connection);
        Ok(body)
    }

    async fn call<T: DeserializeOwned>(&self, request: Builder, body: Bytes) -> Result<T, Error> {
        let body = self.fetch(request, body).await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(Error::broken)
    }

    async fn post<T: DeserializeOwned>(&self, request: Builder, body: &impl Serialize) -> Result<T, Error> {
        self.call(request.method(Method::POST), json(body)?).await
    }

    pub async fn attach(&self, hello: Hello) -> Result<Channel<Beat, Report>, Error> {
        let timeout = hello.timeout_ms.map(|ms| format!("&timeout_ms={ms}")).unwrap_or_default();
        let batch = hello.batch.map(|size| format!("&batch={size}")).unwrap_or_default();
        let Hello { epoch, startup_ms, .. } = hello;
        let request = Request::get(format!("/v1/worker?epoch={epoch}&startup_ms={startup_ms}{timeout}{batch}"))
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, link::PROTOCOL);
        let (response, _) = self.send(request, Bytes::new()).await?;
        Ok(Channel::new(hyper::upgrade::on(response).await.map_err(Error::broken)?))
    }

    /// Returns how long to wait before running the command again.
    pub async fn report_failure(&self, failure: &CommandFailure) -> Result<Duration, Error> {
        self.post(Request::post("/v1/worker/failure"), failure).await.map(Duration::from_millis)
    }

    pub async fn note_no_answer(&self, message: &str) -> Result<(), Error> {
        self.post(Request::post("/v1/worker/no-answer"), &message).await
    }

    /// Answers claims and asks for up to `next` more, in one write.
    pub async fn exchange(&self, answers: &[Answer], next: usize) -> Result<RawBatch, Error> {
        let answers = postcard::to_stdvec(answers).map_err(Error::broken)?;
        let batch = self.fetch(Request::post(format!("/v1/worker/answers?next={next}")), answers.into()).await?;
        postcard::from_bytes(&batch).map_err(Error::broken)
    }

    /// Stores items that were joined by [`super::items::put_prefixed`].
    pub async fn put(&self, writer: Writer<'_>, sequence: u64, items: Bytes) -> Result<Stored, Error> {
        let request = Request::post(format!("/v1/items?framed=true&from_lines={}", writer.lines));
        self.call(as_writer(request, writer).header(super::SEQUENCE, sequence), items).await
    }

    pub async fn move_cursor(&self, writer: Writer<'_>, action: CursorAction) -> Result<Cursor, Error> {
        self.post(as_writer(Request::post("/v1/cursor"), writer), &action).await
    }

    /// Returns when all results of the upstream job are stored as items, or with the reason why they cannot be.
    pub async fn relay(&self, relay: &Relay) -> Result<Option<Failure>, Error> {
        self.post(Request::post("/v1/worker/relay"), relay).await
    }

    /// The results from the segment `from` on. Waits up to `wait` for one, or for the job's end.
    pub async fn results(&self, from: u64, wait: Duration) -> Result<Page, Error> {
        let request = Request::get(format!("/v1/results?from={from}&wait={}ms", wait.as_millis()));
        postcard::from_bytes(&self.fetch(request, Bytes::new()).await?).map_err(Error::broken)
    }

    pub async fn take_results(&self, take: Take) -> Result<(), Error> {
        self.post(Request::post("/v1/results/take"), &take).await
    }

    pub async fn worker_is_silent(&self) -> bool {
        matches!(self.fetch(Request::get("/healthz/worker"), Bytes::new()).await, Err(Error::Refused { .. }))
    }

    pub async fn inject(&self, fault: Fault) -> Result<(), Error> {
        self.post(Request::post("/v1/faults"), &fault).await
    }

    pub async fn snapshot(&self, Listing { items, bytes_each }: Listing) -> Result<Snapshot, Error> {
        self.call(Request::get(format!("/v1/job?items={items}&bytes_each={bytes_each}")), Bytes::new()).await
    }

    /// Returns once the attempt at this item has ended.
    pub async fn stop_item(&self, id: u64) -> Result<(), Error> {
        self.post(Request::post(format!("/v1/items/{id}/stop")), &()).await
    }

    pub async fn close(&self) -> Result<(), Error> {
        self.post(Request::post("/v1/close"), &()).await
    }

    /// The next few dead items with ids above `after`. None are left when it returns none.
    pub async fn dead(&self, after: u64) -> Result<Vec<DeadEntry>, Error> {
        self.call(Request::get(format!("/v1/dead?after={after}")), Bytes::new()).await
    }

    /// Returns how many items it retried or dropped.
    pub async fn settle_dead(&self, action: DeadAction, selection: &DeadSelection) -> Result<u64, Error> {
        let path = match action {
            DeadAction::Retry => "/v1/dead/retry",
            DeadAction::Drop => "/v1/dead/drop",
        };
        self.post(Request::post(path), selection).await
    }
}

/// Makes a call that is safe to repeat until the sidecar answers it, or has failed to for as long as `patience`.
pub async fn retry<T, F: Future<Output = Result<T, Error>>>(
    patience: Option<Duration>,
    call: impl Fn() -> F,
) -> Result<T, Error> {
    let mut outage = Outage(None);
    let timed_call = || {
        let began = Instant::now();
        call().map_err(move |error| (error, began))
    };
    let may_retry = |(error, began): &(Error, Instant)| match error {
        Error::Refused { status, .. } if *status != StatusCode::SERVICE_UNAVAILABLE => false,
        _ => patience.is_none_or(|patience| outage.after(error, *began, Instant::now()) < patience),
    };
    timed_call.retry(crate::retry::FOREVER).when(may_retry).await.map_err(|(error, _)| error)
}

/// Since when calls have been failing.
struct Outage(Option<Instant>);

impl Outage {
    /// Records one more failed call, and returns how long the outage has lasted.
    fn after(&mut self, error: &Error, began: Instant, now: Instant) -> Duration {
        // A call may wait for hours, such as for room in the buffer. If it then breaks, a new outage begins.
        if matches!(error, Error::Broken(_)) && now - began >= SOUND_CONNECTION {
            self.0 = None;
        }
        now - *self.0.get_or_insert(now)
    }
}

fn json(body: &impl Serialize) -> Result<Bytes, Error> {
    serde_json::to_vec(body).map(Bytes::from).map_err(Error::broken)
}

fn as_writer(request: Builder, Writer { source, epoch, .. }: Writer) -> Builder {
    source.into_iter().fold(request.header(super::EPOCH, epoch), |request, name| request.header(super::SOURCE, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_that_a_call_was_held_uses_up_no_patience() {
        let (mut outage, start) = (Outage(None), Instant::now());
        let mut fail = |error: fn(Cause) -> Error, began, ended| {
            let at = |second| start + Duration::from_secs(second);
            outage.after(&error("reset".into()), at(began), at(ended)).as_secs()
        };
        assert_eq!(fail(Error::Broken, 0, 1), 0);
        assert_eq!(fail(Error::Broken, 1, 3), 2);
        assert_eq!(fail(Error::Broken, 3, 100), 0);
        assert_eq!(fail(Error::Unreachable, 100, 200), 100);
    }
}

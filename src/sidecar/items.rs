//! Putting items, and the cursor that numbers them.

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use super::Problem;
use super::extract::{self, Json, Query, Wait};
use super::state::{Sidecar, State};
use crate::api::items::{self, Delimiter, Quoting};
use crate::api::portions::{Items, Portion};
use crate::api::{self, Stored};
use crate::job::ledger::{Cursor, CursorAction, Put, Source, Writer};
use crate::job::{MAX_ITEM_BYTES, MAX_REQUEST_BYTES, Role};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct PutQuery {
    /// Each line that is not empty is an item.
    #[serde(default)]
    lines: bool,
    /// The body is a table with a header, and each row becomes a JSON object.
    #[serde(default)]
    csv: bool,
    /// With `csv`: whether quotes enclose cells or are text, for a table that can be read in both ways.
    #[param(inline)]
    quoting: Option<Quoting>,
    /// Each item follows its length, as four bytes with the highest first.
    #[serde(default)]
    framed: bool,
    /// For the worker: the framed items came as lines.
    #[serde(default)]
    from_lines: bool,
    /// How long to wait for room. The default is for ever.
    pub wait: Option<Wait>,
}

impl PutQuery {
    /// `None` if the body is one item.
    fn delimiter(&self) -> Result<Option<Delimiter>, Problem> {
        match (self.lines, self.csv, self.framed) {
            (_, false, _) if self.quoting.is_some() => Err(Problem::bad_request("quoting needs csv=true")),
            (true, false, false) => Ok(Some(Delimiter::Line)),
            (false, true, false) => Ok(Some(Delimiter::Csv(self.quoting))),
            (false, false, true) => Ok(Some(Delimiter::Length)),
            (false, false, false) => Ok(None),
            _ => Err(Problem::bad_request("give only one of lines, csv and framed")),
        }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the headers")]
struct WriterHeaders {
    /// Names the cursor of a writer that feeds a standing queue.
    #[param(rename = "Prodcon-Source")]
    source: Option<String>,
    /// Names the writer that has taken the cursor. Workloads leave it out.
    #[param(rename = "Prodcon-Epoch")]
    epoch: Option<u64>,
}

/// Store items
#[utoipa::path(post, path = "/v1/items",
    params(PutQuery, WriterHeaders, (
        "Prodcon-Sequence" = Option<u64>,
        Header,
        description = "The producer's own number, from 0, for the first item. Repeats are accepted and not stored again.",
    )),
    request_body(content_type = "application/octet-stream"),
    responses(
        (status = 201, description = "All are durable.", body = Stored),
        (status = 409, description = "The sequence skips ahead, a newer writer has taken over, or the job is no standing queue."),
        (status = 410, description = "The job is over or closed, or this producer has finished."),
        (status = 413, description = "An item or the request is too large. Nothing was stored."),
        (status = 429, description = "The buffer was still full after the wait. `stored` counts the first items, which are durable."),
    ),
)]
pub async fn put(
    sidecar: State,
    Query(query): Query<PutQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, axum::Json<Stored>), Problem> {
    let deadline = query.wait.map(|wait| Instant::now() + wait.0);
    let full = |stored| {
        let cause = if sidecar.member.is_connected() { "the buffer is full" } else { "ZooKeeper cannot be reached" };
        Problem::new(StatusCode::TOO_MANY_REQUESTS, cause).after_storing(stored)
    };
    let delimiter = query.delimiter();
    let body_size = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_REQUEST_BYTES as u64) as usize;
    let portion_size = if let Ok(Some(delimiter)) = delimiter { Portion::memory(delimiter, body_size) } else { 0 };
    let admitted = sidecar.waiting_bytes.acquire_many((body_size + portion_size).min(MAX_REQUEST_BYTES) as u32);
    let _admitted = match deadline {
        Some(deadline) => timeout_at(deadline, admitted).await.map_err(|_| full(0))?,
        None => admitted.await,
    };

    let (body, mut portion) = (extract::read(body).await?, Portion::default());
    let mut items = match delimiter? {
        Some(delimiter) => Some(Items::of(delimiter, body.into()).await?),
        None if body.len() > MAX_ITEM_BYTES => return Err(items::Error::TooLong("the body".into()).into()),
        None => {
            portion.push(body.into());
            None
        }
    };
    let (writer, sequence) = (sidecar.writer(&headers).await?, extract::number(&headers, api::SEQUENCE)?);
    if writer.is_none() && sequence.is_some() {
        return Err(Problem::bad_request("outside a producer, Prodcon-Sequence needs Prodcon-Source"));
    }
    let (mut stored, mut duplicates) = (0, 0);
    loop {
        if let Some(items) = &mut items {
            portion.fill(items).await;
        }
        let part = portion.take();
        let count = part.len();
        if count == 0 {
            return Ok((StatusCode::CREATED, axum::Json(Stored { stored, duplicates })));
        }
        let wait = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let (lines, sequence) =
            (query.lines || query.csv || query.from_lines, sequence.map(|first| first + stored as u64));
        let outcome = sidecar.member.put(Put { items: part, lines, writer: writer.clone(), sequence }, wait).await;
        stored += outcome.stored.count;
        duplicates += outcome.stored.duplicates;
        match outcome.refusal {
            Some(refusal) => return Err(Problem::from(refusal).after_storing(stored)),
            None if outcome.stored.count < count => return Err(full(stored)),
            None => {}
        }
    }
}

/// Read the next sequence number
#[utoipa::path(get, path = "/v1/cursor", params(WriterHeaders), responses(
    (status = 200, description = "How many items this writer has stored.", body = u64, content_type = "application/json"),
))]
pub async fn next_number(sidecar: State, headers: HeaderMap) -> Result<axum::Json<u64>, Problem> {
    Ok(axum::Json(move_cursor(sidecar, headers, Json(CursorAction::Read)).await?.last().count))
}

/// Move a cursor, as the worker and `prodcon put` do
#[utoipa::path(post, path = "/v1/cursor", params(WriterHeaders), request_body = CursorAction, responses(
    (status = 200, description = "The cursor.", body = Cursor),
    (status = 409, description = "A newer writer has taken over, or the job is no standing queue."),
    (status = 410, description = "The job is over or closed."),
))]
pub async fn move_cursor(
    sidecar: State,
    headers: HeaderMap,
    Json(action): Json<CursorAction>,
) -> Result<axum::Json<Cursor>, Problem> {
    let writer = sidecar.writer(&headers).await?;
    let writer = writer.ok_or_else(|| Problem::bad_request("outside a producer, the cursor needs Prodcon-Source"))?;
    if matches!((&writer.source, &action), (Source::Producer(_), CursorAction::Take)) {
        // Until it has gone, the pod that this one replaces still stores what its command has printed.
        let _ = sidecar.member.state().wait_for(|state| state.holds_replica || state.over).await;
    }
    Ok(axum::Json(sidecar.member.move_cursor(writer, action).await?))
}

impl Sidecar {
    /// Whose items a request carries: the source that it names, or else this pod's producer.
    async fn writer(&self, headers: &HeaderMap) -> Result<Option<Writer>, Problem> {
        let epoch = extract::number(headers, api::EPOCH)?;
        if let Some(name) = headers.get(api::SOURCE) {
            let source = Source::Put(xxhash_rust::xxh3::xxh3_128(name.as_bytes()));
            return Ok(Some(Writer { source, epoch: epoch.unwrap_or(0) }));
        }
        let Some(replica) = self.member.identity().replica.filter(|replica| replica.role == Role::Producer) else {
            return Ok(None);
        };
        let epoch = match epoch {
            Some(epoch) => epoch,
            None => self.attached().await.epoch,
        };
        Ok(Some(Writer { source: Source::Producer(replica.index), epoch }))
    }
}

//! The parts of a request, each refused with a message that names what is wrong.

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures::StreamExt;
use serde::de::DeserializeOwned;

use super::Problem;
pub use crate::api::Wait;
use crate::job::MAX_REQUEST_BYTES;

/// Many clients read no reply until they have sent their whole body, so this much of one that is refused is still read.
const MAX_DISCARDED_BYTES: usize = 16 * MAX_REQUEST_BYTES;

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|error| Problem::bad_request(error.body_text()))
    }
}

/// A JSON body, whatever its content type says, since `curl -d` calls everything a form.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = read(request.into_body()).await?;
        let json = axum::Json::from_bytes(if body.is_empty() { b"{}" } else { &body });
        json.map(|json| Self(json.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

pub async fn read(body: Body) -> Result<Vec<u8>, Problem> {
    let mut data = Vec::with_capacity(body.size_hint().lower().min(MAX_REQUEST_BYTES as u64) as usize);
    let (mut frames, mut seen) = (body.into_data_stream(), 0);
    while seen <= MAX_DISCARDED_BYTES
        && let Some(frame) = frames.next().await
    {
        let frame = frame.map_err(Problem::bad_request)?;
        seen += frame.len();
        if seen <= MAX_REQUEST_BYTES {
            data.extend_from_slice(&frame);
        }
    }
    if seen > MAX_REQUEST_BYTES {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is larger than the limit of 4 MiB"));
    }
    Ok(data)
}

/// A reply in postcard's encoding, which copies bytes where JSON would have to escape them.
pub fn raw_reply(reply: &impl serde::Serialize) -> Result<Vec<u8>, Problem> {
    let encoded = postcard::experimental::serialized_size(reply)
        .and_then(|size| postcard::to_io(reply, Vec::with_capacity(size)));
    encoded.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

pub fn number(headers: &HeaderMap, name: &str) -> Result<Option<u64>, Problem> {
    let parse = |value: &axum::http::HeaderValue| value.to_str().ok()?.trim().parse().ok();
    let invalid = || Problem::bad_request(format!("the header {name} must be a whole number from 0"));
    headers.get(name).map(|value| parse(value).ok_or_else(invalid)).transpose()
}

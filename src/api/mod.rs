//! The sidecar's HTTP API as both ends see it: the messages, a client, and how bytes are cut into items.

mod client;
pub mod items;
pub mod link;
pub mod portions;
pub mod reading;
mod table;

use std::net::IpAddr;
use std::time::Duration;

use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use client::{Client, Error, Stream, Writer, retry};

pub use crate::job::items::Payload;
use crate::job::ledger::{Advance, Claimed, Failure, Verdict};

/// Where the sidecar serves this API in a pod.
pub const PORT: u16 = 7470;
/// Where the sidecar and the operator serve probes and metrics.
pub const HEALTH_PORT: u16 = 7471;

pub const SEQUENCE: &str = "prodcon-sequence";
pub const SOURCE: &str = "prodcon-source";
pub const EPOCH: &str = "prodcon-epoch";
pub const CLAIM: &str = "prodcon-claim";
pub const ITEM_ID: &str = "prodcon-item-id";
pub const ATTEMPT: &str = "prodcon-attempt";

/// `PRODCON_URL` in a pod.
pub fn url() -> String {
    format!("http://127.0.0.1:{PORT}")
}

/// The host with its port, and the path that stands before that of each call.
pub fn split_url(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

/// The reply to `GET /metrics`.
pub fn metrics_page(registry: &Registry) -> impl IntoResponse + use<> {
    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut page, registry);
    ([(hyper::header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ClaimedItem {
    pub claim: String,
    pub id: u64,
    pub attempt: u32,
    #[serde(flatten)]
    pub payload: Payload,
}

/// A result's bytes in JSON, like a [`Payload`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Output {
    #[serde(rename = "result")]
    Text(String),
    #[serde(rename = "resultBase64")]
    Base64(String),
}

impl From<&[u8]> for Output {
    fn from(data: &[u8]) -> Self {
        match Payload::from(data) {
            Payload::Text(text) => Self::Text(text),
            Payload::Base64(text) => Self::Base64(text),
        }
    }
}

/// One claim's answer, as the worker sends it in postcard's encoding.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub claim: String,
    pub verdict: Verdict,
    pub result: Bytes,
}

/// Many claims' answers, as a workload sends them in JSON.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answers {
    #[serde(default)]
    ack: Vec<Ack>,
    #[serde(default)]
    nack: Vec<Nack>,
    /// Given back untried, which uses up no attempt.
    #[serde(default)]
    release: Vec<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, rename_all_fields = "camelCase")]
#[serde(expecting = "an ack is a claim, or an object with the strings `claim` and `result` or `resultBase64`")]
enum Ack {
    Claim(String),
    Text {
        claim: String,
        #[serde(default)]
        result: String,
    },
    Base64 {
        claim: String,
        result_base64: String,
    },
}

#[derive(Debug, Deserialize, ToSchema)]
struct Nack {
    claim: String,
    #[serde(flatten)]
    failure: Failure,
    /// No attempt can succeed, so the item is dead at once.
    #[serde(default)]
    fatal: bool,
    /// Not now: the item waits this long, and uses up no attempt.
    delay: Option<Wait>,
}

impl Answers {
    pub fn into_list(self) -> Result<Vec<Answer>, base64::DecodeError> {
        let plain = |claim, verdict| Answer { claim, verdict, result: Bytes::new() };
        let ack = |ack| {
            let (claim, result) = match ack {
                Ack::Claim(claim) => (claim, Vec::new()),
                Ack::Text { claim, result } => (claim, result.into_bytes()),
                Ack::Base64 { claim, result_base64 } => (claim, BASE64_STANDARD.decode(result_base64)?),
            };
            Ok(Answer { claim, verdict: Verdict::Ack, result: result.into() })
        };
        let nack = |Nack { claim, mut failure, fatal, delay }| {
            if failure.reason.is_empty() {
                failure.reason = "nacked".into();
            }
            plain(claim, nack_verdict(failure, fatal, delay))
        };
        let others =
            self.nack.into_iter().map(nack).chain(self.release.into_iter().map(|claim| plain(claim, Verdict::Release)));
        self.ack.into_iter().map(ack).chain(others.map(Ok)).collect()
    }
}

pub fn nack_verdict(failure: Failure, fatal: bool, delay: Option<Wait>) -> Verdict {
    match delay {
        _ if fatal => Verdict::Reject(failure),
        Some(Wait(delay)) => Verdict::Later { delay: Some(delay) },
        None => Verdict::Nack(failure),
    }
}

/// A duration as callers write it, such as `30s`.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Wait(pub Duration);

impl TryFrom<String> for Wait {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        humantime::parse_duration(&text).map(|wait| Self(wait.min(LONGEST)))
    }
}

/// Makes one run of `prodcon results --take` the job's reader, or with `advance` frees what it has written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Take {
    pub epoch: u64,
    pub advance: Option<Advance>,
}

/// The call with which the worker of a `fromJob` producer has its sidecar copy the other job's results.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relay {
    pub epoch: u64,
    pub delimiter: items::Delimiter,
    /// This job's own.
    pub job_name: String,
}

/// What a workload gets, as JSON.
pub type JsonBatch = Batch<ClaimedItem>;
/// What the worker gets, in postcard's encoding, which copies an item where JSON would have to escape it.
pub type RawBatch = Batch<(String, Claimed)>;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Batch<Item> {
    pub claims: Vec<Item>,
    /// The answered claims that had been lost.
    pub lost: Vec<String>,
    /// The job is over or the pod is leaving.
    pub stop: bool,
}

impl From<RawBatch> for JsonBatch {
    fn from(Batch { claims, lost, stop }: RawBatch) -> Self {
        let item =
            |(claim, Claimed { id, attempt, data, .. })| ClaimedItem { claim, id, attempt, payload: data[..].into() };
        Self { claims: claims.into_iter().map(item).collect(), lost, stop }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Stored {
    /// With the duplicates.
    pub stored: usize,
    /// Those that `buffer.deduplicate` has skipped, if any.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub duplicates: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The body of every error.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
    /// How many of a put's first items are stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<usize>,
}

/// A failed run of a command that starts once per pod. If `fatal`, another run cannot help.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{failure}")]
pub struct CommandFailure {
    pub failure: Failure,
    pub fatal: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadEntry {
    pub id: u64,
    #[serde(flatten)]
    pub payload: Payload,
    pub attempts: u32,
    pub crashes: u32,
    #[serde(flatten)]
    pub failure: Failure,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeadSelection {
    /// All, if absent.
    pub ids: Option<Vec<u64>>,
}

/// What `prodcon chaos` can have a sidecar do to itself. No signal from inside a container can kill or stop its PID 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// Exit without telling ZooKeeper or the worker.
    Crash,
    /// Do nothing at all for so many milliseconds.
    Freeze(u32),
}

/// Whether a request is addressed to loopback. A web page that has pointed its own name at 127.0.0.1 fails this.
pub fn is_addressed_to_loopback(headers: &hyper::HeaderMap) -> bool {
    let authority =
        headers.get(hyper::header::HOST).and_then(|host| hyper::http::uri::Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

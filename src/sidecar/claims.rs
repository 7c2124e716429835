//! Claiming items and answering for them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::Problem;
use super::extract::{self, Json, Query, Wait};
use super::state::{Attachment, Sidecar, State};
use crate::api::{self, Answers, Batch, ClaimedItem, JsonBatch, RawBatch};
use crate::job::ledger::{Claimed, Failure, MemberId, Refusal, Verdict};
use crate::job::{Claims, MAX_CLAIMS, MAX_ITEM_BYTES, Role};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ClaimQuery {
    /// How long to wait for an item. The default is 30s.
    wait: Option<Wait>,
    /// Claim up to this many, as JSON: as many as there are items and free permits.
    #[param(value_type = Option<usize>, minimum = 1)]
    max: Option<std::num::NonZeroUsize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct AnswerQuery {
    /// Also claim the next item, in the same write.
    #[serde(default)]
    next: bool,
    /// How long to wait for it. The default is 30s.
    wait: Option<Wait>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct NackQuery {
    /// The item is dead at once.
    #[serde(default)]
    fatal: bool,
    /// Not now: the item waits this long, at most 5m, and uses up no attempt.
    delay: Option<Wait>,
    /// As for an ack.
    #[serde(default)]
    next: bool,
    wait: Option<Wait>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct AnswersQuery {
    /// Also claim up to this many items, in the same write.
    #[serde(default)]
    next: usize,
    /// How long to wait for the first. The default is 30s.
    wait: Option<Wait>,
}

/// Claim items
#[utoipa::path(post, path = "/v1/claims", params(ClaimQuery), responses(
    (
        status = 200,
        description = "An item with these headers, or with `max` a batch.",
        content(("application/octet-stream"), (Batch<ClaimedItem> = "application/json")),
        headers(
            ("Prodcon-Claim" = String, description = "Names the claim in the answer."),
            ("Prodcon-Item-Id" = u64, description = "From 1, in the order accepted."),
            ("Prodcon-Attempt" = u32, description = "One more than the item's failures."),
        ),
    ),
    (status = 204, description = "None came within the wait."),
    (status = 409, description = "This pod is no consumer."),
    (status = 410, description = "Stop: the job is over, or this pod is leaving."),
))]
pub async fn claim(sidecar: State, Query(query): Query<ClaimQuery>) -> Result<Response, Problem> {
    let claims = sidecar.ask_for(query.max.map_or(1, usize::from), query.wait)?.receive().await;
    match claims {
        Some(claims) if query.max.is_some() && !claims.is_empty() => {
            Ok(axum::Json(JsonBatch::from(sidecar.batch(Some(claims), Vec::new()))).into_response())
        }
        claims => sidecar.single(claims),
    }
}

#[derive(utoipa::IntoResponses)]
#[expect(dead_code, reason = "it only describes the replies")]
enum AnswerReplies {
    /// The answer is durable, and this is the next item, as `/v1/claims` gives it.
    #[response(
        status = 200,
        content_type = "application/octet-stream",
        headers(("Prodcon-Claim" = String), ("Prodcon-Item-Id" = u64), ("Prodcon-Attempt" = u32))
    )]
    Next(String),
    /// The answer is durable. With `next`, no item came within the wait.
    #[response(status = 204)]
    Done,
    /// The claim was lost, and its item goes to another worker.
    #[response(status = 409)]
    Lost,
    /// Stop: the job is over, or this pod is leaving.
    #[response(status = 410)]
    Stop,
}

/// Say that the item is done
#[utoipa::path(post, path = "/v1/claims/{claim}/ack", params(("claim" = String, Path), AnswerQuery),
    request_body(
        content_type = "application/octet-stream",
        description = "The item's result, if the job has `results`. More than 256 KiB makes the item dead.",
    ),
    responses(AnswerReplies),
)]
pub async fn ack(
    sidecar: State,
    Path(claim): Path<String>,
    Query(query): Query<AnswerQuery>,
    body: Body,
) -> Result<Response, Problem> {
    let result = match extract::read(body).await {
        // Refusing it would not help, and the claim would stay out for ever.
        Err(problem) if problem.is_too_large() => vec![0; MAX_ITEM_BYTES + 1],
        body => body?,
    };
    answer(&sidecar, &claim, query, Verdict::Ack, result.into()).await
}

/// Say that the attempt has failed
#[utoipa::path(post, path = "/v1/claims/{claim}/nack", params(("claim" = String, Path), NackQuery),
    request_body(content = String, description = "Why. It is kept with a dead item."),
    responses(AnswerReplies),
)]
pub async fn nack(
    sidecar: State,
    Path(claim): Path<String>,
    Query(NackQuery { fatal, delay, next, wait }): Query<NackQuery>,
    body: Body,
) -> Result<Response, Problem> {
    let stderr = String::from_utf8_lossy(&extract::read(body).await?).into();
    let verdict = api::nack_verdict(Failure { stderr, ..Failure::new("nacked") }, fatal, delay);
    answer(&sidecar, &claim, AnswerQuery { next, wait }, verdict, Bytes::new()).await
}

/// Give the item back, and use up no attempt
#[utoipa::path(post, path = "/v1/claims/{claim}/release", params(("claim" = String, Path), AnswerQuery),
    responses(AnswerReplies),
)]
pub async fn release(
    sidecar: State,
    Path(claim): Path<String>,
    Query(query): Query<AnswerQuery>,
    body: Body,
) -> Result<Response, Problem> {
    // A hang-up goes unnoticed behind a body that was not read.
    let _ = extract::read(body).await;
    answer(&sidecar, &claim, query, Verdict::Release, Bytes::new()).await
}

async fn answer(
    sidecar: &Sidecar,
    claim: &str,
    query: AnswerQuery,
    verdict: Verdict,
    result: Bytes,
) -> Result<Response, Problem> {
    let answered = sidecar.answer(sidecar.serial(claim)?, verdict, result);
    let next = query.next.then(|| sidecar.ask_for(1, query.wait)).transpose()?;
    if !answered.await {
        return Err(Refusal::ClaimLost.into());
    }
    match next {
        Some(next) => sidecar.single(next.receive().await),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Answer many claims, and claim more
#[utoipa::path(post, path = "/v1/answers", params(AnswersQuery), request_body = Answers, responses(
    (status = 200, description = "The answers are durable, except those in `lost`.", body = Batch<ClaimedItem>),
    (status = 409, description = "This pod is no consumer."),
    (status = 413, description = "The request is too large."),
))]
pub async fn answer_many(
    sidecar: State,
    Query(query): Query<AnswersQuery>,
    Json(answers): Json<Answers>,
) -> Result<axum::Json<JsonBatch>, Problem> {
    let answers =
        answers.into_list().map_err(|error| Problem::bad_request(format!("resultBase64 is not base 64: {error}")))?;
    Ok(axum::Json(exchange(&sidecar, query, answers).await?.into()))
}

pub async fn answer_many_raw(
    sidecar: State,
    Query(query): Query<AnswersQuery>,
    body: Body,
) -> Result<Vec<u8>, Problem> {
    let answers = postcard::from_bytes(&extract::read(body).await?).map_err(Problem::bad_request)?;
    extract::raw_reply(&exchange(&sidecar, query, answers).await?)
}

async fn exchange(sidecar: &Sidecar, query: AnswersQuery, answers: Vec<api::Answer>) -> Result<RawBatch, Problem> {
    // A malformed claim refuses the whole call before any of it is queued.
    let serials: Vec<u64> = answers.iter().map(|answer| sidecar.serial(&answer.claim)).collect::<Result<_, _>>()?;
    let queue =
        |(answer, serial): (api::Answer, u64)| (answer.claim, sidecar.answer(serial, answer.verdict, answer.result));
    let answered: Vec<_> = answers.into_iter().zip(serials).map(queue).collect();
    let next = (query.next > 0).then(|| sidecar.ask_for(query.next, query.wait)).transpose()?;

    let mut lost = Vec::new();
    for (claim, accepted) in answered {
        if !accepted.await {
            lost.push(claim);
        }
    }
    let claims = match next {
        Some(next) => next.receive().await,
        None => Some(Vec::new()),
    };
    Ok(sidecar.batch(claims, lost))
}

/// A claim that is queued for the attached worker. It is empty if there is none, or if that is leaving.
struct Asked(Option<(Claims, Arc<Attachment>)>);

impl Asked {
    /// `None` tells the caller to stop.
    async fn receive(self) -> Option<Vec<Claimed>> {
        let (claims, attachment) = self.0?;
        tokio::select! {
            biased;
            () = attachment.no_more_claims.cancelled() => None,
            claims = claims.receive() => claims,
        }
    }
}

impl Sidecar {
    fn ask_for(&self, max: usize, wait: Option<Wait>) -> Result<Asked, Problem> {
        if self.role() != Some(Role::Consumer) {
            return Err(Problem::new(StatusCode::CONFLICT, "only a consumer can claim items"));
        }
        let attachment =
            self.attachment.borrow().clone().filter(|attachment| !attachment.no_more_claims.is_cancelled());
        Ok(Asked(attachment.map(|attachment| {
            attachment.has_asked.store(true, Ordering::Relaxed);
            (self.member.claim(max.min(MAX_CLAIMS), wait.map_or(DEFAULT_WAIT, |wait| wait.0)), attachment)
        })))
    }

    fn answer(&self, serial: u64, verdict: Verdict, result: Bytes) -> impl Future<Output = bool> + use<> {
        if let Some(attachment) = &*self.attachment.borrow() {
            attachment.first_answer.get_or_init(Instant::now);
        }
        self.member.answer(serial, verdict, result)
    }

    fn token(&self, claim: &Claimed) -> String {
        format!("{}-{}", self.member.identity().id, claim.serial)
    }

    /// A claim of an earlier sidecar gets serial 0, which is never held.
    fn serial(&self, token: &str) -> Result<u64, Problem> {
        let parts = token
            .split_once('-')
            .and_then(|(member, serial)| Some((member.parse::<MemberId>().ok()?, serial.parse().ok()?)));
        let (member, serial) =
            parts.ok_or_else(|| Problem::bad_request(format!("{token:?} is not a value of Prodcon-Claim")))?;
        Ok(if member == self.member.identity().id { serial } else { 0 })
    }

    fn single(&self, claims: Option<Vec<Claimed>>) -> Result<Response, Problem> {
        let mut claims =
            claims.ok_or_else(|| Problem::new(StatusCode::GONE, "the job is over, or this pod is leaving"))?;
        let Some(claim) = claims.pop() else { return Ok(StatusCode::NO_CONTENT.into_response()) };
        let headers = [
            (api::CLAIM, self.token(&claim)),
            (api::ITEM_ID, claim.id.to_string()),
            (api::ATTEMPT, claim.attempt.to_string()),
            (header::CONTENT_TYPE.as_str(), "application/octet-stream".into()),
        ];
        Ok((headers, claim.data).into_response())
    }

    fn batch(&self, claims: Option<Vec<Claimed>>, lost: Vec<String>) -> RawBatch {
        let stop = claims.is_none();
        RawBatch { claims: claims.into_iter().flatten().map(|claim| (self.token(&claim), claim)).collect(), lost, stop }
    }
}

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

use super::Problem;
use super::extract::{self, Json, Query, Wait};
use super::state::{Attachment, Sidecar, State};
use crate::api::{self, Answers, JsonBatch, RawBatch};
use crate::job::ledger::{Claimed, Failure, MemberId, Refusal, Verdict};
use crate::job::{Claims, MAX_CLAIMS, MAX_ITEM_BYTES, Role};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClaimQuery {
    wait: Option<Wait>,
    max: Option<std::num::NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnswerQuery<Next> {
    wait: Option<Wait>,
    #[serde(default)]
    next: Next,
    /// For a nack of one claim.
    #[serde(default)]
    fatal: bool,
    delay: Option<Wait>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Ack,
    Nack,
    Release,
}

impl<Next> AnswerQuery<Next> {
    fn refuse_nack_options(&self, is_other_call: bool) -> Result<(), Problem> {
        match is_other_call && (self.fatal || self.delay.is_some()) {
            true => Err(Problem::bad_request("fatal and delay belong to a nack")),
            false => Ok(()),
        }
    }
}

pub async fn claim(sidecar: State, Query(query): Query<ClaimQuery>) -> Result<Response, Problem> {
    let claims = sidecar.ask_for(query.max.map_or(1, usize::from), query.wait)?.receive().await;
    match claims {
        Some(claims) if query.max.is_some() && !claims.is_empty() => {
            Ok(axum::Json(JsonBatch::from(sidecar.batch(Some(claims), Vec::new()))).into_response())
        }
        claims => sidecar.single(claims),
    }
}

pub async fn answer(
    sidecar: State,
    Path((claim, answer)): Path<(String, Answer)>,
    Query(query): Query<AnswerQuery<bool>>,
    body: Body,
) -> Result<Response, Problem> {
    query.refuse_nack_options(!matches!(answer, Answer::Nack))?;
    let (verdict, result) = match (answer, extract::read(body).await) {
        // Asking again would not help, and the claim would stay out for ever.
        (Answer::Ack, Err(problem)) if problem.is_too_large() => (Verdict::Ack, vec![0; MAX_ITEM_BYTES + 1].into()),
        (Answer::Ack, body) => (Verdict::Ack, body?.into()),
        (Answer::Nack, body) => {
            let failure = Failure { stderr: String::from_utf8_lossy(&body?).into(), ..Failure::new("nacked") };
            (api::nack_verdict(failure, query.fatal, query.delay), Bytes::new())
        }
        (Answer::Release, _) => (Verdict::Release, Bytes::new()),
    };
    let answered = sidecar.answer(sidecar.serial(&claim)?, verdict, result);
    let next = query.next.then(|| sidecar.ask_for(1, query.wait)).transpose()?;
    if !answered.await {
        return Err(Refusal::ClaimLost.into());
    }
    match next {
        Some(next) => sidecar.single(next.receive().await),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

pub async fn answer_many(
    sidecar: State,
    Query(query): Query<AnswerQuery<usize>>,
    Json(answers): Json<Answers>,
) -> Result<axum::Json<JsonBatch>, Problem> {
    let answers =
        answers.into_list().map_err(|error| Problem::bad_request(format!("resultBase64 is not base 64: {error}")))?;
    Ok(axum::Json(exchange(&sidecar, query, answers).await?.into()))
}

pub async fn answer_many_raw(
    sidecar: State,
    Query(query): Query<AnswerQuery<usize>>,
    body: Body,
) -> Result<Vec<u8>, Problem> {
    let answers = postcard::from_bytes(&extract::read(body).await?).map_err(Problem::bad_request)?;
    extract::raw_reply(&exchange(&sidecar, query, answers).await?)
}

async fn exchange(
    sidecar: &Sidecar,
    query: AnswerQuery<usize>,
    answers: Vec<api::Answer>,
) -> Result<RawBatch, Problem> {
    query.refuse_nack_options(true)?;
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

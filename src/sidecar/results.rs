//! The calls behind `prodcon results`.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;

use super::Problem;
use super::extract::{self, Json, Query, Wait};
use super::state::State;
use crate::api::Take;
use crate::job::ledger::{Reader, Refusal};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageQuery {
    from: u64,
    wait: Option<Wait>,
}

pub async fn read(sidecar: State, Query(query): Query<PageQuery>) -> Result<Vec<u8>, Problem> {
    let wait = query.wait.map_or(Duration::ZERO, |wait| wait.0);
    let page = sidecar.member.job().await?.results(query.from, wait).await?;
    page.max_bytes.ok_or(Refusal::NoResults)?;
    extract::raw_reply(&page)
}

pub async fn take(sidecar: State, Json(take): Json<Take>) -> Result<StatusCode, Problem> {
    let (job, reader) = (sidecar.member.job().await?, Reader::Command(take.epoch));
    match take.advance {
        None => job.become_reader(reader).await??,
        Some(advance) => job.free_results(reader, advance).await??,
    }
    Ok(StatusCode::NO_CONTENT)
}

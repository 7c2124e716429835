//! Errors as HTTP replies.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::api::{self, items};
use crate::job::{self, ledger::Refusal};

pub struct Problem {
    status: StatusCode,
    body: api::Problem,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, body: api::Problem { error: message.to_string(), stored: None } }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn is_too_large(&self) -> bool {
        self.status == StatusCode::PAYLOAD_TOO_LARGE
    }

    pub fn after_storing(mut self, count: usize) -> Self {
        self.body.stored = Some(count);
        self
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Over | Refusal::Finished | Refusal::Closed => StatusCode::GONE,
            Refusal::ClaimLost | Refusal::Superseded | Refusal::NotStanding | Refusal::SequenceGap { .. } => {
                StatusCode::CONFLICT
            }
            Refusal::NoResults
            | Refusal::HasReader(_)
            | Refusal::ResultsTaken
            | Refusal::OtherReader
            | Refusal::UpstreamReopened => StatusCode::CONFLICT,
            Refusal::NotDead => StatusCode::NOT_FOUND,
        };
        Self::new(status, refusal)
    }
}

impl From<job::Error> for Problem {
    fn from(error: job::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<items::Error> for Problem {
    fn from(error: items::Error) -> Self {
        let too_long = matches!(error, items::Error::TooLong(_) | items::Error::LongArray(_));
        Self::new(if too_long { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST }, error)
    }
}

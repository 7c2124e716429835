//! The API's OpenAPI description, from the annotations of its handlers and the types of their messages.

use utoipa::openapi::{Content, Ref, RefOr, Response};
use utoipa::{Modify, OpenApi};

use super::{claims, items, manage, recipes};
use crate::api;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "prodcon sidecar",
        version = "1",
        description = "What a workload calls at PRODCON_URL. An item is at most 256 KiB, and a request at most 4 MiB.",
    ),
    servers((url = "http://127.0.0.1:7470")),
    paths(
        items::put, items::next_number, items::move_cursor,
        claims::claim, claims::ack, claims::nack, claims::release, claims::answer_many,
        manage::snapshot, manage::stop_item, manage::close, manage::inject,
        manage::list_dead, manage::retry_dead, manage::drop_dead,
        recipes::hold_lock, recipes::hold_permit,
        recipes::pass_barrier, recipes::set_barrier, recipes::remove_barrier,
        recipes::read_counter, recipes::add_to_counter,
    ),
    components(schemas(api::Problem, api::Wait)),
    modifiers(&Errors),
)]
struct Description;

/// Built for each call, so that sidecars which are never asked keep none of it in memory.
pub async fn describe() -> axum::Json<utoipa::openapi::OpenApi> {
    axum::Json(Description::openapi())
}

/// Adds the errors that all calls share, and the body that all errors have.
struct Errors;

impl Modify for Errors {
    fn modify(&self, description: &mut utoipa::openapi::OpenApi) {
        let shared = [
            ("400", "The request is malformed. The message names the cause."),
            ("503", "ZooKeeper cannot be reached, or too many calls are open. The call can be repeated."),
        ];
        let paths = description.paths.paths.values_mut();
        for operation in paths.flat_map(|it| [&mut it.get, &mut it.post, &mut it.put, &mut it.delete]).flatten() {
            let responses = &mut operation.responses.responses;
            responses.extend(shared.map(|(status, text)| (status.into(), Response::new(text).into())));
            for (_, response) in responses.range_mut("400".to_owned()..) {
                if let RefOr::T(response) = response {
                    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                    response.content.insert("application/json".into(), problem.into());
                }
            }
        }
    }
}

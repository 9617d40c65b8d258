use utoipa::OpenApi;
use utoipa::openapi::{ContentBuilder, Ref, RefOr, Response};

use crate::problem::ProblemBody;

#[derive(OpenApi)]
#[openapi(components(schemas(ProblemBody)))]
struct Common;

/// What the chassis may answer on any route, whatever its handler says.
const COMMON_ERRORS: [(&str, &str); 4] = [
    ("408", "The body did not arrive in time"),
    ("413", "The body is too large"),
    ("503", "Overloaded, or something that the service needs is down"),
    ("504", "The time for the request ran out"),
];

/// Completes a service's own description with the errors that every route shares.
/// An error that is listed with no body is a problem.
pub(crate) fn complete(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    document.merge(Common::openapi());
    let operations = document.paths.paths.values_mut().flat_map(|path| {
        [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
    });
    for operation in operations.flatten() {
        let responses = &mut operation.responses.responses;
        for (status, description) in COMMON_ERRORS {
            responses.entry(status.into()).or_insert(Response::new(description).into());
        }
        for (status, response) in responses {
            if let RefOr::T(response) = response
                && status.starts_with(['4', '5'])
                && response.content.is_empty()
            {
                let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem")));
                response.content.insert("application/problem+json".into(), problem.build().into());
            }
        }
    }
    document
}

//! Many transfers in one request.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, ResponseError, web::Data};
use banking::Identity;
use chassis::{Body, NoQuery, Problem};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::{ToSchema, openapi::Ref};

use super::{
    requests::TransferRequest,
    transaction::Transaction,
    writes::{ADVICE, Refusals, in_time, marked},
};
use crate::{
    ledger::model::{Instruction, Outcome},
    service::{Decision, TransferService, accepted},
};

const MOST_TRANSFERS: usize = 1000;
/// Room for the most transfers, each with all the metadata that it may have.
const LARGEST_BODY: usize = 4 << 20;
/// A transfer takes many times the memory of its JSON while it is decided, so batches take turns
/// once their bodies add up to this.
const BYTES_AT_ONCE: usize = 1 << 20;

pub(super) struct Room(Semaphore);

impl Default for Room {
    fn default() -> Self {
        Self(Semaphore::new(BYTES_AT_ONCE))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BatchRequest {
    /// If true, one refusal refuses them all. If false, each stands alone.
    atomic: bool,
    /// They are decided in this order.
    #[schema(min_items = 1, max_items = 1000)]
    transfers: Vec<TransferRequest>,
}

#[derive(Serialize, ToSchema)]
struct BatchResponse<'a> {
    /// One for each transfer, in order.
    results: Vec<BatchResult<'a>>,
}

/// What the transfer would have got by itself: its `status`, and its transaction or its problem.
#[derive(Serialize, ToSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum BatchResult<'a> {
    Posted {
        status: u16,
        replayed: bool,
        #[serde(flatten)]
        transaction: Transaction<'a>,
    },
    Refused {
        #[schema(rename = "transactionId")]
        transaction_id: &'a str,
        replayed: bool,
        #[serde(flatten)]
        #[schema(schema_with = problem_schema)]
        problem: Problem,
    },
}

fn problem_schema() -> Ref {
    Ref::from_schema_name("Problem")
}

/// Makes up to 1,000 transfers, all or none of them, or each by itself.
#[utoipa::path(post, path = "/banking/fundTransfer/batch", tag = "fund-transfer",
    request_body = BatchRequest,
    responses((status = 200, description = "Committed to disk", body = BatchResponse), Refusals))]
pub(super) async fn batch(
    _: NoQuery,
    client: Identity,
    request: HttpRequest,
    body: Body<LARGEST_BODY>,
    (service, room): (Data<TransferService>, Data<Room>),
) -> Result<HttpResponse, Problem> {
    chassis::require_json(&request)?;
    in_time(async {
        let _turn = room.0.acquire_many(body.len().min(BYTES_AT_ONCE) as u32).await;
        let BatchRequest { atomic, transfers } = chassis::parse_json(&body)?;
        let instructions = read(transfers)?;
        Ok(match service.execute_batch(&client, &instructions, atomic).await? {
            Outcome::Decided(decisions) => respond(&instructions, &decisions),
            Outcome::Aborted(place, decision) => {
                let (problem, replayed) = match &decision {
                    Ok(receipt) => (accepted(&receipt.posting).err(), receipt.replayed),
                    Err(problem) => (Some(problem.clone()), false),
                };
                let problem = problem.unwrap_or_else(|| Problem::refused("it was refused"));
                let problem = naming(problem, place, &instructions[place].id);
                marked(problem.advising_on_failure(ADVICE).error_response(), replayed)
            }
        })
    })
    .await
}

fn read(transfers: Vec<TransferRequest>) -> Result<Vec<Arc<Instruction>>, Problem> {
    if !(1..=MOST_TRANSFERS).contains(&transfers.len()) {
        let count = transfers.len();
        return Err(Problem::malformed(format!(
            "transfers: expected 1 to {MOST_TRANSFERS}, not {count}"
        )));
    }
    let read = |(place, transfer): (usize, TransferRequest)| {
        let id = transfer.id().to_owned();
        transfer.read().map(Arc::new).map_err(|problem| naming(problem, place, &id))
    };
    transfers.into_iter().enumerate().map(read).collect()
}

fn naming(problem: Problem, place: usize, id: &str) -> Problem {
    problem.advising(&format!(
        "transfers[{place}], {id}, stopped the batch, so this attempt moved nothing"
    ))
}

fn respond(instructions: &[Arc<Instruction>], decisions: &[Decision]) -> HttpResponse {
    let is_replay = |decision: &Decision| decision.as_ref().is_ok_and(|receipt| receipt.replayed);
    let results = instructions.iter().zip(decisions).map(|(instruction, decision)| {
        let (transaction_id, replayed) = (&*instruction.id, is_replay(decision));
        match decision.as_ref().map_err(Problem::clone).and_then(|it| accepted(&it.posting)) {
            Ok(posting) => {
                BatchResult::Posted { status: 200, replayed, transaction: posting.into() }
            }
            Err(problem) => BatchResult::Refused {
                transaction_id,
                replayed,
                problem: problem.advising_on_failure(ADVICE),
            },
        }
    });
    let response = chassis::json(&BatchResponse { results: results.collect() });
    marked(response, decisions.iter().all(is_replay))
}

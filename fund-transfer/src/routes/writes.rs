//! The writes that make one posting each.

use actix_web::{
    HttpResponse, ResponseError,
    http::{
        StatusCode,
        header::{HeaderName, HeaderValue},
    },
    web::Data,
};
use banking::Identity;
use chassis::{Json, NoQuery, Problem};
use client::{Blame, Context};
use utoipa::IntoResponses;

use super::{
    requests::{
        CaptureRequest, CashRequest, HoldRequest, RefundRequest, StateRequest, TransferRequest,
        VoidRequest,
    },
    transaction::Transaction,
};
use crate::{
    ledger::model::{Instruction, Kind, Receipt},
    service::{TransferService, accepted},
};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
pub(super) const ADVICE: &str = "send the same transactionId again, never a new one";

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes the API")]
pub(super) enum Refusals {
    /// A field is missing, unknown or malformed.
    #[response(status = 400)]
    Malformed,
    /// The client may not do this.
    #[response(status = 403)]
    Forbidden,
    /// The ledger and account-service disagree about an account.
    #[response(status = 409)]
    Mismatch,
    /// The body is not JSON.
    #[response(status = 415)]
    NotJson,
    /// A rule refuses it; `code` says which.
    #[response(status = 422)]
    Refused,
    /// No rate, no database or no room. Send the same `transactionId` again.
    #[response(status = 503)]
    Unavailable,
}

/// Declares a handler that reads its body as an instruction and executes it.
macro_rules! write_route {
    ($(#[doc = $doc:literal] $name:ident at $path:literal takes $body:ident $(as $kind:expr)?;)*) => {$(
        #[doc = $doc]
        #[utoipa::path(post, path = $path, tag = "fund-transfer", request_body = $body, responses(
            (status = 200, body = Transaction, description = "Committed to disk. \
                `Idempotent-Replayed: true` marks the response to a repeated request."),
            Refusals,
        ))]
        pub(super) async fn $name(
            _: NoQuery,
            client: Identity,
            Json(request): Json<$body>,
            service: Data<TransferService>,
        ) -> Result<HttpResponse, Problem> {
            execute(&service, &client, request.read($($kind)?)?).await
        }
    )*};
}

write_route! {
    /// Moves money between two accounts, converting it at the current rate.
    transfer at "/banking/fundTransfer/newFundTransferRequest" takes TransferRequest;
    /// Pays money into an account.
    deposit at "/banking/fundTransfer/deposit" takes CashRequest as Kind::Deposit;
    /// Takes money out of an account.
    withdraw at "/banking/fundTransfer/withdraw" takes CashRequest as Kind::Withdrawal;
    /// Reserves money for a payee, at the current rate.
    hold at "/banking/fundTransfer/hold" takes HoldRequest;
    /// Pays all or part of a hold, and releases the rest.
    capture at "/banking/fundTransfer/capture" takes CaptureRequest;
    /// Releases a hold.
    void at "/banking/fundTransfer/void" takes VoidRequest;
    /// Gives back all or part of a transfer or a capture, at its rate.
    refund at "/banking/fundTransfer/refund" takes RefundRequest;
    /// Stops money from leaving or entering an account.
    freeze at "/banking/fundTransfer/freeze" takes StateRequest as Kind::Freeze;
    /// Ends a freeze.
    unfreeze at "/banking/fundTransfer/unfreeze" takes StateRequest as Kind::Unfreeze;
    /// Closes an empty account for ever.
    close at "/banking/fundTransfer/close" takes StateRequest as Kind::Close;
}

async fn execute(
    service: &TransferService,
    client: &Identity,
    instruction: Instruction,
) -> Result<HttpResponse, Problem> {
    let Receipt { posting, replayed } = in_time(service.execute(client, instruction)).await?;
    let response = match accepted(&posting) {
        Ok(posting) => chassis::json(&Transaction::from(posting)),
        Err(problem) => problem.error_response(),
    };
    Ok(marked(response, replayed))
}

/// Runs a write, and says how to try again if it fails. It ends just before the chassis would cut
/// in, whose 504 cannot give that advice.
pub(super) async fn in_time<T>(
    write: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    let outcome = Context::deadline().run(write).await.unwrap_or_else(|_| {
        let detail = "the time ran out, and the request may or may not be stored";
        Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, detail)
            .code("outcome_unknown")
            .blaming(Blame::Upstream))
    });
    outcome.map_err(|problem| problem.advising_on_failure(ADVICE))
}

pub(super) fn marked(mut response: HttpResponse, replayed: bool) -> HttpResponse {
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    }
    response
}

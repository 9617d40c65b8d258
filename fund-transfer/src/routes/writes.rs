use actix_web::{
    HttpResponse, ResponseError,
    http::{
        StatusCode,
        header::{HeaderName, HeaderValue},
    },
    web::Data,
};
use banking::{Id, Text};
use chassis::{Json, Problem};
use client::{Blame, Context};
use money::{Number, Numeral};
use serde::Deserialize;
use utoipa::{
    IntoResponses, ToSchema,
    openapi::schema::{AnyOfBuilder, ObjectBuilder, Schema, Type},
};

use super::transaction::Transaction;
use crate::{
    ledger::{Instruction, Receipt},
    teller::Teller,
};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const ADVICE: &str = "send the same transactionId again, never a new one";

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TransferRequest {
    transaction_id: Id,
    account_from: Id,
    account_to: Id,
    #[schema(schema_with = amount_schema)]
    amount: Numeral,
    beneficiary_name: Option<Text>,
    mode_of_transfer: Option<Text>,
}

/// Money that enters or leaves the bank.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CashRequest {
    transaction_id: Id,
    account: Id,
    #[schema(schema_with = amount_schema)]
    amount: Numeral,
}

fn amount_schema() -> Schema {
    let number = ObjectBuilder::new().schema_type(Type::Number).exclusive_minimum(Some(0));
    let text = ObjectBuilder::new().schema_type(Type::String);
    let text = text.pattern(Some(r"^[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"));
    let either = AnyOfBuilder::new().item(number).item(text).examples([100]);
    either.description(Some("An exact decimal, in the currency of the account that pays.")).into()
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes the API")]
enum Answers<'a> {
    /// Committed to disk. `Idempotent-Replayed: true` marks the answer to a repeated request.
    #[response(status = 200)]
    Posted(Box<Transaction<'a>>),
    /// A field is missing or malformed.
    #[response(status = 400)]
    Malformed,
    /// The body is not JSON.
    #[response(status = 415)]
    NotJson,
    /// An unknown account, a bad amount, too little money, or an id used for another request.
    #[response(status = 422)]
    Refused,
    /// No rate, no database or no room. Send the same `transactionId` again.
    #[response(status = 503)]
    Unavailable,
}

/// Moves money between two accounts, converting it at the current rate.
#[utoipa::path(post, path = "/banking/fundTransfer/newFundTransferRequest", tag = "fund-transfer",
    request_body = TransferRequest, responses(Answers))]
pub(super) async fn transfer(
    Json(request): Json<TransferRequest>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    let instruction = Instruction {
        id: request.transaction_id.into(),
        payer: Some(request.account_from.into()),
        payee: Some(request.account_to.into()),
        amount: exact(request.amount)?,
        beneficiary: request.beneficiary_name.map(Into::into),
        mode: request.mode_of_transfer.map(Into::into),
    };
    execute(instruction, &teller).await
}

/// Pays money into an account.
#[utoipa::path(post, path = "/banking/fundTransfer/deposit", tag = "fund-transfer",
    request_body = CashRequest, responses(Answers))]
pub(super) async fn deposit(
    Json(request): Json<CashRequest>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    execute(request.into_deposit()?, &teller).await
}

/// Takes money out of an account.
#[utoipa::path(post, path = "/banking/fundTransfer/withdraw", tag = "fund-transfer",
    request_body = CashRequest, responses(Answers))]
pub(super) async fn withdraw(
    Json(request): Json<CashRequest>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    let deposit = request.into_deposit()?;
    execute(Instruction { payer: deposit.payee, payee: None, ..deposit }, &teller).await
}

impl CashRequest {
    fn into_deposit(self) -> Result<Instruction, Problem> {
        Ok(Instruction {
            id: self.transaction_id.into(),
            payer: None,
            payee: Some(self.account.into()),
            amount: exact(self.amount)?,
            beneficiary: None,
            mode: None,
        })
    }
}

fn exact(amount: Numeral) -> Result<Number, Problem> {
    amount.exact().map_err(|why| Problem::refused(format!("amount: {why}")))
}

async fn execute(instruction: Instruction, teller: &Teller) -> Result<HttpResponse, Problem> {
    // This ends just before the chassis would cut in, whose 504 cannot give the advice.
    let deadline = Context::deadline();
    let outcome = deadline.run(teller.execute(instruction)).await.unwrap_or_else(|_| {
        let detail = "the time ran out, and the request may or may not be stored";
        Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, detail).blaming(Blame::Upstream))
    });
    let Receipt { record, replayed } =
        outcome.map_err(|problem| problem.advising_on_failure(ADVICE))?;
    let mut response = match &record.posting.instruction.payer {
        Some(payer) if record.refused => {
            let detail = format!(
                "insufficient funds in account {payer}; this is final for this transactionId"
            );
            Problem::refused(detail).error_response()
        }
        _ => chassis::json(&Transaction::from(&record)),
    };
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    }
    Ok(response)
}

//! The status and the code that a client gets for each of the ledger's refusals.

use actix_web::http::StatusCode;
use chassis::Problem;
use resilience::LimitedLog;

use crate::ledger::model::{Kind, Posting, Refusal};

pub(super) const INSUFFICIENT_FUNDS: &str = "insufficient_funds";

/// The posting, unless it records that the payer had too little money.
pub(crate) fn accepted(posting: &Posting) -> Result<&Posting, Problem> {
    match &posting.payer {
        Some(payer) if posting.is_refused() => {
            let detail = format!(
                "insufficient funds in account {payer}; this is final for this transactionId"
            );
            Err(Problem::refused(detail).code(INSUFFICIENT_FUNDS))
        }
        _ => Ok(posting),
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::IdReused => "id_reused",
            Refusal::UnknownAccount(_) => "unknown_account",
            Refusal::SameAccount => "same_account",
            Refusal::Amount(_) => "invalid_amount",
            Refusal::OtherCurrency { .. } => "currency_mismatch",
            Refusal::OtherRate { .. } => "rate_mismatch",
            Refusal::Overflow(_) => "balance_overflow",
            Refusal::Frozen(_) => "account_frozen",
            Refusal::Closed(_) => "account_closed",
            Refusal::HasMoney(_) | Refusal::HasHolds(_) => "account_not_empty",
            Refusal::UnknownHold(_) | Refusal::UnknownPayment(_) => "unknown_transaction",
            Refusal::AmbiguousId(_) => "ambiguous_id",
            Refusal::HoldEnded(_, Kind::Capture) => "hold_captured",
            Refusal::HoldEnded(_, Kind::Void) => "hold_voided",
            Refusal::HoldEnded(..) => "hold_expired",
            Refusal::OverHold(..) => "amount_exceeds_hold",
            Refusal::OverPayment(..) => "amount_exceeds_payment",
            Refusal::NotPayee(_) => return Self::new(StatusCode::FORBIDDEN, refusal),
            Refusal::OtherAccount(_) | Refusal::LostBalance(_) => {
                // Only the operator can mend this, so the operator must hear of it.
                static MISMATCHES: LimitedLog = LimitedLog::new();
                MISMATCHES.warn(&refusal);
                return Self::new(StatusCode::CONFLICT, refusal).code("ledger_mismatch");
            }
        };
        Self::refused(refusal).code(code)
    }
}

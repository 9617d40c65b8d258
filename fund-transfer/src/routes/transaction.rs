use jiff::Timestamp;
use money::{Currency, Number, Rate};
use serde::Serialize;
use utoipa::ToSchema;

use crate::ledger::{Instruction, Price, Record};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Transfer,
    Deposit,
    Withdrawal,
}

/// A posted transfer, deposit or withdrawal.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transaction<'a> {
    transaction_id: &'a str,
    #[schema(inline)]
    r#type: Kind,
    /// Of a deposit or a withdrawal.
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a str>,
    /// Absent from a deposit.
    #[serde(skip_serializing_if = "Option::is_none")]
    account_from: Option<&'a str>,
    /// Absent from a withdrawal.
    #[serde(skip_serializing_if = "Option::is_none")]
    account_to: Option<&'a str>,
    /// What arrived, in `toCurrency`.
    #[schema(value_type = f64, example = 1034.5)]
    amount: Number,
    /// What left, in `fromCurrency`.
    #[schema(value_type = f64, example = 100)]
    source_amount: Number,
    #[schema(value_type = String, example = "INR")]
    from_currency: Currency,
    #[schema(value_type = String, example = "USD")]
    to_currency: Currency,
    #[schema(value_type = f64, example = 10.345)]
    cross_rate: Rate,
    #[serde(skip_serializing_if = "Option::is_none")]
    beneficiary_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode_of_transfer: Option<&'a str>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
}

impl<'a> From<&'a Record> for Transaction<'a> {
    fn from(record: &'a Record) -> Self {
        let Instruction { id, payer, payee, beneficiary, mode, .. } = &*record.posting.instruction;
        let Price { source, target, rate } = record.posting.price;
        let (payer, payee) = (payer.as_deref(), payee.as_deref());
        Self {
            transaction_id: id,
            r#type: match (payer, payee) {
                (None, _) => Kind::Deposit,
                (_, None) => Kind::Withdrawal,
                _ => Kind::Transfer,
            },
            account: payer.xor(payee),
            account_from: payer,
            account_to: payee,
            amount: target.number(),
            source_amount: source.number(),
            from_currency: source.currency,
            to_currency: target.currency,
            cross_rate: rate,
            beneficiary_name: beneficiary.as_deref(),
            mode_of_transfer: mode.as_deref(),
            created_at: Timestamp::from_millisecond(record.created_at).unwrap_or_default(),
        }
    }
}

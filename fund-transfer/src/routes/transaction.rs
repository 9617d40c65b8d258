use money::{Currency, Money, Number, Rate};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Time;
use crate::ledger::model::{Kind, Posting, Price};

/// Something that the ledger has posted.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transaction<'a> {
    transaction_id: &'a str,
    #[schema(inline)]
    r#type: Kind,
    /// Of a deposit, a withdrawal or a change of state.
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a str>,
    /// Absent from a deposit.
    #[serde(skip_serializing_if = "Option::is_none")]
    account_from: Option<&'a str>,
    /// Absent from a withdrawal.
    #[serde(skip_serializing_if = "Option::is_none")]
    account_to: Option<&'a str>,
    /// What arrived, or would if the hold were captured, in `toCurrency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, example = 1034.5)]
    amount: Option<Number>,
    /// What left or was reserved, in `fromCurrency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, example = 100)]
    source_amount: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "INR")]
    from_currency: Option<Currency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "USD")]
    to_currency: Option<Currency>,
    /// A refund shows the rate of its payment, which ran the other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, example = 10.345)]
    cross_rate: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    beneficiary_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode_of_transfer: Option<&'a str>,
    created_at: Time,
    /// Of a hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Time>,
    /// The hold that a capture, a void or an expiry ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_id: Option<&'a str>,
    /// The payment that a refund gives back.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_id: Option<&'a str>,
    /// The client that made that hold or payment, unless it was the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_made_by: Option<&'a str>,
    /// The client that made this, unless it was the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    made_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    metadata: Option<&'a RawValue>,
}

impl<'a> From<&'a Posting> for Transaction<'a> {
    fn from(posting: &'a Posting) -> Self {
        let Posting { kind, notes, .. } = posting;
        let (payer, payee) = (posting.payer.as_deref(), posting.payee.as_deref());
        let price = Some(posting.price).filter(|_| kind.new_state().is_none());
        let (source, target) = price.map(|Price { source, target, .. }| (source, target)).unzip();
        let parent = posting.parent.as_ref();
        let named = |client: &'a str| Some(client).filter(|name| !name.is_empty());
        Self {
            transaction_id: &posting.id,
            r#type: *kind,
            account: payer.xor(payee),
            account_from: price.and(payer),
            account_to: payee,
            amount: target.map(Money::number),
            source_amount: source.map(Money::number),
            from_currency: source.map(|money| money.currency),
            to_currency: target.map(|money| money.currency),
            cross_rate: price.map(|price| price.rate),
            beneficiary_name: notes.beneficiary.as_deref(),
            mode_of_transfer: notes.mode.as_deref(),
            created_at: Time(posting.created_at),
            expires_at: posting.expires_at.map(Time),
            hold_id: parent.filter(|_| kind.ends_a_hold()).map(|parent| &*parent.id),
            original_id: parent.filter(|_| *kind == Kind::Refund).map(|parent| &*parent.id),
            original_made_by: parent.and_then(|parent| named(&parent.client)),
            made_by: named(&posting.client),
            metadata: notes.metadata.as_deref().and_then(|json| serde_json::from_str(json).ok()),
        }
    }
}

//! The bodies of the writes, and the instructions that they stand for.

use std::time::Duration;

use banking::{Id, Owner, Text};
use chassis::Problem;
use money::{Number, Numeral};
use serde::{Deserialize, Deserializer, de::Error};
use utoipa::{
    ToSchema,
    openapi::schema::{AnyOfBuilder, ObjectBuilder, Schema, Type},
};

use super::metadata::Metadata;
use crate::ledger::model::{Expected, Instruction, Kind, Name, Notes, Reference};

const USUAL_HOLD: Duration = Duration::from_hours(7 * 24);
const LONGEST_HOLD: Duration = Duration::from_hours(366 * 24);

/// Declares a body with the fields that every write has. serde's `flatten` would do that too, but
/// it lets unknown fields through and turns amounts into floats.
macro_rules! write_request {
    ($(#[$doc:meta])* struct $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Deserialize, ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub(super) struct $name {
            transaction_id: Id,
            $($fields)*
            /// The currency that the client expects the amount or the account to be in.
            #[schema(pattern = "^[A-Za-z]{3}$", example = "INR")]
            currency: Option<String>,
            /// The rate that the client expects.
            #[schema(value_type = Option<f64>, example = 10.345)]
            cross_rate: Option<Numeral>,
            metadata: Option<Metadata>,
        }

        impl $name {
            /// An instruction with the fields that every write has.
            fn instruction(&mut self, kind: Kind) -> Result<Instruction, Problem> {
                let metadata = self.metadata.take().and_then(|metadata| metadata.0);
                Ok(Instruction {
                    notes: Notes { metadata, ..Notes::default() },
                    expected: expected(self.currency.as_deref(), self.cross_rate)?,
                    ..Instruction::new(kind, self.transaction_id.as_str().into())
                })
            }
        }
    };
}

write_request! {
    struct TransferRequest {
        account_from: Id,
        account_to: Id,
        #[schema(schema_with = amount_schema)]
        amount: Numeral,
        beneficiary_name: Option<Text>,
        mode_of_transfer: Option<Text>,
    }
}

write_request! {
    /// Money that enters or leaves the bank.
    struct CashRequest {
        account: Id,
        #[schema(schema_with = amount_schema)]
        amount: Numeral,
    }
}

write_request! {
    struct HoldRequest {
        account_from: Id,
        account_to: Id,
        #[schema(schema_with = amount_schema)]
        amount: Numeral,
        /// How long it lasts: seven days unless given, and at most 366.
        #[serde(default, with = "humantime_serde")]
        #[schema(value_type = Option<String>, example = "15m")]
        expires_in: Option<Duration>,
    }
}

write_request! {
    struct CaptureRequest {
        hold_id: Id,
        made_by: Option<Maker>,
        #[serde(default, deserialize_with = "never_null")]
        #[schema(schema_with = amount_schema)]
        amount: Option<Numeral>,
    }
}

write_request! {
    struct VoidRequest {
        hold_id: Id,
        made_by: Option<Maker>,
    }
}

write_request! {
    struct RefundRequest {
        /// A transfer or a capture.
        original_id: Id,
        made_by: Option<Maker>,
        #[serde(default, deserialize_with = "never_null")]
        #[schema(schema_with = amount_schema)]
        amount: Option<Numeral>,
    }
}

write_request! {
    struct StateRequest {
        account: Id,
    }
}

/// The client that made an earlier transaction. The operator's name is empty. It is needed only
/// when several clients have used the same id.
#[derive(Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "alice")]
pub(super) struct Maker(pub Name);

impl TryFrom<String> for Maker {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let name = if name.is_empty() { name } else { Owner::try_from(name)?.into() };
        Ok(Self(name.into()))
    }
}

impl TransferRequest {
    pub(super) fn id(&self) -> &str {
        self.transaction_id.as_str()
    }

    pub(super) fn read(mut self) -> Result<Instruction, Problem> {
        let common = self.instruction(Kind::Transfer)?;
        let (beneficiary, mode) =
            (self.beneficiary_name.map(Into::into), self.mode_of_transfer.map(Into::into));
        Ok(Instruction {
            payer: Some(self.account_from.into()),
            payee: Some(self.account_to.into()),
            amount: Some(amount(self.amount)?),
            notes: Notes { beneficiary, mode, ..common.notes },
            ..common
        })
    }
}

impl CashRequest {
    pub(super) fn read(mut self, kind: Kind) -> Result<Instruction, Problem> {
        let common = self.instruction(kind)?;
        let account = Some(self.account.into());
        let (payer, payee) = if kind == Kind::Deposit { (None, account) } else { (account, None) };
        Ok(Instruction { payer, payee, amount: Some(amount(self.amount)?), ..common })
    }
}

impl HoldRequest {
    pub(super) fn read(mut self) -> Result<Instruction, Problem> {
        let (common, lifetime) =
            (self.instruction(Kind::Hold)?, self.expires_in.unwrap_or(USUAL_HOLD));
        if !(Duration::from_millis(1)..=LONGEST_HOLD).contains(&lifetime) {
            return Err(
                Problem::refused("expiresIn must be from 1ms to 366d").code("invalid_expiry")
            );
        }
        Ok(Instruction {
            payer: Some(self.account_from.into()),
            payee: Some(self.account_to.into()),
            amount: Some(amount(self.amount)?),
            lifetime: Some(lifetime.as_millis() as i64),
            ..common
        })
    }
}

impl CaptureRequest {
    pub(super) fn read(mut self) -> Result<Instruction, Problem> {
        following(self.instruction(Kind::Capture)?, self.hold_id, self.made_by, self.amount)
    }
}

impl VoidRequest {
    pub(super) fn read(mut self) -> Result<Instruction, Problem> {
        following(self.instruction(Kind::Void)?, self.hold_id, self.made_by, None)
    }
}

impl RefundRequest {
    pub(super) fn read(mut self) -> Result<Instruction, Problem> {
        following(self.instruction(Kind::Refund)?, self.original_id, self.made_by, self.amount)
    }
}

impl StateRequest {
    pub(super) fn read(mut self, kind: Kind) -> Result<Instruction, Problem> {
        let common = self.instruction(kind)?;
        Ok(Instruction { payer: Some(self.account.into()), ..common })
    }
}

fn following(
    common: Instruction,
    parent: Id,
    maker: Option<Maker>,
    part: Option<Numeral>,
) -> Result<Instruction, Problem> {
    let parent = Reference { id: parent.into(), client: maker.map(|maker| maker.0) };
    Ok(Instruction { parent: Some(parent), amount: part.map(amount).transpose()?, ..common })
}

/// A null is more often a client's unset variable than a wish to move everything.
fn never_null<'de, D: Deserializer<'de>>(amount: D) -> Result<Option<Numeral>, D::Error> {
    let why = "amount must not be null; leave it out to take all that is left";
    Option::deserialize(amount)?.map(Some).ok_or_else(|| D::Error::custom(why))
}

fn amount(numeral: Numeral) -> Result<Number, Problem> {
    numeral.exact().map_err(|why| Problem::refused(format!("amount: {why}")).code("invalid_amount"))
}

fn expected(currency: Option<&str>, rate: Option<Numeral>) -> Result<Expected, Problem> {
    let currency = currency.map(str::parse).transpose();
    let rate = rate.map(Numeral::exact).transpose();
    Ok(Expected {
        currency: currency
            .map_err(|why| Problem::refused(format!("currency: {why}")).code("unknown_currency"))?,
        rate: rate
            .map_err(|why| Problem::refused(format!("crossRate: {why}")).code("rate_mismatch"))?,
    })
}

fn amount_schema() -> Schema {
    let number = ObjectBuilder::new().schema_type(Type::Number).exclusive_minimum(Some(0));
    let text = ObjectBuilder::new().schema_type(Type::String);
    let text = text.pattern(Some(r"^[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$"));
    let either = AnyOfBuilder::new().item(number).item(text).examples([100]);
    let meaning = "An exact decimal, in the currency of the account that pays, or for a refund of \
                   the one that paid. Without it, a capture or a refund takes all that is left.";
    either.description(Some(meaning)).into()
}

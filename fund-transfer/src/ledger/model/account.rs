//! An account as account-service describes it, and as the ledger keeps it.

use money::Currency;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::{Name, Refusal};

/// Money enters and leaves the bank through these accounts, one for each currency.
pub(super) const FUNDING: &str = "funding";
/// A conversion passes through these.
pub(super) const EXCHANGE: &str = "exchange";

/// No account number can hold a colon, so no write can name a system account.
pub(super) fn system_account(role: &str, currency: Currency) -> Name {
    [role, ":", currency.code()].concat().into()
}

/// The currency of a system account such as `funding:USD`. None for any other name.
pub(crate) fn system_currency(account: &str) -> Option<Currency> {
    let (role, code) = account.split_once(':')?;
    let currency = code.parse::<Currency>().ok()?;
    ([FUNDING, EXCHANGE].contains(&role) && currency.code() == code).then_some(currency)
}

/// What never changes about an account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    pub number: Name,
    /// A number can be given out again after a restore, but an id cannot.
    pub id: Name,
    pub currency: Currency,
    pub owner: Option<Name>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, IntoStaticStr, Serialize, ToSchema,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    #[default]
    Open,
    Frozen,
    Closed,
}

/// The ledger's row for an account. Amounts are minor units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Balance {
    pub account: std::sync::Arc<Account>,
    pub state: State,
    /// 128 bits hold a system account's total whatever clients do.
    pub total: i128,
    /// The part of the total that open holds reserve.
    pub held: i64,
    /// The open holds from and to this account.
    pub open_holds: i64,
}

impl Account {
    pub(crate) fn system(number: Name, currency: Currency) -> Self {
        Self { number, id: Name::default(), currency, owner: None }
    }

    pub(crate) fn is_system(&self) -> bool {
        self.id.is_empty()
    }
}

impl Balance {
    pub(crate) fn empty(account: std::sync::Arc<Account>) -> Self {
        Self { account, state: State::Open, total: 0, held: 0, open_holds: 0 }
    }

    pub(crate) fn available(&self) -> i128 {
        self.total - i128::from(self.held)
    }

    /// Refuses a balance that was kept for another account than the one that has its number now.
    pub(crate) fn require_account(&self, account: &Account) -> Result<(), Refusal> {
        let same = *self.account == *account;
        same.then_some(()).ok_or_else(|| Refusal::OtherAccount(account.number.clone()))
    }

    pub(crate) fn require_open(&self) -> Result<(), Refusal> {
        match self.state {
            State::Open => Ok(()),
            State::Frozen => Err(Refusal::Frozen(self.account.number.clone())),
            State::Closed => Err(Refusal::Closed(self.account.number.clone())),
        }
    }
}

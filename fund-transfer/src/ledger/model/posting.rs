//! What the ledger keeps under an id for ever, and the entries that it implies.

use std::sync::Arc;

use banking::Identity;
use money::{Currency, Money, Rate};
use serde::Serialize;
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::{
    Name, Notes, State,
    account::{EXCHANGE, FUNDING, system_account},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, Serialize, ToSchema)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Transfer,
    Deposit,
    Withdrawal,
    Hold,
    Capture,
    Void,
    Expiry,
    Refund,
    Freeze,
    Unfreeze,
    Close,
}

impl Kind {
    /// The kinds that change a balance.
    pub(crate) const MOVING: [Self; 5] =
        [Self::Transfer, Self::Deposit, Self::Withdrawal, Self::Capture, Self::Refund];

    pub(crate) fn moves_money(self) -> bool {
        Self::MOVING.contains(&self)
    }

    /// The kinds that its parent can be.
    pub(crate) fn parents(self) -> &'static [Self] {
        match self {
            Self::Capture | Self::Void | Self::Expiry => &[Self::Hold],
            Self::Refund => &[Self::Transfer, Self::Capture],
            _ => &[],
        }
    }

    pub(crate) fn ends_a_hold(self) -> bool {
        self.parents() == [Self::Hold]
    }

    /// The state that it puts an account in.
    pub(crate) fn new_state(self) -> Option<State> {
        match self {
            Self::Freeze => Some(State::Frozen),
            Self::Unfreeze => Some(State::Open),
            Self::Close => Some(State::Closed),
            _ => None,
        }
    }
}

/// What is taken from one side and given to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Price {
    pub source: Money,
    pub target: Money,
    /// A refund has the rate of its payment, which ran the other way.
    pub rate: Rate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Posting {
    /// Its place in commit order. It is negative if the payer had too little, so nothing moved.
    pub seq: i64,
    pub kind: Kind,
    pub id: Name,
    /// Who made it. The operator's name is empty.
    pub client: Name,
    /// The account that pays, or whose state changes. None for a deposit.
    pub payer: Option<Name>,
    pub payee: Option<Name>,
    pub price: Price,
    /// Unix milliseconds, as every time here is.
    pub created_at: i64,
    /// When a hold ends by itself.
    pub expires_at: Option<i64>,
    pub parent: Option<Parent>,
    pub notes: Notes,
    /// True if it comes from format 1, which did not record who made a posting.
    pub legacy: bool,
}

/// The hold or the payment that a posting follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parent {
    /// None if the posting was refused, so that it does not count against its parent.
    pub seq: Option<i64>,
    pub id: Name,
    pub client: Name,
    /// The minor units of the parent's amount that no capture or refund has taken after this one.
    pub remaining: i64,
}

/// What last followed a hold or a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LastChild {
    pub kind: Kind,
    pub remaining: i64,
}

/// A posting, and what has become of it.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub posting: Arc<Posting>,
    pub last_child: Option<LastChild>,
}

/// What a posting does to one account, in minor units. Positive is a credit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub account: Name,
    pub currency: Currency,
    pub amount: i64,
    pub held: i64,
    pub open_holds: i64,
}

/// The one row that every commit changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub posted: i64,
    pub refusals: i64,
    /// Two moments with the same version have the same ledger.
    pub version: i64,
    /// No posting is dated before this, whatever a replica's clock says.
    pub last_time: i64,
    /// No open hold expires before this.
    pub next_expiry: i64,
    /// Whether some postings come from format 1.
    pub legacy: bool,
}

impl Head {
    /// Whether `client` must also look for its ids among this ledger's postings of format 1.
    pub(crate) fn shares_legacy_ids(self, client: &Identity) -> bool {
        self.legacy && client.shares_legacy_ids()
    }
}

/// The accounts that money passes through at `price`: the two ends, and then the two exchange
/// accounts if it is converted.
pub(crate) fn accounts_of(
    payer: Option<&Name>,
    payee: Option<&Name>,
    price: Price,
) -> impl Iterator<Item = Name> + use<> {
    let (from, to) = (price.source.currency, price.target.currency);
    let end =
        |account: Option<&Name>| account.map_or_else(|| system_account(FUNDING, from), Name::clone);
    let exchange = (from != to).then(|| [from, to].map(|it| system_account(EXCHANGE, it)));
    [end(payer), end(payee)].into_iter().chain(exchange.into_iter().flatten())
}

impl Posting {
    pub(crate) fn is_refused(&self) -> bool {
        self.seq < 0
    }

    /// The amount that the client named, which for a refund is what the first payer gets back.
    pub(crate) fn asked_amount(&self) -> Money {
        if self.kind == Kind::Refund { self.price.target } else { self.price.source }
    }

    /// The accounts that it, or a posting that follows it, can change.
    pub(crate) fn accounts(&self) -> impl Iterator<Item = Name> + use<> {
        accounts_of(self.payer.as_ref(), self.payee.as_ref(), self.price)
    }

    /// The double entry, with the payer's side first. In each currency the amounts sum to zero.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let Price { source, target, .. } = self.price;
        let released = self.parent.as_ref().map_or(0, |parent| parent.remaining);
        let (held, open_holds) = match self.kind {
            Kind::Hold => (source.minor, 1),
            Kind::Capture => (-source.minor - released, -1),
            Kind::Void | Kind::Expiry => (-source.minor, -1),
            _ => (0, 0),
        };
        let (taken, given, sides) = match self.kind {
            kind if kind.moves_money() => (source.minor, target.minor, 4),
            kind if kind.new_state().is_some() => (0, 0, 1),
            _ => (0, 0, 2),
        };
        let changes = [
            (source.currency, -taken, held, open_holds),
            (target.currency, given, 0, open_holds),
            (source.currency, taken, 0, 0),
            (target.currency, -given, 0, 0),
        ];
        let entry = |(account, (currency, amount, held, open_holds))| Entry {
            account,
            currency,
            amount,
            held,
            open_holds,
        };
        self.accounts().zip(changes).take(sides).map(entry)
    }
}

//! What a client asks for, what that comes to in money, and the entries that record it.

use std::{borrow::Cow, sync::Arc};

use money::{AmountError, Currency, Money, Number, Rate};

/// A request as the client gave it. Two are the same request exactly when they are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub id: String,
    /// None for a deposit.
    pub payer: Option<String>,
    /// None for a withdrawal.
    pub payee: Option<String>,
    pub amount: Number,
    pub beneficiary: Option<String>,
    pub mode: Option<String>,
}

/// What an instruction takes from one side and gives to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price {
    pub source: Money,
    pub target: Money,
    pub rate: Rate,
}

impl Price {
    pub fn new(source: Money, rate: Rate, to: Currency) -> Result<Self, AmountError> {
        Ok(Self { source, target: source.convert(rate, to)?, rate })
    }
}

/// An instruction with its price: all that the ledger needs to decide on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Posting {
    pub instruction: Arc<Instruction>,
    pub price: Price,
}

/// One side of a posting. Positive is a credit.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry<'a> {
    pub account: Cow<'a, str>,
    pub money: Money,
}

/// No account number can hold this character, so no client can name a system account.
const SYSTEM_MARK: char = ':';

pub(super) fn is_system_account(account: &str) -> bool {
    account.contains(SYSTEM_MARK)
}

impl Posting {
    /// The double entry. In each currency these sum to zero.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let Price { source, target, .. } = self.price;
        let negated = |money: Money| Money { minor: -money.minor, ..money };
        let system = |role: &str, money: Money| Entry {
            account: format!("{role}{SYSTEM_MARK}{}", money.currency).into(),
            money,
        };
        let Instruction { payer, payee, .. } = &*self.instruction;
        let ends =
            [(payer, negated(source)), (payee, target)].map(|(account, money)| match account {
                Some(account) => Entry { account: account.into(), money },
                None => system("funding", money),
            });
        let exchange = (source.currency != target.currency)
            .then(|| [system("exchange", source), system("exchange", negated(target))]);
        ends.into_iter().chain(exchange.into_iter().flatten())
    }

    /// The customers whose balances this posting would change.
    pub(super) fn customers(&self) -> impl Iterator<Item = &str> {
        self.instruction.payer.iter().chain(&self.instruction.payee).map(String::as_str)
    }
}

/// What the ledger keeps under an id, for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub posting: Posting,
    /// Unix milliseconds.
    pub created_at: i64,
    /// True if the payer had too little money, so that nothing moved.
    pub refused: bool,
}

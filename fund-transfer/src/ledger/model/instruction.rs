//! A write as its client gave it.

use money::{Currency, Number, Rate};

use super::{Kind, Name, Posting, Refusal};

#[derive(Debug)]
pub(crate) struct Instruction {
    pub kind: Kind,
    pub id: Name,
    /// The account that pays, or whose state is to change.
    pub payer: Option<Name>,
    pub payee: Option<Name>,
    /// A capture or a refund without one takes all that is left.
    pub amount: Option<Number>,
    /// How many milliseconds a hold lasts.
    pub lifetime: Option<i64>,
    /// The hold or the payment that this follows.
    pub parent: Option<Reference>,
    pub notes: Notes,
    pub expected: Expected,
}

/// Names an earlier transaction.
#[derive(Debug)]
pub(crate) struct Reference {
    pub id: Name,
    /// Who made it, for an id that several clients have used.
    pub client: Option<Name>,
}

/// Text that is stored and shown, and never acted on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notes {
    pub beneficiary: Option<String>,
    pub mode: Option<String>,
    /// A JSON object with sorted keys, so that equal maps are equal text.
    pub metadata: Option<String>,
}

/// What the client believes. A write that would differ from it is refused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Expected {
    pub currency: Option<Currency>,
    pub rate: Option<Number>,
}

impl Expected {
    pub(crate) fn require_currency(self, actual: Currency) -> Result<(), Refusal> {
        match self.currency {
            Some(expected) if expected != actual => {
                Err(Refusal::OtherCurrency { expected, actual })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn require_rate(self, actual: Rate) -> Result<(), Refusal> {
        match self.rate {
            Some(expected) if expected != actual.number() => {
                Err(Refusal::OtherRate { expected, actual })
            }
            _ => Ok(()),
        }
    }
}

impl Instruction {
    pub(crate) fn new(kind: Kind, id: Name) -> Self {
        let (notes, expected) = Default::default();
        let (payer, payee, amount, lifetime, parent) = Default::default();
        Self { kind, id, payer, payee, amount, lifetime, parent, notes, expected }
    }

    /// Whether this asks for what `posting` did, compared by value.
    pub(crate) fn repeats(&self, posting: &Posting) -> bool {
        let same_subject = match (&self.parent, &posting.parent) {
            (Some(named), Some(parent)) => {
                named.id == parent.id && named.client.iter().all(|client| *client == parent.client)
            }
            _ => self.payer == posting.payer && self.payee == posting.payee,
        };
        let asked = posting.asked_amount();
        let same_amount = match self.amount {
            Some(amount) => amount == asked.number(),
            None => posting.parent.iter().all(|parent| parent.remaining == 0),
        };
        self.kind == posting.kind
            && same_subject
            && same_amount
            && self.lifetime == posting.expires_at.map(|end| end - posting.created_at)
            && self.notes == posting.notes
            && self.expected.require_currency(asked.currency).is_ok()
            && self.expected.require_rate(posting.price.rate).is_ok()
    }
}

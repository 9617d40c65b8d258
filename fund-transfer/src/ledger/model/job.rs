//! What the writer is given, and what it gives back.

use std::sync::Arc;

use banking::{Identity, Write};

use super::{Account, Instruction, Name, Posting, Price, Refusal};

pub(crate) enum Job {
    /// Decides a client's orders in turn. If they are atomic, one refusal undoes them all.
    Post { client: Identity, orders: Vec<Order>, atomic: bool },
    /// Gives an account an empty balance, unless its number has one.
    Register(Arc<Account>),
    /// Only makes a commit, which expires the holds that are due and shows that writes work.
    Tick,
}

/// An instruction, with all that other services had to say about it.
pub(crate) struct Order {
    pub instruction: Arc<Instruction>,
    pub terms: Terms,
}

pub(crate) enum Terms {
    /// The instruction names its accounts.
    Priced { price: Price, payer: Option<Arc<Account>>, payee: Option<Arc<Account>> },
    /// It takes its accounts and its rate from a parent, which this client made.
    Inherited { parent_client: Name },
}

/// The stored decision for an id.
#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub posting: Arc<Posting>,
    /// True if an earlier request made the posting.
    pub replayed: bool,
}

pub(crate) type Verdict = Result<Receipt, Refusal>;

#[derive(Debug)]
pub(crate) enum Outcome<V = Verdict> {
    /// One for each order.
    Decided(Vec<V>),
    /// The order at this place in an atomic job was refused, so none of them moved money.
    Aborted(usize, V),
}

impl Receipt {
    /// The verdict for a later instruction under the id of `posting`.
    pub(crate) fn replay(posting: &Arc<Posting>, again: &Instruction) -> Verdict {
        let receipt = || Self { posting: posting.clone(), replayed: true };
        again.repeats(posting).then(receipt).ok_or(Refusal::IdReused)
    }
}

impl Job {
    pub(crate) fn orders(&self) -> &[Order] {
        match self {
            Self::Post { orders, .. } => orders,
            _ => &[],
        }
    }
}

impl Write for Job {
    fn name(&self) -> &str {
        match (self, self.orders().first()) {
            (Self::Register(account), _) => &account.number,
            (_, Some(order)) => &order.instruction.id,
            _ => "an empty commit",
        }
    }

    fn rows(&self) -> usize {
        self.orders().len().max(1)
    }
}

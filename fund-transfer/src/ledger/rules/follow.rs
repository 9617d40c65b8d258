//! What a capture, a void, an expiry or a refund takes from its parent.

use banking::Identity;
use money::{AmountError, Money};

use super::{Books, decide::balance};
use crate::ledger::model::{Instruction, Kind, Name, Notes, Parent, Posting, Price, Refusal};

pub(super) struct Child {
    pub payer: Option<Name>,
    pub payee: Option<Name>,
    pub price: Price,
    pub parent: Parent,
}

pub(super) fn child(
    books: &Books,
    client: &Identity,
    instruction: &Instruction,
    parent_client: &Name,
) -> Result<Child, Refusal> {
    let parent = find_parent(books, client, instruction, parent_client)?;
    let Price { source, target, rate } = parent.price;
    instruction.expected.require_currency(source.currency)?;
    instruction.expected.require_rate(rate)?;
    let left = match books.last_child(parent) {
        Some(child) if parent.kind == Kind::Hold => {
            return Err(Refusal::HoldEnded(parent.id.clone(), child.kind));
        }
        Some(child) => Money { minor: child.remaining, ..source },
        None => source,
    };
    let amount = instruction.amount.map_or(Ok(left), |it| Money::payment(it, source.currency))?;
    if amount.minor > left.minor || left.minor == 0 {
        let over = if parent.kind == Kind::Hold { Refusal::OverHold } else { Refusal::OverPayment };
        return Err(over(parent.id.clone(), left.number()));
    }
    let remaining = left.minor - amount.minor;
    let (payer, payee) = (parent.payer.clone(), parent.payee.clone());
    let link = link_to(parent, remaining);
    if instruction.kind != Kind::Refund {
        let price = Price { source: amount, target: amount.convert(rate, target.currency)?, rate };
        return Ok(Child { payer, payee, price, parent: link });
    }
    let returned = worth(parent.price, left.minor)? - worth(parent.price, remaining)?;
    let price = Price { source: Money { minor: returned, ..target }, target: amount, rate };
    Ok(Child { payer: payee, payee: payer, price, parent: link })
}

/// What the payee keeps while `paid` of a payment stands: what that much would have converted to.
/// A refund takes the difference, so rounding cannot add up over many of them.
fn worth(price: Price, paid: i64) -> Result<i64, AmountError> {
    // Format 1 sometimes rounded up, and a whole refund takes back all that was given.
    if paid == price.source.minor {
        return Ok(price.target.minor);
    }
    match (Money { minor: paid, ..price.source }).convert(price.rate, price.target.currency) {
        Err(AmountError::ConvertsToZero(_)) => Ok(0),
        converted => Ok(converted?.minor),
    }
}

fn find_parent<'a>(
    books: &'a Books,
    client: &Identity,
    instruction: &Instruction,
    parent_client: &Name,
) -> Result<&'a Posting, Refusal> {
    let id = instruction.parent.as_ref().map(|named| named.id.clone()).unwrap_or_default();
    let unknown = || match instruction.kind {
        Kind::Refund => Refusal::UnknownPayment(id.clone()),
        _ => Refusal::UnknownHold(id.clone()),
    };
    let fits = |it: &&Posting| !it.is_refused() && instruction.kind.parents().contains(&it.kind);
    let parent =
        books.posting(&id, parent_client).map(|it| &**it).filter(fits).ok_or_else(unknown)?;
    let may_use = |account: &Option<Name>| match account {
        Some(account) => Ok(client.may_use(balance(books, account)?.account.owner.as_deref())),
        None => Ok::<_, Refusal>(false),
    };
    if may_use(&parent.payee)? {
        Ok(parent)
    } else if may_use(&parent.payer)? {
        Err(Refusal::NotPayee(id))
    } else {
        // Anyone else must not learn that the id is in use.
        Err(unknown())
    }
}

fn link_to(parent: &Posting, remaining: i64) -> Parent {
    Parent {
        seq: Some(parent.seq),
        id: parent.id.clone(),
        client: parent.client.clone(),
        remaining,
    }
}

pub(super) fn expiry(hold: &Posting, time: i64) -> Posting {
    Posting {
        kind: Kind::Expiry,
        // No client's id can hold a colon.
        id: format!("expiry:{}", hold.seq).into(),
        client: Name::default(),
        created_at: time,
        expires_at: None,
        parent: Some(link_to(hold, 0)),
        notes: Notes::default(),
        ..hold.clone()
    }
}

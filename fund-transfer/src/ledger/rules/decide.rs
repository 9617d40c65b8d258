//! The verdict on one order.

use banking::Identity;

use super::{Books, follow};
use crate::ledger::model::{
    Balance, Instruction, Kind, Name, Order, Posting, Receipt, Refusal, State, Terms, Verdict,
};

/// The verdict on an instruction whose id is stored already.
pub(super) fn replay(
    books: &Books,
    client: &Identity,
    instruction: &Instruction,
) -> Option<Verdict> {
    let legacy = || {
        let shared = books.head.shares_legacy_ids(client).then(Name::default)?;
        books.posting(&instruction.id, &shared).filter(|posting| posting.legacy)
    };
    let first = books.posting(&instruction.id, &client.name).or_else(legacy)?;
    Some(Receipt::replay(first, instruction))
}

pub(super) fn order(books: &mut Books, client: &Identity, order: &Order) -> Verdict {
    let instruction = &*order.instruction;
    if let Some(verdict) = replay(books, client, instruction) {
        return verdict;
    }
    let (payer, payee, price, parent) = match &order.terms {
        Terms::Priced { price, payer, payee } => {
            for account in payer.iter().chain(payee) {
                balance(books, &account.number)?.require_account(account)?;
            }
            (instruction.payer.clone(), instruction.payee.clone(), *price, None)
        }
        Terms::Inherited { parent_client } => {
            let child = follow::child(books, client, instruction, parent_client)?;
            (child.payer, child.payee, child.price, Some(child.parent))
        }
    };
    let now = books.head.last_time;
    let posting = Posting {
        seq: 0,
        kind: instruction.kind,
        id: instruction.id.clone(),
        client: client.name.clone(),
        payer,
        payee,
        price,
        created_at: now,
        expires_at: instruction.lifetime.map(|lifetime| now + lifetime),
        parent,
        notes: instruction.notes.clone(),
        legacy: false,
    };
    let posting = if is_covered(books, client, &posting)? {
        books.post(posting)
    } else {
        books.refuse(posting)
    };
    Ok(Receipt { posting, replayed: false })
}

pub(super) fn balance<'a>(books: &'a Books, account: &Name) -> Result<&'a Balance, Refusal> {
    books.balance(account).ok_or_else(|| Refusal::LostBalance(account.clone()))
}

/// Whether the payer has enough money. It is an error if an account cannot take part at all.
fn is_covered(books: &Books, client: &Identity, posting: &Posting) -> Result<bool, Refusal> {
    let find = |account: &Option<Name>| account.as_ref().map(|it| balance(books, it)).transpose();
    let (payer, payee) = (find(&posting.payer)?, find(&posting.payee)?);
    for balance in payer.into_iter().chain(payee) {
        require_state(balance, client, posting.kind)?;
    }
    // A capture spends what its hold has reserved already.
    let spends =
        matches!(posting.kind, Kind::Transfer | Kind::Withdrawal | Kind::Hold | Kind::Refund);
    if spends && payer.is_some_and(|payer| payer.available() < posting.price.source.minor.into()) {
        return Ok(false);
    }
    let room = i128::from(i64::MAX - posting.price.target.minor);
    match payee.filter(|payee| posting.kind.moves_money() && payee.total > room) {
        Some(payee) => Err(Refusal::Overflow(payee.account.number.clone())),
        None => Ok(true),
    }
}

fn require_state(balance: &Balance, client: &Identity, kind: Kind) -> Result<(), Refusal> {
    // A void only gives money back, and an administrator decides what becomes of a frozen account.
    let despite_a_freeze = kind == Kind::Void || kind.new_state().is_some() && client.admin;
    if !(despite_a_freeze && balance.state == State::Frozen) {
        balance.require_open()?;
    }
    let number = || balance.account.number.clone();
    match kind {
        Kind::Close if balance.open_holds > 0 => Err(Refusal::HasHolds(number())),
        Kind::Close if balance.total != 0 => Err(Refusal::HasMoney(number())),
        _ => Ok(()),
    }
}

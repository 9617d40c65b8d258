//! The ledger's rules, as one pure function over a group of jobs.

mod books;
mod decide;
mod follow;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use banking::Identity;
pub(super) use books::{Books, Changes, EntryRow};

use super::model::{Job, Order, Outcome, Posting};

/// Expires the holds in `due`, oldest first, and then decides each job in turn. Each sees the
/// effect of those before it. Gives an outcome for each job, and what to store.
pub(super) fn settle(
    jobs: &[Job],
    due: &[Arc<Posting>],
    mut books: Books,
    now: i64,
) -> (Vec<Outcome>, Changes) {
    // Every hold that is due ends before anything else is posted, so an expiry can carry the time
    // at which the hold ran out, however late it is recorded.
    for hold in due {
        books.advance_to(hold.expires_at.unwrap_or(now));
        books.post(follow::expiry(hold, books.head.last_time));
    }
    let run = |job: &Job| {
        books.advance_to(now);
        match job {
            Job::Post { client, orders, atomic: true } => all_or_none(&mut books, client, orders),
            Job::Post { client, orders, .. } => Outcome::Decided(
                orders.iter().map(|it| decide::order(&mut books, client, it)).collect(),
            ),
            Job::Register(account) => {
                books.register(account);
                Outcome::Decided(Vec::new())
            }
            Job::Tick => Outcome::Decided(Vec::new()),
        }
    };
    (jobs.iter().map(run).collect(), books.into_changes())
}

fn all_or_none(books: &mut Books, client: &Identity, orders: &[Order]) -> Outcome {
    // A batch that was refused gets the same verdict again, even if an earlier transfer in it
    // would now be the first to fail.
    for (place, order) in orders.iter().enumerate() {
        let replay = decide::replay(books, client, &order.instruction);
        if let Some(Ok(receipt)) = replay
            && receipt.posting.is_refused()
        {
            return Outcome::Aborted(place, Ok(receipt));
        }
    }
    let savepoint = books.savepoint();
    let mut verdicts = Vec::with_capacity(orders.len());
    for (place, order) in orders.iter().enumerate() {
        let verdict = decide::order(books, client, order);
        if verdict.as_ref().is_ok_and(|receipt| !receipt.posting.is_refused()) {
            verdicts.push(verdict);
            continue;
        }
        books.roll_back(savepoint);
        // Too little money stays final for this id. Otherwise a copy of the batch that was delayed
        // could still move money after its client had been told that it did not.
        if let Some(receipt) = verdict.as_ref().ok().filter(|receipt| !receipt.replayed) {
            books.refuse(Posting::clone(&receipt.posting));
        }
        return Outcome::Aborted(place, verdict);
    }
    Outcome::Decided(verdicts)
}

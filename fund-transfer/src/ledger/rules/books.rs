//! The part of the ledger that a group touches, and the record of what the group changes.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::ledger::model::{Account, Balance, Head, LastChild, Name, Posting, Stored};

pub(in crate::ledger) struct Books {
    pub(super) head: Head,
    /// By id and client.
    postings: HashMap<(Name, Name), Arc<Posting>>,
    /// By the parent's `seq`.
    last_children: HashMap<i64, LastChild>,
    balances: HashMap<Name, Balance>,
    posted: Vec<Arc<Posting>>,
    entries: Vec<EntryRow>,
    registered: Vec<Name>,
}

/// An entry as it is stored, with the account's figures after it.
#[derive(Debug)]
pub(in crate::ledger) struct EntryRow {
    pub account: Name,
    pub seq: i64,
    pub amount: i64,
    pub total: i128,
    pub held: i64,
}

/// What to store.
#[derive(Debug)]
pub(in crate::ledger) struct Changes {
    pub head: Head,
    /// The new postings, refused ones included.
    pub postings: Vec<Arc<Posting>>,
    pub entries: Vec<EntryRow>,
    pub balances: Vec<Balance>,
}

#[derive(Clone, Copy)]
pub(super) struct Savepoint {
    head: Head,
    postings: usize,
    entries: usize,
}

impl Books {
    /// `stored` and `balances` must hold every row that exists for the ids and the accounts that
    /// the jobs name, and for the accounts of their parents and of the holds that are due.
    pub(in crate::ledger) fn new(
        head: Head,
        stored: Vec<Stored>,
        balances: HashMap<Name, Balance>,
    ) -> Self {
        let last_children =
            stored.iter().filter_map(|it| Some((it.posting.seq, it.last_child?))).collect();
        let postings = stored.into_iter().map(|it| (key(&it.posting), it.posting)).collect();
        let (posted, entries, registered) = Default::default();
        Self { head, postings, last_children, balances, posted, entries, registered }
    }

    pub(super) fn posting(&self, id: &Name, client: &Name) -> Option<&Arc<Posting>> {
        self.postings.get(&(id.clone(), client.clone()))
    }

    pub(super) fn last_child(&self, parent: &Posting) -> Option<LastChild> {
        self.last_children.get(&parent.seq).copied()
    }

    pub(super) fn balance(&self, account: &str) -> Option<&Balance> {
        self.balances.get(account)
    }

    pub(super) fn advance_to(&mut self, time: i64) {
        self.head.last_time = self.head.last_time.max(time);
    }

    pub(super) fn register(&mut self, account: &Arc<Account>) {
        if !self.balances.contains_key(&account.number) {
            self.balances.insert(account.number.clone(), Balance::empty(account.clone()));
            self.registered.push(account.number.clone());
        }
    }

    /// Applies a posting that the rules have accepted.
    pub(super) fn post(&mut self, posting: Posting) -> Arc<Posting> {
        self.head.posted += 1;
        let seq = self.head.posted;
        for entry in posting.entries() {
            // Only a system account can be new here, since a customer's has been registered.
            let new = || Account::system(entry.account.clone(), entry.currency).into();
            let balance = self.balances.entry(entry.account.clone());
            let balance = balance.or_insert_with(|| Balance::empty(new()));
            balance.total += i128::from(entry.amount);
            balance.held += entry.held;
            balance.open_holds += entry.open_holds;
            balance.state = posting.kind.new_state().unwrap_or(balance.state);
            let Balance { total, held, .. } = *balance;
            self.entries.push(EntryRow {
                account: entry.account,
                seq,
                amount: entry.amount,
                total,
                held,
            });
        }
        if let Some(parent) = &posting.parent {
            let child = LastChild { kind: posting.kind, remaining: parent.remaining };
            self.last_children.extend(parent.seq.map(|seq| (seq, child)));
        }
        self.head.next_expiry = self.head.next_expiry.min(posting.expires_at.unwrap_or(i64::MAX));
        self.keep(Posting { seq, ..posting })
    }

    /// Records that the payer had too little money, so that the id is refused for ever.
    pub(super) fn refuse(&mut self, mut posting: Posting) -> Arc<Posting> {
        self.head.refusals += 1;
        posting.parent.iter_mut().for_each(|parent| parent.seq = None);
        self.keep(Posting { seq: -self.head.refusals, ..posting })
    }

    fn keep(&mut self, posting: Posting) -> Arc<Posting> {
        let posting = Arc::new(posting);
        self.postings.insert(key(&posting), posting.clone());
        self.posted.push(posting.clone());
        posting
    }

    pub(super) fn savepoint(&self) -> Savepoint {
        Savepoint { head: self.head, postings: self.posted.len(), entries: self.entries.len() }
    }

    /// Undoes the transfers since `savepoint`. No other kind of posting can be in a batch.
    pub(super) fn roll_back(&mut self, savepoint: Savepoint) {
        self.head = savepoint.head;
        for posting in self.posted.drain(savepoint.postings..) {
            self.postings.remove(&key(&posting));
        }
        for entry in self.entries.drain(savepoint.entries..) {
            let undo = |balance: &mut Balance| balance.total -= i128::from(entry.amount);
            self.balances.entry(entry.account).and_modify(undo);
        }
    }

    pub(super) fn into_changes(self) -> Changes {
        let touched = self.entries.iter().map(|entry| &entry.account).chain(&self.registered);
        let touched: HashSet<_> = touched.collect();
        let balances = touched.into_iter().map(|account| self.balances[account].clone()).collect();
        Changes { head: self.head, postings: self.posted, entries: self.entries, balances }
    }
}

fn key(posting: &Posting) -> (Name, Name) {
    (posting.id.clone(), posting.client.clone())
}

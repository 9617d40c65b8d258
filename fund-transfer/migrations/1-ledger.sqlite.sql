-- How many requests have been posted and refused. Every commit changes this one row first, so it
-- is the lock on which replicas take turns, and the version of the whole ledger.
CREATE TABLE ledger_head (posted INTEGER NOT NULL, refused INTEGER NOT NULL) STRICT;
INSERT INTO ledger_head VALUES (0, 0);

-- One row per id. Postings count up from 1 in commit order. Requests refused for too little money
-- count down from -1, and have no entries. A deposit has no payer and a withdrawal no payee.
-- Amounts are minor units; created_at is Unix milliseconds.
CREATE TABLE postings (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    payer TEXT,
    payee TEXT,
    source_amount INTEGER NOT NULL CHECK (source_amount > 0),
    source_currency TEXT NOT NULL,
    target_amount INTEGER NOT NULL CHECK (target_amount > 0),
    target_currency TEXT NOT NULL,
    rate TEXT NOT NULL,
    beneficiary TEXT,
    mode TEXT,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE entries (
    account TEXT NOT NULL,
    seq INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    currency TEXT NOT NULL,
    PRIMARY KEY (account, seq)
) STRICT, WITHOUT ROWID;

-- Customers only. A system account's balance is the sum of its entries and is never stored.
CREATE TABLE balances (
    account TEXT PRIMARY KEY,
    balance INTEGER NOT NULL CHECK (balance >= 0),
    currency TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER postings_never_change BEFORE UPDATE ON postings
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER postings_stay BEFORE DELETE ON postings
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_stay BEFORE DELETE ON entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;

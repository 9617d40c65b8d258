-- Format 2 adds owners, holds, refunds, account states, running balances and an index by time.
-- SQLite cannot drop a constraint, so each table is copied.

-- version is random and changes with every commit. No posting is dated before last_time, and no
-- open hold expires before next_expiry. legacy is 1 if some postings come from format 1. The new
-- name of refusals makes a replica of format 1 fail, where it would otherwise spend held money.
ALTER TABLE ledger_head RENAME COLUMN refused TO refusals;
ALTER TABLE ledger_head ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ledger_head ADD COLUMN last_time INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ledger_head ADD COLUMN next_expiry INTEGER NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE ledger_head ADD COLUMN legacy INTEGER NOT NULL DEFAULT 0;

-- One row for each id of each client; the operator's name is empty. Postings count up from 1 in
-- commit order, and requests refused for too little money count down from -1. A capture, a void,
-- an expiry or a refund has a parent, and remaining is what it leaves of the parent's amount.
CREATE TABLE new_postings (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    client TEXT NOT NULL,
    kind TEXT NOT NULL,
    payer TEXT,
    payee TEXT,
    source_amount INTEGER NOT NULL CHECK (source_amount >= 0),
    source_currency TEXT NOT NULL,
    target_amount INTEGER NOT NULL CHECK (target_amount >= 0),
    target_currency TEXT NOT NULL,
    rate TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    legacy INTEGER NOT NULL DEFAULT 0,
    beneficiary TEXT,
    mode TEXT,
    metadata TEXT,
    expires_at INTEGER,
    parent INTEGER,
    parent_id TEXT,
    parent_client TEXT,
    remaining INTEGER CHECK (remaining >= 0)
) STRICT;
INSERT INTO new_postings (
    seq, id, client, kind, payer, payee, source_amount, source_currency, target_amount,
    target_currency, rate, created_at, legacy, beneficiary, mode
)
SELECT seq, id, '',
    CASE WHEN payer IS NULL THEN 'deposit' WHEN payee IS NULL THEN 'withdrawal' ELSE 'transfer' END,
    payer, payee, source_amount, source_currency, target_amount, target_currency, rate, created_at,
    1, beneficiary, mode
FROM postings;
DROP TABLE postings;
ALTER TABLE new_postings RENAME TO postings;
CREATE UNIQUE INDEX postings_by_id ON postings (id, client);
CREATE UNIQUE INDEX postings_by_parent ON postings (parent, remaining) WHERE parent IS NOT NULL;

-- The whole balance is carry * 10^9 + balance. Only a system account, whose name has a colon, can
-- have a carry, so that it never overflows. open_holds counts holds both from and to the account.
CREATE TABLE new_balances (
    account TEXT PRIMARY KEY,
    currency TEXT NOT NULL,
    account_id TEXT NOT NULL,
    owner TEXT,
    state TEXT NOT NULL DEFAULT 'open',
    balance INTEGER NOT NULL,
    carry INTEGER NOT NULL DEFAULT 0,
    held INTEGER NOT NULL DEFAULT 0,
    open_holds INTEGER NOT NULL DEFAULT 0,
    CHECK (held BETWEEN 0 AND balance OR account LIKE '%:%')
) STRICT, WITHOUT ROWID;
INSERT INTO new_balances (account, currency, account_id, balance)
SELECT account, currency, 'format-1', balance FROM balances;
INSERT INTO new_balances (account, currency, account_id, balance, carry)
SELECT account, min(currency), '', sum(amount % 1000000000), sum(amount / 1000000000)
FROM entries WHERE account LIKE '%:%' GROUP BY account;
DROP TABLE balances;
ALTER TABLE new_balances RENAME TO balances;

-- One row for each account that a posting concerns, with its balance and its held money afterwards.
-- The amount is 0 where no money moved, as in a hold or a freeze.
CREATE TABLE new_entries (
    account TEXT NOT NULL,
    seq INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    balance INTEGER NOT NULL,
    carry INTEGER NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (account, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO new_entries
SELECT account, seq, amount,
    sum(CASE WHEN account LIKE '%:%' THEN amount % 1000000000 ELSE amount END) OVER so_far,
    sum(CASE WHEN account LIKE '%:%' THEN amount / 1000000000 ELSE 0 END) OVER so_far,
    0
FROM entries WINDOW so_far AS (PARTITION BY account ORDER BY seq ROWS UNBOUNDED PRECEDING);
DROP TABLE entries;
ALTER TABLE new_entries RENAME TO entries;

-- The holds that have not been captured, voided or recorded as expired.
CREATE TABLE holds (
    seq INTEGER PRIMARY KEY,
    account TEXT NOT NULL,
    amount INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX holds_by_expiry ON holds (expires_at, seq);

-- The first posting of each millisecond. Format 1 let a replica's clock run behind another's; such
-- a posting counts as made at the latest time before it.
CREATE TABLE posting_times (created_at INTEGER PRIMARY KEY, first_seq INTEGER NOT NULL) STRICT;
INSERT INTO posting_times
SELECT created_at, seq FROM (
    SELECT created_at, seq,
        max(created_at) OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS latest
    FROM postings WHERE seq > 0
) WHERE latest IS NULL OR created_at > latest;

UPDATE ledger_head SET
    last_time = coalesce((SELECT max(created_at) FROM posting_times), 0),
    legacy = posted + refusals > 0;

CREATE TRIGGER postings_never_change BEFORE UPDATE ON postings
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER postings_stay BEFORE DELETE ON postings
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_stay BEFORE DELETE ON entries
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;

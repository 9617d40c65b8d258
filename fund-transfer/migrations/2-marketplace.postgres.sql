-- The tables are described in the SQLite twin of this file.
ALTER TABLE ledger_head RENAME COLUMN refused TO refusals;
ALTER TABLE ledger_head
    ADD COLUMN version BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN last_time BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN next_expiry BIGINT NOT NULL DEFAULT 9223372036854775807,
    ADD COLUMN legacy BIGINT NOT NULL DEFAULT 0;

ALTER TABLE postings
    DROP CONSTRAINT postings_id_key,
    DROP CONSTRAINT postings_source_amount_check,
    DROP CONSTRAINT postings_target_amount_check,
    ADD COLUMN client TEXT COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN kind TEXT,
    ADD COLUMN legacy BIGINT NOT NULL DEFAULT 1,
    ADD COLUMN metadata TEXT,
    ADD COLUMN expires_at BIGINT,
    ADD COLUMN parent BIGINT,
    ADD COLUMN parent_id TEXT,
    ADD COLUMN parent_client TEXT,
    ADD COLUMN remaining BIGINT;
-- Unlike an UPDATE, a change of type leaves no dead rows and does not meet the trigger.
ALTER TABLE postings
    ALTER COLUMN kind TYPE TEXT USING
        CASE WHEN payer IS NULL THEN 'deposit' WHEN payee IS NULL THEN 'withdrawal' ELSE 'transfer' END,
    ALTER COLUMN kind SET NOT NULL,
    ALTER COLUMN client DROP DEFAULT,
    ALTER COLUMN legacy SET DEFAULT 0,
    ADD CONSTRAINT postings_amounts CHECK (source_amount >= 0 AND target_amount >= 0 AND remaining >= 0);
CREATE UNIQUE INDEX postings_by_id ON postings (id, client);
CREATE UNIQUE INDEX postings_by_parent ON postings (parent, remaining) WHERE parent IS NOT NULL;

ALTER TABLE balances
    DROP CONSTRAINT balances_balance_check,
    ADD COLUMN account_id TEXT NOT NULL DEFAULT 'format-1',
    ADD COLUMN owner TEXT,
    ADD COLUMN state TEXT NOT NULL DEFAULT 'open',
    ADD COLUMN carry BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN held BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN open_holds BIGINT NOT NULL DEFAULT 0,
    ADD CONSTRAINT balances_covered CHECK (held BETWEEN 0 AND balance OR account LIKE '%:%');
ALTER TABLE balances ALTER COLUMN account_id DROP DEFAULT;
INSERT INTO balances (account, currency, account_id, balance, carry)
SELECT account, min(currency), '', sum(amount % 1000000000), sum(amount / 1000000000)
FROM entries WHERE account LIKE '%:%' GROUP BY account;

CREATE TABLE new_entries (
    account TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    balance BIGINT NOT NULL,
    carry BIGINT NOT NULL,
    held BIGINT NOT NULL
);
INSERT INTO new_entries
SELECT account, seq, amount,
    sum(CASE WHEN account LIKE '%:%' THEN amount % 1000000000 ELSE amount END) OVER so_far,
    sum(CASE WHEN account LIKE '%:%' THEN amount / 1000000000 ELSE 0 END) OVER so_far,
    0
FROM entries WINDOW so_far AS (PARTITION BY account ORDER BY seq ROWS UNBOUNDED PRECEDING);
DROP TABLE entries;
ALTER TABLE new_entries RENAME TO entries;
ALTER TABLE entries ADD PRIMARY KEY (account, seq);
CREATE TRIGGER entries_never_change BEFORE UPDATE OR DELETE OR TRUNCATE ON entries
EXECUTE FUNCTION refuse_ledger_change();

CREATE TABLE holds (
    seq BIGINT PRIMARY KEY,
    account TEXT COLLATE "C" NOT NULL,
    amount BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX holds_by_expiry ON holds (expires_at, seq);

CREATE TABLE posting_times (created_at BIGINT PRIMARY KEY, first_seq BIGINT NOT NULL);
INSERT INTO posting_times
SELECT created_at, seq FROM (
    SELECT created_at, seq,
        max(created_at) OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS latest
    FROM postings WHERE seq > 0
) AS dated WHERE latest IS NULL OR created_at > latest;

UPDATE ledger_head SET
    last_time = coalesce((SELECT max(created_at) FROM posting_times), 0),
    legacy = CAST(posted + refusals > 0 AS INTEGER);

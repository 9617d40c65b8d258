-- The tables are described in the SQLite twin of this file. Keys compare as bytes, which is
-- faster than a locale and survives an upgrade of the C library.
CREATE TABLE ledger_head (posted BIGINT NOT NULL, refused BIGINT NOT NULL);
INSERT INTO ledger_head VALUES (0, 0);

CREATE TABLE postings (
    seq BIGINT PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL UNIQUE,
    payer TEXT,
    payee TEXT,
    source_amount BIGINT NOT NULL CHECK (source_amount > 0),
    source_currency TEXT NOT NULL,
    target_amount BIGINT NOT NULL CHECK (target_amount > 0),
    target_currency TEXT NOT NULL,
    rate TEXT NOT NULL,
    beneficiary TEXT,
    mode TEXT,
    created_at BIGINT NOT NULL
);

CREATE TABLE entries (
    account TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    amount BIGINT NOT NULL,
    currency TEXT NOT NULL,
    PRIMARY KEY (account, seq)
);

-- Spare room lets an update stay on its page and leave the index alone.
CREATE TABLE balances (
    account TEXT COLLATE "C" PRIMARY KEY,
    balance BIGINT NOT NULL CHECK (balance >= 0),
    currency TEXT NOT NULL
) WITH (fillfactor = 50);

CREATE FUNCTION refuse_ledger_change() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE 'the ledger is append-only'; END $$;
CREATE TRIGGER postings_never_change BEFORE UPDATE OR DELETE OR TRUNCATE ON postings
EXECUTE FUNCTION refuse_ledger_change();
CREATE TRIGGER entries_never_change BEFORE UPDATE OR DELETE OR TRUNCATE ON entries
EXECUTE FUNCTION refuse_ledger_change();

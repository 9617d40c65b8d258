-- A number can be given out again after a restore; an id cannot. The ledger's migration gives its
-- balances the same id as the accounts that exist already.
ALTER TABLE accounts ADD COLUMN id TEXT NOT NULL DEFAULT 'format-1';
ALTER TABLE accounts ADD COLUMN owner TEXT;
-- 1 once the ledger has a row for the account, so that a ledger that lacks it is known to be wrong.
ALTER TABLE accounts ADD COLUMN in_ledger INTEGER NOT NULL DEFAULT 0;
CREATE INDEX accounts_by_owner ON accounts (owner, number) WHERE owner IS NOT NULL;

-- This makes a replica of format 1 fail, where it would otherwise ignore owners and ids.
ALTER TABLE accounts RENAME COLUMN type TO account_type;

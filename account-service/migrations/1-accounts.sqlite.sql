CREATE TABLE accounts (
    number TEXT PRIMARY KEY,
    type TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    currency TEXT NOT NULL
) STRICT, WITHOUT ROWID;

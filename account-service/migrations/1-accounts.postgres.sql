-- Numbers compare as bytes, so that pages come in the same order as on SQLite.
CREATE TABLE accounts (
    number TEXT COLLATE "C" PRIMARY KEY,
    type TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    currency TEXT NOT NULL
);

//! Balances and transfers on a double-entry ledger.

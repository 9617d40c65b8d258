#![allow(clippy::unwrap_used)]

/// Makes each claim, a function of a fresh [`bank::Bank`], a test on SQLite and one on PostgreSQL.
macro_rules! on_both_databases {
    ($($claim:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $claim() { super::$claim(crate::bank::Bank::on_sqlite()) })*
        }
        mod postgres {
            $(
                #[test]
                #[ignore = "needs postgresql"]
                fn $claim() { super::$claim(crate::bank::Bank::on_postgres()) }
            )*
        }
    };
}

mod audit;
mod bank;
mod batches;
mod client;
mod crashes;
mod events;
mod holds;
mod migration;
mod model;
mod outages;
mod owners;
mod races;
mod refunds;
mod restores;
mod statements;
mod states;
mod transfers;
mod upstreams;

#![allow(clippy::unwrap_used)]

/// Makes each claim, a function of a fresh database, a test on each of the three.
macro_rules! on_every_backend {
    ($($claim:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $claim() { super::$claim(crate::rig::Db::sqlite()) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs postgresql"] fn $claim() { super::$claim(crate::rig::Db::postgres()) })*
        }
        mod clickhouse {
            $(#[test] #[ignore = "needs clickhouse-server"] fn $claim() { super::$claim(crate::rig::Db::clickhouse()) })*
        }
    };
}

mod attempts;
mod backends;
mod bench;
mod continuous;
mod failures;
mod files;
mod identity;
mod library;
mod recovery;
mod reports;
mod rig;
mod scenarios;
mod shared;
mod types;

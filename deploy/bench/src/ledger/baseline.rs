//! The usual design: one PostgreSQL transaction per transfer, driven by pgbench with no HTTP.

use testkit::Postgres;

const SCHEMA: &str = include_str!("ledger-schema.sql");
const TRANSFER: &str = include_str!("ledger-transfer.sql");

pub(super) struct Baseline(Postgres);

impl Baseline {
    pub(super) fn start() -> Self {
        let server = Postgres::start();
        server.query(SCHEMA);
        Self(server)
    }

    /// Transfers a second. With `one_payer`, every transfer touches account 0.
    pub(super) fn rate(&self, clients: u32, one_payer: bool, seconds: u32) -> f64 {
        let folder = testkit::tempdir().expect("a folder for the script");
        let script = folder.path().join("transfer.sql");
        let payers = if one_payer { "random(0, 0)" } else { "random(0, 49)" };
        std::fs::write(&script, TRANSFER.replace("random(0, 49)", payers)).expect("the script");
        let mut pgbench = Postgres::program("pgbench");
        pgbench.args(["-n", "-M", "prepared", &format!("-c{clients}"), &format!("-T{seconds}")]);
        let output = pgbench.arg("-f").arg(script).arg(self.0.url()).output().expect("pgbench");
        let printed = String::from_utf8_lossy(&output.stdout);
        let rate = printed.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        rate.and_then(|rate| rate.parse().ok()).unwrap_or_else(|| panic!("pgbench: {output:?}"))
    }
}

//! What fund-transfer and account-service agree on. The gateway serves none of these paths.

use std::time::Duration;

/// The `accountId` of every account that was opened before accounts had one. Both databases'
/// migrations give it, so they agree without asking each other.
pub const FORMAT_1_ACCOUNT_ID: &str = "format-1";

/// Takes a list of accounts that the ledger has a row for.
pub const MARK_IN_LEDGER: &str = "/internal/markInLedger";
/// The most accounts in one such list.
pub const MOST_MARKED: usize = 250;

/// Gives a name that no other run of account-service has.
pub const INSTANCE: &str = "/internal/instance";
/// How long fund-transfer waits for that name, and then how long it relies on the response.
pub const INSTANCE_LEASE: Duration = Duration::from_millis(100);
/// How soon after account-service starts every fund-transfer has forgotten the accounts that it
/// remembered. The database may have been restored, so no number is given out before then.
pub const RESTART_NOTICED: Duration = INSTANCE_LEASE.saturating_mul(2);

//! The ledger before the drill, and whether it agrees with the clients afterwards.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use testkit::{at_once, wait_until};

use super::faults::World;
use super::requests::{DrillRequest, Route};
use super::traffic::Outcome;
use super::writes::{HELD_CENTS, LEDGER, REFUNDED, SPARE_ACCOUNT, Write, cents, opening, payment};
use crate::report::{Goal, Report};
use crate::rig::built;

/// What the launcher puts in each demo account.
const OPENING_CENTS: i64 = 100_000_000;
const CLIENTS: usize = 32;

/// Makes what the first `requests` requests will need.
pub(super) fn prepare(world: &World, seed: u64, requests: i64) {
    let (accounts, ledger) = (world.stack.http(5051), world.stack.http(5052));
    let post = |(path, body): (String, _)| {
        if path.starts_with(LEDGER) { &ledger } else { &accounts }.post(&path, body).ok();
    };
    post(opening(SPARE_ACCOUNT));
    post((
        format!("{LEDGER}/newFundTransferRequest"),
        payment(REFUNDED.0, "1003", "1001", REFUNDED.1),
    ));
    at_once(CLIENTS, |client| {
        let share = (1 + client as i64..=requests).step_by(CLIENTS);
        share.filter_map(|number| DrillRequest::new(seed, number).prerequisite()).for_each(post);
    });
}

/// Sends each unacknowledged id again. An acknowledged one is not, so losing it would show.
pub(super) fn check(report: &mut Report, world: &World, outcomes: &[Outcome]) {
    let gateway = world.stack.http(8080);
    let mut tally = BTreeMap::from(
        [("1001", REFUNDED.1), ("1002", 0), ("1003", -REFUNDED.1)]
            .map(|(account, paid)| (account, OPENING_CENTS + paid)),
    );
    let (mut ids, mut open_holds) = (Vec::new(), 0);
    for Outcome { request, status, .. } in outcomes {
        let Route::Write(write) = request.route else { continue };
        let again = request.to_http();
        wait_until("the id is accepted", || {
            *status == 200 || request.is_right(&gateway.post(&again.target, &again.body).text())
        });
        for (payer, payee, debit, credit) in write.movements(request.random) {
            tally.entry(payer).and_modify(|balance| *balance -= debit);
            tally.entry(payee).and_modify(|balance| *balance += credit);
        }
        ids.extend(write.ids(request.number));
        open_holds -= i64::from(matches!(write, Write::Capture | Write::Void));
    }

    let (mut events, mut after) = (HashMap::<String, u32>::new(), 0);
    loop {
        let page = gateway.get(&format!("{LEDGER}/getEvents?limit=1000&after={after}")).ok();
        let page = page.as_array().expect("a list of events");
        let Some(last) = page.last() else { break };
        after = last["cursor"].as_i64().expect("a cursor");
        for id in page.iter().filter_map(|event| event["transactionId"].as_str()) {
            *events.entry(id.into()).or_default() += 1;
            // The holds that were made before the drill are the only ones that outlast it.
            open_holds += i64::from(id.starts_with('H'));
        }
    }
    let missed = ids.iter().filter(|id| events.get(*id) != Some(&1)).count();
    report.figure(
        "Writes that the feed does not show exactly once",
        missed as f64,
        "writes",
        Goal::AtMost(0.0),
    );

    // A hold that was sent again just now has yet to expire.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let is_right = |(account, tally): &(&&str, &i64)| {
        let balance = gateway.get(&format!("{LEDGER}/getBalance/{account}")).ok();
        let held = if **account == "1001" { open_holds * HELD_CENTS } else { 0 };
        [cents(&balance["balance"]), cents(&balance["held"])] == [Some(**tally), Some(held)]
    };
    let wrong = tally.iter().filter(|account| !is_right(account)).count();
    report.figure(
        "Balances or held amounts that differ from the client's tally",
        wrong as f64,
        "accounts",
        Goal::AtMost(0.0),
    );

    let mut audit = Command::new(built("fund-transfer"));
    audit.env("DATABASE_URL", world.postgres.url());
    let audit =
        audit.env("ACCOUNT_SERVICE_URL", world.stack.http(5051).url()).arg("audit").output();
    let audit = audit.expect("the audit runs");
    let said = String::from_utf8_lossy(&audit.stdout).trim().to_owned();
    report.judged("Audit", said, String::new(), ("passes".into(), audit.status.success()));
}

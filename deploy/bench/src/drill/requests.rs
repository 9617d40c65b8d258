//! The drill's requests: what each asks, what it needs, and its one right response.

use serde_json::{Value, json};
use workload::{HeaderName, Method, Request};

use super::writes::{LEDGER, Write, cents};

/// Every request says that its client waits this long.
pub(super) const DEADLINE_MS: u32 = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Route {
    Tax,
    Joke,
    Target,
    Find,
    Rate,
    Account,
    Balance,
    Overview,
    Statement,
    Events,
    Write(Write),
}

pub(super) const ROUTES: [Route; 20] = [
    Route::Tax,
    Route::Joke,
    Route::Target,
    Route::Find,
    Route::Rate,
    Route::Account,
    Route::Balance,
    Route::Overview,
    Route::Statement,
    Route::Events,
    Route::Write(Write::Transfer),
    Route::Write(Write::Conversion),
    Route::Write(Write::Batch),
    Route::Write(Write::Hold),
    Route::Write(Write::Capture),
    Route::Write(Write::Void),
    Route::Write(Write::Refund),
    Route::Write(Write::Freeze),
    Route::Write(Write::Unfreeze),
    Route::Write(Write::Close),
];

impl Route {
    /// Whether it may fail while `part` is broken. No route needs Redis or a third-party API.
    pub(super) fn needs(self, part: &str) -> bool {
        let parts: &[&str] = match self {
            Self::Tax => &["tax-service"],
            Self::Joke => &["joke-service"],
            Self::Target => &["target-finder"],
            Self::Find => &["target-router", "target-finder"],
            Self::Rate => &["bank-rates"],
            Self::Account => &["account-service", "postgres"],
            Self::Balance | Self::Statement | Self::Events => &["fund-transfer", "postgres"],
            Self::Overview => &["account-service", "fund-transfer", "postgres"],
            Self::Write(write) => write.needs(),
        };
        part == "gateway" || parts.contains(&part)
    }
}

/// Everything about a request follows from the seed and its number.
#[derive(Clone, Copy, Debug)]
pub(super) struct DrillRequest {
    pub(super) route: Route,
    pub(super) number: i64,
    pub(super) random: i64,
}

impl DrillRequest {
    pub(super) fn new(seed: u64, number: i64) -> Self {
        let random =
            fastrand::Rng::with_seed(seed.rotate_left(32) ^ number as u64).i64(1..=300_000);
        Self { route: ROUTES[number.rem_euclid(ROUTES.len() as i64) as usize], number, random }
    }

    /// The path and the body of what must be made before the drill, for this request to succeed.
    pub(super) fn prerequisite(self) -> Option<(String, Value)> {
        let Route::Write(write) = self.route else { return None };
        write.prerequisite(self.number)
    }

    pub(super) fn to_http(self) -> Request {
        let Self { number, random: amount, .. } = self;
        let search = json!({"data": [amount, -1, 7], "target": amount - 1});
        let (target, body) = match self.route {
            Route::Write(write) => write.request(number, self.random),
            Route::Statement => {
                (format!("{LEDGER}/getStatement/{}?limit=5", self.account()), Value::Null)
            }
            Route::Events => {
                (format!("{LEDGER}/getEvents?limit=1&after={}", amount % 100), Value::Null)
            }
            Route::Tax => (format!("/income-salary?year=2022&salary={amount}"), Value::Null),
            Route::Joke => ("/joke".into(), Value::Null),
            Route::Target => ("/target".into(), search),
            Route::Find => ("/find".into(), search),
            Route::Rate => (
                "/banking/rates/crossRate".into(),
                json!({"fromCurrency": "INR", "toCurrency": "USD"}),
            ),
            Route::Account => {
                (format!("/banking/account/getSpecificAccount/{}", self.account()), Value::Null)
            }
            Route::Balance => {
                (format!("/banking/fundTransfer/getBalance/{}", self.account()), Value::Null)
            }
            _ => (format!("/overview/{}", self.account()), Value::Null),
        };
        let mut request = Request::get(target);
        request.headers.push((HeaderName::from_static("x-time-left-ms"), DEADLINE_MS.to_string()));
        if !body.is_null() {
            request
                .headers
                .push((HeaderName::from_static("content-type"), "application/json".into()));
            (request.method, request.body) = (Method::POST, body.to_string());
        }
        request
    }

    pub(super) fn is_right(self, body: &str) -> bool {
        let Ok(response) = serde_json::from_str::<Value>(body) else { return false };
        let is_mine = |part: &Value| part["accountNumber"] == self.account();
        let is_joke = |part: &Value| {
            part.as_str().is_some_and(|joke| !joke.is_empty() && !joke.contains("Norris"))
        };
        match self.route {
            Route::Write(write) => write.is_right(self.number, self.random, &response),
            Route::Statement => is_mine(&response) && runs_from_its_opening(&response),
            Route::Events => response[0]["cursor"] == self.random % 100 + 1,
            Route::Tax => cents(&response["tax"]) == Some(tax_in_cents(self.random)),
            Route::Joke => is_joke(&response),
            Route::Target | Route::Find => {
                response == json!({"indexes": [1, 0], "values": [-1, self.random]})
            }
            Route::Rate => response["crossRate"] == 10.345,
            Route::Account | Route::Balance => is_mine(&response),
            _ => {
                is_mine(&response["account"])
                    && is_mine(&response["balance"])
                    && (response["joke"].is_null() || is_joke(&response["joke"]))
            }
        }
    }

    fn account(self) -> String {
        (1001 + self.random % 3).to_string()
    }
}

fn runs_from_its_opening(statement: &Value) -> bool {
    let entries = statement["entries"].as_array().filter(|entries| !entries.is_empty());
    let step = |balance: i64, entry: &Value| {
        cents(&entry["balance"]).filter(|after| Some(after - balance) == cents(&entry["change"]))
    };
    let opening = cents(&statement["openingBalance"]);
    entries
        .zip(opening)
        .is_some_and(|(entries, opening)| entries.iter().try_fold(opening, step).is_some())
}

/// For 2022, worked out here by another method: each threshold adds to the rate above it.
fn tax_in_cents(salary: i64) -> i64 {
    let rises_in_thousandths =
        [(0, 150), (50_197, 55), (100_392, 55), (155_625, 30), (221_708, 40)];
    let thousandths: i64 =
        rises_in_thousandths.iter().map(|(from, rise)| (salary - from).max(0) * rise).sum();
    (thousandths + 5) / 10
}

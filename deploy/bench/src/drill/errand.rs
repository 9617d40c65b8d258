//! The drill's requests: what each asks, what it needs, and its one right answer.

use serde_json::{Value, json};
use workload::{HeaderName, Method, Request};

/// Every request says that its caller waits this long.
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
    Transfer,
    Conversion,
}

pub(super) const ROUTES: [Route; 10] = {
    use Route::*;
    [Tax, Joke, Target, Find, Rate, Account, Balance, Overview, Transfer, Conversion]
};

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
            Self::Balance => &["fund-transfer", "postgres"],
            Self::Overview => &["account-service", "fund-transfer", "postgres"],
            Self::Transfer | Self::Conversion => &["fund-transfer", "bank-rates", "postgres"],
        };
        part == "gateway" || parts.contains(&part)
    }
}

/// Everything about a request follows from the seed and its number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Errand {
    pub(super) route: Route,
    number: i64,
    amount: i64,
}

impl Errand {
    pub(super) fn new(seed: u64, number: i64) -> Self {
        let amount =
            fastrand::Rng::with_seed(seed.rotate_left(32) ^ number as u64).i64(1..=300_000);
        Self { route: ROUTES[number.rem_euclid(ROUTES.len() as i64) as usize], number, amount }
    }

    /// The payer, the payee, and the cents that leave and arrive.
    pub(super) fn payment(self) -> Option<(&'static str, &'static str, i64, i64)> {
        let cents = self.amount % 500 + 1;
        match self.route {
            Route::Transfer if self.amount % 2 == 0 => Some(("1001", "1003", cents, cents)),
            Route::Transfer => Some(("1003", "1001", cents, cents)),
            // At 10.345, 2.00 is 20.69 with nothing to round.
            Route::Conversion => Some(("1001", "1002", 200, 2069)),
            _ => None,
        }
    }

    pub(super) fn request(self) -> Request {
        let Self { number, amount, .. } = self;
        let search = json!({"data": [amount, -1, 7], "target": amount - 1});
        let (target, body) = match (self.route, self.payment()) {
            (_, Some((from, to, cents, _))) => {
                let order = json!({"transactionId": format!("D{number}"), "accountFrom": from, "accountTo": to, "amount": cents as f64 / 100.0});
                ("/banking/fundTransfer/newFundTransferRequest".into(), order)
            }
            (Route::Tax, _) => (format!("/income-salary?year=2022&salary={amount}"), Value::Null),
            (Route::Joke, _) => ("/joke".into(), Value::Null),
            (Route::Target, _) => ("/target".into(), search),
            (Route::Find, _) => ("/find".into(), search),
            (Route::Rate, _) => (
                "/banking/rates/crossRate".into(),
                json!({"fromCurrency": "INR", "toCurrency": "USD"}),
            ),
            (Route::Account, _) => {
                (format!("/banking/account/getSpecificAccount/{}", self.account()), Value::Null)
            }
            (Route::Balance, _) => {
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
        let Ok(answer) = serde_json::from_str::<Value>(body) else { return false };
        let is_mine = |part: &Value| part["accountNumber"] == self.account();
        let is_joke = |part: &Value| {
            part.as_str().is_some_and(|joke| !joke.is_empty() && !joke.contains("Norris"))
        };
        match (self.route, self.payment()) {
            (_, Some((_, to, _, credit))) => {
                answer["transactionId"] == format!("D{}", self.number)
                    && answer["accountTo"] == to
                    && cents(&answer["amount"]) == Some(credit)
            }
            (Route::Tax, _) => cents(&answer["tax"]) == Some(tax_in_cents(self.amount)),
            (Route::Joke, _) => is_joke(&answer),
            (Route::Target | Route::Find, _) => {
                answer == json!({"indexes": [1, 0], "values": [-1, self.amount]})
            }
            (Route::Rate, _) => answer["crossRate"] == 10.345,
            (Route::Account | Route::Balance, _) => is_mine(&answer),
            _ => {
                is_mine(&answer["account"])
                    && is_mine(&answer["balance"])
                    && (answer["joke"].is_null() || is_joke(&answer["joke"]))
            }
        }
    }

    fn account(self) -> String {
        (1001 + self.amount % 3).to_string()
    }
}

pub(super) fn cents(amount: &Value) -> Option<i64> {
    Some((amount.as_f64()? * 100.0).round() as i64)
}

/// For 2022, worked out here by another method: each threshold adds to the rate above it.
fn tax_in_cents(salary: i64) -> i64 {
    let rises_in_thousandths =
        [(0, 150), (50_197, 55), (100_392, 55), (155_625, 30), (221_708, 40)];
    let thousandths: i64 =
        rises_in_thousandths.iter().map(|(from, rise)| (salary - from).max(0) * rise).sum();
    (thousandths + 5) / 10
}

//! The drill's writes to the ledger: what each needs first, what it sends, and what it must post.

use serde_json::{Value, json};

pub(super) const LEDGER: &str = "/banking/fundTransfer";
/// The account that is frozen and unfrozen. No money uses it, so the order does not matter.
pub(super) const SPARE_ACCOUNT: &str = "9001";
/// The payment of which each refund gives back a cent, and its cents.
pub(super) const REFUNDED: (&str, i64) = ("refunded", 1_000_000);
/// What each hold reserves.
pub(super) const HELD_CENTS: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Write {
    Transfer,
    Conversion,
    Batch,
    /// A hold that is left to expire.
    Hold,
    Capture,
    Void,
    Refund,
    Freeze,
    Unfreeze,
    Close,
}

/// Money that moves: the payer, the payee, and the cents that leave and arrive.
pub(super) type Movement = (&'static str, &'static str, i64, i64);

/// A path and its body.
type Post = (String, Value);

pub(super) fn payment(id: &str, from: &str, to: &str, cents: i64) -> Value {
    json!({"transactionId": id, "accountFrom": from, "accountTo": to, "amount": cents as f64 / 100.0})
}

pub(super) fn opening(number: &str) -> Post {
    let account = json!({"accountNumber": number, "accountType": "Drill", "accountName": "Drill", "address": "1 Main St"});
    ("/banking/account/createAccount".into(), account)
}

pub(super) fn cents(amount: &Value) -> Option<i64> {
    Some((amount.as_f64()? * 100.0).round() as i64)
}

impl Write {
    /// The parts that it cannot do without.
    pub(super) fn needs(self) -> &'static [&'static str] {
        match self {
            Self::Transfer | Self::Conversion | Self::Batch | Self::Hold => {
                &["fund-transfer", "postgres", "bank-rates"]
            }
            // Each closes an account that fund-transfer has never heard of.
            Self::Close => &["fund-transfer", "postgres", "account-service"],
            _ => &["fund-transfer", "postgres"],
        }
    }

    /// What must exist before the write with this number. It is made before any fault.
    pub(super) fn prerequisite(self, number: i64) -> Option<Post> {
        match self {
            Self::Capture | Self::Void => Some((
                format!("{LEDGER}/hold"),
                payment(&format!("H{number}"), "1001", "1003", HELD_CENTS),
            )),
            Self::Close => Some(opening(&format!("Z{number}"))),
            _ => None,
        }
    }

    /// The ids that it posts.
    pub(super) fn ids(self, number: i64) -> Vec<String> {
        let fee = (self == Self::Batch).then(|| format!("D{number}-fee"));
        [format!("D{number}")].into_iter().chain(fee).collect()
    }

    /// One for each id, or none if it moves no money.
    pub(super) fn movements(self, random: i64) -> Vec<Movement> {
        let cents = random % 500 + 1;
        let transfer = if random % 2 == 0 {
            ("1001", "1003", cents, cents)
        } else {
            ("1003", "1001", cents, cents)
        };
        // At 10.345, 2.00 is 20.69 with nothing to round.
        let conversion = ("1001", "1002", 200, 2069);
        match self {
            Self::Transfer => vec![transfer],
            Self::Conversion => vec![conversion],
            Self::Batch => vec![transfer, conversion],
            Self::Capture | Self::Refund => vec![("1001", "1003", 1, 1)],
            _ => Vec::new(),
        }
    }

    pub(super) fn request(self, number: i64, random: i64) -> Post {
        let (ids, hold) = (self.ids(number), format!("H{number}"));
        let payments = ids.iter().zip(self.movements(random));
        let payments: Vec<_> =
            payments.map(|(id, (from, to, cents, _))| payment(id, from, to, cents)).collect();
        let id = &ids[0];
        let (action, body) = match self {
            Self::Transfer | Self::Conversion => ("newFundTransferRequest", payments[0].clone()),
            Self::Batch => ("batch", json!({"atomic": true, "transfers": payments})),
            Self::Hold => {
                let mut hold = payment(id, "1001", "1003", HELD_CENTS);
                hold["expiresIn"] = "1s".into();
                ("hold", hold)
            }
            Self::Capture => {
                ("capture", json!({"transactionId": id, "holdId": hold, "amount": 0.01}))
            }
            Self::Void => ("void", json!({"transactionId": id, "holdId": hold})),
            Self::Refund => {
                ("refund", json!({"transactionId": id, "originalId": REFUNDED.0, "amount": 0.01}))
            }
            Self::Freeze => ("freeze", json!({"transactionId": id, "account": SPARE_ACCOUNT})),
            Self::Unfreeze => ("unfreeze", json!({"transactionId": id, "account": SPARE_ACCOUNT})),
            Self::Close => ("close", json!({"transactionId": id, "account": format!("Z{number}")})),
        };
        (format!("{LEDGER}/{action}"), body)
    }

    pub(super) fn is_right(self, number: i64, random: i64, response: &Value) -> bool {
        let postings =
            response["results"].as_array().map_or(std::slice::from_ref(response), Vec::as_slice);
        let kind = match self {
            Self::Conversion | Self::Batch => "transfer".into(),
            _ => format!("{self:?}").to_lowercase(),
        };
        let arrived = |(posting, (_, to, _, credit)): (&Value, Movement)| {
            posting["accountTo"] == to && cents(&posting["amount"]) == Some(credit)
        };
        postings.iter().map(|posting| &posting["transactionId"]).eq(&self.ids(number))
            && postings.iter().all(|posting| posting["type"] == kind)
            && postings.iter().zip(self.movements(random)).all(arrived)
    }
}

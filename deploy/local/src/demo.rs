use chassis::Env;
use client::Reply;
use serde_json::json;

use crate::error::Error;
use crate::remote;

const ACCOUNTS: [(&str, &str, &str); 3] =
    [("1001", "Demo One", "INR"), ("1002", "Demo Two", "USD"), ("1003", "Demo Three", "INR")];

/// Both requests are idempotent, so however often this runs, each account is funded once.
pub(crate) async fn open_accounts(env: &Env) -> Result<(), Error> {
    let server = |variable| remote::server(variable, env.get(variable).unwrap_or_default());
    let (accounts, transfers) = (server("ACCOUNT_SERVICE_URL")?, server("FUND_TRANSFER_URL")?);
    for (number, name, currency) in ACCOUNTS {
        let account = json!({
            "accountNumber": number,
            "accountType": "Savings",
            "accountName": name,
            "address": "1 Harbour Road",
            "currency": currency,
        });
        accounts.post("/banking/account/createAccount").json(&account).send(Reply::success).await?;
        let deposit = json!({"transactionId": format!("demo-{number}"), "account": number, "amount": 1_000_000});
        transfers.post("/banking/fundTransfer/deposit").json(&deposit).send(Reply::success).await?;
    }
    Ok(())
}

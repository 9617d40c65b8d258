use chassis::Env;
use client::{Reply, Upstream};
use serde_json::{Value, json};

use crate::error::Error;
use crate::remote;

const ACCOUNTS: [(&str, &str, &str); 3] =
    [("1001", "Demo One", "INR"), ("1002", "Demo Two", "USD"), ("1003", "Demo Three", "INR")];

/// Both requests are idempotent, so however often this runs, each account is funded once.
pub(crate) async fn open_accounts(env: &Env) -> Result<(), Error> {
    let server = |variable| remote::server(variable, env.get(variable).unwrap_or_default());
    let (accounts, transfers) = (server("ACCOUNT_SERVICE_URL")?, server("FUND_TRANSFER_URL")?);
    if !is_for_demos(&accounts).await? {
        println!("The bank has accounts of its own, so no demo accounts are opened.");
        return Ok(());
    }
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

/// Whether the bank is empty, or began with the demo accounts. A deposit cannot be taken back,
/// and `DATABASE_URL` may be left over from other work.
async fn is_for_demos(accounts: &Upstream) -> Result<bool, Error> {
    let (number, name, _) = ACCOUNTS[0];
    let any = accounts.get("/banking/account/getBankAccounts").query("limit", 1);
    if any.send(Reply::json::<Vec<Value>>).await?.is_empty() {
        return Ok(true);
    }
    let path = format!("/banking/account/getSpecificAccount/{number}");
    let is_ours = |reply: Reply| match reply.status.as_u16() {
        404 => Ok(false),
        _ => Ok(reply.json::<Value>()?["accountName"] == name),
    };
    Ok(accounts.get(&path).send(is_ours).await?)
}

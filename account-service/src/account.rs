use banking::{Id, Identity, Owner, Text};
use chassis::Problem;
use money::Currency;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An open account. Only `inLedger` ever changes.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    #[serde(flatten)]
    #[schema(inline)]
    pub details: Details,
    /// Tells this account from another that had its number before a database was restored.
    pub account_id: String,
    /// True once the ledger has begun to keep this account's balance.
    pub in_ledger: bool,
}

/// What a client says about an account. Two requests are the same if these are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    pub account_number: String,
    pub account_type: String,
    pub account_name: String,
    pub address: String,
    #[schema(value_type = String, example = "INR")]
    pub currency: Currency,
    /// The one client, apart from administrators, that may read and spend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Application {
    account_number: Id,
    account_type: Text,
    account_name: Text,
    address: Text,
    /// ISO 4217, in any letter case; USD unless given.
    #[schema(pattern = "^[A-Za-z]{3}$", example = "INR")]
    currency: Option<String>,
    /// A client without the scope `bank:admin` owns what it opens, and may name nobody else.
    owner: Option<Owner>,
    /// Only for an administrator who opens an account again that a restore has lost.
    pub account_id: Option<Id>,
}

impl Application {
    /// The account that `client` asks for, if it may.
    pub(crate) fn details(self, client: &Identity) -> Result<Details, Problem> {
        let own = (!client.admin).then(|| client.name.to_string());
        let owner = self.owner.map(String::from).or(own);
        if !client.may_use(owner.as_deref()) {
            client.require_admin("opening an account for another owner")?;
        }
        if self.account_id.is_some() {
            client.require_admin("choosing an accountId")?;
        }
        let currency = self.currency.map_or(Ok(Currency::USD), |code| code.parse());
        Ok(Details {
            currency: currency.map_err(|why| Problem::refused(why).code("unknown_currency"))?,
            account_number: self.account_number.into(),
            account_type: self.account_type.into(),
            account_name: self.account_name.into(),
            address: self.address.into(),
            owner,
        })
    }
}

use banking::{Id, Text};
use money::{Currency, UnknownCurrency};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An account never changes once it is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    pub account_number: String,
    pub account_type: String,
    pub account_name: String,
    pub address: String,
    #[schema(value_type = String, example = "INR")]
    pub currency: Currency,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Application {
    account_number: Id,
    account_type: Text,
    account_name: Text,
    address: Text,
    /// ISO 4217, in any letter case; USD unless given.
    #[schema(pattern = "^[A-Za-z]{3}$", example = "INR")]
    currency: Option<String>,
}

impl TryFrom<Application> for Account {
    type Error = UnknownCurrency;

    fn try_from(application: Application) -> Result<Self, Self::Error> {
        Ok(Self {
            currency: application.currency.map_or(Ok(Currency::USD), |code| code.parse())?,
            account_number: application.account_number.into(),
            account_type: application.account_type.into(),
            account_name: application.account_name.into(),
            address: application.address.into(),
        })
    }
}

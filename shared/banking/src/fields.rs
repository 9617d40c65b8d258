use std::sync::Arc;

use chassis::Problem;
use serde::Deserialize;
use utoipa::ToSchema;

/// A transaction id or an account number.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[A-Za-z0-9_-]{1,64}$", example = "1001")]
pub struct Id(String);

impl Id {
    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id of a `thing`, from a path. One that is malformed names nothing, so it is a 404.
    pub fn in_path(segment: String, thing: &str) -> Result<Arc<str>, Problem> {
        Self::try_from(segment)
            .map(Arc::from)
            .map_err(|why| Problem::not_found(format!("there is no such {thing}: {why}")))
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        let valid = (1..=64).contains(&text.len()) && text.bytes().all(allowed);
        valid.then_some(Self(text)).ok_or("expected 1 to 64 of A-Z, a-z, 0-9, _ and -")
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0
    }
}

impl From<Id> for Arc<str> {
    fn from(id: Id) -> Self {
        id.0.into()
    }
}

/// Free text of at most 256 characters, with no NUL.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[^\\x00]{0,256}$")]
pub struct Text(String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid = text.chars().count() <= 256 && !text.contains('\0');
        valid.then_some(Self(text)).ok_or("expected at most 256 characters, and no NUL")
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0
    }
}

/// The name that the gateway gives a client: an API key's name, or a token's subject.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[!-~]{1,512}$", example = "alice")]
pub struct Owner(String);

impl TryFrom<String> for Owner {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        // No client could ever present a name that a header cannot carry.
        let valid = (1..=512).contains(&name.len())
            && name.trim() == name
            && !name.contains(char::is_control);
        let rule = "expected 1 to 512 bytes, with no control character and no space at either end";
        valid.then_some(Self(name)).ok_or(rule)
    }
}

impl From<Owner> for String {
    fn from(owner: Owner) -> Self {
        owner.0
    }
}

use std::{collections::BTreeMap, fmt};

use banking::Text;
use serde::{Deserialize, Deserializer, de};
use utoipa::ToSchema;

const MOST_KEYS: usize = 20;
const MOST_BYTES: usize = 2048;

/// The client's own notes: at most 20 strings by name, and at most 2 KiB as JSON.
#[derive(Default, ToSchema)]
#[schema(value_type = BTreeMap<String, String>, example = json!({"order": "A-1009"}))]
pub(super) struct Metadata(
    /// JSON with sorted keys, unless the map is empty.
    pub Option<String>,
);

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Metadata {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object whose values are strings")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut given: A) -> Result<Self, A::Error> {
        let mut map = BTreeMap::<String, String>::new();
        while let Some((key, value)) = given.next_entry::<Text, Text>()? {
            // A map type would silently keep the last of two values.
            if map.insert(key.clone().into(), value.into()).is_some() {
                return Err(de::Error::custom(format!("{:?} is given twice", String::from(key))));
            }
            if map.len() > MOST_KEYS {
                return Err(de::Error::custom(format!("expected at most {MOST_KEYS} keys")));
            }
        }
        let json = serde_json::to_string(&map).map_err(de::Error::custom)?;
        if json.len() > MOST_BYTES {
            return Err(de::Error::custom(format!("expected at most {MOST_BYTES} bytes of JSON")));
        }
        Ok(Self(Some(json).filter(|_| !map.is_empty())))
    }
}

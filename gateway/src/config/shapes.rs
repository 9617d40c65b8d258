//! The forms that a key's value can take. Each is read by hand, because an untagged enum would
//! hide which of its settings is wrong.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StringDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// `false`, `true` for the defaults, or settings.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Switch<T> {
    Off,
    On,
    With(T),
}

impl<T: Clone> Switch<T> {
    /// The settings, unless it is off. A key that is left out is `unset`.
    pub(crate) fn resolve(
        switch: &Option<Self>,
        unset: Self,
        default: impl FnOnce() -> T,
    ) -> Option<T> {
        match switch.as_ref().unwrap_or(&unset) {
            Self::Off => None,
            Self::On => Some(default()),
            Self::With(settings) => Some(settings.clone()),
        }
    }
}

struct Reading<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reading<Switch<T>> {
    type Value = Switch<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("true, false or a map of settings")
    }

    fn visit_bool<E>(self, on: bool) -> Result<Switch<T>, E> {
        Ok(if on { Switch::On } else { Switch::Off })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Switch<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Switch::With)
    }
}

/// One value, or a list of at least one.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct OneOrMany<T>(pub(crate) Vec<T>);

impl<T> OneOrMany<T> {
    /// The values of a key that may be left out.
    pub(crate) fn of(key: &Option<Self>) -> &[T] {
        key.as_ref().map_or(&[], |values| &values.0)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reading<OneOrMany<T>> {
    type Value = OneOrMany<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("one value, in quotes if it is not a word, or a list of them")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(OneOrMany(vec![T::deserialize(StringDeserializer::new(text.into()))?]))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(OneOrMany(vec![T::deserialize(MapAccessDeserializer::new(map))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let values = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        let is_empty = || A::Error::custom("must list at least one value, or be left out");
        Some(values).filter(|values| !values.is_empty()).map(OneOrMany).ok_or_else(is_empty)
    }
}

/// Settings whose main value may stand alone as a string.
pub(crate) trait HasShortForm: Sized {
    fn from_short_form(text: String) -> Result<Self, String>;
}

/// A string, or a map of settings.
#[derive(Clone, PartialEq)]
pub(crate) struct Short<T>(pub(crate) T);

impl<'de, T: Deserialize<'de> + HasShortForm> Visitor<'de> for Reading<Short<T>> {
    type Value = Short<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string or a map of settings")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Short<T>, E> {
        T::from_short_form(text.into()).map(Short).map_err(E::custom)
    }

    /// The usual error would quote the number, which may be a secret.
    fn visit_u64<E: Error>(self, number: u64) -> Result<Short<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Short<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Short)
    }
}

/// A map that keeps the file's order. With `PLAIN`, its names are fit for URLs, headers and metrics.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Entries<T, const PLAIN: bool>(pub(crate) Vec<(String, T)>);

pub(crate) type Named<T> = Entries<T, true>;
pub(crate) type Texts = Entries<String, false>;

impl<T, const PLAIN: bool> Default for Entries<T, PLAIN> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    /// The entry called `name`, or a message that lists the others.
    pub(crate) fn find(&self, name: &str) -> Result<&T, String> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().take(20).map(|(name, _)| name.as_str()).collect();
            format!("`{name}` is not defined; the names are [{}]", names.join(", "))
        })
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}

impl<'de, T: Deserialize<'de>, const PLAIN: bool> Visitor<'de> for Reading<Entries<T, PLAIN>> {
    type Value = Entries<T, PLAIN>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a map from names to values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(name) = map.next_key::<String>()? {
            let is_plain =
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            if PLAIN && (name.is_empty() || !is_plain) {
                let why = format!("the name `{name}` may hold only letters, digits, - and _");
                return Err(A::Error::custom(why));
            }
            if !seen.insert(name.clone()) {
                return Err(A::Error::custom(format!("`{name}` is defined twice")));
            }
            entries.push((name, map.next_value()?));
        }
        Ok(Entries(entries))
    }
}

/// Reads a shape with its visitor, and describes it in the JSON Schema.
macro_rules! shape {
    ($shape:ty, [$($more:tt)*], $read:ident, |$inner:ident| $schema:tt) => {
        impl<'de, T, $($more)*> Deserialize<'de> for $shape
        where
            Reading<Self>: Visitor<'de, Value = Self>,
        {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.$read(Reading::<Self>(PhantomData))
            }
        }

        impl<T: JsonSchema, $($more)*> JsonSchema for $shape {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let $inner = generator.subschema_for::<T>();
                json_schema!($schema)
            }
        }
    };
}

shape!(Switch<T>, [], deserialize_any, |inner| {"anyOf": [{"type": "boolean"}, inner]});
shape!(OneOrMany<T>, [], deserialize_any, |inner| {"anyOf": [inner, {"type": "array", "items": inner, "minItems": 1}]});
shape!(Short<T>, [], deserialize_any, |inner| {"anyOf": [{"type": "string"}, inner]});
shape!(Entries<T, PLAIN>, [const PLAIN: bool], deserialize_map, |inner| {"type": "object", "additionalProperties": inner});

//! The kinds of value that several keys take.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
        let address = parts.and_then(|(host, port)| {
            Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
        });
        address.ok_or_else(|| format!("expected HOST:PORT, such as 127.0.0.1:8080, found `{text}`"))
    }
}

/// A time from 1 ms to a year, such as `500ms` or `1m 30s`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "humantime_serde::Serde<Duration>")]
pub(crate) struct Period(pub(crate) Duration);

impl Period {
    pub(crate) const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    pub(crate) fn or_seconds(period: Option<Self>, seconds: u64) -> Duration {
        period.map_or(Duration::from_secs(seconds), |period| period.0)
    }
}

impl TryFrom<humantime_serde::Serde<Duration>> for Period {
    type Error = &'static str;

    fn try_from(time: humantime_serde::Serde<Duration>) -> Result<Self, Self::Error> {
        let range = Duration::from_millis(1)..=Self::LONGEST;
        range.contains(&*time).then_some(Self(*time)).ok_or("must be from 1ms to a year")
    }
}

/// A number of bytes, such as `512`, `64KiB` or `10MB`, or `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Size(pub(crate) u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit: Option<u64> = match unit.trim().to_lowercase().as_str() {
            "unlimited" if number.is_empty() => return Ok(Self(u64::MAX)),
            "" | "b" => Some(1),
            "kb" => Some(1000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "kib" => Some(1 << 10),
            "mib" => Some(1 << 20),
            "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = unit.and_then(|unit| unit.checked_mul(number.parse().ok()?));
        bytes.map(Self).ok_or_else(|| {
            format!("expected a size such as 64KiB, 10MB or unlimited, found `{text}`")
        })
    }
}

/// `false`, `true` for the defaults, or settings.
#[derive(Clone, Debug, PartialEq)]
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

// By hand, because an untagged enum would hide which of its settings is wrong.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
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

        from.deserialize_any(Either(PhantomData))
    }
}

/// A map that keeps the file's order. Its names go into URLs, headers and metrics, so they are plain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Named<T>(pub(crate) Vec<(String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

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

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Named<T>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a map from names to settings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
                let (mut entries, mut seen) = (Vec::new(), std::collections::HashSet::new());
                while let Some(name) = map.next_key::<String>()? {
                    if name.is_empty()
                        || !name
                            .bytes()
                            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                    {
                        return Err(A::Error::custom(format!(
                            "the name `{name}` may hold only letters, digits, - and _"
                        )));
                    }
                    if !seen.insert(name.clone()) {
                        return Err(A::Error::custom(format!("`{name}` is defined twice")));
                    }
                    entries.push((name, map.next_value()?));
                }
                Ok(Named(entries))
            }
        }

        from.deserialize_map(Entries(PhantomData))
    }
}

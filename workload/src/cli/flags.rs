//! Parsers for flags that several commands take.

pub(super) fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once(':')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected 'Name: value'")
}

//! Reads paths and queries.

use std::borrow::Cow;

/// The non-empty segments of a path, still escaped. `/a//b/` is matched as `/a/b`, because some
/// servers read it so.
pub(crate) fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|segment| !segment.is_empty())
}

pub(crate) fn decoded(text: &str) -> Cow<'_, [u8]> {
    percent_encoding::percent_decode_str(text).into()
}

/// Whether a value, put into a path as one segment, would change which resource that names.
pub(crate) fn is_unsafe_segment(value: &[u8]) -> bool {
    let mut pieces = value.split(|byte| b"/\\".contains(byte));
    value.is_empty()
        || pieces
            .any(|piece| matches!(piece.split(|byte| *byte == b';').next(), Some(b"." | b"..")))
}

/// The decoded values of the parameter `name`.
pub(crate) fn query_values<'a>(
    query: Option<&'a str>,
    name: &'a str,
) -> impl Iterator<Item = Cow<'a, str>> {
    let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    pairs.filter(move |(key, _)| key == name).map(|(_, value)| value)
}

/// `target` with `rest` added to its path, and `query` to its query.
pub(crate) fn extended(target: &str, rest: &str, query: Option<&str>) -> String {
    let (start, own_query) = target.split_once('?').unwrap_or((target, ""));
    let mut target = match rest {
        "" => start.to_owned(),
        rest => [start.trim_end_matches('/'), rest].concat(),
    };
    let queries = [own_query, query.unwrap_or_default()].into_iter();
    for (query, separator) in queries.filter(|query| !query.is_empty()).zip(["?", "&"]) {
        target.extend([separator, query]);
    }
    target
}

/// What follows `prefix` in `path`, if the prefix is made of whole segments.
pub(crate) fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(prefix.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with(['/', '?', '#'])).then_some(rest)
}

use upstream::escape_bytes;

use super::path::{decoded, is_unsafe_segment};

/// A path and query, with `{placeholders}` that each stand for a `P`.
#[derive(Debug)]
pub(crate) struct Template<P> {
    /// Each placeholder, with the text before it.
    placeholders: Vec<(String, P)>,
    tail: String,
}

/// What goes in the place of a placeholder.
pub(crate) enum Value<'a> {
    /// A segment of the request's path, as the client wrote it. In a path it keeps those bytes.
    Segment(&'a str),
    /// Any bytes, which are escaped.
    Text(Vec<u8>),
    /// The values of a query parameter. In a query, the pair is left out if there is none, and
    /// repeated if there are several.
    Parameter(Vec<String>),
}

impl<P> Template<P> {
    pub(crate) fn parse(
        mut text: &str,
        mut placeholder: impl FnMut(&str) -> Result<P, String>,
    ) -> Result<Self, String> {
        if !text.starts_with('/')
            || text.contains(|c: char| !c.is_ascii_graphic() || "#<>".contains(c))
        {
            return Err("must start with a slash, and have spaces, `#`, `<`, `>` and other than ASCII escaped".into());
        }
        let mut placeholders = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (name, rest) = rest.split_once('}').ok_or("has a `{` with no `}`")?;
            placeholders.push((before.to_owned(), placeholder(name)?));
            text = rest;
        }
        Ok(Self { placeholders, tail: text.to_owned() })
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &P> {
        self.placeholders.iter().map(|(_, placeholder)| placeholder)
    }

    /// Puts each value in its place. Gives the first placeholder that has no value, or whose value
    /// is in the path and would name another resource.
    pub(crate) fn fill<'a>(
        &self,
        mut value_of: impl FnMut(&P) -> Option<Value<'a>>,
    ) -> Result<String, &P> {
        let (mut target, mut has_gap) = (String::new(), false);
        let texts_after =
            self.placeholders.iter().skip(1).map(|(text, _)| text).chain([&self.tail]);
        for (index, ((before, placeholder), after)) in
            self.placeholders.iter().zip(texts_after).enumerate()
        {
            target.push_str(before);
            let in_query = target.contains('?');
            let is_last = index + 1 == self.placeholders.len();
            let is_whole_value = in_query
                && target.ends_with('=')
                && (after.starts_with('&') || (is_last && after.is_empty()));
            let bytes = match value_of(placeholder).ok_or(placeholder)? {
                Value::Segment(raw) if !in_query && !is_unsafe_segment(&decoded(raw)) => {
                    target.push_str(raw);
                    continue;
                }
                Value::Parameter(values) if is_whole_value => {
                    let name = target.split_off(target.rfind(['?', '&']).map_or(0, |at| at + 1));
                    let pairs = values
                        .iter()
                        .map(|value| format!("{name}{}", escape_bytes(value.as_bytes())));
                    target.push_str(&pairs.collect::<Vec<_>>().join("&"));
                    has_gap |= values.is_empty();
                    continue;
                }
                Value::Parameter(values) => {
                    values.into_iter().next().ok_or(placeholder)?.into_bytes()
                }
                Value::Segment(raw) => decoded(raw).into(),
                Value::Text(bytes) => bytes,
            };
            if !in_query && is_unsafe_segment(&bytes) {
                return Err(placeholder);
            }
            target.extend(escape_bytes(&bytes));
        }
        target.push_str(&self.tail);
        Ok(if has_gap { without_empty_pairs(&target) } else { target })
    }
}

fn without_empty_pairs(target: &str) -> String {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
    super::path::extended(path, "", Some(&pairs.join("&")))
}

//! Text with `{name}` holes, each filled in with the escaping that its place needs.

use std::fmt::Write;

use crate::Value;

/// Where filled-in text ends up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// A path, a query or a form.
    Url,
    Header,
    /// In JSON, outside any string: the value keeps its type.
    Json,
    JsonString,
    Xml,
    Plain,
}

impl Place {
    pub(crate) fn of_body(content_type: &str) -> Self {
        let content_type = content_type.to_ascii_lowercase();
        [("json", Self::Json), ("urlencoded", Self::Url), ("xml", Self::Xml)]
            .into_iter()
            .find_map(|(mark, place)| content_type.contains(mark).then_some(place))
            .unwrap_or(Self::Plain)
    }

    pub(crate) fn write(self, value: &Value, out: &mut String) {
        if self == Self::Json {
            return value.write_json(out);
        }
        let text = value.text();
        match self {
            Self::Url => out.extend(upstream::escape_bytes(text.as_bytes())),
            Self::Json | Self::Plain => out.push_str(&text),
            Self::JsonString => {
                let quoted = quoted(&text);
                out.push_str(&quoted[1..quoted.len() - 1]);
            }
            Self::Header | Self::Xml => text.chars().for_each(|letter| match (self, letter) {
                (Self::Header, '\0'..' ' | '\x7f') => _ = write!(out, "%{:02X}", u32::from(letter)),
                (Self::Xml, '<' | '>' | '&' | '"' | '\'') => {
                    _ = write!(out, "&#{};", u32::from(letter))
                }
                _ => out.push(letter),
            }),
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A `{name}` that stands for nothing.
#[derive(Debug, thiserror::Error)]
#[error("{{{0}}} stands for nothing here; write {{{{{0}}}}} for the text itself")]
pub(crate) struct UnknownName(String);

#[derive(Clone, Debug)]
pub(crate) struct Template<Hole> {
    /// Each hole, after the text that leads to it.
    holes: Vec<(String, Hole, Place)>,
    tail: String,
}

impl<Hole> Template<Hole> {
    /// Braces around anything but a name are text, so JSON needs no escaping.
    pub(crate) fn parse(
        mut text: &str,
        mut place: Place,
        resolve: impl Fn(&str) -> Option<Hole>,
    ) -> Result<Self, UnknownName> {
        let is_word = |name: &str| {
            name.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && name.chars().all(|letter| letter.is_alphanumeric() || "_:-.".contains(letter))
        };
        let (mut holes, mut lead, mut escaped) = (Vec::new(), String::new(), false);
        while let Some(letter) = text.chars().next() {
            if let Some((name, rest)) = enclosed(text, "{{", "}}").filter(|(name, _)| is_word(name))
            {
                lead.extend(["{", name, "}"]);
                text = rest;
                continue;
            }
            if let Some((name, rest)) = enclosed(text, "{", "}") {
                if let Some(hole) = resolve(name) {
                    holes.push((std::mem::take(&mut lead), hole, place));
                    text = rest;
                    continue;
                } else if is_word(name) {
                    return Err(UnknownName(name.into()));
                }
            }
            match (place, letter) {
                (Place::Json, '"') => place = Place::JsonString,
                (Place::JsonString, '"') if !escaped => place = Place::Json,
                _ => {}
            }
            escaped = letter == '\\' && !escaped;
            match (place, letter) {
                // A form's final newline, or a space in an endpoint, is not meant for the wire.
                (Place::Url, '\r' | '\n') => {}
                (Place::Url, _) if !letter.is_ascii_graphic() || "\"<>`".contains(letter) => {
                    _ = write!(lead, "{}", upstream::escape(&letter.to_string()));
                }
                _ => lead.push(letter),
            }
            text = &text[letter.len_utf8()..];
        }
        Ok(Self { holes, tail: lead })
    }

    pub(crate) fn holes(&self) -> impl Iterator<Item = &Hole> {
        self.holes.iter().map(|(_, hole, _)| hole)
    }

    pub(crate) fn render<V: std::borrow::Borrow<Value>>(
        &self,
        out: &mut String,
        mut fill: impl FnMut(&Hole) -> V,
    ) {
        for (lead, hole, place) in &self.holes {
            out.push_str(lead);
            place.write(fill(hole).borrow(), out);
        }
        out.push_str(&self.tail);
    }
}

/// What stands between `open`, at the start of `text`, and `close`, with no brace in it.
fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let inner = text.strip_prefix(open)?;
    let (name, rest) = inner.split_at(inner.find(['{', '}'])?);
    Some((name, rest.strip_prefix(close)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str, place: Place, value: impl Into<Value>) -> String {
        let (mut out, value) = (String::new(), value.into());
        let template = Template::parse(text, place, |name| (name == "v").then_some(())).unwrap();
        template.render(&mut out, |()| &value);
        out
    }

    #[test]
    fn a_value_stays_one_value_in_each_place() {
        assert_eq!(
            fill("/é a/{v}?x={v}", Place::Url, "a/b&c"),
            "/%C3%A9%20a/a%2Fb%26c?x=a%2Fb%26c"
        );
        assert_eq!(fill("id {v}", Place::Header, "a\r\nb: c"), "id a%0D%0Ab: c");
        assert_eq!(fill("<a>{v}</a>", Place::Xml, "<&"), "<a>&#60;&#38;</a>");
        assert_eq!(fill(r#"{"a":{v},"b":"{v}"}"#, Place::Json, 5), r#"{"a":5,"b":"5"}"#);
        assert_eq!(fill(r#"[{v},"{v}"]"#, Place::Json, Value::Null), r#"[null,""]"#);
    }

    #[test]
    fn any_text_survives_a_json_body() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let letters = ['"', '\\', '{', '}', 'v', '\n', '\0', 'é', '💸'];
            let text: String = (0..random.usize(..8)).map(|_| letters[random.usize(..9)]).collect();
            let body = fill(r#"{"a":{"b":{v}},"c":"\\","d":"\"{v}"}"#, Place::Json, &*text);
            let expected =
                serde_json::json!({"a": {"b": text}, "c": "\\", "d": format!("\"{text}")});
            assert_eq!(serde_json::from_str::<serde_json::Value>(&body).unwrap(), expected);
        }
    }

    #[test]
    fn a_misspelt_name_is_an_error_unless_doubled() {
        assert!(Template::<()>::parse("/{idd}", Place::Url, |_| None).is_err());
        assert_eq!(fill("{{v}} {} { v }", Place::Plain, 1), "{v} {} { v }");
    }
}

use super::path::{decoded, is_unsafe_segment, segments};

/// A route's path: fixed segments and `{name}`s, perhaps ending in `*`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub(crate) segments: Vec<Segment>,
    pub(crate) open_ended: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Segment {
    Fixed(Vec<u8>),
    Parameter(String),
}

impl Pattern {
    pub(crate) fn parse(path: &str) -> Result<Self, String> {
        if !path.starts_with('/') {
            return Err("must start with a slash".into());
        }
        let closed = path.strip_suffix("/*");
        let mut pattern = Self { segments: Vec::new(), open_ended: closed.is_some() };
        for text in segments(closed.unwrap_or(path)) {
            let name = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
            let is_word = |name: &&str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
            };
            pattern.segments.push(match name.filter(is_word) {
                Some(name) if pattern.position_of(name).is_some() => {
                    return Err(format!("has `{{{name}}}` twice"));
                }
                Some(name) => Segment::Parameter(name.to_owned()),
                // Taken as text, it would match nothing, and the route's guards would guard nothing.
                None if text.starts_with(':') => {
                    return Err(format!(
                        "write `{{{}}}` for a parameter, or `%3A` for a colon",
                        &text[1..]
                    ));
                }
                None if text.contains(['{', '}', '*', '?', '#'])
                    || is_unsafe_segment(&decoded(text)) =>
                {
                    return Err(format!(
                        "`{text}` must be plain text, one whole `{{name}}`, or a last `*`"
                    ));
                }
                None => Segment::Fixed(decoded(text).into()),
            });
        }
        Ok(pattern)
    }

    pub(crate) fn position_of(&self, parameter: &str) -> Option<usize> {
        self.segments
            .iter()
            .position(|segment| matches!(segment, Segment::Parameter(name) if name == parameter))
    }

    /// The segment at `position` of a path that matches, as the client wrote it.
    pub(crate) fn segment_at(path: &str, position: usize) -> &str {
        segments(path).nth(position).unwrap_or_default()
    }

    /// Like [`Self::position_of`], with an error for a name that the path lacks.
    pub(crate) fn parameter(&self, name: &str) -> Result<usize, String> {
        self.position_of(name).ok_or_else(|| format!("the route's path has no `{{{name}}}`"))
    }

    /// What `*` stands for in a path that matches, with its leading slash, as the client wrote it.
    pub(crate) fn rest_of<'a>(&self, path: &'a str) -> &'a str {
        let skip_one =
            |path: &'a str, _| path.trim_start_matches('/').trim_start_matches(|c| c != '/');
        if self.open_ended { self.segments.iter().fold(path, skip_one) } else { "" }
    }
}

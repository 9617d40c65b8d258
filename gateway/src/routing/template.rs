use client::escape_bytes;

use super::is_unsafe_segment;

/// An upstream's path and query, with `{holes}` that each stand for an `H`.
#[derive(Debug)]
pub(crate) struct Template<H> {
    /// Each hole, with the text before it.
    holes: Vec<(String, H)>,
    tail: String,
}

impl<H> Template<H> {
    pub(crate) fn parse(
        mut text: &str,
        mut hole: impl FnMut(&str) -> Result<H, String>,
    ) -> Result<Self, String> {
        if !text.starts_with('/') || text.contains(|c: char| !c.is_ascii_graphic() || c == '#') {
            return Err(
                "must start with a slash, and have spaces, `#` and other than ASCII escaped".into(),
            );
        }
        let mut holes = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (name, rest) = rest.split_once('}').ok_or("has a `{` with no `}`")?;
            holes.push((before.to_owned(), hole(name)?));
            text = rest;
        }
        Ok(Self { holes, tail: text.to_owned() })
    }

    pub(crate) fn holes(&self) -> impl Iterator<Item = &H> {
        self.holes.iter().map(|(_, hole)| hole)
    }

    /// Escapes each value into its place. Gives the first hole that has no value, or whose value
    /// is in the path and would name another resource.
    pub(crate) fn fill(
        &self,
        mut value_of: impl FnMut(&H) -> Option<Vec<u8>>,
    ) -> Result<String, &H> {
        let mut target = String::new();
        for (before, hole) in &self.holes {
            target.push_str(before);
            let value =
                value_of(hole).filter(|value| target.contains('?') || !is_unsafe_segment(value));
            target.extend(escape_bytes(&value.ok_or(hole)?));
        }
        Ok(target + &self.tail)
    }
}

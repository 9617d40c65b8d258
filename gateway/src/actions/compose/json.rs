//! Looks into JSON and reshapes it as text, so that no number passes through a float.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// An object's fields in their order, each as it was written.
pub(super) fn fields(json: &str) -> Option<IndexMap<String, &RawValue>> {
    json.starts_with('{').then(|| serde_json::from_str(json).ok())?
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    json.starts_with('[').then(|| serde_json::from_str(json).ok())?
}

/// The string, number or boolean that `keys` lead to. A key may be an index into an array.
pub(super) fn scalar_at(json: &[u8], keys: &[String]) -> Option<Vec<u8>> {
    let mut value = str::from_utf8(json).ok()?;
    for key in keys {
        value = match items(value) {
            Some(items) => items.get(key.parse::<usize>().ok()?).copied()?.get(),
            None => fields(value)?.get(key).copied()?.get(),
        };
    }
    match value.as_bytes().first()? {
        b'"' => serde_json::from_str::<String>(value).ok().map(String::into_bytes),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.into()),
    }
}

/// Writes an object from names and the JSON text of their values.
pub(super) fn write_object<'a>(
    out: &mut Vec<u8>,
    fields: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) {
    out.push(b'{');
    for (index, (name, value)) in fields.into_iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"" } else { b"," });
        serde_json::to_writer(&mut *out, name).expect("a vector takes every write");
        out.push(b':');
        out.extend_from_slice(value);
    }
    out.push(b'}');
}

/// Which fields of a value to keep, and what to call them. It applies to each item of an array.
#[derive(Default)]
pub(super) struct Shape {
    /// Whether only the fields that are `picked` stay.
    picks: bool,
    is_picked: bool,
    /// Whether it was picked as a whole, which covers whatever is picked inside it.
    is_picked_whole: bool,
    renamed: Option<String>,
    fields: IndexMap<String, Shape>,
}

/// Arrays within arrays are followed this far, since each level is parsed again.
const DEEPEST: usize = 16;

impl Shape {
    pub(super) fn is_identity(&self) -> bool {
        !self.picks && self.fields.is_empty()
    }

    /// `path` has the names of nested fields, separated by dots.
    pub(super) fn pick(&mut self, path: &str) {
        let field = path.split('.').fold(self, |shape, name| {
            shape.picks = true;
            let field = shape.fields.entry(name.into()).or_default();
            field.is_picked = true;
            field
        });
        field.is_picked_whole = true;
    }

    pub(super) fn rename(&mut self, path: &str, name: &str) {
        let field =
            path.split('.').fold(self, |shape, name| shape.fields.entry(name.into()).or_default());
        field.renamed = Some(name.into());
    }

    /// `None` if arrays are nested too deeply.
    pub(super) fn apply<'a>(&self, json: &'a str) -> Option<Cow<'a, [u8]>> {
        self.reshape(json, true, 0)
    }

    fn reshape<'a>(&self, json: &'a str, may_pick: bool, depth: usize) -> Option<Cow<'a, [u8]>> {
        let picks = may_pick && self.picks && !self.is_picked_whole;
        if self.fields.is_empty() && !picks {
            return Some(json.as_bytes().into());
        }
        if let Some(items) = items(json) {
            let reshape = |item: &&'a RawValue| {
                (depth < DEEPEST).then(|| self.reshape(item.get(), may_pick, depth + 1))?
            };
            let items: Vec<_> = items.iter().map(reshape).collect::<Option<_>>()?;
            return Some([&b"["[..], &items.join(&b','), b"]"].concat().into());
        }
        let Some(fields) = fields(json) else { return Some(json.as_bytes().into()) };
        let mut kept = IndexMap::new();
        for (name, value) in &fields {
            match self.fields.get(name) {
                Some(field) if field.is_picked || !picks => {
                    let value = field.reshape(value.get(), picks, depth)?;
                    kept.insert(field.renamed.as_deref().unwrap_or(name), value);
                }
                // A renamed field takes the place of one that has that name already.
                None if !picks => drop(kept.entry(name).or_insert(value.get().as_bytes().into())),
                _ => {}
            }
        }
        let mut out = Vec::new();
        write_object(&mut out, kept.iter().map(|(name, value)| (*name, &**value)));
        Some(out.into())
    }
}

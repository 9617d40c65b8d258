//! From a request's host, method and path to its route. Pure: no I/O and no clock.

mod pattern;
mod router;
mod template;

use std::borrow::Cow;

pub(crate) use pattern::Pattern;
pub(crate) use router::{Conditions, Miss, Router};
pub(crate) use template::Template;

/// The non-empty segments of a path, still escaped. `/a//b/` is matched as `/a/b`, because some
/// servers read it so.
fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|segment| !segment.is_empty())
}

fn decoded(text: &str) -> Cow<'_, [u8]> {
    percent_encoding::percent_decode_str(text).into()
}

/// Whether a value, put into a path as one segment, would change which resource that names.
pub(crate) fn is_unsafe_segment(value: &[u8]) -> bool {
    let mut pieces = value.split(|byte| b"/\\".contains(byte));
    value.is_empty()
        || pieces
            .any(|piece| matches!(piece.split(|byte| *byte == b';').next(), Some(b"." | b"..")))
}

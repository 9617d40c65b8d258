//! The types, and the one rule: how a name takes Chuck Norris's place.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Name {
    pub(crate) first_name: String,
    pub(crate) last_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Joke(pub(crate) String);

impl Joke {
    /// One pass, so a name that itself holds "Chuck" or "Norris" is left as it is.
    pub(crate) fn about(&self, name: &Name) -> String {
        let mut told = String::with_capacity(self.0.len() + 16);
        let mut pieces =
            self.0.split_inclusive(|letter: char| !letter.is_alphanumeric()).peekable();
        let mut after_first_name = false;
        while let Some(piece) = pieces.next() {
            let word = word_of(piece);
            let separator = &piece[word.len()..];
            let is_norris = |next: &&str| word_of(next).eq_ignore_ascii_case("norris");
            // In lower case and alone, "chuck" is a verb.
            let first_name = word == "Chuck"
                || word.eq_ignore_ascii_case("chuck") && pieces.peek().is_some_and(is_norris);
            let last_name =
                word == "Norris" || after_first_name && word.eq_ignore_ascii_case("norris");
            told.push_str(match (first_name, last_name) {
                (true, _) => &name.first_name,
                (_, true) => &name.last_name,
                _ => word,
            });
            told.push_str(separator);
            let bare_possessive = matches!(separator, "'" | "’") && pieces.peek() == Some(&" ");
            if last_name && bare_possessive && !name.last_name.ends_with('s') {
                told.push('s');
            }
            after_first_name = first_name;
        }
        told
    }
}

fn word_of(piece: &str) -> &str {
    piece.trim_end_matches(|letter: char| !letter.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_takes_his_place_in_every_form() {
        for (joke, first_name, last_name, told) in [
            (
                "Chuck Norris won. Ask Chuck, or Mr Norris.",
                "Zoë",
                "Quay",
                "Zoë Quay won. Ask Zoë, or Mr Quay.",
            ),
            ("CHUCK NORRIS and chuck norris", "A", "B", "A B and A B"),
            ("Chuck Norris' code and Chuck Norris's cat", "A", "B", "A B's code and A B's cat"),
            ("Chuck Norris' code", "A", "Moss", "A Moss' code"),
            ("A woodchuck can chuck; Chuckles", "A", "B", "A woodchuck can chuck; Chuckles"),
            ("Chuck Norris", "Norris", "Chuck", "Norris Chuck"),
        ] {
            let name = Name { first_name: first_name.into(), last_name: last_name.into() };
            assert_eq!(Joke(joke.into()).about(&name), told);
        }
    }
}

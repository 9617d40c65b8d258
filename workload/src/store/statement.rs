//! SQL with `:name` parameters.

use std::ops::Range;

use super::flavor::Flavor;

#[derive(Clone, Debug)]
pub(super) struct Statement {
    /// Without comments or a final semicolon, so that it can be wrapped in another.
    text: String,
    /// Where each parameter stands, colon included.
    parameters: Vec<Range<usize>>,
}

impl Statement {
    /// A colon in a string, a quoted name, a comment or a `::` cast starts no parameter.
    pub(super) fn parse(sql: &str, flavor: Flavor) -> Self {
        let (mut text, mut parameters, mut rest) = (String::new(), Vec::new(), sql);
        while let Some(first) = rest.chars().next() {
            let through = |end: &str, from: usize| {
                rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
            };
            let length = match rest.as_bytes() {
                [b'-', b'-', ..] | [b'/', b'*', ..] => {
                    let line = through("\n", 2).min(through("\r", 2));
                    rest = &rest[if first == '-' { line } else { through("*/", 2) }..];
                    text.push(' ');
                    continue;
                }
                [b'\'' | b'"' | b'`', ..] => {
                    quoted_length(rest, first, flavor == Flavor::ClickHouse)
                }
                [b'$', b'$', ..] => through("$$", 2),
                [b':', b':', ..] => 2,
                [b':', next, ..]
                    if next.is_ascii_alphabetic() || *next == b'_' || !next.is_ascii() =>
                {
                    let length =
                        rest[1..].find(|letter| !is_word(letter)).map_or(rest.len(), |at| at + 1);
                    parameters.push(text.len()..text.len() + length);
                    length
                }
                _ => first.len_utf8(),
            };
            text.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        text.truncate(
            text.trim_end_matches(|letter: char| letter == ';' || letter.is_whitespace()).len(),
        );
        Self { text, parameters }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(|range| &self.text[range.start + 1..range.end])
    }

    pub(super) fn takes(&self, parameter: &str) -> bool {
        self.names().any(|name| name.eq_ignore_ascii_case(parameter))
    }

    /// Whether it has the words of `phrase` in a row, however they are spaced, quoted or cased.
    pub(super) fn mentions(&self, phrase: &str) -> bool {
        let spaced = |text: &str| {
            let words = text.split(|letter| !is_word(letter)).filter(|word| !word.is_empty());
            words.fold(" ".to_owned(), |all, word| all + &word.to_lowercase() + " ")
        };
        spaced(&self.text).contains(&spaced(phrase))
    }

    /// The SQL, with what `spell` gives for each name in place of that parameter.
    pub(super) fn render(&self, spell: impl Fn(&str) -> String) -> String {
        let (mut sql, mut done) = (String::new(), 0);
        for (range, name) in self.parameters.iter().zip(self.names()) {
            sql.extend([&self.text[done..range.start], &spell(name)]);
            done = range.end;
        }
        sql + &self.text[done..]
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn quoted_length(text: &str, quote: char, backslash_escapes: bool) -> usize {
    let mut escaped = false;
    let end = text.char_indices().skip(1).find(|(_, letter)| {
        let ends = *letter == quote && !escaped;
        escaped = backslash_escapes && *letter == '\\' && !escaped;
        ends
    });
    end.map_or(text.len(), |(at, _)| at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_outside_comments_are_mentioned() {
        let sql = "insert into \"Results_2\" -- results\n select 1 order\r\n\tBy 1";
        let statement = Statement::parse(sql, Flavor::Sqlite);
        let phrases = ["ORDER BY", "results_2", "results", "select by"];
        assert_eq!(phrases.map(|phrase| statement.mentions(phrase)), [true, true, false, false]);
    }

    #[test]
    fn only_a_bare_name_after_a_colon_is_a_parameter() {
        let sql = "SELECT ':a''', \":b\", c::text, d[1:2] /* :e */ FROM t -- it's :f\r\nWHERE é>:after; -- end";
        let rendered = Statement::parse(sql, Flavor::Postgres).render(|name| format!("<{name}>"));
        assert_eq!(rendered, "SELECT ':a''', \":b\", c::text, d[1:2]   FROM t  \nWHERE é><after>");
        assert!(Statement::parse(r"SELECT '\' :a', :b", Flavor::ClickHouse).names().eq(["b"]));
        assert!(Statement::parse(r"SELECT '\', :b", Flavor::Sqlite).names().eq(["b"]));
    }
}

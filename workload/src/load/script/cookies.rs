//! One flow's cookies. A scenario has one server, so they are told apart by name and path alone.

use cookie::{Cookie, time::OffsetDateTime};
use http::{HeaderMap, header::SET_COOKIE};

/// RFC 6265 asks a client to keep at least 50 for a server.
const MOST_COOKIES: usize = 180;

#[derive(Default)]
pub(super) struct Jar(Vec<Stored>);

struct Stored {
    name: String,
    value: String,
    path: String,
    expires: Option<OffsetDateTime>,
}

fn path_of(target: &str) -> &str {
    target.split('?').next().unwrap_or_default()
}

impl Jar {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the cookies that a response to `target` sets.
    pub(super) fn store(&mut self, target: &str, headers: &HeaderMap) {
        for header in headers.get_all(SET_COOKIE) {
            // As in a browser, a header that is not a cookie is passed over.
            let Ok(cookie) = Cookie::parse(String::from_utf8_lossy(header.as_bytes())) else {
                continue;
            };
            let folder = path_of(target).rsplit_once('/').map(|(folder, _)| folder);
            let given = cookie.path().filter(|path| path.starts_with('/'));
            let path = given.or(folder.filter(|folder| !folder.is_empty())).unwrap_or("/");
            let by_age = cookie.max_age().map(|age| OffsetDateTime::now_utc().saturating_add(age));
            self.0.retain(|stored| stored.name != cookie.name() || stored.path != path);
            if self.0.len() >= MOST_COOKIES {
                self.0.remove(0);
            }
            // Cookies with longer paths are sent first.
            let place = self.0.partition_point(|stored| stored.path.len() >= path.len());
            let (name, value) = (cookie.name().into(), cookie.value().into());
            let expires = by_age.or(cookie.expires_datetime());
            self.0.insert(place, Stored { name, value, path: path.into(), expires });
        }
    }

    fn live(&self) -> impl Iterator<Item = &Stored> {
        self.0
            .iter()
            .filter(|stored| stored.expires.is_none_or(|at| at > OffsetDateTime::now_utc()))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.live().find(|stored| stored.name == name).map(|stored| &*stored.value)
    }

    /// Appends the cookies for `target` to the value of a `Cookie` header.
    pub(super) fn write(&self, target: &str, header: &mut String) {
        let matches = |stored: &&Stored| {
            let rest = path_of(target).strip_prefix(&stored.path);
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.starts_with('/') || stored.path.ends_with('/')
            })
        };
        for Stored { name, value, .. } in self.live().filter(matches) {
            header.extend([if header.is_empty() { "" } else { "; " }, name, "=", value]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cookies_follow_their_path_and_can_be_replaced_or_removed() {
        let mut jar = Jar::default();
        for set in
            ["a=1; Path=/", "b=2", "a=3; Path=/; HttpOnly", "c=4; Path=/", "c=; Path=/; Max-Age=0"]
        {
            jar.store(
                "/shop/login?next=/a/b",
                &[(SET_COOKIE, set.parse().unwrap())].into_iter().collect(),
            );
        }
        for (target, sent) in
            [("/shop/cart", "b=2; a=3"), ("/shop?x", "b=2; a=3"), ("/shopping", "a=3")]
        {
            let mut header = String::new();
            jar.write(target, &mut header);
            assert_eq!(header, sent);
        }
    }
}

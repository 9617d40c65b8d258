//! Chooses a request's route: the most specific host first, and then the most specific path.
//! It is pure, with no I/O and no clock.

use std::borrow::Cow;

use http::Method;
use http::request::Parts;

use super::conditions::Conditions;
use crate::message::path::{decoded, is_unsafe_segment, segments};
use crate::message::{Pattern, Segment};

#[derive(Debug, PartialEq)]
pub(super) enum Unrouted {
    NoRoute,
    /// The path has routes, for these methods.
    WrongMethod(Vec<Method>),
    /// Servers differ on what the path means, in a way that could get past a route's guards.
    Ambiguous,
}

#[derive(Debug, Default)]
pub(super) struct Router {
    /// By a name in lower case, or by `.example.com` for every name under that one.
    by_host: foldhash::HashMap<String, Node>,
    any_host: Node,
}

/// A tree of segments. At each one a fixed segment beats a parameter, which beats `*`.
#[derive(Debug, Default)]
struct Node {
    fixed: foldhash::HashMap<Vec<u8>, Node>,
    parameter: Option<Box<Node>>,
    ending_here: Vec<(Conditions, usize)>,
    open_ended: Vec<(Conditions, usize)>,
}

impl Router {
    /// Adds route number `route`, or gives the number of one that takes the same requests.
    pub(super) fn add(
        &mut self,
        host: Option<&str>,
        pattern: &Pattern,
        conditions: Conditions,
        route: usize,
    ) -> Result<(), usize> {
        let root = match host {
            Some(host) => self.by_host.entry(host.trim_start_matches('*').to_owned()).or_default(),
            None => &mut self.any_host,
        };
        let node = pattern.segments.iter().fold(root, |node, segment| match segment {
            Segment::Fixed(text) => node.fixed.entry(text.clone()).or_default(),
            Segment::Parameter(_) => node.parameter.get_or_insert_default(),
        });
        let routes = if pattern.open_ended { &mut node.open_ended } else { &mut node.ending_here };
        if let Some((_, rival)) = routes.iter().find(|(other, _)| other.ties_with(&conditions)) {
            return Err(*rival);
        }
        routes.push((conditions, route));
        routes.sort_by_key(|(conditions, _)| conditions.rank());
        Ok(())
    }

    /// `method` is the request's own, or the one that a CORS preflight asks about.
    pub(super) fn find(
        &self,
        host: &str,
        method: &Method,
        request: &Parts,
    ) -> Result<usize, Unrouted> {
        let path = request.uri.path();
        let mut takes = |conditions: &Conditions, _| {
            conditions.takes_method(method) && conditions.mismatch(request).is_none()
        };
        let route = self.search(host, path, &mut takes);
        if path.contains("/.") || path.bytes().any(|byte| matches!(byte, b'%' | b'\\' | b';')) {
            let loosest = loosest_reading(path).ok_or(Unrouted::Ambiguous)?;
            if self.search(host, &loosest, &mut takes).is_some_and(|other| Some(other) != route) {
                return Err(Unrouted::Ambiguous);
            }
        }
        route.ok_or_else(|| {
            let mut allowed = Vec::new();
            self.search(host, path, &mut |conditions, _| {
                allowed.extend(
                    conditions
                        .methods
                        .iter()
                        .flatten()
                        .filter(|_| conditions.mismatch(request).is_none())
                        .cloned(),
                );
                false
            });
            if allowed.is_empty() { Unrouted::NoRoute } else { Unrouted::WrongMethod(allowed) }
        })
    }

    /// Offers `takes` each route that matches the host and the path, the most specific first.
    pub(super) fn search(
        &self,
        host: &str,
        path: &str,
        takes: &mut impl FnMut(&Conditions, usize) -> bool,
    ) -> Option<usize> {
        if !self.by_host.is_empty() {
            let has_capitals = host.bytes().any(|byte| byte.is_ascii_uppercase());
            let host =
                if has_capitals { Cow::Owned(host.to_ascii_lowercase()) } else { host.into() };
            // A name has at most 253 bytes, which bounds the work for a host that is all dots.
            let parents = host
                .match_indices('.')
                .map(|(dot, _)| &host[dot..])
                .filter(|parent| parent.len() < 254);
            let mut trees =
                std::iter::once(&*host).chain(parents).filter_map(|name| self.by_host.get(name));
            if let Some(route) = trees.find_map(|tree| tree.search(segments(path), takes)) {
                return Some(route);
            }
        }
        self.any_host.search(segments(path), takes)
    }
}

impl Node {
    fn search<'a>(
        &self,
        mut path: impl Iterator<Item = &'a str> + Clone,
        takes: &mut impl FnMut(&Conditions, usize) -> bool,
    ) -> Option<usize> {
        let deeper = match path.next() {
            None => first_taken(&self.ending_here, takes),
            Some(segment) => {
                let fixed =
                    (!self.fixed.is_empty()).then(|| self.fixed.get(&*decoded(segment))).flatten();
                fixed
                    .into_iter()
                    .chain(self.parameter.as_deref())
                    .find_map(|node| node.search(path.clone(), takes))
            }
        };
        deeper.or_else(|| first_taken(&self.open_ended, takes))
    }
}

fn first_taken(
    routes: &[(Conditions, usize)],
    takes: &mut impl FnMut(&Conditions, usize) -> bool,
) -> Option<usize> {
    routes.iter().find(|(conditions, route)| takes(conditions, *route)).map(|(_, route)| *route)
}

/// The path as the most lenient server would read it: decoded twice, with backslashes as slashes
/// and `;parameters` dropped. `None` if that has a dot segment or a NUL.
fn loosest_reading(path: &str) -> Option<String> {
    let twice: Vec<u8> = percent_encoding::percent_decode(&decoded(path)).collect();
    if twice.contains(&0) || is_unsafe_segment(&twice) {
        return None;
    }
    let segments = twice
        .split(|byte| b"/\\".contains(byte))
        .filter_map(|segment| segment.split(|byte| *byte == b';').next());
    let escaped = |segment| {
        percent_encoding::percent_encode(segment, percent_encoding::NON_ALPHANUMERIC).chain(["/"])
    };
    Some(segments.flat_map(escaped).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each route is a path, perhaps with a host before it.
    fn find(routes: &[&str], host: &str, path: &str) -> Result<usize, Unrouted> {
        let mut router = Router::default();
        for (number, route) in routes.iter().enumerate() {
            let (host, path) = route.split_at(route.find('/').unwrap());
            router
                .add(
                    Some(host).filter(|host| !host.is_empty()),
                    &Pattern::parse(path).unwrap(),
                    Conditions::default(),
                    number,
                )
                .unwrap();
        }
        let uri =
            http::uri::PathAndQuery::try_from(if path.is_empty() { "/" } else { path }).unwrap();
        router.find(host, &Method::GET, &http::Request::get(uri).body(()).unwrap().into_parts().0)
    }

    const PATHS: [&str; 6] = ["/*", "/a/*", "/a/{x}", "/a/b", "/{x}/b/a", "/a/{x}/b"];

    #[test]
    fn the_most_specific_path_wins() {
        for (path, route) in [
            ("/", 0),
            ("/a", 1),
            ("/a/z", 2),
            ("/a/b", 3),
            ("//a/%62/", 3),
            ("/z/b/a", 4),
            ("/a/b/b", 5),
            ("/a/b/z", 1),
        ] {
            assert_eq!(find(&PATHS, "", path), Ok(route), "{path}");
        }
    }

    #[test]
    fn the_most_specific_host_wins_before_any_path_is_compared() {
        let routes = [
            "admin.shop.test/*",
            "/echo/*",
            "*.test/echo/x",
            "*.shop.test/echo/*",
            "only.test/own",
        ];
        for (host, route) in [
            ("Admin.shop.test", 0),
            ("a.b.shop.test", 3),
            ("shop.test", 2),
            ("only.test", 2),
            ("test", 1),
            ("", 1),
        ] {
            assert_eq!(find(&routes, host, "/echo/x"), Ok(route), "{host}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_order_of_routes_makes_no_difference(order in Just(PATHS.to_vec()).prop_shuffle(), path in "(/[abz]){0,4}") {
            let winner = |paths: &[&'static str]| find(paths, "", &path).map(|route| paths[route]);
            prop_assert_eq!(winner(&order), winner(&PATHS));
        }

        #[test]
        fn no_spelling_of_a_guarded_path_reaches_the_open_route(
            detour in "(|x/\\.\\./|x/%2e%2E/|\\./|x/\\.\\.;/|x%2f\\.\\.%2f|x/%252e%252e/)",
            lead in "(/|//|/%2f|/%5C)", name in "(a|%61|%2561)(d|%64)min(|;x|%3Bx)", slash in "(/|//|%2F|%252f|\\\\|%5c)",
        ) {
            let path = format!("{lead}{detour}{name}{slash}users");
            prop_assert_ne!(find(&["/*", "/admin/*"], "", &path), Ok(0), "{}", path);
        }
    }
}

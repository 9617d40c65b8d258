use actix_http::Method;

use super::pattern::Segment;
use super::{Pattern, decoded, is_unsafe_segment, segments};

/// What a route asks of a request besides its path.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    /// In lower case, with no port. `*.example.com` takes every name under that one.
    pub(crate) host: Option<String>,
    pub(crate) methods: Option<Vec<Method>>,
}

impl Conditions {
    fn takes_host(&self, host: &str) -> bool {
        self.host.as_deref().is_none_or(|wanted| match wanted.strip_prefix('*') {
            Some(ending) => {
                host.len() > ending.len()
                    && host.as_bytes()[host.len() - ending.len()..]
                        .eq_ignore_ascii_case(ending.as_bytes())
            }
            None => host.eq_ignore_ascii_case(wanted),
        })
    }

    fn takes_method(&self, method: &Method) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(method))
    }

    fn rank(&self) -> impl Ord + use<> {
        std::cmp::Reverse((
            self.host.as_ref().map(|host| (!host.starts_with('*'), host.len())),
            self.methods.is_some(),
        ))
    }

    fn ties_with(&self, other: &Self) -> bool {
        self.host == other.host
            && match &self.methods {
                Some(methods) => {
                    other.methods.is_some()
                        && methods.iter().any(|method| other.takes_method(method))
                }
                None => other.methods.is_none(),
            }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Miss {
    NoRoute,
    /// The path has routes, for these methods.
    WrongMethod(Vec<Method>),
    /// Servers differ on what the path means, in a way that could get past a route's guards.
    Ambiguous,
}

/// A tree of segments. At each one a fixed segment beats a parameter, which beats `*`; on one
/// path, a named host beats any host, and listed methods beat all methods.
#[derive(Debug, Default)]
pub(crate) struct Router {
    fixed: foldhash::HashMap<Vec<u8>, Router>,
    parameter: Option<Box<Router>>,
    ending_here: Vec<(Conditions, usize)>,
    open_ended: Vec<(Conditions, usize)>,
}

impl Router {
    /// Adds route number `route`, or gives the number of one that takes the same requests.
    pub(crate) fn add(
        &mut self,
        pattern: &Pattern,
        conditions: Conditions,
        route: usize,
    ) -> Result<(), usize> {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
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

    pub(crate) fn find(&self, host: &str, method: &Method, path: &str) -> Result<usize, Miss> {
        let takes = &mut |conditions: &Conditions| {
            conditions.takes_host(host) && conditions.takes_method(method)
        };
        let route = self.search(segments(path), takes);
        if path.bytes().any(|byte| matches!(byte, b'.' | b'%' | b'\\' | b';')) {
            let loosest = loosest_reading(path).ok_or(Miss::Ambiguous)?;
            if self.search(segments(&loosest), takes).is_some_and(|other| Some(other) != route) {
                return Err(Miss::Ambiguous);
            }
        }
        route.ok_or_else(|| {
            let mut allowed = Vec::new();
            self.search(segments(path), &mut |conditions| {
                allowed.extend(
                    conditions
                        .methods
                        .iter()
                        .flatten()
                        .filter(|_| conditions.takes_host(host))
                        .cloned(),
                );
                false
            });
            if allowed.is_empty() { Miss::NoRoute } else { Miss::WrongMethod(allowed) }
        })
    }

    /// Offers `takes` each route that matches the path, the most specific first.
    fn search<'a>(
        &self,
        mut path: impl Iterator<Item = &'a str> + Clone,
        takes: &mut impl FnMut(&Conditions) -> bool,
    ) -> Option<usize> {
        let deeper = match path.next() {
            None => self
                .ending_here
                .iter()
                .find(|(conditions, _)| takes(conditions))
                .map(|(_, route)| *route),
            Some(segment) => {
                let fixed = self.fixed.get(&*decoded(segment));
                fixed
                    .into_iter()
                    .chain(self.parameter.as_deref())
                    .find_map(|node| node.search(path.clone(), takes))
            }
        };
        deeper.or_else(|| {
            self.open_ended
                .iter()
                .find(|(conditions, _)| takes(conditions))
                .map(|(_, route)| *route)
        })
    }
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
    Some(
        segments
            .flat_map(|segment| {
                percent_encoding::percent_encode(segment, percent_encoding::NON_ALPHANUMERIC)
                    .chain(["/"])
            })
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn router(paths: &[&str]) -> Router {
        let mut router = Router::default();
        for (number, path) in paths.iter().enumerate() {
            router.add(&Pattern::parse(path).unwrap(), Conditions::default(), number).unwrap();
        }
        router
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
            assert_eq!(router(&PATHS).find("", &Method::GET, path), Ok(route), "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_order_of_routes_makes_no_difference(order in Just(PATHS.to_vec()).prop_shuffle(), path in "(/[abz]){0,4}") {
            let winner = |paths: &[&'static str]| router(paths).find("", &Method::GET, &path).map(|route| paths[route]);
            prop_assert_eq!(winner(&order), winner(&PATHS));
        }

        #[test]
        fn no_spelling_of_a_guarded_path_reaches_the_open_route(
            detour in "(|x/\\.\\./|x/%2e%2E/|\\./|x/\\.\\.;/|x%2f\\.\\.%2f|x/%252e%252e/)",
            lead in "(/|//|/%2f|/%5C)", name in "(a|%61|%2561)(d|%64)min(|;x|%3Bx)", slash in "(/|//|%2F|%252f|\\\\|%5c)",
        ) {
            let path = format!("{lead}{detour}{name}{slash}users");
            prop_assert_ne!(router(&["/*", "/admin/*"]).find("", &Method::GET, &path), Ok(0), "{}", path);
        }
    }
}

//! `Cache-Control` and `CDN-Cache-Control`.

use std::time::{Duration, SystemTime};

use http::header::{self, HeaderMap, HeaderName};

use crate::message::headers::{elements, text};

static CDN_CACHE_CONTROL: HeaderName = HeaderName::from_static("cdn-cache-control");

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::actions) struct Directives {
    pub(in crate::actions) no_store: bool,
    pub(in crate::actions) no_cache: bool,
    pub(in crate::actions) private: bool,
    pub(super) public: bool,
    pub(in crate::actions) must_revalidate: bool,
    pub(in crate::actions) proxy_revalidate: bool,
    pub(super) must_understand: bool,
    pub(super) only_if_cached: bool,
    pub(super) max_age: Option<Duration>,
    pub(super) shared_max_age: Option<Duration>,
    pub(super) min_fresh: Option<Duration>,
    pub(super) stale_while_revalidate: Option<Duration>,
    pub(super) stale_if_error: Option<Duration>,
    /// Whether they come from `CDN-Cache-Control`, which also overrides `Expires`.
    is_targeted: bool,
}

impl Directives {
    /// `private` and `no-cache` with a list of headers count as if they had none. Of two times the
    /// shorter counts, and one that cannot be read is zero.
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let mut all = Self::default();
        for element in elements(headers, &header::CACHE_CONTROL) {
            let element = String::from_utf8_lossy(element).to_ascii_lowercase();
            let (name, value) = element.split_once('=').unwrap_or((&element, ""));
            all.add(name.trim_end(), seconds(value.trim_matches('"')));
        }
        all
    }

    /// A valid `CDN-Cache-Control` is meant for caches such as this one, and takes the place of
    /// `Cache-Control`.
    pub(in crate::actions) fn of_response(headers: &HeaderMap) -> Self {
        Self::targeted(headers).unwrap_or_else(|| Self::of(headers))
    }

    fn targeted(headers: &HeaderMap) -> Option<Self> {
        let lines: Vec<_> =
            headers.get_all(&CDN_CACHE_CONTROL).iter().map(|line| line.as_bytes()).collect();
        let members: sfv::Dictionary = sfv::Parser::new(&lines.join(&b","[..])).parse().ok()?;
        let mut all = Self { is_targeted: true, ..Self::default() };
        for (name, member) in &members {
            let sfv::ListEntry::Item(item) = member else { continue };
            if item.bare_item.as_boolean() != Some(false) {
                all.add(
                    name.as_str(),
                    item.bare_item.as_integer().and_then(|number| seconds(&number.to_string())),
                );
            }
        }
        (!members.is_empty()).then_some(all)
    }

    fn add(&mut self, name: &str, value: Option<Duration>) {
        let set = |time: &mut Option<Duration>| {
            let new = value.unwrap_or_default();
            *time = Some(time.map_or(new, |old| old.min(new)));
        };
        match name {
            "no-store" => self.no_store = true,
            "no-cache" => self.no_cache = true,
            "private" => self.private = true,
            "public" => self.public = true,
            "must-revalidate" => self.must_revalidate = true,
            "proxy-revalidate" => self.proxy_revalidate = true,
            "must-understand" => self.must_understand = true,
            "only-if-cached" => self.only_if_cached = true,
            "max-age" => set(&mut self.max_age),
            "s-maxage" => set(&mut self.shared_max_age),
            "min-fresh" => set(&mut self.min_fresh),
            "stale-while-revalidate" => set(&mut self.stale_while_revalidate),
            "stale-if-error" => set(&mut self.stale_if_error),
            _ => {}
        }
    }

    /// Whether a response to a request with credentials may be shared (RFC 9111, section 3.5).
    /// RFC 9111 also allows it with `must-revalidate`, but applications send that on personal pages.
    pub(in crate::actions) fn allows_sharing_authorized(&self) -> bool {
        self.public || self.shared_max_age.is_some()
    }

    /// How long a response says that it is fresh, if it says.
    pub(in crate::actions) fn lifetime(
        &self,
        headers: &HeaderMap,
        now: SystemTime,
    ) -> Option<Duration> {
        let expires = (!self.is_targeted && headers.contains_key(header::EXPIRES)).then(|| {
            let sent = date(headers, &header::DATE).unwrap_or(now);
            date(headers, &header::EXPIRES)
                .and_then(|at| at.duration_since(sent).ok())
                .unwrap_or_default()
        });
        self.shared_max_age.or(self.max_age).or(expires)
    }

    /// The age that a response had when it was sent.
    pub(in crate::actions) fn stated_age(headers: &HeaderMap) -> Duration {
        let age = elements(headers, &header::AGE).next();
        age.and_then(|age| seconds(str::from_utf8(age).ok()?)).unwrap_or_default()
    }
}

pub(super) fn date(headers: &HeaderMap, name: &HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

/// RFC 9111's delta-seconds, which stop at 2^31.
fn seconds(text: &str) -> Option<Duration> {
    let digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    digits.then(|| Duration::from_secs(text.parse().unwrap_or(u64::MAX).min(1 << 31)))
}

//! `Cache-Control`, of a request or a response.

use std::time::Duration;

use actix_http::header::{self, HeaderMap};

use crate::caller::elements;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Directives {
    pub(super) no_store: bool,
    pub(super) no_cache: bool,
    pub(super) private: bool,
    pub(super) must_revalidate: bool,
    pub(super) only_if_cached: bool,
    pub(super) max_age: Option<Duration>,
    pub(super) shared_max_age: Option<Duration>,
    pub(super) min_fresh: Option<Duration>,
    pub(super) stale_while_revalidate: Option<Duration>,
    pub(super) stale_if_error: Option<Duration>,
}

impl Directives {
    /// `private` and `no-cache` with a list of fields count as if they had none. Of two times the
    /// shorter counts, and one that cannot be read is zero.
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let mut all = Self::default();
        for element in elements(headers, &header::CACHE_CONTROL) {
            let element = String::from_utf8_lossy(element).to_ascii_lowercase();
            let (name, value) = element.split_once('=').unwrap_or((&element, ""));
            let set = |time: &mut Option<Duration>| {
                let new = seconds(value.trim_matches('"')).unwrap_or_default();
                *time = Some(time.map_or(new, |old| old.min(new)));
            };
            match name.trim_end() {
                "no-store" => all.no_store = true,
                "no-cache" => all.no_cache = true,
                "private" => all.private = true,
                "must-revalidate" | "proxy-revalidate" => all.must_revalidate = true,
                "only-if-cached" => all.only_if_cached = true,
                "max-age" => set(&mut all.max_age),
                "s-maxage" => set(&mut all.shared_max_age),
                "min-fresh" => set(&mut all.min_fresh),
                "stale-while-revalidate" => set(&mut all.stale_while_revalidate),
                "stale-if-error" => set(&mut all.stale_if_error),
                _ => {}
            }
        }
        all
    }
}

/// RFC 9111's delta-seconds, which stop at 2^31.
pub(super) fn seconds(text: &str) -> Option<Duration> {
    let digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    digits.then(|| Duration::from_secs(text.parse().unwrap_or(u64::MAX).min(1 << 31)))
}

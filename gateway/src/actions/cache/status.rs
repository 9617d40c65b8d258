use http::{HeaderName, HeaderValue};

pub(super) static CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// What the cache did for a request.
#[derive(Clone, Copy)]
pub(super) enum CacheStatus {
    Hit,
    Stale,
    Revalidated,
    Miss,
    Bypass,
}

impl CacheStatus {
    pub(super) const ALL: [Self; 5] =
        [Self::Hit, Self::Stale, Self::Revalidated, Self::Miss, Self::Bypass];

    pub(super) fn label(self) -> &'static str {
        ["hit", "stale", "revalidated", "miss", "bypass"][self as usize]
    }

    /// The value for `Cache-Status` (RFC 9211).
    pub(super) fn header(self) -> HeaderValue {
        match self {
            Self::Hit => const { HeaderValue::from_static("breakwater; hit") },
            Self::Stale => const { HeaderValue::from_static("breakwater; hit; detail=stale") },
            Self::Revalidated => {
                const { HeaderValue::from_static("breakwater; fwd=stale; fwd-status=304") }
            }
            Self::Miss => const { HeaderValue::from_static("breakwater; fwd=miss") },
            Self::Bypass => const { HeaderValue::from_static("breakwater; fwd=bypass") },
        }
    }
}

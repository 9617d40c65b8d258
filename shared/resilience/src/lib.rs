//! Circuit breaker, retry, hedging, bulkhead, rate limiter, deadline and cache for async Rust.

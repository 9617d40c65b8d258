use std::time::Duration;

use resilience::Retry;

use super::StoreError;

/// Repeats `call` with backoff while its store is unavailable; for ever, if `retries` is `None`.
pub(super) async fn retry_store<T>(
    store: &str,
    retries: Option<u32>,
    mut call: impl AsyncFnMut() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let backoff =
        Retry::default().backoff(Duration::from_millis(500), Duration::from_secs(8)).jitter(0.2);
    let mut failures = 0_u32;
    loop {
        match call().await {
            Err(StoreError::Unavailable(why)) if retries.is_none_or(|most| failures < most) => {
                failures = failures.saturating_add(1);
                log::warn!("waiting for {store}: {why}");
                tokio::time::sleep(backoff.delay(failures)).await;
            }
            outcome => return outcome,
        }
    }
}

//! Where the table comes from, and the task that keeps it fresh.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use actix_web::{http::header::LAST_MODIFIED, rt};
use arc_swap::ArcSwapOption;
use chassis::SettingsError;
use client::{Reply, Upstream};
use jiff::Timestamp;
use resilience::{Policy, Retry};
use rust_decimal::Decimal;
use tokio::sync::oneshot;

use crate::{
    formats,
    table::{Table, TableError, day_of},
};

const SETTING: &str = "RATES_SOURCE";
const LARGEST_FILE: u64 = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the start waits for a URL, so that the first requests are not refused needlessly.
const START_WAIT: Duration = Duration::from_secs(2);

pub(crate) enum Source {
    File(PathBuf),
    Url(Upstream),
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("{0}: {1}")]
    File(String, std::io::Error),
    #[error(transparent)]
    Fetch(#[from] client::Error),
    #[error("the table is not UTF-8: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error(transparent)]
    Table(#[from] TableError),
}

impl Source {
    pub(crate) fn new(source: &str) -> Result<Self, SettingsError> {
        if !source.contains("://") || source.starts_with("file://") {
            return Ok(Self::File(source.trim_start_matches("file://").into()));
        }
        let url = source.parse().map_err(|why| SettingsError::new(SETTING, why))?;
        let policy = Policy::builder("the rate source").attempt_timeout(FETCH_TIMEOUT).build();
        let upstream = policy.and_then(|policy| Upstream::third_party(url, policy));
        upstream.map(Self::Url).map_err(|why| SettingsError::new(SETTING, why))
    }

    /// Loads the table now and then every `period`. A bad file stops the start, as a bad setting
    /// does; a URL may only be away for a while. A failed load leaves the last table in place.
    pub(crate) async fn follow(
        self,
        period: Duration,
        max_change: Decimal,
    ) -> Result<Arc<ArcSwapOption<Table>>, SettingsError> {
        if matches!(self, Self::File(_)) {
            self.load().await.map_err(|why| SettingsError::new(SETTING, why))?;
        }
        let latest = Arc::<ArcSwapOption<Table>>::default();
        let (tried, first_try) = oneshot::channel();
        rt::spawn(self.refresh(latest.clone(), period, max_change, tried));
        _ = rt::time::timeout(START_WAIT, first_try).await;
        Ok(latest)
    }

    async fn refresh(
        self,
        latest: Arc<ArcSwapOption<Table>>,
        period: Duration,
        max_change: Decimal,
        tried: oneshot::Sender<()>,
    ) {
        let retry = Retry::default().backoff(Duration::from_millis(500), Duration::from_secs(30));
        let (mut tried, mut failures) = (Some(tried), 0_u32);
        loop {
            let loaded = self.load().await.and_then(|table| match &*latest.load() {
                Some(last) => Ok(table.close_to(last, max_change)?),
                None => Ok(table),
            });
            let wait = match loaded {
                Ok(table) => {
                    if latest.load().as_deref() != Some(&table) {
                        log::info!("using the rate table of {}", table.date);
                        latest.store(Some(table.into()));
                    }
                    failures = 0;
                    period
                }
                Err(why) => {
                    log::warn!("cannot load the rate table: {why}");
                    failures = failures.saturating_add(1);
                    retry.delay(failures).min(period)
                }
            };
            drop(tried.take());
            rt::time::sleep(wait).await;
        }
    }

    async fn load(&self) -> Result<Table, LoadError> {
        let (bytes, changed) = match self {
            Self::File(path) => {
                read_file(path).map_err(|why| LoadError::File(path.display().to_string(), why))?
            }
            Self::Url(upstream) => {
                let reply = upstream.get("").send(Reply::success).await?;
                let changed = reply.headers.get(LAST_MODIFIED);
                let changed =
                    changed.and_then(|at| httpdate::parse_http_date(at.to_str().ok()?).ok());
                (reply.body.into(), changed)
            }
        };
        let now = Timestamp::now();
        let changed = changed.and_then(|at| at.try_into().ok()).unwrap_or(now);
        Ok(formats::parse(str::from_utf8(&bytes)?, day_of(changed))?.not_after(day_of(now))?)
    }
}

/// It blocks, but only the main thread, which serves no requests.
fn read_file(path: &Path) -> std::io::Result<(Vec<u8>, Option<SystemTime>)> {
    let file = std::fs::File::open(path)?;
    let (changed, mut bytes) = (file.metadata()?.modified().ok(), Vec::new());
    if file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("a rate table is at most 1 MiB"));
    }
    Ok((bytes, changed))
}

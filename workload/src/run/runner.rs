use std::{cell::RefCell, collections::HashSet, future, time::Duration};

use client::BaseUrl;
use futures_util::FutureExt;
use resilience::{CircuitBreaker, InvalidSetting, Limiter, Rate};
use tokio::{
    sync::{Notify, mpsc},
    time,
};

use super::{
    Options, RequestBuilder, ResponseMapper, RunError, Sink, Source, Summary, Tally,
    attempt::Caller,
    fetcher::Fetcher,
    is_result_column,
    patience::patiently,
    provider::Provider,
    task::LARGEST_BODY,
    writer::{Outbox, Writer},
};
use crate::{Column, Response, Row, http::Origin};

/// Chunks of rows kept ready, to bridge the reading of the next page.
const READ_AHEAD: usize = 8;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

/// Takes rows from a [`Source`] to an API, and their results to a [`Sink`].
pub struct Runner<So, Si> {
    source: So,
    sink: Si,
    api: BaseUrl,
    builder: Box<dyn RequestBuilder>,
    mapper: Box<dyn ResponseMapper>,
    options: Options,
}

impl<So: Source, Si: Sink> Runner<So, Si> {
    /// A runner with default options, which stores each body as text. Only the scheme, host and
    /// port of `api` are used.
    pub fn new(source: So, api: BaseUrl, builder: impl RequestBuilder + 'static, sink: Si) -> Self {
        let mapper = Box::new(|_: &Row, response: Response| Ok(response.into_text()));
        Self { source, sink, api, builder: Box::new(builder), mapper, options: Options::default() }
    }

    /// Replaces the options.
    #[must_use]
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Stores what `mapper` makes of each response.
    #[must_use]
    pub fn mapper(self, mapper: impl ResponseMapper + 'static) -> Self {
        Self { mapper: Box::new(mapper), ..self }
    }

    /// Runs to the end of the source; in continuous mode, for ever. It needs a Tokio runtime.
    pub async fn run(self) -> Result<Summary, RunError> {
        self.run_until(future::pending()).await
    }

    /// Like [`run`](Self::run), but on `stop` it finishes what is in flight, saves it and returns.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<Summary, RunError> {
        // The HTTP codec spawns a local task, which a plain runtime has no place for.
        tokio::task::LocalSet::new().run_until(Box::pin(self.work(stop))).await
    }

    async fn work(mut self, stop: impl Future<Output = ()>) -> Result<Summary, RunError> {
        let stop = stop.map(|()| log::info!("stopping: finishing the requests in flight")).shared();
        let (breaker, limiter) =
            guards(&self.options).map_err(|why| RunError::Settings(why.to_string()))?;
        let new_id = format!("{:016x}", fastrand::u64(..));
        let (columns, key, run_id) = tokio::select! {
            opened = self.open(&new_id) => opened?,
            () = stop.clone() => return Ok(Summary::default()),
        };
        log::info!("{} run {run_id}", if run_id == new_id { "starting" } else { "resuming" });

        let Self { source, sink, api, builder, mapper, options } = self;
        let origin = Origin::new(api, options.workers as usize, options.attempt_timeout)
            .keeping(LARGEST_BODY, options.body_timeout);
        let (tag, warned) = (options.tag.as_str().into(), Default::default());
        let caller = &Caller { origin, builder, mapper, options, tag, warned };
        let (sink, options, tally) = (&sink, &caller.options, &Tally::default());
        let outbox = &Outbox::new(options.batch_size.max(1) as usize);
        let saved_keys = options.continuous.map(|_| RefCell::default());
        let (saved, run_id) = (saved_keys.as_ref(), &*run_id);
        let may_be_held = run_id != new_id || saved.is_some();
        let busy = HashSet::new();
        let provider = Provider {
            source,
            sink,
            options,
            tally,
            key,
            columns,
            run_id,
            may_be_held,
            busy,
            saved,
        };
        let (breaker, queue) = (breaker.as_ref(), Default::default());
        let fetcher = Fetcher { caller, options, breaker, limiter, outbox, tally, queue };
        let writer = Writer { sink, tally, key, saved };

        let (sender, tasks) = mpsc::channel(READ_AHEAD);
        let (source_failed, mut source_error) = (Notify::new(), None);
        let ending = futures_util::future::select(stop.clone(), Box::pin(source_failed.notified()))
            .map(drop);
        let provide = async {
            source_error =
                provider.run(sender).await.inspect_err(|_| source_failed.notify_one()).err();
            future::pending().await
        };
        let fetch = async {
            tokio::select! {
                () = fetcher.run(tasks, ending) => outbox.close(),
                () = provide => {}
            }
            // Without a stop, the sink is waited for as long as it takes.
            stop.await;
            time::sleep(options.save_timeout).await;
        };
        let outcome = tokio::select! {
            written = writer.run(outbox) => written,
            () = fetch => Err(RunError::SaveTimeout(options.save_timeout)),
            never = log_progress(tally) => match never {},
        };
        let summary = *tally.borrow();
        log::info!("{summary}");
        source_error.map_or(outcome, Err).map(|()| summary)
    }

    /// The number of columns, the key's place among them, and the run's id.
    async fn open(&mut self, new_id: &str) -> Result<(usize, usize, String), RunError> {
        let Self { source, sink, builder, options, .. } = self;
        let retries = Some(options.source_retries);
        patiently("the sink", retries, async || sink.connect(options).await)
            .await
            .map_err(RunError::Sink)?;
        let columns = patiently("the source", retries, async || source.columns().await).await;
        let columns = columns.map_err(RunError::Source)?;
        let key = check(&columns, &options.key_column)
            .and_then(|key| builder.prepare(&columns).map(|()| key));
        let key = key.map_err(|why| {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            RunError::Settings(format!("{why} (the columns are {})", names.join(", ")))
        })?;
        let run_id = patiently("the sink", retries, async || {
            sink.open(&columns, new_id, options.restart).await
        });
        Ok((columns.len(), key, run_id.await.map_err(RunError::Sink)?))
    }
}

/// Gives the key's place.
fn check(columns: &[Column], key: &str) -> Result<usize, String> {
    let mut names = HashSet::new();
    for Column { name, .. } in columns {
        if is_result_column(name) {
            return Err(format!(
                "the input column `{name}` clashes with a result column; rename it in select.sql"
            ));
        } else if !names.insert(name.to_lowercase()) {
            return Err(format!("two input columns are named `{name}`"));
        }
    }
    Column::find(columns, key).ok_or_else(|| format!("there is no key column `{key}`"))
}

fn guards(options: &Options) -> Result<(Option<CircuitBreaker>, Option<Limiter>), InvalidSetting> {
    options.retry.validate()?;
    if options.workers == 0 || options.page_size == 0 {
        return Err(InvalidSetting { setting: "workers and page_size", must_be: "at least 1" });
    }
    let breaker = options.breaker.clone().map(|breaker| {
        let breaker =
            breaker.probe_timeout(options.attempt_timeout + Duration::from_secs(1)).build("api");
        breaker.inspect(|breaker| {
            breaker.on_transition(|_, change| log::warn!("the breaker is now {}", change.to));
        })
    });
    // The bucket holds 10 ms of requests, since timers are too coarse to space them one by one.
    let limiter = options.rate.map(|rate| {
        let per_1000_seconds = Rate::new((rate * 1000.0).round() as u32, Duration::from_secs(1000));
        Limiter::new(per_1000_seconds.burst((rate / 100.0) as u32 + 1))
    });
    Ok((breaker.transpose()?, limiter.transpose()?))
}

async fn log_progress(tally: &Tally) -> std::convert::Infallible {
    let mut logged = Summary::default();
    loop {
        time::sleep(PROGRESS_EVERY).await;
        let summary = *tally.borrow();
        if std::mem::replace(&mut logged, summary) != summary {
            log::info!("so far: {summary}");
        }
    }
}

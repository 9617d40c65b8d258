use std::{cell::RefCell, collections::HashSet, convert::Infallible, future, time::Duration};

use futures_util::FutureExt;
use resilience::{CircuitBreaker, InvalidSetting, Limiter, Rate, State};
use tokio::{
    sync::{Notify, mpsc},
    time,
};
use upstream::{BaseUrl, Proxy};

use super::{
    Coordinator, Options, RequestBuilder, ResponseMapper, RunError, Sink, Source, Summary, Tally,
    attempt::{self, Sender},
    columns,
    fetcher::{Fetcher, Parts},
    pager::Pager,
    provider::Provider,
    result::ResultBuilder,
    shared::Membership,
    store_retry::retry_store,
    task::Task,
    writer::{Outbox, Writer},
};
use crate::{Column, Request};

/// Chunks of rows kept ready, to bridge the reading of the next page.
const READ_AHEAD: usize = 8;
const LOG_PROGRESS_EVERY: Duration = Duration::from_secs(10);
const SHOW_PROGRESS_EVERY: Duration = Duration::from_millis(100);

type Progress = Box<dyn Fn(&Summary, Option<u64>)>;

/// Takes rows from a [`Source`] to an API, and their results to a [`Sink`].
pub struct Runner<So, Si> {
    source: So,
    sink: Si,
    api: BaseUrl,
    builder: Box<dyn RequestBuilder>,
    mapper: Option<Box<dyn ResponseMapper>>,
    options: Options,
    progress: Option<Progress>,
    coordinator: Option<Box<dyn Coordinator>>,
}

/// What is known of the source before its first row.
struct Layout {
    inputs: usize,
    key: Option<usize>,
    stored: Vec<Column>,
}

impl<So: Source, Si: Sink> Runner<So, Si> {
    /// A runner with default options, which stores each body as text. Only the scheme, host and
    /// port of `api` are used.
    pub fn new(source: So, api: BaseUrl, builder: impl RequestBuilder + 'static, sink: Si) -> Self {
        let (mapper, options, progress, coordinator) = Default::default();
        Self {
            source,
            sink,
            api,
            builder: Box::new(builder),
            mapper,
            options,
            progress,
            coordinator,
        }
    }

    /// Replaces the options.
    #[must_use]
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Stores what `mapper` makes of each response.
    #[must_use]
    pub fn mapper(self, mapper: impl ResponseMapper + 'static) -> Self {
        Self { mapper: Some(Box::new(mapper)), ..self }
    }

    /// Calls `show` ten times a second with the counts so far and the source's total, in place of
    /// logging them.
    #[must_use]
    pub fn progress(self, show: impl Fn(&Summary, Option<u64>) + 'static) -> Self {
        Self { progress: Some(Box::new(show)), ..self }
    }

    /// Shares the run with the other workers of `coordinator`.
    pub(crate) fn shared(self, coordinator: impl Coordinator + 'static) -> Self {
        Self { coordinator: Some(Box::new(coordinator)), ..self }
    }

    /// The requests for the first `count` rows, or why a row has none. It sends nothing, and leaves
    /// the sink alone.
    pub async fn preview(mut self, count: usize) -> Result<Vec<Result<Request, String>>, RunError> {
        let Layout { inputs, key, .. } = self.read_layout().await?;
        log::info!("dry run{}", self.sending());
        let mut pager = Pager::new(self.source, &self.options, inputs, key);
        let mut requests = Vec::new();
        while requests.len() < count {
            let rows = pager.next().await?;
            if rows.is_empty() {
                break;
            }
            let tasks = rows.into_iter().map(|(key, row)| Task::new("RUN_ID", key, row));
            let wanted = tasks.take(count - requests.len());
            requests.extend(wanted.map(|task| attempt::build(&*self.builder, &task)));
        }
        Ok(requests)
    }

    /// Runs to the end of the source; in continuous mode, for ever. It needs a Tokio runtime.
    ///
    /// Rows that failed are no error here: judge them with [`Summary::is_within`].
    pub async fn run(self) -> Result<Summary, RunError> {
        self.run_until(future::pending()).await
    }

    /// Like [`run`](Self::run), but on `stop` it finishes what is in flight, saves it and returns.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<Summary, RunError> {
        // Connections are local tasks, which a plain runtime has no place for.
        tokio::task::LocalSet::new().run_until(Box::pin(self.work(stop))).await
    }

    async fn work(mut self, stop: impl Future<Output = ()>) -> Result<Summary, RunError> {
        // The failures beyond the limit would go uncounted, and a file sink would drop their lines.
        if self.options.retry_failed && self.options.limit.is_some() {
            let why = "--retry-failed sends every failed row, so it cannot be used with --limit";
            return Err(RunError::Settings(why.into()));
        }
        let stop = stop.map(|()| log::info!("stopping: finishing the requests in flight")).shared();
        let guards = Proxy::from_env(&self.api).and_then(|_| guards(&self.options));
        let (breaker, limiter) = guards.map_err(|why| RunError::Settings(why.to_string()))?;
        let new_id = format!("{:016x}", fastrand::u64(..));
        let (layout, run_id, total) = tokio::select! {
            opened = self.open(&new_id) => opened?,
            () = stop.clone() => return Ok(Summary { interrupted: true, ..Summary::default() }),
        };
        let verb = if run_id == new_id { "starting" } else { "resuming" };
        log::info!("{verb} run {run_id}{}", self.sending());

        let Self { source, sink, api, builder, mapper, options, progress, coordinator } = self;
        let (sink, options, tally, run_id) = (&sink, &options, &Tally::default(), &*run_id);
        let membership = coordinator.as_deref().map(|it| Membership::new(it, run_id, options));
        let (membership, sender) = (membership.as_ref(), &Sender::new(api, &*builder, options));
        let outbox = &Outbox::new(options.batch_size.max(1) as usize);
        let saved_keys = options.continuous.map(|_| RefCell::default());
        let (saved, is_shared) = (saved_keys.as_ref(), membership.is_some());
        let provider = Provider {
            pager: Pager::new(source, options, layout.inputs, layout.key),
            sink,
            options,
            tally,
            run_id,
            may_be_held: run_id != new_id || saved.is_some() || is_shared,
            membership,
            busy: HashSet::new(),
            saved,
            allowance: options.limit.unwrap_or(u64::MAX),
        };
        let tag = options.tag.as_str().into();
        let results = ResultBuilder { mapper: mapper.as_deref(), options, tag };
        let breaker = breaker.as_ref();
        let parts = Parts { sender, results, options, breaker, limiter, membership, outbox, tally };

        let (handed, tasks) = mpsc::channel(if is_shared { 1 } else { READ_AHEAD });
        let (failed, error, mut last_round) = (Notify::new(), RefCell::new(None), None);
        let fail = |why| {
            error.borrow_mut().get_or_insert(why);
            failed.notify_one();
        };
        let provide = async {
            last_round = provider.run(handed).await.map_err(fail).ok().flatten();
        };
        let keep_lock = async { fail(RunError::Sink(sink.watch().await)) };
        let keep_lease = async {
            if let Some(membership) = membership {
                fail(RunError::Sink(membership.keep().await));
            }
        };
        let fetch = async {
            let ending = futures_util::future::select(stop.clone(), Box::pin(failed.notified()));
            let beside =
                async { tokio::join!(provide, keep_lock, keep_lease, future::pending::<()>()) };
            tokio::select! {
                fetched = Fetcher::new(parts).run(tasks, ending.map(drop)) => {
                    tally.borrow_mut().interrupted = !fetched.map_err(fail).unwrap_or(false);
                }
                _ = beside => {}
            }
            outbox.close();
            // Without a stop, the sink is waited for as long as it takes.
            stop.await;
            time::sleep(options.save_timeout).await;
        };
        let writer = Writer { sink, tally, is_shared, saved };
        let written = tokio::select! {
            written = writer.run(outbox) => written,
            () = fetch => Err(RunError::SaveTimeout(options.save_timeout)),
            never = report_progress(tally, progress.as_ref(), total) => match never {},
        };
        let mut summary = tally.take();
        if let Some(membership) = membership {
            membership.leave(last_round.is_some()).await;
            if let Some(round) = last_round {
                summary.already_done = round.held.saturating_sub(summary.saved);
                summary.already_failed = round.held_failed.saturating_sub(summary.failed);
            }
        }
        drop(progress);
        log::info!("{summary}");
        error.take().map_or(written, Err).map(|()| summary)
    }

    /// The end of the first log line, which tells what leaves this machine.
    fn sending(&self) -> String {
        match self.builder.columns_sent() {
            None => String::new(),
            Some([]) => ", sending no columns".into(),
            Some(names) => format!(", sending the columns: {}", names.join(", ")),
        }
    }

    /// Also gives the run's id and, if progress is shown, the number of rows.
    async fn open(&mut self, new_id: &str) -> Result<(Layout, String, Option<u64>), RunError> {
        let retries = Some(self.options.source_retries);
        let connect = async || self.sink.connect(&self.options).await;
        retry_store("the sink", retries, connect).await.map_err(RunError::Sink)?;
        let layout = self.read_layout().await?;
        let open = async || self.sink.open(&layout.stored, new_id, self.options.restart).await;
        let run_id = retry_store("the sink", retries, open).await.map_err(RunError::Sink)?;
        let total = if self.progress.is_some() { self.source.total().await } else { None };
        Ok((layout, run_id, total))
    }

    async fn read_layout(&mut self) -> Result<Layout, RunError> {
        let Self { source, builder, options, .. } = self;
        let read = async || source.columns().await;
        let columns = retry_store("the source", Some(options.source_retries), read).await;
        let columns = columns.map_err(RunError::Source)?;
        let mut layout = || {
            let (name, stored) = (&options.key_column, columns::stored(&columns, options)?);
            let key =
                Column::find(&columns, name).ok_or(format!("there is no key column `{name}`"));
            let key = (!source.is_numbered()).then_some(key).transpose()?;
            builder.prepare(&columns)?;
            Ok(Layout { inputs: columns.len(), key, stored })
        };
        layout().map_err(|why: String| {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            RunError::Settings(format!("{why} (the columns are {})", names.join(", ")))
        })
    }
}

fn guards(options: &Options) -> Result<(Option<CircuitBreaker>, Option<Limiter>), InvalidSetting> {
    options.retry.validate()?;
    if options.workers == 0 || options.page_size == 0 || options.max_body == 0 {
        let setting = "workers, page_size and max_body";
        return Err(InvalidSetting { setting, must_be: "at least 1" });
    }
    let breaker = options.breaker.clone().map(|settings| {
        let open_for = humantime::format_duration(settings.open_for);
        let settings = settings.probe_timeout(options.attempt_timeout + Duration::from_secs(1));
        settings.build("api").inspect(|breaker| {
            breaker.on_transition(move |_, change| match change.to {
                State::Open => log::warn!(
                    "the breaker is now open, as the API keeps failing; it will try again in {open_for}"
                ),
                state => log::warn!("the breaker is now {state}"),
            });
        })
    });
    // The bucket holds 10 ms of requests, since timers are too coarse to space them one by one.
    let limiter = options.rate.map(|rate| {
        let per_1000_seconds = Rate::new((rate * 1000.0).round() as u32, Duration::from_secs(1000));
        Limiter::new(per_1000_seconds.burst((rate / 100.0) as u32 + 1))
    });
    Ok((breaker.transpose()?, limiter.transpose()?))
}

async fn report_progress(tally: &Tally, show: Option<&Progress>, total: Option<u64>) -> Infallible {
    let mut logged = Summary::default();
    loop {
        time::sleep(if show.is_some() { SHOW_PROGRESS_EVERY } else { LOG_PROGRESS_EVERY }).await;
        let summary = tally.borrow();
        match show {
            Some(show) => show(&summary, total),
            None if logged != *summary => {
                log::info!("so far: {summary}");
                logged.clone_from(&summary);
            }
            None => {}
        }
    }
}

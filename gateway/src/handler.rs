//! One request, from its head to its answer: route, guard, act, record.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use actix_http::header::{self, HeaderValue};
use actix_http::{Method, Payload, Request, RequestHead, StatusCode};
use chassis::metrics::{HttpMetrics, method_label};
use chassis::{Problem, describe_limit, too_many_requests};
use client::{Context, REQUEST_ID, Span, Tracer};
use resilience::Decision;

use crate::answer::{self, Answer};
use crate::cache::Write;
use crate::caller::{Caller, Peer, host_name, text};
use crate::gateway::Gateway;
use crate::route::{Action, Route};
use crate::routing::Miss;
use crate::table::Table;
use crate::upstream::DEFAULT_IDLE;
use crate::{advice, cors, proxy};

/// nginx's convention for a caller who left before the answer.
const CALLER_LEFT: u16 = 499;

pub(crate) struct Worker {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) metrics: HttpMetrics,
    pub(crate) tracer: Option<Tracer>,
}

impl Worker {
    /// The answer, and how long its caller may pause in reading it.
    pub(crate) async fn serve(&self, request: Request, peer: &Peer) -> (Answer, Duration) {
        let began = Instant::now();
        let (mut head, payload) = request.into_parts();
        let last_hop = prepare(&mut head);
        let (head, table) = (&*head, self.gateway.table.load_full());

        let host = host_name(text(&head.headers, &header::HOST).unwrap_or_default());
        let find = |method| {
            table.router.find(host, method, head.uri.path()).map(|route| &table.routes[route])
        };
        let asks_about = cors::preflight_method(head);
        let preflight = asks_about
            .as_ref()
            .and_then(|method| find(method).ok())
            .filter(|route| route.cors.is_some());
        let route = preflight.map_or_else(|| find(&head.method), Ok);
        let found = route.as_ref().ok().copied();

        let (context, span) = Context::accept(
            &head.headers,
            found.and_then(|route| route.deadline),
            self.tracer.as_ref(),
        );
        let caller = Caller {
            head,
            peer,
            trusted: table.proxies.contains(peer.address),
            context: &context,
            identity: None,
        };
        let mut record =
            Record { worker: self, table: &table, caller, route: found, span, began, status: None };
        let mut answer = match route {
            Err(miss) => unrouted(miss),
            Ok(_) if preflight.is_some() || last_hop => {
                answer::whole(StatusCode::NO_CONTENT, Default::default())
            }
            Ok(route) => {
                let mut decision = None;
                let mut answer = self
                    .guard_and_act(&table, route, caller, payload, &mut decision)
                    .await
                    .map_err(|problem| advice::with_how_to_retry(problem, &head.method))
                    .unwrap_or_else(answer::refusal);
                if let Some((decision, decided_at)) = decision {
                    describe_limit(&decision, decided_at, answer.headers_mut());
                }
                answer
            }
        };
        if let Some(cors) = found.and_then(|route| route.cors.as_ref()) {
            cors.describe(head, preflight.is_some(), answer.headers_mut());
        }
        answer.headers_mut().insert(REQUEST_ID, context.request_id().clone());
        record.status = Some(answer.status());
        match found.map(|route| &route.action) {
            Some(Action::Proxy(proxy, _)) => (answer, proxy.idle),
            _ => (answer, DEFAULT_IDLE),
        }
    }

    async fn guard_and_act(
        &self,
        table: &Table,
        route: &Route,
        caller: Caller<'_>,
        payload: Payload,
        decided: &mut Option<(Decision, SystemTime)>,
    ) -> Result<Answer, Problem> {
        if matches!(caller.head.method, Method::CONNECT | Method::TRACE) {
            return Err(Problem::new(
                StatusCode::NOT_IMPLEMENTED,
                "the gateway passes on neither CONNECT nor TRACE",
            ));
        }
        let mut spend = async |caller: &Caller<'_>, by_identity: bool| {
            let Some(limit) =
                route.limit.as_ref().filter(|limit| limit.needs_identity() == by_identity)
            else {
                return Ok(());
            };
            let decision = limit.spend(caller, &table.proxies).await;
            *decided = Some((decision, SystemTime::now()));
            if decision.is_allowed() { Ok(()) } else { Err(too_many_requests(&decision)) }
        };
        // A limit by address comes before auth, so that it slows the guessing of keys too.
        spend(&caller, false).await?;
        let identity = match &route.auth {
            None => None,
            Some(scheme) => match Box::pin(scheme.identify(&caller.head.headers)).await {
                Ok(identity) => Some(identity),
                Err(denial) => return scheme.refuse(denial),
            },
        };
        let caller = Caller { identity: identity.as_ref(), ..caller };
        spend(&caller, true).await?;

        match &route.action {
            Action::Proxy(proxy, cached) => {
                let content =
                    proxy::content::of(&caller, payload, route.max_body, proxy.idle).await;
                let content = content.map_err(proxy::upload_problem)?;
                let store = &self.gateway.cache;
                if let Some(cached) = cached
                    && content.is_empty()
                    && let Some(answer) = cached.serve(store, proxy, &caller).await
                {
                    return answer;
                }
                let write = Write::begin(store, &caller);
                let answer = proxy.pass(&caller, content).await?;
                if let Some(write) = write {
                    write.answered(&answer);
                }
                Ok(match cached {
                    Some(cached) => cached.bypassed(store, answer),
                    None => answer,
                })
            }
            Action::Compose(composition) => Box::pin(composition.serve(&caller)).await,
            Action::Docs(docs) => Box::pin(docs.serve(&caller)).await,
        }
    }
}

/// Applies what RFC 9110 and 9112 ask of a proxy before it routes. True if the request is an
/// OPTIONS that may go no further.
fn prepare(head: &mut RequestHead) -> bool {
    if let Some(host) =
        head.uri.authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok())
    {
        head.headers.insert(header::HOST, host);
    }
    if head.method != Method::OPTIONS {
        return false;
    }
    let hops = text(&head.headers, &header::MAX_FORWARDS).and_then(|hops| hops.parse::<u32>().ok());
    if let Some(fewer) = hops.and_then(|hops| hops.checked_sub(1)) {
        head.headers.insert(header::MAX_FORWARDS, fewer.into());
    }
    hops == Some(0) || head.uri.path() == "*"
}

fn unrouted(miss: Miss) -> Answer {
    match miss {
        Miss::NoRoute => answer::refusal(Problem::not_found("no route matches this path")),
        Miss::Ambiguous => answer::refusal(Problem::malformed(
            "the path has a dot segment, or an escape that would change its route",
        )),
        Miss::WrongMethod(allowed) => {
            let problem =
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path does not take this method");
            let mut answer = answer::refusal(problem);
            let allowed: Vec<_> = allowed.iter().map(Method::as_str).collect();
            answer
                .headers_mut()
                .insert(header::ALLOW, allowed.join(", ").try_into().expect("methods are tokens"));
            answer
        }
    }
}

/// Records when dropped, so that a request whose caller left is counted too.
struct Record<'a> {
    worker: &'a Worker,
    table: &'a Table,
    caller: Caller<'a>,
    route: Option<&'a Route>,
    span: Span,
    began: Instant,
    status: Option<StatusCode>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (Caller { head, peer, context, .. }, took) = (self.caller, self.began.elapsed());
        let route = self.route.map_or("unmatched", |route| &route.name);
        let status =
            self.status.unwrap_or_else(|| StatusCode::from_u16(CALLER_LEFT).unwrap_or_default());
        self.worker.metrics.record(route, &head.method, status, took);
        self.span.served(method_label(&head.method), route, status);
        if self.table.access_log {
            // The query is left out, since it may hold a secret.
            let (client, path) =
                (self.table.proxies.client_behind(peer.address, &head.headers), head.uri.path());
            let (status, millis) = (status.as_u16(), took.as_secs_f64() * 1000.0);
            context.enter(|| log::info!(target: "access", "{client} {} {path:.2048} {status} {millis:.1}ms route={route}", head.method));
        }
    }
}

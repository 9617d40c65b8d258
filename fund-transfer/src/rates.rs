//! bank-rates, which is asked for every transfer. Concurrent transfers share a call, and no
//! answer is kept.

use actix_web::http::StatusCode;
use chassis::{Problem, SettingsError};
use client::{Context, Fault, Reply, Upstream};
use money::{Currency, Numeral, Rate};
use resilience::{CircuitBreaker, SingleFlight};
use serde::{Deserialize, Serialize};

use crate::config::Config;

pub(crate) struct Rates {
    pub breaker: CircuitBreaker,
    upstream: Upstream,
    calls: SingleFlight<Pair, Result<Rate, Problem>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Pair {
    from_currency: Currency,
    to_currency: Currency,
}

impl Rates {
    pub(crate) fn new(config: &Config) -> Result<Self, SettingsError> {
        let (upstream, breaker) = config.upstream("bank-rates-service", &config.bank_rates_url)?;
        // The attempt's own timeout must come first, as only that counts against the breaker.
        Ok(Self { breaker, upstream, calls: SingleFlight::new(config.upstream_timeout * 2) })
    }

    pub(crate) async fn rate(&self, from: Currency, to: Currency) -> Result<Rate, Problem> {
        let pair = Pair { from_currency: from, to_currency: to };
        let call =
            self.calls.run_local(pair, || Context::detach(fetch(self.upstream.clone(), pair)));
        call.await.map_err(unavailable)?
    }
}

async fn fetch(upstream: Upstream, pair: Pair) -> Result<Rate, Problem> {
    let call = upstream.post("/banking/rates/crossRate").json(&pair).idempotent();
    call.send(|reply| read_rate(reply, pair)).await.map_err(|error| match error.reply() {
        Some(reply) if reply.status == StatusCode::UNPROCESSABLE_ENTITY => {
            let Pair { from_currency: from, to_currency: to } = pair;
            Problem::refused(format!("bank-rates knows no rate from {from} to {to}"))
                .code("no_rate")
        }
        _ => unavailable(&error).retry_after(error.retry_after()),
    })
}

fn unavailable(why: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!("there is no rate, and this attempt stored nothing: {why}"))
        .code("rate_unavailable")
}

fn read_rate(reply: Reply, pair: Pair) -> Result<Rate, Fault> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Quote {
        cross_rate: Numeral,
    }

    let number = reply.json::<Quote>()?.cross_rate.exact().map_err(Fault::unusable)?;
    let rate = Rate::try_from(number).map_err(Fault::unusable)?;
    // Within one currency, any other rate would make or destroy money.
    if pair.from_currency == pair.to_currency && rate != Rate::ONE {
        return Err(Fault::unusable("the rate within one currency is not 1"));
    }
    Ok(rate)
}

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// Long enough to notice, and short of every service's timeout.
const SLOW: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Api {
    Tax,
    Names,
    Jokes,
    Httpbin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    #[default]
    Healthy,
    Down,
    Slow,
    Hung,
    Flaky,
}

#[derive(Clone, Copy, Default)]
struct Fault {
    mode: Mode,
    delay: Option<Duration>,
}

/// What an API does with a call, once any wait is over.
#[derive(PartialEq, Eq)]
pub(crate) enum Outcome {
    Serve,
    /// Answer as this API does in an outage.
    Outage,
    /// Answer as this API does on one of its occasional failures.
    Glitch,
}

/// The current fault of each API.
#[derive(Default)]
pub(crate) struct Faults([watch::Sender<Fault>; 4]);

impl Faults {
    pub(crate) fn set(&self, api: Api, mode: Mode, delay: Option<Duration>) {
        self.0[api as usize].send_replace(Fault { mode, delay });
    }

    pub(crate) fn heal(&self) {
        for fault in &self.0 {
            fault.send_replace(Fault::default());
        }
    }

    pub(crate) fn mode(&self, api: Api) -> Mode {
        self.0[api as usize].borrow().mode
    }

    pub(crate) fn modes(&self) -> BTreeMap<Api, Mode> {
        [Api::Tax, Api::Names, Api::Jokes, Api::Httpbin].map(|api| (api, self.mode(api))).into()
    }

    /// Holds a call for as long as the fault demands. A hung call ends when the mode changes.
    pub(crate) async fn suffer(&self, api: Api) -> Outcome {
        let Fault { mode, delay } = *self.0[api as usize].borrow();
        let usual = match mode {
            Mode::Slow => Some(SLOW),
            Mode::Flaky if api == Api::Tax => Some(Duration::from_millis(fastrand::u64(..5000))),
            _ => None,
        };
        if let Some(delay) = delay.or(usual) {
            tokio::time::sleep(delay).await;
        }
        match mode {
            Mode::Down => Outcome::Outage,
            Mode::Flaky if fastrand::u8(..4) == 0 => Outcome::Glitch,
            Mode::Hung => {
                let mut fault = self.0[api as usize].subscribe();
                let _ = fault.wait_for(|fault| fault.mode != Mode::Hung).await;
                Outcome::Outage
            }
            _ => Outcome::Serve,
        }
    }
}

/// The page that a load balancer shows for an API that is down.
pub(crate) fn outage_page() -> actix_web::HttpResponse {
    let page = "<html><body><h1>503 Service Temporarily Unavailable</h1></body></html>";
    actix_web::HttpResponse::ServiceUnavailable().content_type("text/html").body(page)
}

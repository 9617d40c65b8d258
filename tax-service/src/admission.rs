//! Limits the calls for years that the tax API has never served.
//!
//! A client that asks for every year at once would otherwise queue so many calls at a slow API
//! that they all time out, and the open breaker would then refuse the years that do exist.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, watch};

use crate::input::Year;

const UNPROVEN_CALLS: usize = 2;
/// Years far from today may hold only one of those places, so a likely year never waits for them.
const UNLIKELY_CALLS: usize = 1;
const LIKELY_YEARS_BACK: i32 = 7;
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(crate) struct Admission {
    served: watch::Sender<HashSet<Year>>,
    unproven: Semaphore,
    unlikely: Semaphore,
}

#[derive(Debug, thiserror::Error)]
#[error("too many different years are being looked up at once")]
pub(crate) struct TooManyYears;

pub(crate) type Permits<'a> = [Option<SemaphorePermit<'a>>; 2];

impl Admission {
    pub(crate) fn new() -> Self {
        Self {
            served: watch::Sender::default(),
            unproven: Semaphore::new(UNPROVEN_CALLS),
            unlikely: Semaphore::new(UNLIKELY_CALLS),
        }
    }

    pub(crate) fn mark_served(&self, year: Year) {
        self.served.send_if_modified(|served| served.insert(year));
    }

    /// Waits until a call for `year` may begin. The permits are held for as long as it runs.
    pub(crate) async fn enter(
        &self,
        year: Year,
        this_year: i16,
    ) -> Result<Permits<'_>, TooManyYears> {
        let age = i32::from(this_year) - i32::from(u16::from(year));
        let permits = async {
            let unlikely = match (-1..=LIKELY_YEARS_BACK).contains(&age) {
                true => None,
                false => self.unlikely.acquire().await.ok(),
            };
            [unlikely, self.unproven.acquire().await.ok()]
        };
        let mut served = self.served.subscribe();
        tokio::select! {
            biased;
            _ = served.wait_for(|served| served.contains(&year)) => Ok([None, None]),
            permits = permits => Ok(permits),
            () = tokio::time::sleep(LONGEST_WAIT) => Err(TooManyYears),
        }
    }
}

//! Takes instructions from a client to the ledger: prices them, or replays their first verdicts.

mod lookups;
mod pricing;
mod problems;

use std::{pin::pin, sync::Arc, time::Duration};

use banking::{Identity, database_down, protocol::MOST_MARKED};
use chassis::Problem;
use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use pricing::Pricing;
pub(crate) use problems::accepted;
use resilience::Retry;
use tokio::time::timeout;

use crate::{
    accounts::Accounts,
    ledger::{
        Ledger,
        model::{Instruction, Job, Name, Order, Outcome, Receipt, Refusal, Terms, Verdict},
    },
    rates::Rates,
};

/// How long pricing may take before it is worth asking whether the ids need a price at all.
const PROMPT: Duration = Duration::from_millis(100);
/// How many of a batch's instructions may wait for other services at once.
const PRICED_AT_ONCE: usize = 64;

/// The stored decision for an instruction, or why there is none.
pub(crate) type Decision = Result<Receipt, Problem>;

pub(crate) struct TransferService {
    pub ledger: Arc<Ledger>,
    pub accounts: Accounts,
    pub rates: Rates,
}

impl TransferService {
    pub(crate) async fn execute(&self, client: &Identity, instruction: Instruction) -> Decision {
        let instruction = Arc::new(instruction);
        let pricing = Pricing::new(self, client);
        let terms =
            match self.unless_stored(client, &[&instruction], pricing.terms(&instruction)).await? {
                Ok(Ok(terms)) => terms,
                Ok(Err(problem)) => {
                    return Box::pin(self.replay_or(client, &instruction, problem)).await;
                }
                Err(mut verdicts) => return verdicts.remove(0).map_err(Problem::from),
            };
        match self.post(client, &instruction, terms).await? {
            // An administrator's own ids are tried first, which saves nearly every one a search.
            Err(Refusal::UnknownHold(_) | Refusal::UnknownPayment(_)) if client.admin => {
                let terms = Box::pin(pricing.search_for_parent(&instruction)).await?;
                Ok(Box::pin(self.post(client, &instruction, terms)).await??)
            }
            verdict => Ok(verdict?),
        }
    }

    pub(crate) async fn execute_batch(
        &self,
        client: &Identity,
        instructions: &[Arc<Instruction>],
        atomic: bool,
    ) -> Result<Outcome<Decision>, Problem> {
        let (pricing, all) = (Pricing::new(self, client), Vec::from_iter(instructions));
        let priced =
            stream::iter(instructions).map(|it| pricing.terms(it)).buffered(PRICED_AT_ONCE);
        let priced = match self.unless_stored(client, &all, priced.collect::<Vec<_>>()).await? {
            Ok(priced) => priced,
            Err(verdicts) => {
                let decisions = verdicts.into_iter().map(|verdict| Ok(verdict?));
                return Ok(first_refusal_if(atomic, decisions.collect()));
            }
        };
        let unpriced = all.iter().zip(&priced).filter(|(_, terms)| terms.is_err());
        let unpriced: Vec<_> = unpriced.map(|(instruction, _)| *instruction).collect();
        let mut replays = self.replays(client, &unpriced).await?.into_iter();

        // Each instruction is either decided here or becomes an order.
        let (mut decisions, mut orders, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (instruction, terms)) in instructions.iter().zip(priced).enumerate() {
            let problem = match terms {
                Ok(terms) => {
                    orders.push(Order { instruction: instruction.clone(), terms });
                    places.push(place);
                    decisions.push(None);
                    continue;
                }
                Err(problem) => problem,
            };
            let decision = replays.next().flatten().map_or(Err(problem), |verdict| Ok(verdict?));
            if atomic && !moved_money(&decision) {
                return Ok(Outcome::Aborted(place, decision));
            }
            decisions.push(Some(decision));
        }
        if !orders.is_empty() {
            match self.ledger.write(Job::Post { client: client.clone(), orders, atomic }).await? {
                Outcome::Aborted(order, verdict) => {
                    return Ok(Outcome::Aborted(places[order], verdict.map_err(Problem::from)));
                }
                Outcome::Decided(verdicts) => {
                    for (place, verdict) in places.into_iter().zip(verdicts) {
                        decisions[place] = Some(verdict.map_err(Problem::from));
                    }
                }
            }
        }
        Ok(Outcome::Decided(decisions.into_iter().flatten().collect()))
    }

    /// The result of `pricing`, or else the verdicts if it drags and every id is stored already.
    ///
    /// The writer recognises a repeated id, so a new request costs no extra read. An id is looked
    /// up here only if pricing fails or drags, since its first verdict must not depend on that.
    async fn unless_stored<T>(
        &self,
        client: &Identity,
        instructions: &[&Arc<Instruction>],
        pricing: impl Future<Output = T>,
    ) -> Result<Result<T, Vec<Verdict>>, Problem> {
        let mut pricing = pin!(pricing);
        if let Ok(priced) = timeout(PROMPT, &mut pricing).await {
            return Ok(Ok(priced));
        }
        // Pricing must go on meanwhile, as it may hold the connections that the lookup waits for.
        let replays = tokio::select! {
            priced = &mut pricing => return Ok(Ok(priced)),
            replays = Box::pin(self.replays(client, instructions)) => replays?,
        };
        match replays.into_iter().collect() {
            Some(verdicts) => Ok(Err(verdicts)),
            None => Ok(Ok(pricing.await)),
        }
    }

    async fn replay_or(
        &self,
        client: &Identity,
        instruction: &Arc<Instruction>,
        problem: Problem,
    ) -> Decision {
        Ok(self.replays(client, &[instruction]).await?.pop().flatten().ok_or(problem)??)
    }

    /// For each instruction, its verdict if its id is stored already.
    async fn replays(
        &self,
        client: &Identity,
        instructions: &[&Arc<Instruction>],
    ) -> Result<Vec<Option<Verdict>>, Problem> {
        if instructions.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = instructions.iter().map(|instruction| &instruction.id).collect();
        let stored = self.ledger.reads.own(client, &ids).await.map_err(database_down)?;
        let stored: HashMap<_, _> = stored.iter().map(|it| (&it.posting.id, &it.posting)).collect();
        let replay = |it: &&Arc<Instruction>| Some(Receipt::replay(stored.get(&it.id)?, it));
        Ok(instructions.iter().map(replay).collect())
    }

    async fn post(
        &self,
        client: &Identity,
        instruction: &Arc<Instruction>,
        terms: Terms,
    ) -> Result<Verdict, Problem> {
        let orders = vec![Order { instruction: instruction.clone(), terms }];
        match self.ledger.write(Job::Post { client: client.clone(), orders, atomic: false }).await?
        {
            Outcome::Decided(mut verdicts) => Ok(verdicts.remove(0)),
            Outcome::Aborted(_, verdict) => Ok(verdict),
        }
    }

    /// Has account-service mark every account that the ledger has. Accounts from format 1 have no
    /// mark, and a restore of the accounts can lose some. It keeps trying until it is done.
    pub(crate) async fn mark_all_accounts(&self) {
        let retry = Retry::default().backoff(Duration::from_millis(100), Duration::from_secs(30));
        let (mut after, mut failures) = (Name::default(), 0_u32);
        loop {
            match self.mark_accounts_after(&after).await {
                Ok(None) => return,
                Ok(Some(last)) => (after, failures) = (last, 0),
                // Both kinds of failure have been logged with their cause.
                Err(_) => {
                    failures = failures.saturating_add(1);
                    tokio::time::sleep(retry.delay(failures)).await;
                }
            }
        }
    }

    /// Gives the last account of the page, unless the page is empty.
    async fn mark_accounts_after(&self, after: &str) -> Result<Option<Name>, Problem> {
        let page =
            self.ledger.reads.balances(after, MOST_MARKED as i64).await.map_err(database_down)?;
        let Some(last) = page.last().map(|it| it.account.number.clone()) else { return Ok(None) };
        let customers = page.into_iter().map(|it| it.account).filter(|it| !it.is_system());
        self.accounts.mark_all(&customers.collect::<Vec<_>>()).await?;
        Ok(Some(last))
    }
}

fn moved_money(decision: &Decision) -> bool {
    decision.as_ref().is_ok_and(|receipt| !receipt.posting.is_refused())
}

fn first_refusal_if(atomic: bool, mut decisions: Vec<Decision>) -> Outcome<Decision> {
    match decisions.iter().position(|decision| atomic && !moved_money(decision)) {
        Some(place) => Outcome::Aborted(place, decisions.swap_remove(place)),
        None => Outcome::Decided(decisions),
    }
}

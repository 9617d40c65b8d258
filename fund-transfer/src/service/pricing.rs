//! All that must be asked of other services, and checked, before an instruction can be decided.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use banking::{Identity, database_down};
use chassis::Problem;
use money::{Currency, Money, Rate};

use super::TransferService;
use crate::{
    accounts::{Generation, Known},
    ledger::{
        model::{Instruction, Job, Kind, Name, Price, Refusal, Terms},
        store::Party,
    },
};

type Pair = (Currency, Currency);

/// The pricing of one request. Its instructions share one rate for each pair of currencies.
pub(super) struct Pricing<'a> {
    service: &'a TransferService,
    client: &'a Identity,
    generation: Cell<Option<Generation>>,
    rates: RefCell<Vec<(Pair, Result<Rate, Problem>)>>,
}

impl<'a> Pricing<'a> {
    pub(super) fn new(service: &'a TransferService, client: &'a Identity) -> Self {
        Self { service, client, generation: Cell::default(), rates: RefCell::default() }
    }

    pub(super) async fn terms(&self, instruction: &Instruction) -> Result<Terms, Problem> {
        match instruction.kind {
            Kind::Deposit => self.client.require_admin("a deposit")?,
            Kind::Freeze | Kind::Unfreeze => {
                self.client.require_admin("a freeze or an unfreeze")?
            }
            _ => {}
        }
        let Some(parent) = &instruction.parent else { return self.price(instruction).await };
        match parent.client.as_ref().or(self.client.admin.then_some(&self.client.name)) {
            Some(maker) => Ok(Terms::Inherited { parent_client: maker.clone() }),
            None => Box::pin(self.search_for_parent(instruction)).await,
        }
    }

    /// Finds who made the hold or the payment that an instruction names. If nobody did, the rules
    /// will say so.
    pub(super) async fn search_for_parent(
        &self,
        instruction: &Instruction,
    ) -> Result<Terms, Problem> {
        let mut maker = self.client.name.clone();
        if let Some(parent) = &instruction.parent {
            let (payee, kinds) = ((self.client, Party::Payee), instruction.kind.parents());
            let reads = &self.service.ledger.reads;
            let found = reads.search(&parent.id, payee, parent.client.as_deref(), kinds).await;
            maker = match &found.map_err(database_down)?[..] {
                [] => parent.client.clone().unwrap_or(maker),
                [only] => only.posting.client.clone(),
                _ => return Err(Refusal::AmbiguousId(parent.id.clone()).into()),
            };
        }
        Ok(Terms::Inherited { parent_client: maker })
    }

    async fn price(&self, instruction: &Instruction) -> Result<Terms, Problem> {
        let Instruction { payer, payee, amount, expected, .. } = instruction;
        if payer == payee {
            return Err(Refusal::SameAccount.into());
        }
        let (payer, payee) = tokio::join!(self.find(payer.as_ref()), self.find(payee.as_ref()));
        let payer = payer?;
        if let Some(Known { account, .. }) = payer.as_deref() {
            self.client.require_owner(&account.number, account.owner.as_deref())?;
        }
        let payee = payee?;
        let ends = || payer.iter().chain(&payee);
        let currencies = || ends().map(|known| known.account.currency);
        let (from, to) =
            currencies().next().zip(currencies().next_back()).ok_or(Refusal::SameAccount)?;

        expected.require_currency(from)?;
        let source = amount.map(|amount| Money::payment(amount, from)).transpose();
        let source = source.map_err(Refusal::from)?;
        let rate = if ends().count() == 2 { self.rate((from, to)).await? } else { Rate::ONE };
        expected.require_rate(rate)?;
        let target =
            source.map(|source| source.convert(rate, to)).transpose().map_err(Refusal::from)?;
        let nothing = Money { minor: 0, currency: from };
        let price =
            Price { source: source.unwrap_or(nothing), target: target.unwrap_or(nothing), rate };

        for known in ends().filter(|known| !known.is_in_ledger()) {
            Box::pin(self.register(known)).await?;
        }
        let [payer, payee] = [payer, payee].map(|known| Some(known?.account.clone()));
        Ok(Terms::Priced { price, payer, payee })
    }

    async fn find(&self, number: Option<&Name>) -> Result<Option<Arc<Known>>, Problem> {
        let Some(number) = number else { return Ok(None) };
        let accounts = &self.service.accounts;
        let generation = match self.generation.get() {
            Some(generation) => generation,
            None => accounts.generation().await,
        };
        self.generation.set(Some(generation));
        let known = accounts.find(generation, number).await?;
        Ok(Some(known.ok_or_else(|| Refusal::UnknownAccount(number.clone()))?))
    }

    async fn rate(&self, pair: Pair) -> Result<Rate, Problem> {
        let first = || self.rates.borrow().iter().find(|it| it.0 == pair).map(|it| it.1.clone());
        if let Some(rate) = first() {
            return rate;
        }
        let rate = self.service.rates.rate(pair.0, pair.1).await;
        first().unwrap_or_else(|| {
            self.rates.borrow_mut().push((pair, rate.clone()));
            rate
        })
    }

    /// The ledger gets its row first, then account-service its mark, and only then can money
    /// move. So wherever this is cut short, a mark without a row always means lost data.
    async fn register(&self, known: &Known) -> Result<(), Problem> {
        let TransferService { ledger, accounts, .. } = self.service;
        let Known { account, .. } = known;
        ledger.write(Job::Register(account.clone())).await?;
        let row = ledger.reads.balance(&account.number).await.map_err(database_down)?;
        row.ok_or_else(|| Refusal::LostBalance(account.number.clone()))?
            .require_account(account)?;
        accounts.mark(known).await
    }
}

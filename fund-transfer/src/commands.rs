//! What the program can do instead of serving.

use std::{collections::BTreeMap, error::Error, process::ExitCode, sync::Arc};

use banking::Maintenance;
use chassis::Env;
use sql::Database;

use crate::{
    accounts::Accounts,
    config::Config,
    ledger::{
        LIMITS, Ledger,
        audit::Audit,
        model::{Account, Job},
        store::{Reads, SCHEMA},
    },
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Recomputes the ledger in DATABASE_URL, compares it with ACCOUNT_SERVICE_URL if that is set,
    /// and fails on any mismatch
    Audit,
    /// Starts accounts again from zero, after a restore of the ledger has lost them
    AcceptLoss {
        /// The numbers that the audit names
        #[arg(required = true)]
        accounts: Vec<String>,
    },
    #[command(flatten)]
    Maintenance(Maintenance),
}

type Ending = Result<ExitCode, Box<dyn Error>>;

impl Command {
    pub(crate) async fn run(self, env: &Env) -> Ending {
        match self {
            Self::Audit => audit(env).await,
            Self::AcceptLoss { accounts } => accept_loss(env, accounts).await,
            Self::Maintenance(job) => job.run(env, &SCHEMA, LIMITS).await,
        }
    }
}

async fn audit(env: &Env) -> Ending {
    let address = banking::database_address(env, SCHEMA.name)?;
    let audit = Audit::run(address.clone()).await.map_err(|why| format!("{address}: {why}"));
    let (mut audit, reads) = audit?;
    let remark = if env.get("ACCOUNT_SERVICE_URL").is_some() {
        compare(&mut audit, &reads, &Accounts::new(&Config::load(env)?)?).await?;
        "compared with account-service"
    } else {
        "not compared with account-service, as ACCOUNT_SERVICE_URL is not set"
    };
    println!("{audit}; {remark}");
    Ok(ExitCode::from(u8::from(!audit.passed())))
}

/// Checks the two databases against each other. Both may be in use: an account exists before the
/// ledger has it and is marked only afterwards, so each side is read after the one that implies it.
async fn compare(
    audit: &mut Audit,
    reads: &Reads,
    accounts: &Accounts,
) -> Result<(), Box<dyn Error>> {
    let mut kept: BTreeMap<_, _> =
        audit.accounts.iter().map(|it| (it.number.clone(), it.clone())).collect();
    let mut page = accounts.list(None).await?;
    while let Some(last) = page.last().map(|known| known.account.number.clone()) {
        for known in &page {
            let (listed, number) = (&known.account, &known.account.number);
            match kept.remove(number) {
                Some(ours) if ours != *listed => audit.report(format!(
                    "account {number}: its balance belongs to {}, but account-service has {}",
                    described(&ours),
                    described(listed)
                )),
                None if known.is_in_ledger() && reads.balance(number).await?.is_none() => {
                    audit.report(format!(
                        "account {number}: the ledger once kept it, and has lost it"
                    ));
                }
                _ => {}
            }
        }
        page = accounts.list(Some(&last)).await?;
    }
    for (number, ours) in kept {
        let ours = described(&ours);
        audit.report(format!(
            "account {number}: its balance belongs to {ours}, which account-service has lost"
        ));
    }
    Ok(())
}

fn described(account: &Account) -> String {
    let owner = account.owner.as_ref().map_or("no owner".into(), |it| format!("the owner {it:?}"));
    format!("accountId {} in {} with {owner}", account.id, account.currency)
}

async fn accept_loss(env: &Env, numbers: Vec<String>) -> Ending {
    let (config, address) = (Config::load(env)?, banking::database_address(env, SCHEMA.name)?);
    let reads = Arc::new(Database::new(address.clone(), LIMITS).with_schema(&SCHEMA));
    let (accounts, ledger) =
        (Accounts::new(&config)?, Ledger::start(address, reads, config.write_queue, drop)?);
    for number in numbers {
        let known = accounts.find(Default::default(), &(*number).into()).await?;
        let known = known.ok_or_else(|| format!("account-service has no account {number}"))?;
        if ledger.reads.balance(&number).await?.is_some() {
            return Err(format!("the ledger has a balance for account {number} already").into());
        }
        ledger.write(Job::Register(known.account.clone())).await?;
        println!("account {number} starts again from zero");
    }
    Ok(ExitCode::SUCCESS)
}

use money::{AmountError, Currency, Number, Rate};

use super::{Kind, Name};

/// Why a write was refused. None of these is stored, so its id can be used again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("this transactionId was already used for a different request")]
    IdReused,
    #[error("there is no account {0}")]
    UnknownAccount(Name),
    #[error("accountFrom and accountTo are the same account")]
    SameAccount,
    #[error(transparent)]
    Amount(#[from] AmountError),
    #[error("the request expects the currency {expected}, but the amount would be in {actual}")]
    OtherCurrency { expected: Currency, actual: Currency },
    #[error("the request expects the crossRate {expected}, but it is {actual}")]
    OtherRate { expected: Number, actual: Rate },
    #[error("the balance of account {0} would overflow")]
    Overflow(Name),
    #[error("account {0} is frozen")]
    Frozen(Name),
    #[error("account {0} is closed")]
    Closed(Name),
    #[error("account {0} cannot be closed while it has money")]
    HasMoney(Name),
    #[error("account {0} cannot be closed while a hold from it or to it is open")]
    HasHolds(Name),
    #[error("there is no hold {0}")]
    UnknownHold(Name),
    #[error("there is no transfer or capture {0}")]
    UnknownPayment(Name),
    #[error("several clients have used the id {0}; say whose is meant with madeBy")]
    AmbiguousId(Name),
    #[error("only the payee of {0} may capture, void or refund it")]
    NotPayee(Name),
    #[error("hold {0} has ended with its {kind}", kind = <&str>::from(.1))]
    HoldEnded(Name, Kind),
    #[error("the amount is more than the {1} that hold {0} reserves")]
    OverHold(Name, Number),
    #[error("only {1} of {0} is left to refund")]
    OverPayment(Name, Number),
    #[error(
        "the ledger's balance under the number {0} belongs to an account that account-service \
         no longer has; one of their databases was lost or restored, and the audit says more"
    )]
    OtherAccount(Name),
    #[error(
        "the ledger once kept account {0} and no longer does; its database was lost or restored, \
         and the audit says more"
    )]
    LostBalance(Name),
}

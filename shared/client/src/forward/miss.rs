use resilience::{Classify, Failure};

use super::{Incoming, UploadError};
use crate::Fault;
use crate::replicas::{Harm, Harmful};

/// Why one attempt is not a success.
pub(super) enum Miss {
    Fault(Fault),
    Status(Box<Incoming>),
    Upload(UploadError),
    TimedOut,
}

impl Classify for Miss {
    fn classify(&self) -> Failure {
        match self {
            Self::Fault(fault) => fault.classify(),
            // Another replica would be a way round a 429.
            Self::Status(answer) if !answer.head.status.is_server_error() => Failure::Neutral,
            Self::Status(answer) => {
                Fault::classify_status(answer.head.status, &answer.head.headers)
            }
            Self::Upload(_) => Failure::Neutral,
            Self::TimedOut => Failure::Transient,
        }
    }
}

impl Harmful for Miss {
    fn harm(&self) -> Harm {
        match self {
            Self::Fault(Fault::Unusable(_)) => Harm::Transport,
            Self::Fault(fault) => fault.harm(),
            Self::Status(answer) if answer.head.status.is_server_error() => Harm::Answer,
            Self::Status(_) => Harm::None,
            Self::Upload(_) => Harm::Unknown,
            Self::TimedOut => Harm::Timeout,
        }
    }
}

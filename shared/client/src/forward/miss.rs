use std::time::Duration;

use resilience::{Classify, Failure};

use super::{Incoming, UploadError};
use crate::replicas::{Harm, Harmful};
use crate::{Blame, Fault};

/// Why one attempt is not a success.
pub(super) enum Miss {
    Fault(Fault),
    Status(Box<Incoming>),
    Upload(UploadError),
    /// The replica hung up on a body that was still coming, as servers do on a slow or large one.
    Unwanted,
    TimedOut,
}

impl Classify for Miss {
    fn classify(&self) -> Failure {
        match self {
            Self::Fault(fault) => fault.classify(),
            // Another replica would be a way round a 429.
            Self::Status(answer) if !answer.head.status.is_server_error() => Failure::Neutral,
            Self::Status(answer) => match Blame::of(answer.head.status, &answer.head.headers) {
                // This replica is shedding, but another may have room.
                Some(Blame::Overload) => Failure::Throttled(Duration::ZERO),
                _ => Fault::classify_status(answer.head.status, &answer.head.headers),
            },
            Self::Upload(_) | Self::Unwanted => Failure::Neutral,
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
            Self::Upload(_) | Self::Unwanted => Harm::Unknown,
            Self::TimedOut => Harm::Timeout,
        }
    }
}

//! What the drill breaks, and how it mends it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testkit::{Postgres, Redis, Stack, wait_until};

use crate::rig::built;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Harm {
    Kill,
    Freeze,
    /// SIGTERM, and then a new process.
    Restart,
    /// One of the sandbox's modes.
    Mode(&'static str),
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) part: String,
    pub(super) harm: Harm,
}

pub(super) struct World {
    pub(super) stack: Stack,
    pub(super) postgres: Postgres,
    redis: Redis,
}

impl Fault {
    /// Such a fault would hide a leak in that service.
    pub(super) fn replaces_a_service(&self) -> bool {
        matches!(self.harm, Harm::Kill | Harm::Restart)
            && !["redis", "postgres"].contains(&&*self.part)
    }
}

impl World {
    pub(super) fn start() -> Self {
        let (redis, postgres) = (Redis::start(), Postgres::start());
        let variables = [
            ("REDIS_URL", &*redis.url()),
            ("DATABASE_URL", &*postgres.url()),
            ("TOKENS", "100000"),
            ("REQUESTS", "100000"),
        ];
        Self { stack: Stack::start(built("breakwater"), &variables), postgres, redis }
    }

    pub(super) fn every_fault(&self) -> Vec<Fault> {
        let fault = |part: &str, harm| Fault { part: part.into(), harm };
        let mut faults = Vec::new();
        // No route of the gateway reaches tax-service-prod.
        for (name, ..) in
            self.stack.processes().iter().filter(|(name, ..)| name != "tax-service-prod")
        {
            faults.extend([Harm::Kill, Harm::Freeze, Harm::Restart].map(|harm| fault(name, harm)));
        }
        for server in ["redis", "postgres"] {
            faults.extend([Harm::Kill, Harm::Freeze].map(|harm| fault(server, harm)));
        }
        for api in ["tax", "names", "jokes", "httpbin"] {
            faults
                .extend(["down", "slow", "hung", "flaky"].map(|mode| fault(api, Harm::Mode(mode))));
        }
        faults
    }

    pub(super) fn inflict(&mut self, Fault { part, harm }: &Fault) {
        match (&**part, harm) {
            (_, Harm::Mode(mode)) => drop(self.stack.run(&["fault", part, mode])),
            ("redis", Harm::Freeze) => self.redis.freeze(),
            ("redis", _) => self.redis.kill(),
            ("postgres", Harm::Freeze) => self.postgres.freeze(),
            ("postgres", _) => self.postgres.kill(),
            (_, Harm::Freeze) => self.signal(part, Signal::SIGSTOP),
            (_, Harm::Restart) => drop(self.stack.run(&["stop", part])),
            (_, Harm::Kill) => {
                self.signal(part, Signal::SIGKILL);
                wait_until("it is gone", || self.stack.pid(part).is_none());
            }
        }
    }

    /// Only the broken part is touched: the rest must recover by itself.
    pub(super) fn mend(&mut self, Fault { part, harm }: &Fault) {
        match (&**part, harm) {
            (_, Harm::Mode(_)) => drop(self.stack.run(&["fault", part, "healthy"])),
            ("redis", Harm::Freeze) => self.redis.thaw(),
            ("redis", _) => self.redis.restart(),
            ("postgres", Harm::Freeze) => self.postgres.thaw(),
            ("postgres", _) => self.postgres.restart(),
            (_, Harm::Freeze) => self.signal(part, Signal::SIGCONT),
            _ => drop(self.stack.run(&["start", part])),
        }
    }

    fn signal(&self, service: &str, signal: Signal) {
        let pid = self.stack.pid(service).expect("a running service");
        kill(Pid::from_raw(pid as i32), signal).expect("a live process");
    }
}

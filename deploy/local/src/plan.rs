//! Which processes make up the stack, and how they find each other.

use std::ffi::OsString;
use std::net::TcpListener;
use std::path::Path;
use std::process::ExitCode;

use chassis::Env;

use crate::error::Error;

pub(crate) const SANDBOX_PORT: u16 = 5001;
pub(crate) const GATEWAY_PORT: u16 = 8080;
pub(crate) const ADMIN_PORT: u16 = 8090;
pub(crate) const CONTROL_PORT: u16 = 8099;

pub(crate) struct Member {
    pub(crate) name: &'static str,
    pub(crate) port: u16,
    pub(crate) main: fn(Vec<OsString>) -> ExitCode,
}

/// The gateway is last: it starts when the others are ready, and stops before them.
pub(crate) static MEMBERS: [Member; 10] = [
    Member { name: "sandbox", port: SANDBOX_PORT, main: sandbox::main },
    Member { name: "tax-service", port: 8082, main: tax_service::main },
    Member { name: "tax-service-prod", port: 8081, main: tax_service::main },
    Member { name: "joke-service", port: 9090, main: joke_service::main },
    Member { name: "target-finder", port: 8083, main: target_finder::main },
    Member { name: "target-router", port: 4040, main: target_router::main },
    Member { name: "account-service", port: 5051, main: account_service::main },
    Member { name: "bank-rates", port: 5056, main: bank_rates::main },
    Member { name: "fund-transfer", port: 5052, main: fund_transfer::main },
    Member { name: "gateway", port: GATEWAY_PORT, main: gateway::main },
];

/// Each variable that holds an address, with the port and the path that it points at.
const WIRING: [(&str, u16, &str); 12] = [
    ("TAX_API_URL", SANDBOX_PORT, "/tax-calculator"),
    ("EXTERNAL_SERVICE__RANDOM_NAME", SANDBOX_PORT, "/api/v0/"),
    ("EXTERNAL_SERVICE__RANDOM_JOKE", SANDBOX_PORT, "/joke"),
    ("HTTPBIN_URL", SANDBOX_PORT, ""),
    ("TAX_SERVICE_URL", 8082, ""),
    ("JOKE_SERVICE_URL", 9090, ""),
    ("TARGET_FINDER_URL", 8083, ""),
    ("TARGET_FINDER_LINK", 8083, ""),
    ("TARGET_ROUTER_URL", 4040, ""),
    ("ACCOUNT_SERVICE_URL", 5051, ""),
    ("BANK_RATES_URL", 5056, ""),
    ("FUND_TRANSFER_URL", 5052, ""),
];

#[derive(Clone, Copy)]
pub(crate) struct Ports {
    pub(crate) offset: u16,
}

impl Ports {
    pub(crate) const LARGEST_OFFSET: i64 = u16::MAX as i64 - 9090;

    pub(crate) fn offset_by(offset: u16) -> Self {
        Self { offset }
    }

    pub(crate) fn of(self, usual: u16) -> u16 {
        usual.saturating_add(self.offset)
    }

    pub(crate) fn url(self, usual: u16) -> String {
        format!("http://127.0.0.1:{}", self.of(usual))
    }

    pub(crate) fn require_free(self, name: &'static str, usual: u16) -> Result<(), Error> {
        let port = self.of(usual);
        TcpListener::bind(("127.0.0.1", port)).map(drop).map_err(|cause| Error::Port {
            name,
            port,
            cause,
        })
    }
}

/// Fills in every address that the user has not set.
pub(crate) fn wire(env: Env, ports: Ports) -> Env {
    WIRING
        .into_iter()
        .fold(env, |env, (variable, port, path)| env.or(variable, ports.url(port) + path))
}

impl Member {
    pub(crate) fn probe_port(&self) -> u16 {
        if self.port == GATEWAY_PORT { ADMIN_PORT } else { self.port }
    }

    pub(crate) fn arguments(&self, data_dir: &Path) -> Vec<OsString> {
        let tax = |profile: &str| {
            vec![profile.into(), "--config-dir".into(), data_dir.join("tax-service").into()]
        };
        match self.name {
            "tax-service" => tax("dev"),
            "tax-service-prod" => tax("prod"),
            _ => Vec::new(),
        }
    }

    /// The user's variables, except that where to listen is the launcher's to say.
    pub(crate) fn environment(&self, users: Env, ports: Ports, data_dir: &Path) -> Env {
        let database = data_dir.join(self.name).with_extension("db");
        wire(users, ports)
            .or("DATABASE_URL", format!("sqlite://{}", database.display()))
            .with("HOST", "127.0.0.1")
            .with("PORT", ports.of(self.port))
            .with("TAXAPP_PORT", ports.of(self.port))
            .with("ADMIN_PORT", ports.of(ADMIN_PORT))
    }
}

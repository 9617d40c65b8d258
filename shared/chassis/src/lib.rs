//! What every Breakwater process needs: settings, logs, metrics, traces, health, errors, limits
//! and graceful shutdown.
//!
//! ```no_run
//! use actix_web::web;
//! use chassis::{Env, Running, Service, StartError};
//!
//! async fn start(env: Env) -> Result<Running, StartError> {
//!     Service::new("greeter", 7000, &env)?.start(|routes| {
//!         routes.service(web::resource("/hello").get(async || "hello"));
//!     })
//! }
//!
//! chassis::main!(|args| chassis::run(args, async |_: chassis::NoArgs, env| start(env).await));
//! ```
#![warn(missing_docs)]

mod background;
mod body;
mod client_address;
mod connection_memory;
mod extract;
mod health;
mod json_response;
mod listener;
pub mod logs;
pub mod metrics;
mod middleware;
mod openapi;
mod problem;
mod process;
mod rate_limit;
mod running;
mod server;
mod service;
pub mod settings;
mod start_error;
mod traces;
mod unread_body;

pub use background::Background;
pub use body::{Body, SMALL_BODY};
pub use client_address::TrustedProxies;
pub use extract::{Json, NoQuery, Query, parse_form, parse_json, require_json};
pub use health::Health;
pub use json_response::json;
pub use listener::{STALLED_READER, listen};
#[doc(hidden)]
pub use mimalloc::MiMalloc;
pub use problem::{Problem, shortened};
pub use process::{NoArgs, raise_open_file_limit, run, stop_signal};
pub use rate_limit::{
    LIMIT_HEADERS, RateLimit, RateLimitSettings, Scope, limit_headers, too_many_requests,
};
pub use running::Running;
pub use service::Service;
pub use settings::{Env, SettingsError};
pub use start_error::StartError;

/// The whole of a `main.rs`: picks the allocator and calls `entry` with the arguments.
#[macro_export]
macro_rules! main {
    ($entry:expr) => {
        #[global_allocator]
        static ALLOCATOR: $crate::MiMalloc = $crate::MiMalloc;

        fn main() -> ::std::process::ExitCode {
            let entry: fn(Vec<::std::ffi::OsString>) -> ::std::process::ExitCode = $entry;
            entry(::std::env::args_os().collect())
        }
    };
}

//! The gateway beside HAProxy, nginx, Traefik and Caddy.

mod cost;
mod faults;
mod filters;
mod harm;
mod load;
mod memory;
mod proxies;
mod schedule;

pub(crate) use cost::cost;
pub(crate) use faults::{Fault, faults};
pub(crate) use filters::filters;
pub(crate) use harm::harm;
pub(crate) use memory::memory;

use crate::rig::nginx::Nginx;
use crate::rig::{LOAD_CORE, pinned};

/// Answers `/text` with 20 KB of words, `/large` with 1 MB, `/huge` with 1 GiB, `/part` with
/// 4 MB of JSON, `/grpc` with a trailer, and all else with 100 bytes of JSON. All may be cached.
fn origin() -> Nginx {
    // A gRPC server reads the request before it answers, and `mirror` makes nginx do so.
    let directives = format!(
        "http2 on; add_header Cache-Control max-age=3600; location / {{ return 200 '{}'; }}
         location /check {{ return 204; }}
         location /grpc {{ mirror /small; root .; log_not_found off; error_page 404 405 = @message; }}
         location @message {{ default_type application/grpc; add_trailer grpc-status 0; return 200 message; }}
         location ~ ^/(text|large|huge|part)$ {{ root .; sendfile on; }}",
        "1".repeat(100)
    );
    let origin = Nginx::start(pinned(LOAD_CORE, "nginx"), &directives);
    for (name, bytes) in [("large", 1_000_000), ("huge", 1 << 30)] {
        let file = std::fs::File::create(origin.folder.path().join(name));
        file.and_then(|file| file.set_len(bytes)).expect("a file for the origin");
    }
    let text: String = (0..600)
        .map(|id| format!(r#"{{"id":{id},"price":{},"ok":true}},"#, id * 7919 % 1000))
        .collect();
    for (name, text) in [("text", text), ("part", format!("\"{}\"", "x".repeat(4_000_000)))] {
        std::fs::write(origin.folder.path().join(name), text).expect("a file for the origin");
    }
    origin
}

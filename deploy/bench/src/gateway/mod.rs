//! The gateway beside HAProxy, nginx and Traefik.

mod cost;
mod faults;
mod memory;
mod proxies;

pub(crate) use cost::cost;
pub(crate) use faults::{Fault, faults};
pub(crate) use memory::memory;

use crate::rig::nginx::Nginx;
use crate::rig::{LOAD_CORE, pinned};

/// Answers `/large` with 100 KB, `/huge` with 1 GiB, and all else with 100 bytes of JSON that may be
/// cached.
fn origin() -> Nginx {
    let small = format!("add_header Cache-Control max-age=3600; return 200 '{}';", "1".repeat(100));
    let origin = Nginx::start(
        pinned(LOAD_CORE, "nginx"),
        &format!("location / {{ {small} }} location ~ ^/(large|huge)$ {{ root .; sendfile on; }}"),
    );
    for (name, bytes) in [("large", 100_000), ("huge", 1 << 30)] {
        let file = std::fs::File::create(origin.folder.path().join(name));
        file.and_then(|file| file.set_len(bytes)).expect("a file for the origin");
    }
    origin
}

//! How soon each program is ready on an empty folder, and how small it is when idle.

use std::process::Command;
use std::time::{Duration, Instant};

use testkit::{Http, Process, free_port, tempdir};

use crate::report::{Goal, Report, shown};
use crate::rig::built;
use crate::rig::usage::megabytes;

pub(super) fn run(report: &mut Report) {
    let started = Instant::now();
    let stack = super::stack(&[]);
    report.figure(
        "The whole stack is up in",
        started.elapsed().as_secs_f64(),
        "s",
        Goal::AtMost(2.0),
    );

    for (name, ..) in stack.processes().into_iter().filter(|(name, ..)| name != "tax-service-prod")
    {
        let (folder, ports) = (tempdir().expect("a folder"), [free_port(), free_port()]);
        let mut command = Command::new(built(&name));
        command
            .current_dir(folder.path())
            .env("PORT", ports[0].to_string())
            .env("ADMIN_PORT", ports[1].to_string());
        if name == "gateway" {
            // Its health checks go to this run's own stack.
            command.envs(
                environment_of(stack.pid(&name).expect("a gateway"))
                    .filter(|(name, _)| name.ends_with("_URL")),
            );
        }
        let (probe, started) = (Http::port(ports[usize::from(name == "gateway")]), Instant::now());
        let mut process = Process::spawn(&mut command);
        process.wait_until("it is ready", |_| probe.is_ready());
        let ready = started.elapsed().as_secs_f64() * 1e3;
        // Idle means after its workers and background tasks have started.
        std::thread::sleep(Duration::from_millis(500));
        let idle = megabytes(process.pid(), "VmRSS");
        report.judged(
            &format!("{name}: ready in, and idle at"),
            format!("{}, {}", shown(ready, "ms"), shown(idle, "MB")),
            String::new(),
            ("under 200 ms and 25 MB".into(), ready < 200.0 && idle < 25.0),
        );
    }
}

fn environment_of(pid: u32) -> impl Iterator<Item = (String, String)> {
    let block =
        std::fs::read_to_string(format!("/proc/{pid}/environ")).expect("a child's environment");
    let pairs = block.split('\0').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>().into_iter()
}

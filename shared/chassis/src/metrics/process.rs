//! Gauges that show a leak. They come from `/proc`, so only Linux has them.

use opentelemetry::metrics::Meter;

pub(super) fn observe(meter: &Meter) {
    let gauges = [
        ("process_resident_memory_bytes", "Resident memory", resident_bytes as fn() -> _),
        ("process_open_fds", "Open file descriptors", open_descriptors),
    ];
    for (name, help, read) in gauges {
        let gauge = meter.u64_observable_gauge(name).with_description(help);
        gauge
            .with_callback(move |series| {
                read().into_iter().for_each(|now| series.observe(now, &[]))
            })
            .build();
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}

fn open_descriptors() -> Option<u64> {
    Some(std::fs::read_dir("/proc/self/fd").ok()?.count() as u64)
}

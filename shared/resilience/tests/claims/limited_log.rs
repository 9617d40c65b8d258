use crate::secs;
use resilience::LimitedLog;
use std::time::Instant;

#[test]
fn a_recurring_fault_gives_a_line_every_five_seconds_and_the_rest_are_counted() {
    let (log, start) = (LimitedLog::new(), Instant::now());
    let lines = [0, 1, 4, 5, 6, 60].map(|second| log.admit(start + secs(second)));
    assert_eq!(lines, [Some(0), None, None, Some(2), None, Some(1)]);
}

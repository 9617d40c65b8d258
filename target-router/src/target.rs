/// The target that a search uses, and where it came from.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) value: i64,
    pub(crate) source: &'static str,
}

impl Target {
    /// The default comes last: swapping a caller's target for it would give a wrong answer.
    pub(crate) fn choose(looked_up: Option<i64>, requested: Option<i64>, default: i64) -> Self {
        match (looked_up, requested) {
            (Some(value), _) => Self { value, source: "lookup" },
            (None, Some(value)) => Self { value, source: "request" },
            (None, None) => Self { value: default, source: "default" },
        }
    }
}

use std::fmt;

const MISSED: &str = "MISSED";

/// The one table that every benchmark adds its rows to. It prints as Markdown.
#[derive(Default)]
pub(crate) struct Report(Vec<[String; 5]>);

/// What a figure must be.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

impl Goal {
    fn judge(self, figure: f64, unit: &str) -> (String, bool) {
        match self {
            Self::AtMost(limit) => (format!("at most {limit}{unit}"), figure <= limit),
            Self::AtLeast(limit) => (format!("at least {limit}{unit}"), figure >= limit),
        }
    }
}

impl Report {
    /// A row with no goal. `against` says what the peers did, if any ran.
    pub(crate) fn note(&mut self, measure: &str, ours: &str, against: &str) {
        self.add([measure, ours, against, "", ""].map(str::to_owned));
    }

    /// A row whose `goal` applies to the figure itself.
    pub(crate) fn figure(&mut self, measure: &str, ours: f64, unit: &str, goal: Goal) {
        self.judged(
            measure,
            shown(ours, unit),
            String::new(),
            goal.judge(ours, &format!(" {unit}")),
        );
    }

    /// A row whose `goal` applies to ours divided by the peer's.
    pub(crate) fn ratio(
        &mut self,
        measure: &str,
        ours: f64,
        (peer, theirs): (&str, f64),
        unit: &str,
        goal: Goal,
    ) {
        let (ratio, against) = (ours / theirs, format!("{peer} {}", shown(theirs, unit)));
        self.judged(
            measure,
            format!("{} ({ratio:.2}x)", shown(ours, unit)),
            against,
            goal.judge(ratio, "x"),
        );
    }

    /// A row with a goal in words.
    pub(crate) fn judged(
        &mut self,
        measure: &str,
        ours: String,
        against: String,
        (goal, met): (String, bool),
    ) {
        self.add([
            measure.to_owned(),
            ours,
            against,
            goal,
            if met { "met" } else { MISSED }.to_owned(),
        ]);
    }

    pub(crate) fn missed_any(&self) -> bool {
        self.0.iter().any(|[.., result]| result == MISSED)
    }

    fn add(&mut self, row: [String; 5]) {
        // A whole run takes minutes, so show progress.
        eprintln!("{}", row.join("  ").trim_end());
        self.0.push(row);
    }
}

/// About three significant digits.
pub(crate) fn shown(figure: f64, unit: &str) -> String {
    let decimals = usize::from(figure < 100.0) + usize::from(figure < 10.0);
    let decimals = if figure.fract() == 0.0 { 0 } else { decimals };
    format!("{figure:.decimals$} {unit}")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "| Measure | Ours | Against | Goal | Result |\n|---|---|---|---|---|")?;
        self.0.iter().try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
    }
}

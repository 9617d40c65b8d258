use html_escape::encode_double_quoted_attribute;

use crate::load::Report;

fn attribute(text: &str) -> String {
    // XML 1.0 has no way to write most control characters.
    encode_double_quoted_attribute(&text.replace(char::is_control, " ")).into_owned()
}

impl Report {
    /// Each threshold, and each condition of the gate, as a JUnit test case.
    pub fn junit(&self, title: &str) -> String {
        let (title, seconds) = (attribute(title), self.total_duration_ms / 1e3);
        let (tests, failures) =
            (self.verdicts().count(), self.verdicts().filter(|it| !it.met).count());
        let counts = format!(
            r#"name="{title}" tests="{tests}" failures="{failures}" errors="0" time="{seconds:.3}""#
        );
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n<testsuite {counts}>\n"
        );
        for verdict in self.verdicts() {
            let (name, message) = (attribute(&verdict.threshold), attribute(&verdict.to_string()));
            let failure = if verdict.met {
                String::new()
            } else {
                format!(r#"<failure message="{message}"/>"#)
            };
            xml +=
                &format!("<testcase name=\"{name}\" classname=\"{title}\">{failure}</testcase>\n");
        }
        xml + "</testsuite>\n</testsuites>\n"
    }
}

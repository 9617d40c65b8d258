use testkit::{Http, Stack};

/// A running stack, whether under the launcher or under Compose.
pub(crate) trait Deployment: Sync {
    fn up(variables: &[(&str, &str)]) -> Self;
    fn http(&self, port: u16) -> Http;
    /// `stop` or `start`.
    fn switch(&self, verb: &str, service: &str);
    fn fault(&self, api: &str, mode: &str);
}

impl Deployment for Stack {
    fn up(variables: &[(&str, &str)]) -> Self {
        crate::stack(variables)
    }

    fn http(&self, port: u16) -> Http {
        self.http(port)
    }

    fn switch(&self, verb: &str, service: &str) {
        self.run(&[verb, service]);
    }

    fn fault(&self, api: &str, mode: &str) {
        self.run(&["fault", api, mode]);
    }
}

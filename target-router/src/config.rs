use client::BaseUrl;

#[derive(serde::Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    pub(crate) httpbin_url: BaseUrl,
    pub(crate) target_finder_link: BaseUrl,
    pub(crate) target: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            httpbin_url: BaseUrl::localhost(5001, ""),
            target_finder_link: BaseUrl::localhost(8080, ""),
            target: 42,
        }
    }
}

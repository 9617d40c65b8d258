use std::num::NonZeroU32;

use client::BaseUrl;

#[derive(serde::Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    #[serde(rename = "external_service__random_name")]
    pub(crate) name_api: BaseUrl,
    #[serde(rename = "external_service__random_joke")]
    pub(crate) joke_api: BaseUrl,
    pub(crate) name_quota_per_second: NonZeroU32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name_api: BaseUrl::localhost(5001, "/api/v0/"),
            joke_api: BaseUrl::localhost(5001, "/joke"),
            name_quota_per_second: const { NonZeroU32::new(10).unwrap() },
        }
    }
}
